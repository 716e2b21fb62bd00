import type { Tensor } from "../graph/graph.ts";
import type { Layers } from "../nn/layers.ts";
import type { Architecture } from "../nn/model.ts";

/** A network in the two parts that split learning cuts it into. */
export interface Design {
  stem(layers: Layers, images: Tensor): Tensor;
  /** From the stem's features to the logits. */
  body: Architecture;
  /** What a FedGKT client has in place of the body. */
  smallBody: Architecture;
  /** One of `parts` narrower networks that together have about as many parameters, as in FedDCT. */
  divide?(parts: number): Design;
}

export function joined(stem: Design["stem"], body: Architecture): Architecture {
  return (layers, images, classes) => body(layers, layers.cut(stem(layers, images)), classes);
}
