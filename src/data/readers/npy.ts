// NumPy's format for one array: a magic string, a version, a Python literal that describes the array, and the values.

import { InputError } from "../../core/errors.ts";
import { damaged } from "../../core/files.ts";
import { formatCount } from "../../core/format.ts";
import { product } from "../../core/math.ts";
import type { SourceFile } from "../../core/platform.ts";
import { transposeEach } from "../layout.ts";
import { readFloats, SCALAR_TYPES, startsWith, viewOf } from "../scalars.ts";
import type { NumberArray } from "./arrays.ts";

export function fromFortranOrder(values: NumberArray["values"], shape: number[]): NumberArray["values"] {
  if (values.length === 0) return values;
  // Each pass moves the fastest axis to the front of those that are still reversed.
  return shape.slice(0, -1).reduce((current, size, axis) => {
    return transposeEach(current, product(shape.slice(axis + 1)), size, current.slice());
  }, values);
}

export async function readNpy(file: SourceFile): Promise<NumberArray> {
  const { path } = file;
  const bytes = await file.read();
  if (bytes.length < 12 || !startsWith(bytes, "\x93NUMPY"))
    throw damaged(path, "it does not start as a NumPy array does");
  const start = bytes[6] === 1 ? 10 : 12;
  const end = start + (bytes[6] === 1 ? viewOf(bytes).getUint16(8, true) : viewOf(bytes).getUint32(8, true));
  const header = new TextDecoder().decode(bytes.subarray(start, end));
  const sizes = /['"]shape['"]:\s*\(([\d\s,L]*)\)/.exec(header)?.[1];
  if (sizes === undefined) throw damaged(path, "its header has no shape");

  const [, order, kind, width] = /['"]descr['"]:\s*['"]([<>|=])([a-z])(\d+)['"]/.exec(header) ?? [];
  const type = SCALAR_TYPES.get(kind === "b" ? "BOOL" : `${kind?.toUpperCase()}${8 * Number(width)}`);
  if (!type) throw new InputError(`${path} holds objects or text. Save it as an array of numbers.`);
  const shape = sizes.match(/\d+/g)?.map(Number) ?? [];
  const data = bytes.subarray(end);
  if (data.length !== product(shape) * type.bytes) {
    throw damaged(path, `it has ${formatCount(data.length)} of ${formatCount(product(shape) * type.bytes)} bytes`);
  }
  const values = kind === "u" && type.bytes === 1 ? data : readFloats(data, type, order !== ">");
  const fortran = /['"]fortran_order['"]:\s*True/.test(header);
  return { path, shape, values: fortran ? fromFortranOrder(values, shape) : values, float: kind === "f" };
}
