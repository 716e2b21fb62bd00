// NumPy arrays, loose or in a .npz: Keras's x_train, y_train, x_test and y_test, or other names that say as much.

import { InputError } from "../../core/errors.ts";
import { baseName } from "../../core/files.ts";
import { formatList } from "../../core/format.ts";
import type { SourceFile } from "../../core/platform.ts";
import { makeDataset } from "../dataset.ts";
import { chooseSplits, roleOf } from "../splits.ts";
import { type ArrayPair, splitsOf } from "./arrays.ts";
import { readNpy } from "./npy.ts";
import { type Reader, severalDatasets } from "./reader.ts";

/** Without keywords, np.savez names its arrays in turn. */
const PARTS = {
  images: /(?<![a-z])(x|images?|imgs?|data|inputs?|pixels|features|arr_0)(?![a-z])/i,
  labels: /(?<![a-z])(y|labels?|targets?|arr_1)(?![a-z])/i,
};

function partOf({ path }: SourceFile): keyof typeof PARTS | undefined {
  const name = baseName(path).replace(/training|train|testing|test/i, "_");
  if (/names?\.npy$/i.test(name)) return undefined;
  return (["labels", "images"] as const).find((part) => PARTS[part].test(name));
}

export const readArrays: Reader = async ({ name, files }) => {
  const notes: string[] = [];
  const { train, test } = chooseSplits(files.filter(partOf), ({ path }) => roleOf(path), notes);
  const pairs: ArrayPair[] = [];
  for (const [split, own] of Object.entries({ train, test })) {
    if (split === "test" && own.length === 0) break;
    const read = (part: keyof typeof PARTS, letter: string) => {
      const found = own.filter((file) => partOf(file) === part);
      const exact = found.find(({ path }) => baseName(path).toLowerCase() === `${letter}_${split}.npy`);
      if (found.length > 1 && !exact)
        throw severalDatasets(
          name,
          found.map(({ path }) => path),
        );
      if (found.length > 0) return readNpy(exact ?? found[0]);
      const present = formatList(
        files.map(({ path }) => baseName(path).replace(/\.npy$/, "")),
        6,
      );
      throw new InputError(
        `${name} lacks the array ${letter}_${split}. It has ${present}. Name the images x or x_train, and the labels y or y_train.`,
      );
    };
    pairs.push({ images: await read("images", "x"), labels: await read("labels", "y") });
  }
  return makeDataset(name, splitsOf(pairs, notes), { notes });
};
