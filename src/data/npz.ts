// Keras's form: a zip of the NumPy arrays x_train, y_train, x_test and y_test.

import { InputError } from "../core/errors.ts";
import { formatShape } from "../core/format.ts";
import { range } from "../core/math.ts";
import { makeDataset, type RawSplit } from "./dataset.ts";
import { type DatasetFormat, requireFile } from "./format.ts";
import { transposeEach } from "./layout.ts";
import { type NumpyArray, readNpy } from "./npy.ts";

/** What turns the pixels into bytes: floats may run from 0 to 1. Both splits share it. */
function pixelScale(arrays: NumpyArray[]): number {
  let largest = 0;
  for (const { path, values } of arrays.filter(({ values }) => values instanceof Float32Array)) {
    for (const value of values) {
      if (!(value >= 0 && value <= 255)) {
        throw new InputError(
          `${path} has the pixel ${value}. Save pixels from 0 to 255, or from 0 to 1, and use --normalize to standardise them.`,
        );
      }
      largest = Math.max(largest, value);
    }
  }
  return arrays.every(({ float }) => float) && largest <= 1 ? 255 : 1;
}

function toImages({ path, shape, values }: NumpyArray, scale: number): Pick<RawSplit, "shape" | "images"> {
  if (shape.length !== 3 && shape.length !== 4) {
    throw new InputError(`${path} is ${formatShape(shape)}. Images are count×height×width, with or without channels.`);
  }
  const bytes = values instanceof Uint8Array ? values : new Uint8Array(values.length);
  if (bytes !== values) for (let i = 0; i < values.length; i++) bytes[i] = Math.round(values[i] * scale);
  const [, a, b, c = 1] = shape;
  const channelsFirst = a <= 4 && a < b && a < c && c > 4;
  if (!channelsFirst) return { shape: [a, b, c], images: bytes };
  return { shape: [b, c, a], images: transposeEach(bytes, a, b * c, new Uint8Array(bytes.length)) };
}

function toLabels({ path, shape, values }: NumpyArray): ArrayLike<number> {
  const [count, columns = 1] = shape;
  if (values.length === count) return values;
  return range(shape.length === 2 ? count : 1).map((sample) => {
    const row = values.subarray(sample * columns, (sample + 1) * columns);
    const label = row.indexOf(1);
    if (shape.length !== 2 || label < 0 || row.some((value, index) => index !== label && value !== 0)) {
      throw new InputError(
        `${path} is ${formatShape(shape)}. Labels are one number, or a one-hot row, for each image.`,
      );
    }
    return label;
  });
}

export const npz: DatasetFormat = {
  marker: /^[xy]_(train|test)\.npy$/i,
  async read(name, files) {
    const arrays = ["x_train", "x_test", "y_train", "y_test"].map((key) =>
      requireFile(name, files, new RegExp(`^${key}\\.npy$`, "i"), `the array ${key}`),
    );
    const [xTrain, xTest, yTrain, yTest] = await Promise.all(arrays.map(readNpy));
    const scale = pixelScale([xTrain, xTest]);
    const split = (x: NumpyArray, y: NumpyArray): RawSplit => ({
      origin: x.path,
      ...toImages(x, scale),
      labels: toLabels(y),
    });
    return makeDataset(name, split(xTrain, yTrain), split(xTest, yTest));
  },
};
