// Times Shoal beside its peers, and prints a Markdown table: npm run bench -- [SECTION…]

import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser } from "../support/browser.js";
import { openRuntime } from "../support/runtimes.js";
import { SECTIONS } from "./sections.js";

const wanted = process.argv.slice(2);
const unknown = wanted.find((name) => !Object.hasOwn(SECTIONS, name));
if (unknown) {
  console.error(`error: There is no section "${unknown}". Choose from ${Object.keys(SECTIONS).join(", ")}.`);
  process.exit(2);
}

const browser = await launchBrowser();
const results = new Map();

/** Runs a job in a fresh page, or a fresh Deno. `who` is a peer, or the runtime for Shoal. */
async function runAlone(who, job, settings) {
  console.error(`${Math.round(performance.now() / 1000)} s  ${who}: ${job} ${JSON.stringify(settings)}`);
  const library = who === "deno" || who === "chromium" ? "shoal" : who;
  const runtime = await openRuntime(who === "deno" ? "deno" : "chromium", `test/bench/jobs/${library}.js`, { browser });
  try {
    // A new window keeps the cores busy for a moment.
    await sleep(2000);
    return await runtime.call(job, settings);
  } finally {
    await runtime.close();
  }
}

function measure(who, job, settings = {}) {
  const key = JSON.stringify([who, job, settings]);
  if (!results.has(key)) results.set(key, runAlone(who, job, settings));
  return results.get(key);
}

async function adapterOf(runtime) {
  const { name, software } = await measure(runtime, "adapter");
  return software ? `${name}, a software adapter` : name;
}

try {
  const rows = [["Work", "Shoal", "jax-js", "TensorFlow.js", "Target", "Shoal under Deno"], new Array(6).fill("---")];
  for (const name of wanted.length > 0 ? wanted : Object.keys(SECTIONS)) rows.push(...(await SECTIONS[name](measure)));
  console.log(`${await browser.version()} on ${await adapterOf("chromium")}. Deno on ${await adapterOf("deno")}.`);
  console.log(`${cpus().length} × ${cpus()[0]?.model}.\n`);
  for (const cells of rows) console.log(`| ${cells.join(" | ")} |`);
} finally {
  await browser.close();
}
