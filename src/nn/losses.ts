import type { Tensor } from "../graph/graph.ts";
import { map, multiply } from "../graph/ops/map.ts";
import { add } from "../graph/ops/pointwise.ts";
import { max, mean, sum } from "../graph/ops/reduce.ts";

/** What a user's loss can be made of. A user's module cannot import the build, so it is handed these. */
export const LOSS_OPS = {
  add,
  multiply,
  sum,
  mean,
  max,
  /** A WGSL expression in `a`, and its derivative in `a`. */
  apply: (x: Tensor, value: string, derivative: string): Tensor =>
    map(value, [x], (dy) => [map(`b * (${derivative})`, [x, dy])]),
};

export type LossOps = typeof LOSS_OPS;

export type LossHook = (tensors: Record<"logits" | "labels" | "crossEntropy", Tensor>, ops: LossOps) => Tensor;
