// LeCun et al. (1998), as the CNN of NIID-Bench (Li, Diao, Chen and He, 2022).

import { relu } from "../graph/ops/pointwise.ts";
import { maxPool } from "../graph/ops/pool.ts";
import type { Architecture } from "../nn/model.ts";

export const lenet: Architecture = (layers, images, classes) => {
  let x = maxPool(relu(layers.conv("conv1", images, { filters: 6, size: 5, bias: true })), { size: 2 });
  x = maxPool(relu(layers.conv("conv2", x, { filters: 16, size: 5, bias: true })), { size: 2 });
  x = relu(layers.linear("fc1", x, 120));
  x = relu(layers.linear("fc2", x, 84));
  return layers.linear("fc3", x, classes);
};
