import { clamp, divideUp, minBy } from "../../core/math.ts";
import type { KernelProfile } from "../kernel-profile.ts";

/** The sizes of a product C[rows, columns] = A[rows, depth] · B[depth, columns]. */
export interface GemmShape {
  rows: number;
  columns: number;
  depth: number;
}

/** How a product is shared out. Blocks are 4×4. */
export interface Tiling {
  schedule: KernelProfile["schedule"];
  /** The blocks of C that one thread computes. */
  rowBlocks: number;
  columnBlocks: number;
  /** The threads that share a tile: one in the register schedule, a workgroup in the other. */
  rowThreads: number;
  columnThreads: number;
  depthBlocks: number;
}

function register(rowBlocks: number, columnBlocks: number): Tiling {
  return { schedule: "register", rowBlocks, columnBlocks, rowThreads: 1, columnThreads: 1, depthBlocks: 1 };
}

function workgroup(rowThreads: number, columnThreads: number, rowBlocks: number, columnBlocks: number): Tiling {
  return { schedule: "workgroup", rowBlocks, columnBlocks, rowThreads, columnThreads, depthBlocks: 4 };
}

/** Few, because each is another shader to compile. */
const TILINGS = {
  register: [register(4, 4), register(4, 2), register(2, 4), register(2, 2)],
  workgroup: [workgroup(8, 8, 2, 2), workgroup(8, 8, 1, 1), workgroup(16, 4, 1, 1), workgroup(4, 16, 1, 1)],
};

export function tileSize(tiling: Tiling): { rows: number; columns: number; threads: number } {
  return {
    rows: 4 * tiling.rowBlocks * tiling.rowThreads,
    columns: 4 * tiling.columnBlocks * tiling.columnThreads,
    threads: tiling.rowThreads * tiling.columnThreads,
  };
}

export function threadsFor({ rows, columns }: GemmShape, tiling: Tiling): number {
  const tile = tileSize(tiling);
  return divideUp(rows, tile.rows) * divideUp(columns, tile.columns) * tile.threads;
}

/** Loading a block costs about as much as two products of blocks, on either kind of adapter. */
const LOAD_COST = 2;

/** The tiling that wastes least on padding, on loads and on idle threads. `slices` products run side by side. */
export function chooseTiling(profile: KernelProfile, shape: GemmShape, slices: number): Tiling {
  return minBy(TILINGS[profile.schedule], (tiling) => {
    const tile = tileSize(tiling);
    const threads = threadsFor(shape, tiling) * slices;
    const loads = (tile.rows + tile.columns) / 4 / tile.threads;
    const sharedLoads = tile.threads > 1 ? (tiling.rowBlocks + tiling.columnBlocks) / 4 : 0;
    const perThread = tiling.rowBlocks * tiling.columnBlocks + LOAD_COST * (loads + sharedLoads);
    return perThread * Math.max(threads, profile.busyThreads / 4);
  });
}

/** Below this depth a slice spends its time storing. Above the other, f32 sums drift and lavapipe cuts loops short. */
export const MIN_SLICE_DEPTH = 64;
const MAX_SLICE_DEPTH = 16384;

/** How many slices to cut a long sum into. */
export function chooseSlices(profile: KernelProfile, shape: GemmShape, tiling: Tiling): number {
  const wanted = Math.floor(profile.busyThreads / threadsFor(shape, tiling));
  return clamp(wanted, divideUp(shape.depth, MAX_SLICE_DEPTH), divideUp(shape.depth, MIN_SLICE_DEPTH));
}
