// CIFAR's binary form: each record is a label byte, then a red, a green and a blue plane of 32×32 bytes. CIFAR-100 has
// a coarse label before the label.

import { InputError } from "../core/errors.ts";
import { formatCount } from "../core/format.ts";
import { range, sum } from "../core/math.ts";
import type { SourceFile } from "../core/platform.ts";
import { baseName, damaged } from "./archives.ts";
import { makeDataset, type RawSplit } from "./dataset.ts";
import { type DatasetFormat, filesNamed, requireFile } from "./format.ts";
import { CIFAR10_CLASSES } from "./known.ts";
import { transposeEach } from "./layout.ts";

const PLANE_BYTES = 32 * 32;
const IMAGE_BYTES = 3 * PLANE_BYTES;
const OFFICIAL = { batches: 5, records: 10_000 };

async function readBatches(files: SourceFile[], labelBytes = 1): Promise<RawSplit> {
  const recordBytes = labelBytes + IMAGE_BYTES;
  const batches = await Promise.all(files.map((file) => file.read()));
  batches.forEach(({ length }, index) => {
    if (length === 0 || length % recordBytes !== 0) {
      throw damaged(files[index].path, `${formatCount(length)} bytes do not make whole records of ${recordBytes}`);
    }
  });
  const labels = new Uint8Array(sum(batches.map(({ length }) => length)) / recordBytes);
  const images = new Uint8Array(labels.length * IMAGE_BYTES);
  let sample = 0;
  for (const batch of batches) {
    for (let at = 0; at < batch.length; at += recordBytes, sample++) {
      labels[sample] = batch[at + labelBytes - 1];
      transposeEach(
        batch.subarray(at + labelBytes, at + recordBytes),
        3,
        PLANE_BYTES,
        images.subarray(sample * IMAGE_BYTES),
      );
    }
  }
  return { origin: files[0].path, shape: [32, 32, 3], images, labels };
}

async function readClasses(files: SourceFile[], fileName: RegExp): Promise<string[] | undefined> {
  const [meta] = filesNamed(files, fileName);
  const lines = meta ? new TextDecoder().decode(await meta.read()).split(/[\r\n]+/) : [];
  const names = lines.map((line) => line.trim()).filter(Boolean);
  return names.length > 0 ? names : undefined;
}

export const cifar: DatasetFormat = {
  marker: /^(data_batch_\d+|test_batch)\.bin$/i,
  async read(name, files) {
    const batches = filesNamed(files, /^data_batch_\d+\.bin$/i);
    const gap = batches.findIndex(({ path }, index) => baseName(path).toLowerCase() !== `data_batch_${index + 1}.bin`);
    if (batches.length === 0 || gap >= 0) throw new InputError(`${name} lacks data_batch_${Math.max(0, gap) + 1}.bin.`);
    const test = requireFile(name, files, /^test_batch\.bin$/i, "test_batch.bin");
    const train = await readBatches(batches);
    if (batches.length < OFFICIAL.batches && train.labels.length === batches.length * OFFICIAL.records) {
      throw new InputError(`${name} lacks data_batch_${batches.length + 1}.bin. To use less data, give --train-limit.`);
    }
    return makeDataset(
      name,
      train,
      await readBatches([test]),
      (await readClasses(files, /^batches\.meta\.txt$/i)) ?? CIFAR10_CLASSES,
    );
  },
};

export const cifar100: DatasetFormat = {
  marker: /^train\.bin$/i,
  async read(name, files) {
    const train = await readBatches([requireFile(name, files, /^train\.bin$/i, "train.bin")], 2);
    const test = await readBatches([requireFile(name, files, /^test\.bin$/i, "test.bin")], 2);
    return makeDataset(
      name,
      train,
      test,
      (await readClasses(files, /^fine_label_names\.txt$/i)) ?? range(100).map(String),
    );
  },
};
