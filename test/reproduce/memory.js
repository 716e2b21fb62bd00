import { readFileSync } from "node:fs";

/** From Linux's /proc. `field` is VmRSS for now, or VmHWM for the most so far. */
export function residentMib(pid, field = "VmRSS") {
  try {
    return Math.round(
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024,
    );
  } catch {
    return 0;
  }
}

/** A program's result, with how long it took and its peak memory. */
export async function measured({ child, finished }) {
  const began = performance.now();
  let peakMib = 0;
  const timer = setInterval(() => {
    peakMib = Math.max(peakMib, residentMib(child.pid, "VmHWM"));
  }, 10);
  const result = await finished.finally(() => clearInterval(timer));
  return { ...result, peakMib, seconds: (performance.now() - began) / 1000 };
}
