import { cpSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findBrowser } from "../../scripts/setup/browser.js";
import { denoCommand } from "../../scripts/setup/deno.js";
import { ROOT } from "../../scripts/setup/shell.js";
import { vulkanEnvironment } from "../../scripts/setup/vulkan.js";
import { shoal, start } from "../support/cli.js";
import { cifarBatch, folderOf } from "../support/files.js";
import { RUNTIMES } from "../support/runtimes.js";

const SHORT = "--arch lenet --train-limit 200 --test-limit 20 --json";

function expectFailure({ code, stderr, events }, expectedCode, message) {
  expect(stderr).toMatch(/^error: [^\n]+\n$/);
  expect(stderr).toMatch(message);
  expect(events.at(-1)).toEqual({ event: "error", message: stderr.slice("error: ".length, -1) });
  expect(code).toBe(expectedCode);
}

/** Runs a copy of the build in which `fault` is the first code of every worker. */
async function withFaultyWorker(fault, line) {
  const copy = join(ROOT, ".cache/faulty");
  mkdirSync(copy, { recursive: true });
  onTestFinished(() => rmSync(copy, { recursive: true }));
  cpSync(join(ROOT, "dist"), copy, { recursive: true });
  const inPage = readdirSync(join(copy, "page/assets")).find((name) => name.startsWith("worker"));
  for (const [folder, name] of [
    ["cli", "worker.js"],
    ["page/assets", inPage],
  ]) {
    renameSync(join(copy, folder, name), join(copy, folder, "real.js"));
    writeFileSync(join(copy, folder, "fault.js"), fault);
    writeFileSync(join(copy, folder, name), 'import "./fault.js"; import "./real.js";');
  }
  const env = { ...process.env, ...(await vulkanEnvironment()), SHOAL_CHROMIUM: await findBrowser() };
  return start([...denoCommand(join(copy, "cli/main.js")), ...line.split(" ")], { env }).finished;
}

/** Runs `action` in rank 1 alone, at its third submission, while the others wait for it. */
function inRankOne(action) {
  return `let rank, submissions = 0;
    addEventListener("message", ({ data }) => { rank ??= data.argumentList?.[0]?.value?.rank; });
    const { submit } = GPUQueue.prototype;
    GPUQueue.prototype.submit = function (buffers) {
      if (rank === 1 && ++submissions === 3) { ${action} }
      return submit.call(this, buffers);
    };`;
}

test.each([
  ["federate --clinets 3", /Did you mean --clients/],
  ["train --data nowhere", /Cannot read nowhere: there is no such file/],
  ["train --init package.json", /package.json is not a safetensors file/],
  ["train --adapter nonesuch", /No adapter matches "nonesuch"/],
  ["train --arch resnet8 --memory-budget 1", /needs .* MiB of GPU memory/],
  ["benchmark --model lenet --image-size 8", /too small for this model/],
])("%s exits with 2", async (line, message) => {
  expectFailure(await shoal(line, "--json"), 2, message);
});

describe.each(RUNTIMES)("under %s", (runtime) => {
  const flags = `${SHORT} --runtime ${runtime}`;

  test("a truncated data file exits with 2", async () => {
    const data = folderOf({
      "data_batch_1.bin": cifarBatch([1, 2]).subarray(0, 4000),
      "test_batch.bin": cifarBatch([1]),
    });
    expectFailure(await shoal("federate", flags, "--data", [data]), 2, /data_batch_1.bin is truncated/);
  });

  test.each(["federate", "train --ranks 2"])("%s exits with 1 when the loss turns NaN", async (command) => {
    expectFailure(await shoal(command, "--lr 1e30 --batch-size 4", flags), 1, /diverged.*Lower the learning rate/);
  });

  test.each([
    ["as it starts", "federate", 'GPUAdapter.prototype.requestDevice = () => { throw new Error("out of order"); };'],
    ["in a client's training", "federate", inRankOne('throw new Error("out of order");')],
    ["outside any call", "train --ranks 2 --epochs 1000", inRankOne('Promise.reject(new Error("out of order"));')],
  ])("a worker that throws %s exits with 1", async (_, command, fault) => {
    expectFailure(await withFaultyWorker(fault, `${command} ${flags}`), 1, /Worker \d failed: .*out of order/);
  });

  test("a worker whose script fails exits with 1", async () => {
    const { code, events } = await withFaultyWorker('throw new Error("out of order");', `federate ${flags}`);
    expect([code, events.at(-1).message]).toEqual([1, expect.stringMatching(/Worker \d failed: .*out of order/)]);
  });
});
