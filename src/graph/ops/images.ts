import type { DType } from "../../gpu/shader.ts";
import type { Tensor } from "../graph.ts";
import { liveRows } from "../storage.ts";

export interface ImageSources {
  /** [batch, words] of u32: each image's bytes, channels last, padded to a whole word. */
  bytes: Tensor;
  /** [batch, 4] of 32-bit integers: the crop's shift down and right, whether to flip, and a spare. */
  draws: Tensor;
  /** [channels], on the scale of pixels / 255. */
  mean: Tensor;
  deviation: Tensor;
}

/** Gathers, crops, flips and normalises a batch of bytes into [batch, height, width, channels]. */
export function decodeImages(shape: readonly number[], sources: ImageSources, dtype: DType = "f32"): Tensor {
  const { bytes, draws, mean, deviation } = sources;
  const [height, width, channels] = shape;
  const y = bytes.graph.batchTensor(shape, dtype);
  return y.graph.record({
    inputs: [bytes, draws, mean, deviation],
    outputs: [y],
    lower(lowering) {
      lowering.pieces(y).forEach((piece, index) => {
        lowering.launch({
          shader: "images.wgsl",
          bindings: {
            bytes: lowering.pieces(bytes)[index],
            draws: { piece: lowering.pieces(draws)[index], lanes: 4 },
            mean: lowering.whole(mean),
            deviation: lowering.whole(deviation),
            y: piece,
          },
          size(batch) {
            const samples = liveRows(piece, batch);
            const params = { batch: samples, height, width, channels, wordsPerImage: bytes.shape[1] };
            return { threads: samples * height * channels, params };
          },
        });
      });
    },
  });
}
