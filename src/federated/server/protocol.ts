import type { Evaluation, EventOf } from "../../core/events.ts";
import type { StateDict } from "../../data/state-dict.ts";
import type { Weights } from "../../nn/model.ts";
import type { CheckpointFile, NamedArrays } from "../../train/checkpoints/file.ts";
import type { FitIns, FitRes } from "../messages.ts";
import type { Cohort } from "./federation.ts";

export interface FitResult extends FitRes {
  client: number;
  members: number[];
}

/** The part of a FitIns that depends on the protocol. */
export type FitTerms = Pick<FitIns, "personal" | "share" | "ring" | "teacher">;
/** What a round's event says of the new model. */
export type Outcome = Evaluation & Partial<EventOf<"round">>;

/** What the server does with its clients' work: it averages their updates, or trains on their features. */
export interface Protocol {
  /** Clients train from these, apart from their personal tensors. */
  readonly weights: Weights;
  /** Prepares for the first round, or for the one after a checkpoint's. */
  begin(from?: CheckpointFile): Promise<void>;
  save(): NamedArrays;
  /** `when` completes a sentence: "after round 3". */
  evaluate(when: string): Promise<Evaluation>;
  /** Returns the terms for each of the cohort's arrivals. */
  configureFit(cohort: Cohort): FitTerms[];
  /** Learns from the finite results, or a transport's `sum` of them. If it throws, the last model stands. */
  aggregateFit(cohort: Cohort, results: FitResult[], sum?: Float64Array): Promise<Outcome>;
  /** Collects the weights of the last whole round. The function returned gives them under PyTorch's names. */
  finalWeights(): Promise<() => StateDict>;
}

export function tooFewUpdates(round: number, { length }: FitResult[], least = 1): string {
  const needed = least > 1 ? ` A round needs ${least}.` : "";
  return `Round ${round} got too few updates (${length}), so the model is unchanged.${needed}`;
}
