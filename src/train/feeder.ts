import { product } from "../core/math.ts";
import type { Random } from "../core/random.ts";
import type { ChannelStatistics, Split } from "../data/dataset.ts";
import { wordsPerImage } from "./steps.ts";

export const AUGMENTATIONS = {
  none: { crop: false, flip: false },
  flip: { crop: false, flip: true },
  crop: { crop: true, flip: false },
  "crop-flip": { crop: true, flip: true },
};

export interface InputSettings {
  augment: keyof typeof AUGMENTATIONS;
  /** Without it, the input is pixels / 255. */
  normalization?: ChannelStatistics;
}

/** The usual CIFAR recipe: pad by four pixels, then crop back to size. */
const CROP_PADDING = 4;

/** Lays samples out as a step's inputs. The GPU does the cropping, flipping and normalising. */
export class Feeder {
  private readonly imageBytes: number;
  private readonly paddedBytes: number;
  private readonly inputs: { bytes: Uint8Array; draws: Int32Array; labels: Uint32Array } & Record<
    string,
    ArrayBufferView
  >;

  constructor(
    shape: readonly number[],
    capacity: number,
    private readonly settings: InputSettings,
  ) {
    this.imageBytes = product(shape);
    this.paddedBytes = 4 * wordsPerImage(shape);
    const perChannel = (values: number[] | undefined, otherwise: number): Float32Array =>
      Float32Array.from({ length: shape[2] }, (_, channel) => values?.[channel] ?? otherwise);
    this.inputs = {
      bytes: new Uint8Array(capacity * this.paddedBytes),
      draws: new Int32Array(4 * capacity),
      labels: new Uint32Array(capacity),
      mean: perChannel(settings.normalization?.mean, 0),
      deviation: perChannel(settings.normalization?.deviation, 1),
    };
  }

  /** Augments only when given `random`. The arrays are valid until the next call. */
  fill(split: Split, samples: readonly number[], random?: Random): Record<string, ArrayBufferView> {
    const { imageBytes, inputs } = this;
    const { crop, flip } = AUGMENTATIONS[this.settings.augment];
    const shift = (): number => (random && crop ? random.integer(2 * CROP_PADDING + 1) - CROP_PADDING : 0);
    samples.forEach((sample, row) => {
      inputs.bytes.set(split.images.subarray(sample * imageBytes, (sample + 1) * imageBytes), row * this.paddedBytes);
      inputs.labels[row] = split.labels[sample];
      inputs.draws.set([shift(), shift(), random && flip ? random.integer(2) : 0], 4 * row);
    });
    return inputs;
  }
}
