import type { Gpu } from "../gpu/gpu.ts";
import { DeviceMemory } from "./device-memory.ts";
import type { Graph } from "./graph.ts";
import { Plan } from "./plan.ts";
import { Program } from "./program.ts";
import type { Target } from "./target.ts";

/** Compiles one graph into memory of its own, for the length of `use`. */
export async function withProgram<T>(
  gpu: Gpu,
  graph: Graph,
  target: Target,
  use: (program: Program, memory: DeviceMemory) => Promise<T>,
): Promise<T> {
  const memory = await DeviceMemory.allocate(gpu, new Plan({ step: graph }, target));
  try {
    return await use(await Program.compile(gpu, memory, "step"), memory);
  } finally {
    await gpu.commands.finish();
    memory.destroy();
  }
}
