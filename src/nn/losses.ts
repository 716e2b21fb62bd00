import type { Tensor } from "../graph/graph.ts";
import { apply, multiply } from "../graph/ops/map.ts";
import { add } from "../graph/ops/pointwise.ts";
import { max, mean, sum } from "../graph/ops/reduce.ts";

/** What a user's loss can be made of. A user's module cannot import the build, so it is handed these. */
export const LOSS_OPS = { add, multiply, sum, mean, max, apply };

export type LossOps = typeof LOSS_OPS;

export type LossHook = (tensors: Record<"logits" | "labels" | "crossEntropy", Tensor>, ops: LossOps) => Tensor;
