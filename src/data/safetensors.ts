// The safetensors format: a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes.

import * as v from "valibot";
import { InputError } from "../core/errors.ts";
import { damaged } from "../core/files.ts";
import { formatCount } from "../core/format.ts";
import { product, roundUp, sum } from "../core/math.ts";
import { SCALAR_TYPES, type ScalarType, startsWith, viewOf } from "./scalars.ts";

export interface StoredTensor {
  dtype: string;
  shape: readonly number[];
  bytes: Uint8Array;
}

export interface Safetensors {
  tensors: Map<string, StoredTensor>;
  metadata: Record<string, string>;
}

const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const Header = v.objectWithRest(
  { __metadata__: v.nullish(v.record(v.string(), v.string()), {}) },
  v.object({ dtype: v.string(), shape: v.array(Count), data_offsets: v.tuple([Count, Count]) }),
);

export function isSafetensors(bytes: Uint8Array): boolean {
  return startsWith(bytes, "\0\0\0\0{", 4);
}

export function scalarTypeOf(path: string, name: string, dtype: string): ScalarType {
  const type = SCALAR_TYPES.get(dtype);
  if (!type) throw new InputError(`In ${path}, ${name} has the type ${dtype}, which Shoal cannot read.`);
  return type;
}

function parseHeader(path: string, text: Uint8Array): v.InferOutput<typeof Header> {
  try {
    return v.parse(Header, JSON.parse(new TextDecoder().decode(text)));
  } catch {
    throw damaged(path, "its header is not a table of tensors");
  }
}

export function decodeSafetensors(path: string, bytes: Uint8Array): Safetensors {
  if (!isSafetensors(bytes)) {
    throw new InputError(
      `${path} is not a safetensors file. From PyTorch, write one with safetensors.torch.save_file.`,
    );
  }
  const start = 8 + viewOf(bytes).getUint32(0, true);
  if (start > bytes.length) throw damaged(path, "it ends within its header");
  const { __metadata__: metadata, ...entries } = parseHeader(path, bytes.subarray(8, start));
  const tensors = new Map<string, StoredTensor>();
  for (const [name, { dtype, shape, data_offsets: offsets }] of Object.entries(entries)) {
    const data = bytes.subarray(start + offsets[0], start + offsets[1]);
    const needed = product(shape) * scalarTypeOf(path, name, dtype).bytes;
    if (data.length !== needed)
      throw damaged(path, `${name} has ${formatCount(data.length)} of ${formatCount(needed)} bytes`);
    tensors.set(name, { dtype, shape, bytes: data });
  }
  return { tensors, metadata };
}

export function encodeSafetensors({ tensors, metadata }: Safetensors): Uint8Array<ArrayBuffer> {
  // Widest types first, so that every tensor is aligned.
  const widthOf = ([name, { dtype }]: [string, StoredTensor]): number => scalarTypeOf("the weights", name, dtype).bytes;
  const ordered = [...tensors].sort((a, b) => widthOf(b) - widthOf(a));
  let end = 0;
  const entries = ordered.map(([name, { dtype, shape, bytes }]) => {
    end += bytes.length;
    return [name, { dtype, shape, data_offsets: [end - bytes.length, end] }];
  });
  const header = new TextEncoder().encode(JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) }));
  let at = 8 + roundUp(header.length, 8);
  const file = new Uint8Array(at + sum(ordered.map(([, { bytes }]) => bytes.length)));
  viewOf(file).setUint32(0, at - 8, true);
  file.fill(" ".charCodeAt(0), 8, at).set(header, 8);
  for (const [, { bytes }] of ordered) {
    file.set(bytes, at);
    at += bytes.length;
  }
  return file;
}
