// Inputs and digests, as test/oracle/common.py makes them.

const BUCKETS = 127;

function uniform(index, seed) {
  let x = (index + Math.imul(seed, 0x9e3779b9)) >>> 0;
  x = Math.imul(x ^ (x >>> 16), 0x7feb352d);
  x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
  return ((x ^ (x >>> 16)) >>> 8) / 2 ** 24;
}

export function generate({ shape, low = -1, high = 1, seed, whole = false }) {
  const values = new Float32Array(shape.reduce((a, b) => a * b, 1));
  for (let i = 0; i < values.length; i++) {
    const value = low + (high - low) * uniform(i, seed);
    values[i] = whole ? Math.floor(value) : value;
  }
  return values;
}

export function digest(values) {
  const buckets = new Float64Array(Math.min(BUCKETS, values.length));
  for (let i = 0; i < values.length; i++) buckets[i % BUCKETS] += uniform(i, 1) < 0.5 ? -values[i] : values[i];
  return [...buckets];
}

export function difference(after, before) {
  return Float64Array.from(after, (value, index) => value - before[index]);
}

export function relativeError(actual, expected) {
  if (actual.length !== expected.length) return Number.POSITIVE_INFINITY;
  let [error, size] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    // NaN becomes null on its way through JSON.
    error += ((actual[i] ?? Number.NaN) - expected[i]) ** 2;
    size += expected[i] ** 2;
  }
  return Math.sqrt(error / (size || 1));
}
