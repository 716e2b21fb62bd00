// Sets up whatever is missing, then runs the command line under Deno.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { join } from "node:path";
import { findBrowser } from "./setup/browser.js";
import { build } from "./setup/build.js";
import { denoCommand } from "./setup/deno.js";
import { installPackages } from "./setup/packages.js";
import { ROOT, reportFailure } from "./setup/shell.js";
import { vulkanEnvironment } from "./setup/vulkan.js";

const args = process.argv.slice(2);
const line = args.join(" ");
const computes =
  !["serve", "inspect", "help", undefined].includes(args[0]) &&
  (args[0] === "run" || !/(^| )(-h|--help|--version)( |$)/.test(line));

try {
  await installPackages();
  await build();
  const env = { ...process.env, SHOAL_LAUNCHER: String(process.pid) };
  if (computes && args[0] !== "run" && /--runtime[= ]chromium/i.test(line)) env.SHOAL_CHROMIUM = await findBrowser();
  else if (computes) Object.assign(env, await vulkanEnvironment());

  const [deno, ...denoArgs] = denoCommand(join(ROOT, "dist/cli/main.js"));
  // npm runs scripts in the package's folder, and the user's paths are relative to their own.
  const cwd = ["shoal", "start"].includes(process.env.npm_lifecycle_event) ? process.env.INIT_CWD : undefined;
  const child = spawn(deno, [...denoArgs, ...args], { stdio: "inherit", cwd, env });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  child.on("error", reportFailure);
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
} catch (error) {
  reportFailure(error);
}
