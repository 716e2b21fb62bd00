// Horovod's synthetic benchmark: the same random batch, over and over.

import { product, range, sharedArray } from "../core/math.ts";
import { Random } from "../core/random.ts";
import type { Dataset } from "../data/dataset.ts";
import type { ImageShape, Weights } from "../nn/model.ts";
import { stepTogether } from "./data-parallel.ts";
import { requireFiniteLoss } from "./divergence.ts";
import { type Counters, count } from "./progress.ts";
import type { WorkerContext } from "./worker-context.ts";

export function syntheticDataset(shape: ImageShape, classes: number, samples: number, seed: number): Dataset {
  const random = new Random(seed, "synthetic");
  const split = {
    images: sharedArray(Uint8Array, samples * product(shape)),
    labels: sharedArray(Uint32Array, samples),
  };
  for (let i = 0; i < split.images.length; i++) split.images[i] = random.integer(256);
  for (let i = 0; i < samples; i++) split.labels[i] = random.integer(classes);
  return { name: "synthetic", shape, classes: range(classes).map(String), train: split, test: split };
}

export interface TimedJob {
  /** To start from. Without them, the steps go on from the last job. */
  weights?: Weights;
  steps: number;
  counters: Counters;
}

/** The seconds that the steps take, until the device has finished them. Undefined if the run was stopped. */
export async function timeSteps(
  context: WorkerContext,
  { weights, steps, counters }: TimedJob,
): Promise<number | undefined> {
  const { trainer, group, recipe } = context;
  if (weights) await trainer.load(weights);
  await group.barrier();
  const samples = range(recipe.batchSize);
  const began = performance.now();
  for (let step = 0; step < steps; step++) {
    if ((await stepTogether(context, { samples, step, learningRate: recipe.lr })) === "stopped") return undefined;
    count(counters.trained, samples.length);
  }
  requireFiniteLoss((await trainer.read()).loss, "during the benchmark");
  return (performance.now() - began) / 1000;
}
