import { readHostfile } from "../collective/hostfile.ts";
import { InputError } from "../core/errors.ts";
import { formatCount } from "../core/format.ts";
import { product, range } from "../core/math.ts";
import type { Platform, Source, SourceFile } from "../core/platform.ts";
import { type Dataset, limitDataset } from "../data/dataset.ts";
import { outlineOf } from "../data/known.ts";
import { loadDataset, loadSample } from "../data/load.ts";
import { findModel } from "../models/registry.ts";
import type { ImageShape } from "../nn/model.ts";
import { syntheticDataset } from "../train/throughput.ts";
import type { Options } from "./options.ts";

/** The files behind the options that take a path. */
export interface Inputs {
  data?: Source;
  init?: SourceFile;
  kernelsFrom?: SourceFile;
  partitionFile?: SourceFile;
  hostfile?: SourceFile;
  /** Where the module that `algorithm` names can be imported from. */
  algorithmUrl?: string;
}

const MAX_SYNTHETIC_BYTES = 2 ** 30;

async function findData({ dataset, dryRun }: Options, { data }: Inputs, platform: Platform): Promise<Dataset> {
  if (data) return loadDataset(data, dataset);
  if (!dataset || dataset === "fashion-mnist") return loadSample(platform);
  if (dryRun) return outlineOf(dataset);
  throw new InputError(`Shoal does not include ${dataset}. Download it, and give its path with --data.`);
}

export async function trainingData(options: Options, inputs: Inputs, platform: Platform): Promise<Dataset> {
  const dataset = await findData(options, inputs, platform);
  const [height, width] = dataset.shape;
  if (options.cropSize !== undefined && (options.cropSize !== height || options.cropSize !== width)) {
    throw new InputError(
      `--crop-size is ${options.cropSize}, but the images are ${height}×${width}, and Shoal does not resize them.`,
    );
  }
  const classes = dataset.classes.length;
  if (options.numClasses !== undefined && options.numClasses < classes) {
    throw new InputError(`--num-classes is ${options.numClasses}, but ${dataset.name} has ${classes} classes.`);
  }
  return limitDataset(dataset, options);
}

/** The node of each rank, under `--nodes`. */
export function spreadEvenly(ranks: number, nodes: number): number[] {
  return range(ranks).map((rank) => Math.floor((rank * nodes) / ranks));
}

/** The simulated node of each rank. As with mpirun, ranks fill the hosts in order. */
export async function nodesOf({ ranks, nodes }: Options, { hostfile }: Inputs): Promise<number[] | undefined> {
  if (!hostfile) return nodes === undefined ? undefined : spreadEvenly(ranks, nodes);
  const slots = readHostfile(hostfile.path, await hostfile.read());
  if (slots.length < ranks)
    throw new InputError(`${hostfile.path} has ${slots.length} slots, too few for ${ranks} ranks.`);
  return slots.slice(0, ranks);
}

export function benchmarkData({ arch, imageSize, numClasses, batchSize, seed }: Options): Dataset {
  const { imageShape, classes } = findModel(arch);
  const shape: ImageShape = imageSize ? [imageSize, imageSize, imageShape[2]] : imageShape;
  if (batchSize * product(shape) > MAX_SYNTHETIC_BYTES) {
    throw new InputError(
      `A batch of ${formatCount(batchSize)} such images is over 1 GiB. Lower --batch-size or --image-size.`,
    );
  }
  return syntheticDataset(shape, numClasses ?? classes, batchSize, seed);
}
