// One of three ranks, of which rank 1 misbehaves in the way that the argument names. Each prints what it was told.

import * as dist from "shoal-webgpu";

const [fault] = Deno.args;
await dist.initProcessGroup();
const rank = dist.getRank();
const say = (error) => console.log(`${rank}: ${error.message}`);
const sum = (length = 3, Type = Float32Array) => dist.allReduce(new Type(length)).catch(say);

if (fault === "mismatch") {
  await (rank === 1 ? dist.barrier().catch(say) : sum());
  await sum(rank === 1 ? 4 : 3);
  await sum(3, rank === 1 ? Float64Array : Float32Array);
  await sum();
} else if (fault === "wait") {
  const before = process.cpuUsage();
  if (rank === 1) await new Promise((resolve) => setTimeout(resolve, 1500));
  await sum();
  const { user, system } = process.cpuUsage(before);
  // Under mpirun the output is a terminal, where a number would be printed in colour.
  if (rank === 0) console.log(String((user + system) / 1e6));
} else if (rank !== 1) {
  await sum();
  Deno.exit(1);
} else if (fault === "stall") {
  await new Promise((resolve) => setTimeout(resolve, 60_000));
} else if (fault === "kill" && dist.getBackend() === "shm") {
  throw new Error("out of order");
} else if (fault === "kill") {
  Deno.kill(Deno.pid, "SIGKILL");
}
await dist.destroyProcessGroup();
