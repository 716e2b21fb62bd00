import { InputError } from "../../core/errors.ts";
import { like, type Tensor } from "../graph.ts";
import { bulk, type Lowering, lanesFor } from "../lowering.ts";
import { liveLength, liveRows } from "../storage.ts";

export interface PoolOptions {
  size: number;
  /** Defaults to `size`. */
  stride?: number;
  padding?: number;
  /** Keep a last window that hangs over the edge, as PyTorch's ceil_mode does. */
  ceil?: boolean;
}

function pool(x: Tensor, maximum: boolean, { size, stride = size, padding = 0, ceil = false }: PoolOptions): Tensor {
  if (!x.batched || x.shape.length !== 4) throw new Error(`Pooling needs a batch of images, not [${x.shape}].`);
  if (2 * padding > size) throw new Error(`A window of ${size} takes at most ${size >> 1} of padding, not ${padding}.`);
  const [, inHeight, inWidth, channels] = x.shape;
  const [outHeight, outWidth] = [inHeight, inWidth].map((extent) => {
    const windows = (ceil ? Math.ceil : Math.floor)((extent + 2 * padding - size) / stride) + 1;
    // A window must start on a pixel or on the leading padding.
    return (windows - 1) * stride >= extent + padding ? windows - 1 : windows;
  });
  if (outHeight < 1 || outWidth < 1) {
    throw new InputError(
      `The images are too small for this model: a ${size}×${size} pool gets ${inHeight}×${inWidth} pixels.`,
    );
  }
  const lanes = lanesFor(channels);
  const y = x.graph.batchTensor([outHeight, outWidth, channels], x.dtype);
  const winners: Record<string, Tensor> = maximum ? { winner: { ...y, dtype: "f32" } } : {};

  const lowerPass = (lowering: Lowering, read: Record<string, Tensor>, written: Record<string, Tensor>): void => {
    lowering.pieces(Object.values(written)[0]).forEach((piece, index) => {
      const pieceOf = (tensor: Tensor) => lowering.pieces(tensor)[index];
      lowering.launch({
        shader: "pool.wgsl",
        lanes,
        defines: { maximum, backward: "dy" in read },
        bindings: Object.fromEntries([
          ...Object.entries(read).map(([name, tensor]) => [name, bulk(pieceOf(tensor))]),
          ...Object.entries(written).map(([name, tensor]) => [name, pieceOf(tensor)]),
        ]),
        size: (batch) => ({
          threads: liveLength(piece, batch) / lanes,
          params: {
            batch: liveRows(piece, batch),
            channels,
            inHeight,
            inWidth,
            outHeight,
            outWidth,
            size,
            stride,
            padding,
          },
        }),
      });
    });
  };
  const record = (read: Record<string, Tensor>, written: Record<string, Tensor>, backward?: (dy: Tensor) => Tensor[]) =>
    x.graph.record({
      inputs: Object.values(read),
      outputs: Object.values(written),
      backward,
      lower: (lowering) => lowerPass(lowering, read, written),
    });
  return record({ x }, { y, ...winners }, (dy) => [record({ dy, ...winners }, { dx: like(x) })]);
}

/** x: [batch, height, width, channels]. On a tie the first pixel gets the gradient, as in PyTorch. */
export function maxPool(x: Tensor, options: PoolOptions): Tensor {
  return pool(x, true, options);
}

export function averagePool(x: Tensor, options: PoolOptions): Tensor {
  return pool(x, false, options);
}
