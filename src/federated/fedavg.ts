// FedAvg: McMahan, Moore, Ramage, Hampson and Agüera y Arcas, "Communication-Efficient Learning of Deep Networks from
// Decentralized Data" (2017). Each client trains a copy of the global model w on its own nₖ samples, and then
//
//   w ← w + Σₖ (nₖ / n) · (wₖ − w)

import type { ProcessGroup } from "../collective/process-group.ts";
import { share } from "../core/math.ts";
import { type Model, WEIGHT_ARENAS, type Weights } from "../nn/model.ts";

/**
 * Terms are rounded to whole multiples of 1 / scale. Whole numbers add exactly, in any order, so the result does not
 * depend on which worker trained which client. That holds while sums stay below 2⁵³ / scale: 131,072 for a change in a
 * parameter, and 33 million for one in a batch-norm statistic.
 */
const FIXED_POINT_SCALE = { parameters: 2 ** 36, statistics: 2 ** 28 };

/** One worker's part of the sum. */
export class FedAvg {
  private readonly sums: Record<(typeof WEIGHT_ARENAS)[number], Float64Array>;

  constructor(model: Model) {
    this.sums = {
      parameters: new Float64Array(model.parameters.length),
      statistics: new Float64Array(model.statistics.length),
    };
  }

  /** `fraction` is nₖ / n. */
  add(client: Weights, global: Weights, fraction: number): void {
    for (const name of WEIGHT_ARENAS) {
      const [sum, trained, start] = [this.sums[name], client[name], global[name]];
      const factor = fraction * FIXED_POINT_SCALE[name];
      for (let i = 0; i < sum.length; i++) sum[i] += Math.round(factor * (trained[i] - start[i]));
    }
  }

  /** Adds up all the workers' parts. Each worker writes its share of `next`, which is memory that they have in common. */
  async aggregate(group: ProcessGroup, global: Weights, next: Weights): Promise<void> {
    for (const name of WEIGHT_ARENAS) {
      const [sum, start, result] = [this.sums[name], global[name], next[name]];
      await group.allReduce(sum);
      const [first, end] = share(sum.length, group.rank, group.worldSize);
      for (let i = first; i < end; i++) result[i] = start[i] + sum[i] / FIXED_POINT_SCALE[name];
      sum.fill(0);
    }
  }
}
