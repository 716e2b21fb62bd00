import type { KernelChoices } from "../core/events.ts";
import { type Capabilities, submissionWorkOf } from "../gpu/adapter.ts";

export const SCHEDULES = ["register", "workgroup"] as const;

export type Schedule = (typeof SCHEDULES)[number];

/** How kernels share out their work. Software adapters and hardware want opposite things. */
export interface KernelProfile {
  /** Read large operands through textures. */
  textured: boolean;
  workgroupSize: number;
  /** Threads that a kernel needs to keep the adapter busy. */
  busyThreads: number;
  /** Values for each thread of an element-by-element kernel. */
  valuesPerThread: number;
}

const PROFILES: Record<Schedule, KernelProfile> = {
  register: { textured: true, workgroupSize: 16, busyThreads: 128, valuesPerThread: 32 },
  workgroup: { textured: false, workgroupSize: 64, busyThreads: 16384, valuesPerThread: 2 },
};

/** Kernels index with i32, and textures are addressed in whole rows. */
const MAX_PIECE_BYTES = 2 ** 30;
const TEAM_SIZE = 64;

/** What a step is compiled for. */
export interface Target extends Capabilities, KernelChoices {
  profile: KernelProfile;
  /** The most bytes in one binding, and the most FLOPs in one dispatch. */
  limitBytes: number;
  dispatchWork: number;
  /** Threads that share one long sum. */
  teamSize: number;
}

/** A choice that is left out, or that the adapter cannot follow, gets the default. */
export function targetOf(capabilities: Capabilities, choices: Partial<KernelChoices> = {}): Target {
  const { software, subgroups, limits } = capabilities;
  const { schedule = software ? "register" : "workgroup", products = {} } = choices;
  const wanted = choices.sums ?? (schedule === "register" ? "thread" : "subgroup");
  const sums = wanted === "subgroup" && !subgroups ? "workgroup" : wanted;
  return {
    ...capabilities,
    schedule,
    sums,
    products,
    profile: PROFILES[schedule],
    limitBytes: Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize, MAX_PIECE_BYTES),
    dispatchWork: submissionWorkOf(capabilities),
    teamSize: sums === "thread" ? 1 : TEAM_SIZE,
  };
}
