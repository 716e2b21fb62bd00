import { divideUp, range } from "../core/math.ts";

/** Consecutive batches. The last is short where the samples do not divide evenly. */
export function batchesOf<T>(samples: readonly T[], batchSize: number): T[][] {
  return range(divideUp(samples.length, batchSize)).map((index) =>
    samples.slice(index * batchSize, (index + 1) * batchSize),
  );
}

/** As PyTorch's DistributedSampler: pads from the start to a multiple of `ranks`, then deals in turn. */
export function samplesOfRank(samples: readonly number[], rank: number, ranks: number): number[] {
  return range(divideUp(samples.length, ranks)).map((index) => samples[(index * ranks + rank) % samples.length]);
}
