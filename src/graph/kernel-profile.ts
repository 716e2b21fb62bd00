export const SCHEDULES = ["register", "workgroup"] as const;

export type Schedule = (typeof SCHEDULES)[number];

/** How kernels share out their work. Software adapters and hardware want opposite things. */
export interface KernelProfile {
  schedule: Schedule;
  /** Read large operands through textures. */
  textured: boolean;
  workgroupSize: number;
  /** Threads that a kernel needs to keep the adapter busy. */
  busyThreads: number;
  /** Values for each thread of an element-by-element kernel. */
  valuesPerThread: number;
  /** Threads that share one long sum. */
  teamSize: number;
}

export const KERNEL_PROFILES: Record<Schedule, KernelProfile> = {
  register: {
    schedule: "register",
    textured: true,
    workgroupSize: 16,
    busyThreads: 128,
    valuesPerThread: 32,
    teamSize: 1,
  },
  workgroup: {
    schedule: "workgroup",
    textured: false,
    workgroupSize: 64,
    busyThreads: 16384,
    valuesPerThread: 2,
    teamSize: 64,
  },
};

export function defaultSchedule(adapter: { software: boolean }): Schedule {
  return adapter.software ? "register" : "workgroup";
}
