import { defineConfig } from "vite";

// The page is the default build. `--mode cli` bundles the command line and its worker, for Deno.
export default defineConfig(({ mode }) =>
  mode === "cli"
    ? {
        publicDir: false,
        ssr: { noExternal: true, external: ["puppeteer-core"] },
        build: {
          ssr: true,
          outDir: "dist/cli",
          rolldownOptions: {
            input: { main: "src/cli/main.ts", worker: "src/worker.ts" },
            output: { chunkFileNames: "[name]-[hash].js" },
          },
        },
      }
    : { base: "./", worker: { format: "es" }, build: { outDir: "dist/page" } },
);
