import { product } from "../../core/math.ts";
import type { DType } from "../../gpu/shader.ts";
import { requireSameShape, type Tensor } from "../graph.ts";
import { bulk, lanesFor } from "../lowering.ts";
import { liveLength } from "../storage.ts";

/** A WGSL expression in a, b and c, element by element, over up to three tensors of one shape. */
export function map(
  expression: string,
  operands: readonly Tensor[],
  backward?: (dy: Tensor) => readonly (Tensor | undefined)[],
  dtype = operands[0].dtype,
): Tensor {
  const [first, ...others] = operands;
  requireSameShape(expression, first, ...others);
  const y = { ...first, dtype };
  const lanes = lanesFor(product(y.shape.slice(1)));
  return y.graph.record({
    inputs: operands,
    outputs: [y],
    backward,
    lower(lowering) {
      lowering.pieces(y).forEach((piece, index) => {
        const read = operands.map((operand, n) => {
          const source = lowering.pieces(operand)[index];
          return [`operand${n}`, y.batched ? bulk(source) : source];
        });
        lowering.launch({
          shader: "map.wgsl",
          detail: expression,
          lanes,
          defines: { expression, operands: operands.length },
          bindings: { ...Object.fromEntries(read), y: piece },
          size(batch) {
            const params = lowering.strided(liveLength(piece, batch), lanes);
            return { threads: params.threads, params };
          },
        });
      });
    },
  });
}

export function multiply(a: Tensor, b: Tensor): Tensor {
  return map("a * b", [a, b], (dy) => [multiply(dy, b), multiply(dy, a)]);
}

export function cast(x: Tensor, dtype: DType): Tensor {
  return x.dtype === dtype ? x : map("a", [x], (dy) => [cast(dy, x.dtype)], dtype);
}

export function scale(x: Tensor, factor: number): Tensor {
  return map(`a * ${factor.toExponential()}`, [x], (dy) => [scale(dy, factor)]);
}

/** `value` is a WGSL expression in `a`, and `derivative` is its derivative. */
export function apply(x: Tensor, value: string, derivative: string): Tensor {
  return map(value, [x], (dy) => [map(`b * (${derivative})`, [x, dy])]);
}
