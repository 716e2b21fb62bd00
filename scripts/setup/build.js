import { exclusively } from "./lock.js";
import { announce, run } from "./shell.js";
import { stamp } from "./stamp.js";

const SOURCES = [
  "src",
  "shaders",
  "public",
  // The page trains a language model on them.
  "docs",
  "README.md",
  "index.html",
  "vite.config.js",
  "scripts/service-worker.js",
  "scripts/setup/deno-args.json",
  "tsconfig.types.json",
  "package.json",
  "package-lock.json",
];

export async function build() {
  const built = stamp("dist/.stamp", SOURCES);
  await exclusively(
    () => !built.isCurrent(),
    () => {
      announce("Building…");
      const options = { env: { ...process.env, NODE_ENV: "production" } };
      for (const mode of ["production", "cli", "browser"]) {
        run(process.execPath, ["node_modules/vite/bin/vite.js", "build", "--mode", mode], options);
      }
      run(process.execPath, ["node_modules/typescript/bin/tsc", "--project", "tsconfig.types.json"]);
      built.write();
    },
  );
}
