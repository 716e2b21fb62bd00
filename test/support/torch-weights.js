// Weights as the oracle's fixtures give them: under PyTorch's names, in its layouts.

import { bytesOf } from "../../src/core/math.ts";
import { decodeSafetensors, encodeSafetensors } from "../../src/data/safetensors.ts";
import { difference, digest, generate } from "./numbers.js";

export function safetensorsOf(specs) {
  const tensors = Object.entries(specs).map(([name, spec]) => [
    name,
    { dtype: "F32", shape: spec.shape, bytes: bytesOf(generate(spec)) },
  ]);
  return encodeSafetensors({ tensors: new Map(tensors), metadata: {} });
}

/** The digest of how far each tensor of a safetensors file has moved from `specs`. */
export function updatesIn(file, specs) {
  const { tensors } = decodeSafetensors("the weights", file);
  const updates = Object.entries(specs).map(([name, spec]) => {
    const values = new Float32Array(Uint8Array.from(tensors.get(name).bytes).buffer);
    return [name, digest(difference(values, generate(spec)))];
  });
  return Object.fromEntries(updates);
}
