import { InputError } from "../core/errors.ts";
import type { SourceFile } from "../core/platform.ts";
import { baseName } from "./archives.ts";
import type { Dataset } from "./dataset.ts";

/** A way of storing a dataset as files in one folder or archive. */
export interface DatasetFormat {
  /** Matches the name of a file that only this format has. */
  marker: RegExp;
  read(name: string, files: SourceFile[]): Promise<Dataset>;
}

export function filesNamed(files: SourceFile[], pattern: RegExp): SourceFile[] {
  return files
    .filter(({ path }) => pattern.test(baseName(path)))
    .sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true }));
}

export function requireFile(name: string, files: SourceFile[], pattern: RegExp, example: string): SourceFile {
  const [file] = filesNamed(files, pattern);
  if (!file) throw new InputError(`${name} lacks ${example}, which this kind of dataset needs.`);
  return file;
}
