import { defineConfig } from "vite";

// The page is the default build. `--mode cli` bundles the command line, its workers and the library, for Deno.
export default defineConfig(({ mode }) =>
  mode === "cli"
    ? {
        publicDir: false,
        ssr: { noExternal: true, external: ["puppeteer-core"] },
        build: {
          ssr: true,
          outDir: "dist/cli",
          rolldownOptions: {
            input: {
              main: "src/cli/main.ts",
              worker: "src/worker.ts",
              index: "src/index.ts",
              threads: "src/cli/threads.ts",
            },
            output: { chunkFileNames: "[name]-[hash].js" },
          },
        },
      }
    : { base: "./", worker: { format: "es" }, build: { outDir: "dist/page" } },
);
