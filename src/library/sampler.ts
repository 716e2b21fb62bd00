import { requireChoice } from "../collective/call.ts";
import { requireRank } from "../collective/environment.ts";
import { InputError } from "../core/errors.ts";
import { range } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { REMAINDERS, type Remainder, samplesOfRank } from "../data/sampler.ts";
import { optionsOf } from "./arguments.ts";
import { getRank, getWorldSize } from "./world.ts";

export interface SamplerOptions {
  numReplicas?: number;
  rank?: number;
  shuffle?: boolean;
  seed?: number;
  /** "pad", the default, repeats samples. Evaluate with "uneven", which counts each once. */
  remainder?: Remainder;
}

/** This rank's share of the indices 0 to `samples` − 1. */
export class DistributedSampler implements Iterable<number> {
  private readonly options: Required<SamplerOptions>;
  private epoch = 0;

  constructor(
    private readonly samples: number,
    options?: SamplerOptions,
  ) {
    const given = optionsOf("DistributedSampler", options, ["numReplicas", "rank", "shuffle", "seed", "remainder"]);
    const { numReplicas = getWorldSize(), rank = getRank(), shuffle = true, seed = 0, remainder = "pad" } = given;
    if (!Number.isSafeInteger(samples) || samples < 0)
      throw new InputError(`A sampler takes the number of samples, not ${samples}.`);
    requireRank(rank, numReplicas);
    this.options = { numReplicas, rank, shuffle, seed, remainder: requireChoice("remainder", remainder, REMAINDERS) };
  }

  get length(): number {
    return [...this].length;
  }

  /** Each epoch has an order of its own. */
  setEpoch(epoch: number): void {
    this.epoch = epoch;
  }

  [Symbol.iterator](): Iterator<number> {
    const { numReplicas, rank, shuffle, seed, remainder } = this.options;
    const order = range(this.samples);
    if (shuffle) new Random(seed, "shuffle", this.epoch).shuffle(order);
    return samplesOfRank(order, rank, numReplicas, remainder).values();
  }
}
