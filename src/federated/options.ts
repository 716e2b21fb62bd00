import type { OptimizerOptions } from "../nn/optimizers.ts";
import type { Recipe } from "../train/worker-context.ts";

/** The options that a federated run reads. The option table describes each. */
export interface FederatedOptions extends Recipe, OptimizerOptions {
  algorithm: string;
  rounds: number;
  checkpointEvery?: number;
  localEpochs: number;
  amp: boolean;
  stateBudget: number;
  keepMomentum: boolean;
  splitFactor: number;
  fixedCluster: boolean;
  mixup: boolean;

  mu: number;
  serverLr: number;
  serverMomentum: number;
  serverBeta2: number;
  tau: number;
  bufferSize: number;
  trim: number;
  byzantine: number;
  krumKeep?: number;
  temperature: number;
  clientKdWeight: number;
  serverKdWeight: number;
  serverEpochs: number;
  serverOrder: "mixed" | "by-client";
  serverPatience: number;

  numSelected?: number;
  dropout: number;
  stragglers: number;
  slowdown: number;
  deadline?: number;
  attackers: number;
  attack: "label-flip" | "sign-flip" | "noise" | "nan";
  attackScale: number;
  interventions?: string;

  dpClip?: number;
  dpNoise: number;
  dpDelta: number;
  secureAggregation: boolean;
  compression: "none" | "int8" | "top-k";
  topK: number;
}
