import { InputError } from "../../core/errors.ts";
import { baseName } from "../../core/files.ts";
import { formatList } from "../../core/format.ts";
import type { SourceFile } from "../../core/platform.ts";
import type { Dataset } from "../dataset.ts";

export interface ReadSettings {
  /** The side of the square that every image is brought to. */
  imageSize?: number;
  /** For decoders that may never end. Without it they run in this thread. */
  startWorker?(): Worker;
  /** Hears the share that has been read. */
  onProgress?(fraction: number): void;
}

export interface Reading extends ReadSettings {
  /** Of the whole source. */
  name: string;
  /** Those in the reader's format, in the order of their names. */
  files: SourceFile[];
  /** All the files in the same folder. */
  siblings: SourceFile[];
}

export type Reader = (reading: Reading) => Promise<Dataset>;

/** Files of one split must be parts of one series, which differ only in their numbers. */
export function requireOneSeries(name: string, files: readonly SourceFile[]): void {
  const stems = new Set(files.map(({ path }) => baseName(path).replace(/-[0-9a-f]{16}|\d+|\.gz$/g, "")));
  if (stems.size > 1)
    throw severalDatasets(
      name,
      files.map(({ path }) => path),
    );
}

export function severalDatasets(name: string, places: string[]): InputError {
  return new InputError(`${name} holds several datasets: ${formatList(places)}. Give the path of one.`);
}
