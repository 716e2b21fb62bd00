import { createRequire } from "node:module";

const DENO_ARGS = [
  ...["run", "--allow-all", "--no-config", "--no-lock", "--node-modules-dir=manual", "--quiet"],
  // Left alone, each worker's young heap grows for a hundred rounds, and is no faster for it.
  "--v8-flags=--max-semi-space-size=4",
];

/** The program and arguments that run `script` under the Deno of the npm package. */
export function denoCommand(script) {
  const binary = createRequire(import.meta.url)("deno/install_api.cjs").runInstall();
  return [binary, ...DENO_ARGS, script];
}
