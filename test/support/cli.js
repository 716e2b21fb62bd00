import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import { denoCommand } from "../../scripts/setup/deno.js";
import { ROOT } from "../../scripts/setup/shell.js";
import { vulkanEnvironment } from "../../scripts/setup/vulkan.js";

/** Starts a program. `finished` resolves to its exit code, its output and the JSON lines in that. */
export function start([program, ...args], options) {
  const child = spawn(program, args.map(String), { cwd: ROOT, ...options });
  const output = { stdout: "", stderr: "" };
  for (const name of Object.keys(output)) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  child.on("error", ({ message }) => {
    output.stderr += message;
  });
  const finished = new Promise((resolve) => {
    child.on("close", (code, signal) => {
      const lines = args.includes("--json") ? output.stdout.split("\n").slice(0, -1) : [];
      const events = lines.map((line) => JSON.parse(line));
      resolve({ ...output, code: code ?? signal, events, of: (name) => events.filter(({ event }) => event === name) });
    });
  });
  const printed = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => pattern.test(output.stdout) && resolve(pattern.exec(output.stdout));
      child.stdout.on("data", look);
      finished.then(({ stderr }) => reject(new Error(`It ended without printing ${pattern}: ${stderr}`)));
      look();
    });
  return { child, finished, printed };
}

/** A string is split at its spaces, and an array is passed on word for word. */
export const wordsOf = (parts) => parts.flatMap((part) => (typeof part === "string" ? part.split(" ") : part));

export const DENO = denoCommand(join(ROOT, "dist/cli/main.js"));

/** Without the launcher, so that the child is the run's own process. */
export async function startDirectly(...parts) {
  return start([...DENO, ...wordsOf(parts)], { env: { ...process.env, ...(await vulkanEnvironment()) } });
}

export function withEnvironment(variables, ...parts) {
  const args = wordsOf(parts);
  return start([process.execPath, join(ROOT, "scripts/shoal.js"), ...args], { env: { ...process.env, ...variables } });
}

/** With `folder` as the working directory, and as the cache and the home. */
export function startIn(folder, ...parts) {
  const env = {
    ...process.env,
    npm_lifecycle_event: "",
    SHOAL_CACHE: join(folder, "cache"),
    HOME: folder,
    XDG_CACHE_HOME: join(homedir(), ".cache"),
  };
  return start([process.execPath, join(ROOT, "scripts/shoal.js"), ...wordsOf(parts)], { cwd: folder, env });
}

export function startShoal(...parts) {
  return withEnvironment({}, ...parts);
}

export function shoal(...parts) {
  return startShoal(...parts).finished;
}
