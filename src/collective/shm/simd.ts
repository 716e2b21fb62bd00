// Sums arrays of f32 in place, four at a time. The WebAssembly is written for the number of ranks, so that one pass reads
// every rank's values and writes the result back to them all:
//
//   for (at = start; at + width <= end; at += width)
//     total = (load(p₀ + at) + load(p₁ + at) + …) / divisor;  store(p₀ + at, total);  store(p₁ + at, total); …

import { range } from "../../core/math.ts";

/** `start` and `end` are bytes within each array, and `pointers` say where the arrays are. */
export type SumInPlace = (start: number, end: number, divisor: number, ...pointers: number[]) => void;

const [I32, F32, V128, NO_RESULT, FUNCTION] = [0x7f, 0x7d, 0x7b, 0x40, 0x60];
const OP = {
  block: 0x02,
  loop: 0x03,
  end: 0x0b,
  br: 0x0c,
  brIf: 0x0d,
  get: 0x20,
  set: 0x21,
  const: 0x41,
  above: 0x4b,
  add: 0x6a,
};
/** Loads and stores end with their alignment, as a power of two, and an offset. */
const VECTOR = {
  bytes: 16,
  load: [0xfd, 0x00, 2, 0],
  store: [0xfd, 0x0b, 2, 0],
  add: [0xfd, 0xe4, 0x01],
  divide: [0xfd, 0x13, 0xfd, 0xe7, 0x01],
};
const SCALAR = { bytes: 4, load: [0x2a, 2, 0], store: [0x38, 2, 0], add: [0x92], divide: [0x95] };

function leb128(value: number): number[] {
  return value < 128 ? [value] : [0x80 | (value & 0x7f), ...leb128(value >>> 7)];
}

const sized = (bytes: number[]): number[] => [...leb128(bytes.length), ...bytes];
const section = (id: number, ...onlyEntry: number[]): number[] => [id, ...sized([1, ...onlyEntry])];
const name = (text: string): number[] => sized([...new TextEncoder().encode(text)]);

function loopOf(ranks: number, kind: typeof VECTOR, total: number): number[] {
  const [at, end, divisor] = [0, 1, 2];
  const address = (rank: number): number[] => [OP.get, 3 + rank, OP.get, at, OP.add];
  const next = [OP.get, at, OP.const, kind.bytes, OP.add];
  return [
    [OP.block, NO_RESULT, OP.loop, NO_RESULT],
    [...next, OP.get, end, OP.above, OP.brIf, 1],
    ...range(ranks).map((rank) => [...address(rank), ...kind.load, ...(rank > 0 ? kind.add : [])]),
    [OP.get, divisor, ...kind.divide, OP.set, total],
    ...range(ranks).map((rank) => [...address(rank), OP.get, total, ...kind.store]),
    [...next, OP.set, at, OP.br, 0, OP.end, OP.end],
  ].flat();
}

export function compileSum(memory: WebAssembly.Memory, ranks: number): SumInPlace {
  const parameters = [I32, I32, F32, ...range(ranks).fill(I32)];
  const locals = [2, 1, V128, 1, F32];
  const body = [
    ...locals,
    ...loopOf(ranks, VECTOR, parameters.length),
    ...loopOf(ranks, SCALAR, parameters.length + 1),
    OP.end,
  ];
  const sharedMemoryOfAnySize = [0x02, 0x03, 0, ...leb128(65_536)];
  const bytes = Uint8Array.from([
    ...[0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, FUNCTION, ...sized(parameters), 0),
    ...section(2, ...name("group"), ...name("memory"), ...sharedMemoryOfAnySize),
    ...section(3, 0),
    ...section(7, ...name("sum"), 0, 0),
    ...section(10, ...sized(body)),
  ]);
  return new WebAssembly.Instance(new WebAssembly.Module(bytes), { group: { memory } }).exports.sum as SumInPlace;
}
