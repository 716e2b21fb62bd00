import { afterAll, beforeAll } from "vitest";
import { openRuntime } from "../support/runtimes.js";

/** Keeps a runtime open for the enclosing suite, and returns the function that calls a job of jobs/ in it. */
export function useRuntime(name) {
  let runtime;
  beforeAll(async () => {
    runtime = await openRuntime(name, "test/gpu/jobs/main.js");
  });
  afterAll(() => runtime?.close());
  return (...call) => runtime.call(...call);
}
