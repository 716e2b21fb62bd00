import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    // What the user has tuned must not change what is tested.
    env: { SHOAL_CACHE: ".cache/untuned" },
    // A software adapter uses every core already.
    fileParallelism: false,
    testTimeout: 300_000,
    hookTimeout: 120_000,
  },
});
