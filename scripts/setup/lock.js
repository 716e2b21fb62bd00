import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CACHE } from "./shell.js";

const LOCK = join(CACHE, "setup.lock");

function holderHasDied() {
  try {
    process.kill(Number(readFileSync(LOCK, "utf8")), 0);
    return false;
  } catch (error) {
    return error.code === "ESRCH";
  }
}

/** Runs `work` if `needed()`, in one process at a time, so that commands started together do not set up together. */
export async function exclusively(needed, work) {
  if (!needed()) return;
  mkdirSync(CACHE, { recursive: true });
  for (;;) {
    try {
      writeFileSync(LOCK, String(process.pid), { flag: "wx" });
      break;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
      if (holderHasDied()) rmSync(LOCK, { force: true });
      await sleep(200);
    }
  }
  try {
    if (needed()) await work();
  } finally {
    rmSync(LOCK, { force: true });
  }
}
