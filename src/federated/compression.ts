// Lossy uploads. Each replaces an update's parameters with what the server would decode, and returns the bytes sent.

import type { Random } from "../core/random.ts";
import type { Slice } from "../graph/arena.ts";

/** One byte a value, and a scale for each tensor. Rounding is random, so that it is right on average (as in QSGD). */
export function quantise(values: Float32Array, tensors: readonly Slice[], random: Random): number {
  let bytes = 0;
  for (const { offset, length } of tensors) {
    const tensor = values.subarray(offset, offset + length);
    const unit = tensor.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0) / 127;
    for (let i = 0; i < length && unit > 0; i++)
      tensor[i] = unit * Math.min(127, Math.floor(tensor[i] / unit + random.uniform()));
    bytes += length + 4;
  }
  return bytes;
}

/**
 * The largest `fraction` of the values, each with its index. What is left out goes into `residual` and is added to the
 * client's next update: error feedback (Stich, Cordonnier and Jaggi, "Sparsified SGD with Memory", 2018).
 */
export function keepLargest(values: Float32Array, residual: Float32Array, fraction: number): number {
  for (let i = 0; i < values.length; i++) residual[i] += values[i];
  const count = Math.ceil(fraction * values.length);
  const largest = residual.map(Math.abs).sort().subarray(-count);
  const [threshold] = largest;
  let ties = largest.lastIndexOf(threshold) + 1;
  for (let i = 0; i < values.length; i++) {
    const size = Math.abs(residual[i]);
    values[i] = size > threshold || (size === threshold && ties-- > 0) ? residual[i] : 0;
    residual[i] -= values[i];
  }
  return 8 * count;
}
