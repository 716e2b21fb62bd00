import { AbortedError } from "./errors.ts";

const REASONS = [undefined, "stopped", "max-time", "failed"] as const;

export type StopReason = NonNullable<(typeof REASONS)[number]>;

/** One shared word that asks every worker of a run to stop. The first reason given stands. */
export class StopSignal {
  private readonly word: Int32Array;

  constructor(readonly memory = new SharedArrayBuffer(4)) {
    this.word = new Int32Array(memory);
  }

  get reason(): StopReason | undefined {
    return REASONS[Atomics.load(this.word, 0)];
  }

  request(reason: StopReason): void {
    Atomics.compareExchange(this.word, 0, 0, REASONS.indexOf(reason));
  }

  readonly throwIfRequested = (): void => {
    if (this.reason) throw new AbortedError();
  };
}
