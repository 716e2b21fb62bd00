import type { DType } from "../../gpu/shader.ts";
import { like, type Tensor } from "../graph.ts";
import { liveRows } from "../storage.ts";

/** In the order of their numbers in shaders/augment/edits.wgsl. */
export const EDITS = [
  "none",
  "warp",
  "colour",
  "sharpness",
  "invert",
  "posterize",
  "solarize",
  "brightness",
  "contrast",
  "autocontrast",
  "equalize",
] as const;

/** An edit is its kind, an amount, and for a warp the 2×3 matrix that takes a pixel to its source. */
export const EDIT_LENGTH = 8;

/** `tensors.x` is the images, and the last of `tensors` is the output. */
function recordKernel(shader: string, tensors: Record<string, Tensor>, threadsPerSample?: number): Tensor {
  const [, height, width, channels] = tensors.x.shape;
  const all = Object.values(tensors);
  return tensors.x.graph.record({
    inputs: all.slice(0, -1),
    outputs: all.slice(-1),
    lower(lowering) {
      lowering.pieces(tensors.x).forEach((piece, index) => {
        const bindings = Object.entries(tensors).map(([name, tensor]) => [
          name,
          tensor.batched ? lowering.pieces(tensor)[index] : lowering.whole(tensor),
        ]);
        lowering.launch({
          shader,
          bindings: Object.fromEntries(bindings),
          size: (batch) => ({
            threads: liveRows(piece, batch) * (threadsPerSample ?? piece.rowLength),
            params: { batch: liveRows(piece, batch), height, width, channels },
          }),
        });
      });
    },
  });
}

/** x: [batch, height, width, channels] of bytes / 255; edits: [batch, EDIT_LENGTH]. */
export function editImages(x: Tensor, edits: Tensor): Tensor {
  const channels = x.shape[3];
  const tables = recordKernel(
    "augment/tables.wgsl",
    { x, edits, tables: x.graph.batchTensor([channels, 256]) },
    channels,
  );
  return recordKernel("augment/edit.wgsl", { x, edits, tables, y: like(x) });
}

/** boxes: [batch, 4] of u32; mean, deviation: [channels]. */
export function normaliseAndErase(
  x: Tensor,
  others: Record<"boxes" | "mean" | "deviation", Tensor>,
  dtype: DType,
): Tensor {
  return recordKernel("augment/erase.wgsl", { x, ...others, y: { ...x, dtype } });
}
