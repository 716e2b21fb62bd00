import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { sum } from "../../src/core/math.ts";
import { decodeSafetensors } from "../../src/data/safetensors.ts";
import { shoal } from "./cli.js";
import { folderOf } from "./files.js";

export const SMALL = "--train-limit 240 --test-limit 40 --clients 6 --rounds 2";

/** A short run that must end well, with its last weights as `values`. */
export async function federate(flags, ...more) {
  const save = join(folderOf(), "weights.safetensors");
  const run = await shoal("federate --json", SMALL, flags, ...more, "--save", [save]);
  expect([run.code, run.stderr, run.events.at(-1).loss]).toEqual([0, "", expect.any(Number)]);
  const tensors = [...decodeSafetensors(save, readFileSync(save)).tensors.values()].filter(
    ({ dtype }) => dtype === "F32",
  );
  const values = tensors.flatMap(({ bytes }) => [...new Float32Array(Uint8Array.from(bytes).buffer)]);
  return { ...run, save, values, rounds: run.of("round"), warnings: run.of("warning").map(({ message }) => message) };
}

export const distance = (a, b) => Math.sqrt(sum(a.values.map((value, index) => (value - b.values[index]) ** 2)));
