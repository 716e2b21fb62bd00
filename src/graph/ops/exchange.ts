import type { Graph, Tensor } from "../graph.ts";
import { like } from "../graph.ts";
import type { Lowering } from "../lowering.ts";
import { cast } from "./map.ts";

function lowerExchange(lowering: Lowering, name: string, from: readonly Tensor[], to: readonly Tensor[]): void {
  const piecesOf = (tensors: readonly Tensor[]) => tensors.flatMap((tensor) => lowering.pieces(tensor));
  lowering.instructions.push({ kind: "exchange", name, from: piecesOf(from), to: piecesOf(to) });
}

/** Hands tensors, such as a bucket of gradients, to the host as one flat array, and takes back what it makes of them. */
export function exchangeInPlace(graph: Graph, name: string, tensors: readonly Tensor[]): void {
  graph.record({
    inputs: tensors,
    outputs: [],
    effect: true,
    lower: (lowering) => lowerExchange(lowering, name, tensors, tensors),
  });
}

/** The cut of a split model: a value passes through the host as `name`, and its gradient comes back as `name.gradient`. */
export function throughHost(name: string, value: Tensor): Tensor {
  const x = cast(value, "f32");
  const y = like(x);
  x.graph.record({
    inputs: [x],
    outputs: [y],
    backward: (dy) => [throughHost(`${name}.gradient`, dy)],
    lower: (lowering) => lowerExchange(lowering, name, [x], [y]),
  });
  return cast(y, value.dtype);
}
