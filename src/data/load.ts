import { InputError } from "../core/errors.ts";
import { formatList } from "../core/format.ts";
import type { Platform, Source, SourceFile } from "../core/platform.ts";
import { baseName, unpack } from "./archives.ts";
import { cifar, cifar100 } from "./cifar.ts";
import type { Dataset } from "./dataset.ts";
import type { DatasetFormat } from "./format.ts";
import { idx } from "./idx.ts";
import { identify, type KnownDataset } from "./known.ts";
import { npz } from "./npz.ts";

const FORMATS: DatasetFormat[] = [idx, cifar, cifar100, npz];
const ARCHIVE = /\.(npz|zip|tar|tar\.gz|tgz)$/i;

/** The files of one folder that are in one format. */
interface Candidate {
  folder: string;
  format: DatasetFormat;
  files: SourceFile[];
}

function findCandidates(files: SourceFile[]): Candidate[] {
  const folders = new Map<string, SourceFile[]>();
  // macOS adds "._name" files to archives.
  for (const file of files.filter(({ path }) => !baseName(path).startsWith("."))) {
    const folder = file.path.slice(0, -baseName(file.path).length - 1);
    const siblings = folders.get(folder) ?? [];
    siblings.push(file);
    folders.set(folder, siblings);
  }
  return [...folders].flatMap(([folder, files]) =>
    FORMATS.filter(({ marker }) => files.some(({ path }) => marker.test(baseName(path)))).map((format) => {
      return { folder, format, files };
    }),
  );
}

async function packedCandidates({ files }: Source): Promise<Candidate[]> {
  const archives = files.length === 1 ? files : files.filter(({ path }) => ARCHIVE.test(path));
  return findCandidates((await Promise.all(archives.map(unpack))).flat());
}

async function readOne(name: string, candidates: Candidate[], expected?: KnownDataset): Promise<Dataset> {
  if (candidates.length === 0) {
    throw new InputError(
      `Found no dataset in ${name}. Shoal reads a folder of IDX files, CIFAR's binary form as a folder or ` +
        ".tar.gz, and .npz files with x_train, y_train, x_test and y_test.",
    );
  }
  const read = async ({ format, files }: Candidate): Promise<Dataset> =>
    identify(await format.read(name, files), expected);
  if (candidates.length === 1) return read(candidates[0]);

  const attempts = expected ? await Promise.allSettled(candidates.map(read)) : [];
  const matches = attempts.filter((attempt) => attempt.status === "fulfilled");
  if (matches.length === 1) return matches[0].value;
  const folders = formatList(candidates.map(({ folder }) => folder));
  throw new InputError(`${name} holds several datasets: ${folders}. Give the path of one.`);
}

/** Reads the dataset in a file or folder. With `expected`, finding a different one is an error. */
export async function loadDataset(source: Source, expected?: KnownDataset): Promise<Dataset> {
  const readPacked = async (): Promise<Dataset> => readOne(source.name, await packedCandidates(source), expected);
  // Loose files come first, since an archive beside them is usually the one that they came from.
  const loose = findCandidates(source.files);
  if (loose.length === 0) return readPacked();
  return readOne(source.name, loose, expected).catch((error) =>
    expected ? readPacked().catch(() => Promise.reject(error)) : Promise.reject(error),
  );
}

/** The first 6,000 training and 1,000 test images of Fashion-MNIST, which ship in public/. */
export function loadSample(platform: Platform): Promise<Dataset> {
  return loadDataset({ name: "Fashion-MNIST sample", files: [platform.staticFile("fashion-mnist/sample.npz")] });
}
