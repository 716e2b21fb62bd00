// Who takes part in each round, and when. Time is simulated, so that it is the same on every machine.

import { minBy, range, sum } from "../core/math.ts";
import { Random } from "../core/random.ts";
import type { Weights } from "../nn/model.ts";
import type { FederatedOptions } from "./options.ts";

/** Simulated, for a client that is no straggler. */
const SAMPLES_PER_SECOND = 100;

export interface Cohort {
  /** Those whose updates arrive, with the weights that they trained from. */
  arrivals: { client: number; start: Weights; staleness: number }[];
  /** Those that were sent the weights and then dropped out, or missed the deadline. */
  dropped: number[];
  late: number[];
}

export class Population {
  /** The clients that have samples. */
  readonly active: number[];
  /** Of all the clients together. */
  readonly samples: number;
  readonly attackers: Set<number>;
  readonly stragglers: Set<number>;
  /** How many are selected for a round, or are at work at once. */
  readonly cohortSize: number;
  simulatedSeconds = 0;
  /** In an asynchronous run, the clients at work. */
  private readonly working = new Map<number, { start: Weights; round: number; until: number; drops: boolean }>();

  constructor(
    readonly shards: number[][],
    private readonly options: FederatedOptions,
  ) {
    this.active = range(shards.length).filter((client) => shards[client].length > 0);
    this.samples = sum(shards.map(({ length }) => length));
    this.attackers = new Set(this.draw(this.active, options.attackers, "attackers"));
    this.stragglers = new Set(
      this.draw(this.active, Math.round(options.stragglers * this.active.length), "stragglers"),
    );
    this.cohortSize = Math.min(options.numSelected ?? shards.length, this.active.length);
  }

  /** A round in which the server waits for everyone, or until the deadline. */
  synchronous(round: number, start: Weights): Cohort {
    const { dpClip, seed, deadline = Number.POSITIVE_INFINITY } = this.options;
    const random = new Random(seed, "poisson", round);
    // The privacy accountant needs each client to be drawn independently of the others.
    const selected = dpClip
      ? this.active.filter(() => random.uniform() < this.cohortSize / this.active.length)
      : this.draw(this.active, this.cohortSize, "select", round);
    const cohort: Cohort = { arrivals: [], dropped: [], late: [] };
    let longest = 0;
    for (const client of selected) {
      if (this.dropsOut(client, round)) {
        cohort.dropped.push(client);
        continue;
      }
      longest = Math.max(longest, this.secondsFor(client));
      if (this.secondsFor(client) > deadline) cohort.late.push(client);
      else cohort.arrivals.push({ client, start, staleness: 0 });
    }
    this.simulatedSeconds += Math.min(longest, deadline);
    return cohort;
  }

  /** Time runs until the buffer is full. A client that ends is replaced, and rests until the server has stepped. */
  asynchronous(round: number, start: Weights): Cohort {
    const cohort: Cohort = { arrivals: [], dropped: [], late: [] };
    const idle = new Random(this.options.seed, "select", round).shuffle(
      this.active.filter((client) => !this.working.has(client)),
    );
    while (cohort.arrivals.length < this.options.bufferSize) {
      for (const client of idle.splice(0, this.cohortSize - this.working.size)) {
        const until = this.simulatedSeconds + this.secondsFor(client);
        this.working.set(client, { start, round, until, drops: this.dropsOut(client, round) });
      }
      if (this.working.size === 0) break;
      const [client, work] = minBy([...this.working], ([, { until }]) => until);
      this.working.delete(client);
      this.simulatedSeconds = work.until;
      if (work.drops) cohort.dropped.push(client);
      else cohort.arrivals.push({ client, start: work.start, staleness: round - work.round });
    }
    return cohort;
  }

  /** Whether a client is still at work on these weights. */
  holds(weights: Weights): boolean {
    return [...this.working.values()].some(({ start }) => start === weights);
  }

  private secondsFor(client: number): number {
    const { localEpochs, slowdown } = this.options;
    return (
      ((this.shards[client].length * localEpochs) / SAMPLES_PER_SECOND) * (this.stragglers.has(client) ? slowdown : 1)
    );
  }

  private dropsOut(client: number, round: number): boolean {
    return new Random(this.options.seed, "dropout", round, client).uniform() < this.options.dropout;
  }

  private draw(clients: number[], count: number, ...purpose: (string | number)[]): number[] {
    return new Random(this.options.seed, ...purpose)
      .shuffle([...clients])
      .slice(0, count)
      .sort((a, b) => a - b);
  }
}
