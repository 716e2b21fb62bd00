import { sum } from "../core/math.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { Arena } from "./arena.ts";
import { fuse } from "./fusion.ts";
import type { Graph } from "./graph.ts";
import { defaultSchedule, KERNEL_PROFILES, type Schedule } from "./kernel-profile.ts";
import { Lowering, type Target } from "./lowering.ts";
import { planMemory } from "./memory-plan.ts";
import type { Allocation, ArenaLayout } from "./storage.ts";
import { bytesOfMirror, planTextures } from "./texture-plan.ts";

export function targetOf(gpu: Gpu, schedule: Schedule = defaultSchedule(gpu.adapter)): Target {
  return { limits: gpu.limits, profile: KERNEL_PROFILES[schedule], dispatchWork: gpu.submissionWork };
}

/** Everything about a set of steps that is known before a byte is allocated. The steps share arenas and memory. */
export class Plan<Name extends string = string> {
  readonly steps = new Map<Name, Lowering>();
  readonly layouts = new Map<Arena, ArenaLayout>();
  readonly bufferOf: Map<Allocation, Allocation>;
  readonly textures: ReturnType<typeof planTextures>;

  constructor(
    graphs: Record<Name, Graph>,
    readonly target: Target,
  ) {
    for (const [name, graph] of Object.entries<Graph>(graphs)) {
      graph.prune();
      fuse(graph);
      graph.prune();
      this.steps.set(name as Name, new Lowering(graph, target, this.layouts));
    }
    const steps = [...this.steps.values()];
    const arenas = [...this.layouts.values()].flatMap((layout) => layout.allocations);
    this.bufferOf = planMemory(steps, arenas);
    this.textures = planTextures(steps);
  }

  get buffers(): Allocation[] {
    return [...new Set(this.bufferOf.values())];
  }

  get bytes(): number {
    return sum(this.buffers.map(({ bytes }) => bytes)) + sum(this.textures.mirrors.map(bytesOfMirror));
  }
}
