import { rowsOf } from "../../core/declared-options.ts";
import type { Model } from "../../nn/model.ts";
import type { TrainingHooks } from "../../train/hooks.ts";
import type { FederatedOptions } from "../options.ts";
import { central, local } from "./baselines.ts";
import { bulyan } from "./bulyan.ts";
import { ditto } from "./ditto.ts";
import { fedAvg, fedSgd } from "./fedavg.ts";
import { fedAvgM } from "./fedavgm.ts";
import { fedBn } from "./fedbn.ts";
import { fedBuff } from "./fedbuff.ts";
import { fedDct } from "./feddct.ts";
import { fedDyn } from "./feddyn.ts";
import { fedGkt } from "./fedgkt/fedgkt.ts";
import { fedNova } from "./fednova.ts";
import { fedAdagrad, fedAdam, fedYogi } from "./fedopt.ts";
import { fedProx } from "./fedprox.ts";
import { krum, multiKrum } from "./krum.ts";
import { fedMedian, fedTrimmedAvg, trimmedCount } from "./median.ts";
import { moon } from "./moon.ts";
import { createOwnStrategy, type StrategySource } from "./own-strategy.ts";
import { qFedAvg } from "./qfedavg.ts";
import { scaffold } from "./scaffold.ts";
import { splitFed } from "./splitfed.ts";
import type { SplitStrategy, Strategy, StrategyModel } from "./strategy.ts";

interface Entry extends Partial<Omit<SplitStrategy, "create">> {
  title: string;
  create: ((options: never, model: StrategyModel) => Strategy) & { options?: object };
  /** The options of src/federated/options.ts for strategies that it reads, beside any that it declares. */
  reads?: (keyof FederatedOptions)[];
  /** The general options that have no effect under it. */
  ignores?: string[];
  defaults?: Partial<FederatedOptions>;
  needsSgd?: boolean;
  /** What a real client sends under it, beside what it would under FedAvg. */
  discloses?: string;
  /** How many attackers a robust rule withstands in a round that has its `safeUpdates`, and the option that sets it. */
  tolerance?: { among(updates: number, options: FederatedOptions): number; option?: "byzantine" | "trim" };
}

const UP_TO_F: Entry["tolerance"] = { among: (_, { byzantine }) => byzantine, option: "byzantine" };

const ADAPTIVE: Entry["reads"] = ["serverLr", "serverMomentum", "serverBeta2", "tau"];

/** The learning rates of the adaptive servers are Flower's defaults. */
export const ALGORITHMS: Record<string, Entry> = {
  fedavg: { title: "FedAvg", create: fedAvg },
  fedsgd: { title: "FedSGD", create: fedSgd, ignores: ["localEpochs", "batchSize", "momentum"], needsSgd: true },
  fedprox: { title: "FedProx", create: fedProx, reads: ["mu"] },
  fedavgm: { title: "FedAvgM", create: fedAvgM, reads: ["serverLr", "serverMomentum"] },
  fedadam: { title: "FedAdam", create: fedAdam, reads: ADAPTIVE, defaults: { serverLr: 0.1 } },
  fedyogi: { title: "FedYogi", create: fedYogi, reads: ADAPTIVE, defaults: { serverLr: 0.01 } },
  fedadagrad: { title: "FedAdagrad", create: fedAdagrad, reads: ["serverLr", "tau"], defaults: { serverLr: 0.1 } },
  scaffold: { title: "SCAFFOLD", create: scaffold, reads: ["serverLr"], needsSgd: true },
  fednova: { title: "FedNova", create: fedNova, needsSgd: true },
  fedbn: { title: "FedBN", create: fedBn },
  moon: { title: "MOON", create: moon },
  feddyn: { title: "FedDyn", create: fedDyn },
  ditto: { title: "Ditto", create: ditto, discloses: "The training loss of its personal model." },
  qfedavg: {
    title: "q-FedAvg",
    create: qFedAvg,
    needsSgd: true,
    discloses: "The global model's loss on its training data.",
  },
  fedbuff: { title: "FedBuff", create: fedBuff, reads: ["serverLr", "bufferSize"], ignores: ["deadline"] },
  fedmedian: {
    title: "Median",
    create: fedMedian,
    reads: ["byzantine"],
    tolerance: { among: (updates) => Math.floor((updates - 1) / 2) },
  },
  fedtrimmedavg: {
    title: "Trimmed mean",
    create: fedTrimmedAvg,
    reads: ["trim", "byzantine"],
    tolerance: { among: (updates, { trim }) => trimmedCount(updates, trim), option: "trim" },
  },
  krum: { title: "Krum", create: krum, reads: ["byzantine"], tolerance: UP_TO_F },
  multikrum: { title: "Multi-Krum", create: multiKrum, reads: ["byzantine", "krumKeep"], tolerance: UP_TO_F },
  bulyan: { title: "Bulyan", create: bulyan, reads: ["byzantine"], tolerance: UP_TO_F },
  fedgkt: {
    title: "FedGKT",
    ...fedGkt,
    reads: [
      "serverLr",
      "temperature",
      "clientKdWeight",
      "serverKdWeight",
      "serverEpochs",
      "serverOrder",
      "serverPatience",
    ],
    // Stems that move fast drift apart, and the server then learns to tell the clients apart in place of the classes.
    defaults: { lr: 0.01, serverLr: 0.05, schedule: "cosine", keepMomentum: true, attack: "label-flip" },
  },
  feddct: { title: "FedDCT", ...fedDct, defaults: { splitFactor: 2, keepMomentum: true, attack: "label-flip" } },
  splitfed: { title: "SplitFed", ...splitFed, defaults: { attack: "label-flip" } },
  central: {
    title: "Centralised",
    create: central,
    ignores: ["clients", "partition", "alpha", "partitionFile", "numClusters", "fixedCluster"],
  },
  local: { title: "Local only", create: local, defaults: { attack: "label-flip" } },
};

/** The rows of the options that the built-in strategies declare. */
export const DECLARED_OPTIONS = {
  ...rowsOf(moon.options),
  ...rowsOf(fedDyn.options),
  ...rowsOf(ditto.options),
  ...rowsOf(qFedAvg.options),
};

/** Returns undefined for the path of a user's module. */
export function builtIn(name: string): Entry | undefined {
  return Object.hasOwn(ALGORITHMS, name) ? ALGORITHMS[name] : undefined;
}

export function kindOf({ algorithm }: Pick<FederatedOptions, "algorithm">): SplitStrategy["kind"] | undefined {
  return builtIn(algorithm)?.kind;
}

/** `source` is needed for a strategy of the user's own. */
export async function createAlgorithm(
  options: FederatedOptions,
  model: Model,
  source: StrategySource = "",
): Promise<Strategy> {
  return builtIn(options.algorithm)?.create(options as never, model) ?? createOwnStrategy(options, model, source);
}

/** An auxiliary tensor that is full of this value makes a pass take the plain gradient, with no second step to compile. */
export const NOT_GIVEN = 2 ** 127;

/** What a strategy changes in a client's step. Memory is first planned before there is a strategy, so without it. */
export function trainingHooksOf(options: Pick<FederatedOptions, "algorithm">, strategy: Strategy = {}): TrainingHooks {
  const { gradient, beforeFit } = strategy;
  const readsAuxiliary = /\bgiven\b/.test(gradient ?? "");
  const switchable = `select(vec4f(${gradient}), gradient, given == vec4f(0x1p127f))`;
  return {
    loss: strategy.loss,
    atCut: builtIn(options.algorithm)?.atCut,
    gradient: readsAuxiliary && beforeFit ? switchable : gradient,
    readsAuxiliary,
  };
}
