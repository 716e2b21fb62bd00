export const MIB = 2 ** 20;
export const BILLION = 1e9;
/** setTimeout fires at once for anything longer. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

/** The deviation is the sample's, so one value has none. */
export function meanAndDeviation(values: readonly number[]): [mean?: number, deviation?: number] {
  if (values.length < 2) return [values[0], undefined];
  const mean = sum(values) / values.length;
  return [mean, Math.sqrt(sum(values.map((value) => (value - mean) ** 2)) / (values.length - 1))];
}

/** It stays finite, because JSON has no infinity. */
export function perplexityOf(loss: number): number {
  return Math.min(Number.MAX_VALUE, Math.exp(loss));
}

export function product(values: readonly number[]): number {
  return values.reduce((total, value) => total * value, 1);
}

export function divideUp(value: number, divisor: number): number {
  return Math.ceil(value / divisor);
}

export function roundUp(value: number, multiple: number): number {
  return divideUp(value, multiple) * multiple;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** Returns the numbers from `start` to just before `end`. */
export function span([start, end]: readonly [number, number]): number[] {
  return range(end - start).map((index) => start + index);
}

export function batchesOf<T>(items: readonly T[], size: number): T[][] {
  return range(divideUp(items.length, size)).map((index) => items.slice(index * size, (index + 1) * size));
}

/** Returns the first item that has the lowest score. */
export function minBy<T>(items: readonly T[], score: (item: T) => number): T {
  return items.reduce((best, item) => (score(item) < score(best) ? item : best));
}

export function allFinite(values: Float32Array): boolean {
  for (let i = 0; i < values.length; i++) if (!Number.isFinite(values[i])) return false;
  return true;
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** An array of zeros that every worker can see. */
export function sharedArray<T>(
  type: { new (memory: SharedArrayBuffer): T; BYTES_PER_ELEMENT: number },
  length: number,
): T {
  return new type(new SharedArrayBuffer(length * type.BYTES_PER_ELEMENT));
}

/** The start and end of share `index` when `length` items are cut into `count` nearly equal runs. */
export function share(length: number, index: number, count: number): [number, number] {
  return [Math.floor((length * index) / count), Math.floor((length * (index + 1)) / count)];
}

/** Reads a key that the caller knows to be there. */
export function lookUp<K, V>(map: ReadonlyMap<K, V>, key: K): V {
  const value = map.get(key);
  if (value === undefined) throw new Error(`There is no entry for ${typeof key === "string" ? key : "an object"}.`);
  return value;
}

/** Map.groupBy, which Node 20 lacks. */
export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** FNV-1a. It tells data apart, and is no defence against someone who tries. */
export function hashOf(values: ArrayLike<number>, seed = 0x811c9dc5): number {
  let hash = seed;
  for (let i = 0; i < values.length; i++) hash = Math.imul(hash ^ values[i], 0x01000193);
  return hash >>> 0;
}

/** Hashes an array four bytes at a time. Each word is rotated in, so that two changes of sign do not cancel as in `hashOf`. */
export function hashOfBits({ buffer, byteOffset, byteLength }: ArrayBufferView): number {
  const view = new DataView(buffer, byteOffset, byteLength);
  let hash = 0;
  for (let at = 0; at < byteLength; ) {
    const isWord = at + 4 <= byteLength;
    hash = Math.imul(
      ((hash << 5) | (hash >>> 27)) ^ (isWord ? view.getInt32(at, true) : view.getUint8(at)),
      0x9e3779b1,
    );
    at += isWord ? 4 : 1;
  }
  return hash >>> 0;
}

/** Counts how often each item comes. */
export function countEach<T>(items: Iterable<T>): Map<T, number> {
  const counts = new Map<T, number>();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}

export function sameValues(a: ArrayLike<number>, b: ArrayLike<number>): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}
