import { InputError } from "../../core/errors.ts";
import { product } from "../../core/math.ts";
import { type Epilogue, like, type Node, type Tensor } from "../graph.ts";
import { chain, epilogueBackward, epilogueInputs } from "./epilogue.ts";
import { flopsPerSample, type Geometry, lowerForward, lowerInputGradient, lowerWeightGradient } from "./gemm.ts";

/** One number for both axes, or [y, x]. */
export type Pair = number | readonly [number, number];

export interface ConvolutionOptions {
  stride?: Pair;
  padding?: Pair;
}

export function pair(value: Pair): readonly [number, number] {
  return typeof value === "number" ? [value, value] : value;
}

/** `forward` maps images to outputs through `w`, and `transposed` maps outputs back. Each is the other's gradient. */
function productNode(
  direction: "forward" | "transposed",
  geometry: Geometry,
  { x, w, y, epilogue = {} }: { x: Tensor; w: Tensor; y: Tensor; epilogue?: Epilogue },
): Node {
  const forward = direction === "forward";
  return {
    inputs: [x, w, ...epilogueInputs(epilogue)],
    outputs: [y],
    flopsPerSample: flopsPerSample(geometry),
    absorb(next, output) {
      const both = chain(epilogue, next);
      return both && productNode(direction, geometry, { x, w, y: output, epilogue: both });
    },
    backward(gradient) {
      const { dx: dy, others } = epilogueBackward(epilogue, { y, dy: gradient });
      // The weight gradient goes first: it is the last reader of x, whose memory the input gradient can then take.
      const dw = x.graph.record(
        weightGradientNode(geometry, forward ? { dy, x, dw: like(w) } : { dy: x, x: dy, dw: like(w) }),
      );
      const dx = x.graph.record(productNode(forward ? "transposed" : "forward", geometry, { x: dy, w, y: like(x) }));
      return [dx, dw, ...others];
    },
    lower(lowering) {
      if (forward) lowerForward(lowering, geometry, { x, w, y, epilogue });
      else lowerInputGradient(lowering, geometry, { dy: x, w, dx: y, epilogue });
    },
  };
}

function weightGradientNode(geometry: Geometry, tensors: { dy: Tensor; x: Tensor; dw: Tensor }): Node {
  return {
    inputs: [tensors.dy, tensors.x],
    outputs: [tensors.dw],
    flopsPerSample: flopsPerSample(geometry),
    lower: (lowering) => lowerWeightGradient(lowering, geometry, tensors),
  };
}

function requireOperands(operation: string, x: Tensor, w: Tensor, compatible: boolean): void {
  if (!x.batched || w.batched) throw new Error(`${operation} takes a batched tensor, then one that is not batched.`);
  if (!compatible) throw new Error(`${operation} cannot combine shapes [${x.shape}] and [${w.shape}].`);
}

/** x: [batch, height, width, channels]; w: [filters, kernelHeight, kernelWidth, channels]. */
export function conv2d(x: Tensor, w: Tensor, { stride = 1, padding = 0 }: ConvolutionOptions = {}): Tensor {
  requireOperands("conv2d", x, w, x.shape.length === 4 && w.shape.length === 4 && x.shape[3] === w.shape[3]);
  const [, inHeight, inWidth, inChannels] = x.shape;
  const [outChannels, kernelHeight, kernelWidth] = w.shape;
  const [strideY, strideX] = pair(stride);
  const [paddingY, paddingX] = pair(padding);
  const outHeight = Math.floor((inHeight + 2 * paddingY - kernelHeight) / strideY) + 1;
  const outWidth = Math.floor((inWidth + 2 * paddingX - kernelWidth) / strideX) + 1;
  if (outHeight < 1 || outWidth < 1) {
    throw new InputError(
      `The images are too small for this model: a ${kernelHeight}×${kernelWidth} convolution gets ${inHeight}×${inWidth} pixels.`,
    );
  }
  const sizes = { inHeight, inWidth, inChannels, outHeight, outWidth, outChannels, kernelHeight, kernelWidth };
  const y = x.graph.batchTensor([outHeight, outWidth, outChannels]);
  return x.graph.record(productNode("forward", { ...sizes, strideY, strideX, paddingY, paddingX }, { x, w, y }));
}

function denseGeometry(inChannels: number, outChannels: number): Geometry {
  const onePixel = { inHeight: 1, inWidth: 1, outHeight: 1, outWidth: 1, kernelHeight: 1, kernelWidth: 1 };
  return { ...onePixel, inChannels, outChannels, strideY: 1, strideX: 1, paddingY: 0, paddingX: 0 };
}

/** x · wᵀ. x: [batch, ...features]; w: [outputs, ...features]. */
export function linear(x: Tensor, w: Tensor): Tensor {
  const features = x.shape.slice(1);
  requireOperands("linear", x, w, features.join() === w.shape.slice(1).join());
  const y = x.graph.batchTensor([w.shape[0]]);
  return x.graph.record(productNode("forward", denseGeometry(product(features), w.shape[0]), { x, w, y }));
}

/** a: [batch, depth]; b: [depth, columns]. */
export function matmul(a: Tensor, b: Tensor): Tensor {
  requireOperands("matmul", a, b, a.shape.length === 2 && b.shape.length === 2 && a.shape[1] === b.shape[0]);
  const [depth, columns] = b.shape;
  const y = a.graph.batchTensor([columns]);
  return a.graph.record(productNode("transposed", denseGeometry(columns, depth), { x: a, w: b, y }));
}
