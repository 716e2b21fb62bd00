import { divideUp, range } from "../core/math.ts";

/** Consecutive batches. The last is short where the samples do not divide evenly. */
export function batchesOf<T>(samples: readonly T[], batchSize: number): T[][] {
  return range(divideUp(samples.length, batchSize)).map((index) =>
    samples.slice(index * batchSize, (index + 1) * batchSize),
  );
}

/** What happens to samples that do not divide evenly among the ranks. */
export const REMAINDERS = ["pad", "drop", "uneven"] as const;

export type Remainder = (typeof REMAINDERS)[number];

/** Of rank 0, which never has fewer than another. */
export function samplesPerRank(samples: number, ranks: number, remainder: Remainder): number {
  return remainder === "drop" ? Math.floor(samples / ranks) : divideUp(samples, ranks);
}

/** As PyTorch's DistributedSampler: deals in turn, and pads from the start. */
export function samplesOfRank(
  samples: readonly number[],
  rank: number,
  ranks: number,
  remainder: Remainder = "pad",
): number[] {
  const places = range(samplesPerRank(samples.length, ranks, remainder)).map((index) => index * ranks + rank);
  return places
    .filter((place) => remainder === "pad" || place < samples.length)
    .map((place) => samples[place % samples.length]);
}
