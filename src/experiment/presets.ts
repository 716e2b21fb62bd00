import type { Command } from "./option.ts";
import type { Options } from "./options.ts";

export interface Preset {
  title: string;
  /** What the page runs it as. On the command line, any command takes those of its options that apply. */
  command: Command;
  options: Partial<Options>;
}

/** The learning rate is left to the optimizer's default, which for SGD is 0.05. */
const tiny = { arch: "resnet8_tiny", batchSize: 32, momentum: 0.9 } as const;
const quick = { ...tiny, clients: 10, rounds: 10, localEpochs: 1, partition: "dirichlet", alpha: 0.5 } as const;

export const PRESETS = {
  quick: { title: "Ten clients with skewed labels", command: "federate", options: quick },
  "quick-iid": {
    title: "Ten clients with the same mix of labels",
    command: "federate",
    options: { ...quick, partition: "iid" },
  },
  "niid-bench": {
    title: "NIID-Bench's published setting, for all of Fashion-MNIST",
    command: "federate",
    options: {
      ...quick,
      arch: "lenet",
      dataset: "fashion-mnist",
      rounds: 50,
      localEpochs: 10,
      batchSize: 64,
      lr: 0.01,
      weightDecay: 1e-5,
    },
  },
  central: { title: "One model on all the data", command: "train", options: { ...tiny, epochs: 3 } },
  ddp: { title: "Two ranks that average their gradients", command: "train", options: { ...tiny, epochs: 3, ranks: 2 } },
} satisfies Record<string, Preset>;

export type PresetName = keyof typeof PRESETS;
