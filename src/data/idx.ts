// MNIST's format: two zero bytes, a type, a rank, each size as a big-endian 32-bit integer, and the values.

import { InputError } from "../core/errors.ts";
import { formatCount } from "../core/format.ts";
import { product, range } from "../core/math.ts";
import type { SourceFile } from "../core/platform.ts";
import { damaged, readPlain } from "./archives.ts";
import { makeDataset, type RawSplit } from "./dataset.ts";
import { type DatasetFormat, requireFile } from "./format.ts";
import { startsWith, viewOf } from "./scalars.ts";

async function readIdx(file: SourceFile, ranks: number[]): Promise<{ shape: number[]; values: Uint8Array }> {
  const bytes = await readPlain(file);
  if (bytes.length < 4 + 4 * ranks[0]) throw damaged(file.path, "it ends within its header");
  if (!startsWith(bytes, "\0\0\x08") || !ranks.includes(bytes[3])) {
    throw new InputError(`${file.path} is not an IDX file of bytes with ${ranks.join(" or ")} axes.`);
  }
  const start = 4 + 4 * bytes[3];
  if (bytes.length < start) throw damaged(file.path, "it ends within its header");
  const shape = range(bytes[3]).map((axis) => viewOf(bytes).getUint32(4 + 4 * axis));
  const values = bytes.subarray(start);
  if (values.length !== product(shape)) {
    throw damaged(file.path, `it has ${formatCount(values.length)} of ${formatCount(product(shape))} values`);
  }
  return { shape, values };
}

async function readSplit(name: string, files: SourceFile[], prefixes: string[]): Promise<RawSplit> {
  const find = (kind: string, rank: number): SourceFile => {
    const pattern = new RegExp(`(${prefixes.join("|")})[-_]${kind}[-._]idx`, "i");
    return requireFile(name, files, pattern, `${prefixes[0]}-${kind}-idx${rank}-ubyte`);
  };
  const [imageFile, labelFile] = [find("images", 3), find("labels", 1)];
  const { shape, values } = await readIdx(imageFile, [3, 4]);
  const labels = (await readIdx(labelFile, [1])).values;
  return { origin: imageFile.path, shape: [shape[1], shape[2], shape[3] ?? 1], images: values, labels };
}

export const idx: DatasetFormat = {
  marker: /[-_](images|labels)[-._]idx/i,
  read: async (name, files) =>
    makeDataset(name, await readSplit(name, files, ["train"]), await readSplit(name, files, ["t10k", "test"])),
};
