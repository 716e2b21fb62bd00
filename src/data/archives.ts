import { InputError, messageOf } from "../core/errors.ts";
import type { SourceFile } from "../core/platform.ts";
import { startsWith } from "./scalars.ts";

type Bytes = Uint8Array<ArrayBuffer>;

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function damaged(path: string, detail: string): InputError {
  return new InputError(`${path} is truncated or damaged (${detail}). Download or export it again.`);
}

export function inMemory(path: string, bytes: Bytes): SourceFile {
  return { path, read: async () => bytes };
}

/** A file's bytes, decompressed if it is gzipped. The platform's decoder is used because it checks the CRC. */
export async function readPlain(file: SourceFile): Promise<Bytes> {
  const bytes = await file.read();
  if (!startsWith(bytes, "\x1f\x8b")) return bytes;
  try {
    const plain = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Uint8Array(await new Response(plain).arrayBuffer());
  } catch {
    throw damaged(file.path, "its gzip data is incomplete or fails its checksum");
  }
}

async function unzip(bytes: Bytes): Promise<[string, Uint8Array][]> {
  const { Uint8ArrayReader, ZipReader } = await import("@zip.js/zip.js/lib/zip-core-native.js");
  const reader = new ZipReader(new Uint8ArrayReader(bytes), { useWebWorkers: false, checkCrc32: true });
  const files: [string, Uint8Array][] = [];
  for (const entry of await reader.getEntries()) {
    if (!entry.directory) files.push([entry.filename, new Uint8Array(await entry.arrayBuffer())]);
  }
  return files;
}

async function untar(bytes: Bytes): Promise<[string, Uint8Array][]> {
  const { unpackTar } = await import("modern-tar");
  const entries = await unpackTar(bytes, { strict: true });
  return entries.flatMap(({ header, data }) => (data && header.type === "file" ? [[header.name, data]] : []));
}

/** The files in a zip or tar archive, or the file itself if it is neither. Nothing is written to disk. */
export async function unpack(file: SourceFile): Promise<SourceFile[]> {
  const bytes = await readPlain(file);
  const open = startsWith(bytes, "PK") ? unzip : startsWith(bytes, "ustar", 257) ? untar : undefined;
  if (!open) return [inMemory(file.path, bytes)];
  try {
    return (await open(bytes)).map(([name, data]) => inMemory(`${file.path}/${name}`, data as Bytes));
  } catch (error) {
    throw damaged(file.path, messageOf(error).replace(/\.$/, ""));
  }
}
