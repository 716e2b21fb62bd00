import { createRequire } from "node:module";

/** The program and arguments that run `script` under the Deno of the npm package. */
export function denoCommand(script) {
  const binary = createRequire(import.meta.url)("deno/install_api.cjs").runInstall();
  return [binary, "run", "--allow-all", "--no-config", "--no-lock", "--node-modules-dir=manual", "--quiet", script];
}
