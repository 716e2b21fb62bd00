import { range, sum } from "../core/math.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { Dispatch } from "./dispatch.ts";

/** Two timestamps for each, of the 4,096 that a query set may hold. */
const DISPATCHES_PER_QUERY_SET = 2048;
/** A wait takes 11 ms under Deno and 100 ms in Firefox, so work that is timed from the host must last longer. */
const MIN_HOST_SECONDS = 0.03;
const MAX_REPEATS = 4096;

export function timerOf(gpu: Gpu): "timestamps" | "host" {
  return gpu.device.features.has("timestamp-query") ? "timestamps" : "host";
}

async function byTimestamps({ device, commands }: Gpu, dispatches: readonly Dispatch[]): Promise<number[]> {
  const nanoseconds = new BigInt64Array(2 * dispatches.length);
  const querySet = device.createQuerySet({ type: "timestamp", count: nanoseconds.length });
  const usage = GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC;
  const buffer = device.createBuffer({ size: nanoseconds.byteLength, usage });
  for (const [index, dispatch] of dispatches.entries()) {
    await commands.reserve(dispatch.work);
    const [start, end] = [{ beginningOfPassWriteIndex: 2 * index }, { endOfPassWriteIndex: 2 * index + 1 }];
    // Copies into textures are part of a kernel's cost, and lie outside its pass.
    if (dispatch.fillsMirrors) commands.beginPass({ querySet, ...start });
    dispatch.encodeCopies();
    commands.beginPass({ querySet, ...(dispatch.fillsMirrors ? {} : start), ...end });
    dispatch.encodeKernel();
  }
  commands.copies().resolveQuerySet(querySet, 0, nanoseconds.length, buffer, 0);
  await commands.read([{ buffer, offset: 0, bytes: new Uint8Array(nanoseconds.buffer) }]);
  querySet.destroy();
  buffer.destroy();
  return dispatches.map((_, index) => Math.max(0, Number(nanoseconds[2 * index + 1] - nanoseconds[2 * index])) / 1e9);
}

/** The seconds that `dispatches` take together. Timing n runs and then 2n cancels the cost of the wait. */
export async function timeFromHost({ commands }: Gpu, dispatches: readonly Dispatch[]): Promise<number> {
  const timeOf = async (repeats: number): Promise<number> => {
    const began = performance.now();
    for (const dispatch of range(repeats).flatMap(() => dispatches)) {
      await commands.reserve(dispatch.work);
      dispatch.encode();
    }
    await commands.finish();
    return (performance.now() - began) / 1000;
  };
  await commands.finish();
  let shorter = await timeOf(1);
  for (let repeats = 1; ; repeats *= 2) {
    const longer = await timeOf(2 * repeats);
    if (longer - shorter > MIN_HOST_SECONDS) return (longer - shorter) / repeats;
    if (repeats >= MAX_REPEATS) return longer / (2 * repeats);
    shorter = longer;
  }
}

/** Runs the dispatches, which have been run before, in order, and returns the seconds that each takes. */
export async function timeEach(gpu: Gpu, dispatches: readonly Dispatch[], interrupt: () => void): Promise<number[]> {
  const seconds: number[] = [];
  while (seconds.length < dispatches.length) {
    interrupt();
    const next = dispatches.slice(seconds.length, seconds.length + DISPATCHES_PER_QUERY_SET);
    if (timerOf(gpu) === "timestamps") seconds.push(...(await byTimestamps(gpu, next)));
    else seconds.push(await timeFromHost(gpu, [next[0]]));
  }
  return seconds;
}

const PROFILE_RUNS = 5;
const PROFILE_SECONDS = 5;

/** The median over a few runs, or over fewer if they are slow. */
export async function medianTimes(gpu: Gpu, dispatches: readonly Dispatch[], interrupt: () => void): Promise<number[]> {
  const runs: number[][] = [];
  const most = timerOf(gpu) === "timestamps" ? PROFILE_RUNS : 1;
  while (runs.length < most && sum(runs.flat()) < PROFILE_SECONDS)
    runs.push(await timeEach(gpu, dispatches, interrupt));
  return dispatches.map((_, index) => runs.map((run) => run[index]).sort((a, b) => a - b)[runs.length >> 1]);
}
