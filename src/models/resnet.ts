// He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition" (2016).

import { maxPool } from "../graph/ops/pool.ts";
import { mean } from "../graph/ops/reduce.ts";
import type { Architecture } from "../nn/model.ts";
import { type Block, stages, stem } from "./blocks.ts";

/** For small images: a 3×3 stem and three stages of `depth` blocks. */
export function cifarResNet(block: Block, depth: number, { width = 16, stemStride = 1 } = {}): Architecture {
  return (layers, images, classes) => {
    const features = stages(layers, stem(layers, images, width, 3, stemStride), block, width, [depth, depth, depth]);
    return layers.linear("fc", mean(features, [1, 2]), classes);
  };
}

/** torchvision's: a 7×7 stem, a max pool and four stages. */
export function imageNetResNet(block: Block, depths: readonly number[]): Architecture {
  return (layers, images, classes) => {
    const pooled = maxPool(stem(layers, images, 64, 7, 2), { size: 3, stride: 2, padding: 1 });
    return layers.linear("fc", mean(stages(layers, pooled, block, 64, depths), [1, 2]), classes);
  };
}
