// The coordinate-wise median and trimmed mean: Yin, Chen, Ramchandran and Bartlett, "Byzantine-Robust Distributed
// Learning: Towards Optimal Statistical Rates" (2018).

import { sum } from "../../core/math.ts";
import type { StrategyFactory } from "./strategy.ts";

/** Applies `rule` to the clients' values of each coordinate, in rising order. */
export function byCoordinate(updates: Float32Array[], rule: (sorted: Float32Array) => number): Float32Array {
  const column = new Float32Array(updates.length);
  return updates[0].map((_, i) => {
    for (let client = 0; client < column.length; client++) column[client] = updates[client][i];
    return rule(column.sort());
  });
}

export function median(sorted: Float32Array): number {
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const fedMedian: StrategyFactory = ({ byzantine }) => ({
  safeUpdates: 2 * byzantine + 1,
  combine: (updates) => byCoordinate(updates, median),
});

/** The number of values that the trimmed mean cuts from each end. The product is rounded down, as in Flower. */
export const trimmedCount = (updates: number, trim: number): number => Math.floor(trim * updates);

/** 0.29 · 100 is just under 29 in floating point, so the quotient is checked against the cut itself. */
function updatesToTrim(attackers: number, trim: number): number {
  const nearest = Math.round(attackers / trim);
  return trimmedCount(nearest, trim) < attackers ? nearest + 1 : nearest;
}

export const fedTrimmedAvg: StrategyFactory = ({ trim, byzantine }) => ({
  safeUpdates: byzantine && updatesToTrim(byzantine, trim),
  combine(updates) {
    const cut = trimmedCount(updates.length, trim);
    return byCoordinate(
      updates,
      (sorted) => sum(sorted.subarray(cut, sorted.length - cut)) / (sorted.length - 2 * cut),
    );
  },
});
