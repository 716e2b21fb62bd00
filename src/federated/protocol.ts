import type { Evaluation, RoundEvent, WarningEvent } from "../core/events.ts";
import type { Weights } from "../nn/model.ts";
import type { CheckpointFile, NamedArrays } from "../train/checkpoints/file.ts";
import type { Counters } from "../train/progress.ts";
import type { ClientJob, Interval } from "./client-host.ts";
import type { ClientState } from "./client-store.ts";
import type { Cohort } from "./population.ts";

/** A finite update that has come in. */
export interface Accepted {
  client: number;
  members: number[];
  batches: number;
}

/** How a protocol tells the server what it is doing. */
export interface Monitor {
  counters: Counters;
  describe(activity: string): void;
  worked(interval: Interval): void;
}

export interface Round {
  routeOf(client: number): Pick<ClientJob, "fraction" | "ring" | "slot" | "teacher">;
  /** Learns from what the clients made, and evaluates. If it throws, the last round's result stands. */
  conclude(accepted: Accepted[]): Promise<Evaluation & Partial<RoundEvent>>;
}

/** What the server does with its clients' work: it averages their weights, or trains on their features. */
export interface Protocol {
  /** What clients train from, apart from tensors of their own. */
  readonly weights: Weights;
  /** Besides the clients' training, in samples through a client's model: for each sample trained on, and each tested. */
  readonly work: { trained: number; evaluated: number };
  /** The state that a client starts round `round` with, given what it has stored. */
  stateFor(stored: ClientState, round: number): ClientState;
  /** Readies it for its first round, or for the one after a checkpoint's. */
  begin(from?: CheckpointFile): Promise<void>;
  /** What a checkpoint needs of it, between two rounds. */
  save(): NamedArrays;
  baseline(monitor: Monitor): Promise<Evaluation>;
  open(round: number, cohort: Cohort, monitor: Monitor): Round;
  /** As of the last round that was concluded. The function returned encodes them as safetensors. */
  finalWeights(arch: string): Promise<() => Uint8Array<ArrayBuffer>>;
}

export function tooFewUpdates(round: number, accepted: Accepted[]): WarningEvent {
  return {
    event: "warning",
    message: `Round ${round} got too few updates (${accepted.length}), so the model is unchanged.`,
  };
}
