import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    // What the user has tuned must not change what is tested.
    env: { SHOAL_CACHE: ".cache/untuned" },
    // Much of the time goes to compiling shaders, on one core.
    maxWorkers: 2,
    testTimeout: 300_000,
    hookTimeout: 120_000,
  },
});
