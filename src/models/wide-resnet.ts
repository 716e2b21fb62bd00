// Zagoruyko and Komodakis, "Wide Residual Networks" (2016), in the form that FedDCT trains: ReLU comes after the
// sum, and a shortcut that halves the size averages before it projects.

import { add, relu } from "../graph/ops/pointwise.ts";
import { averagePool } from "../graph/ops/pool.ts";
import { mean } from "../graph/ops/reduce.ts";
import { constant, normal } from "../nn/layers.ts";
import type { Architecture } from "../nn/model.ts";
import { type Block, basicBranch, project, shortcut, stages, stem } from "./blocks.ts";

const wideBlock: Block = (layers, name, x, { width, stride }) => {
  // A zero scale makes each block start as the identity.
  const branch = basicBranch(layers, name, x, { width, stride, initialScale: 0 });
  if (stride === 1) return relu(add(branch, shortcut(layers, name, x, width, 1)));
  // Rounding up gives an odd size the same result as the strided branch.
  return relu(add(branch, project(layers, name, averagePool(x, { size: stride, ceil: true }), width, 1)));
};

/** `depth` is 6n + 4, for n blocks in each stage. */
export function wideResNet(depth: number, widenFactor: number): Architecture {
  const blocks = (depth - 4) / 6;
  return (layers, images, classes) => {
    const features = stages(layers, stem(layers, images, 16, 3, 1), wideBlock, 16 * widenFactor, [
      blocks,
      blocks,
      blocks,
    ]);
    return layers.linear("fc", mean(features, [1, 2]), classes, { weight: normal(0.001), bias: constant(0) });
  };
}
