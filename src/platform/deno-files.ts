import { dirname, join } from "node:path";
import { InputError, messageOf, RunError } from "../core/errors.ts";
import type { Source, SourceFile } from "../core/platform.ts";

/** How far below a data folder to look, and through how many files. */
const MAX_DEPTH = 4;
const MAX_FILES = 100_000;

function causeOf(error: unknown): string {
  if (error instanceof Deno.errors.NotFound) return "there is no such file or folder";
  return messageOf(error)
    .replace(/ \(os error.*/s, "")
    .toLowerCase();
}

function unreadable(path: string): (error: unknown) => never {
  return (error) => {
    throw new InputError(`Cannot read ${path}: ${causeOf(error)}.`);
  };
}

export function diskFile(path: string): SourceFile {
  const shown = Deno.build.os === "windows" ? path.replaceAll("\\", "/") : path;
  return { path: shown, read: () => Deno.readFile(path).catch(unreadable(path)) };
}

export async function requireDiskFile(path: string): Promise<SourceFile> {
  const { isDirectory } = await Deno.stat(path).catch(unreadable(path));
  if (isDirectory) throw new InputError(`${path} is a folder. Give the path of a file.`);
  return diskFile(path);
}

async function collect(root: string, folder: string, depth: number, files: SourceFile[]): Promise<void> {
  const entries = await Array.fromAsync(Deno.readDir(folder)).catch(depth === 0 ? unreadable(folder) : () => []);
  for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
    const path = join(folder, entry.name);
    const target = entry.isSymlink ? await Deno.stat(path).catch(() => undefined) : entry;
    if (target?.isFile) files.push(diskFile(path));
    if (target?.isDirectory && depth < MAX_DEPTH) await collect(root, path, depth + 1, files);
    if (files.length > MAX_FILES)
      throw new InputError(`${root} holds too many files to search. Give the dataset's own folder.`);
  }
}

export async function diskSource(path: string): Promise<Source> {
  const { isDirectory } = await Deno.stat(path).catch(unreadable(path));
  const files = isDirectory ? [] : [diskFile(path)];
  if (isDirectory) await collect(path, path, 0, files);
  return { name: path, files };
}

function temporaryBeside(path: string): string {
  return join(dirname(path), `.shoal-${crypto.randomUUID()}.tmp`);
}

/** Makes the file's folder and tries writing there, so that a run does not fail only at its end. */
export async function requireWritable(path: string): Promise<void> {
  const existing = await Deno.stat(path).catch(() => undefined);
  if (existing?.isDirectory || /[\\/]$/.test(path))
    throw new InputError(`${path} is a folder. Give the path of a file.`);
  if (existing && !existing.isFile) throw new InputError(`${path} is not a regular file. Give the path of one.`);
  try {
    const temporary = temporaryBeside(path);
    await Deno.mkdir(dirname(path), { recursive: true });
    await Deno.writeFile(temporary, new Uint8Array());
    await Deno.remove(temporary);
  } catch (error) {
    throw new InputError(`Cannot write ${path}: ${causeOf(error)}.`);
  }
}

/** Whatever happens, the file holds either all of its old contents or all of the new. */
export async function writeAtomically(path: string, bytes: Uint8Array): Promise<void> {
  const target = await Deno.realPath(path).catch(() => path);
  const temporary = temporaryBeside(target);
  try {
    await Deno.writeFile(temporary, bytes);
    await Deno.rename(temporary, target);
  } catch (error) {
    await Deno.remove(temporary).catch(() => {});
    throw new RunError(`Cannot write ${path}: ${causeOf(error)}.`);
  }
}
