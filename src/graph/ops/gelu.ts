import { product } from "../../core/math.ts";
import { like, type Tensor } from "../graph.ts";
import { bulk, lanesFor } from "../lowering.ts";
import { liveLength } from "../storage.ts";

function pass(x: Tensor, exact: boolean, dy?: Tensor): Tensor {
  const result = like(x);
  const lanes = lanesFor(product(x.shape.slice(1)));
  return x.graph.record({
    inputs: dy ? [x, dy] : [x],
    outputs: [result],
    backward: dy ? undefined : (gradient) => [pass(x, exact, gradient)],
    lower(lowering) {
      lowering.pieces(result).forEach((piece, index) => {
        lowering.launch({
          shader: "transformer/gelu.wgsl",
          lanes,
          defines: { exact, backward: dy !== undefined },
          bindings: { x: bulk(lowering.pieces(x)[index]), dy: bulk(dy && lowering.pieces(dy)[index]), result: piece },
          size(batch) {
            const params = lowering.strided(liveLength(piece, batch), lanes);
            return { threads: params.threads, params };
          },
        });
      });
    },
  });
}

/** Unless it is `exact`, it is GPT-2's approximation by tanh. */
export function gelu(x: Tensor, exact: boolean): Tensor {
  return pass(x, exact);
}
