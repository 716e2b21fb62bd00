import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { shoal, startShoal } from "../support/cli.js";
import { folderOf } from "../support/files.js";
import { withPatchedWorkers } from "../support/patched-workers.js";
import { ifThorough } from "../support/thorough.js";

const SHORT = "train --arch lenet --steps 2 --test-limit 20 --json";

function useEmptyCache() {
  const folder = folderOf();
  vi.stubEnv("SHOAL_CACHE", folder);
  onTestFinished(() => vi.unstubAllEnvs());
  return folder;
}

test.each(["deno", ...ifThorough("chromium")])(
  "tune under %s keeps each winner, even if it is stopped",
  async (runtime) => {
    const folder = useEmptyCache();
    const run = startShoal(`tune --arch lenet --json --runtime ${runtime}`);
    await run.printed(/"event":"tuned"/);
    run.child.kill("SIGINT");
    const [{ product, winner, seconds, wrong }] = (await run.finished).of("tuned");
    expect([wrong, Object.keys(seconds).length > 4]).toEqual([[], true]);
    const [name] = readdirSync(folder);
    expect(JSON.parse(readFileSync(join(folder, name), "utf8"))).toMatchObject({
      format: 1,
      products: { [product]: winner },
    });
  },
);

test("a run uses the cache, records its kernels, and can be repeated from the record when the cache has gone", async () => {
  const [cache, out] = [useEmptyCache(), folderOf()];
  const standard = await shoal(SHORT);
  const file = join(cache, `${`tuning deno ${standard.events[0].adapter.name}`.replace(/\W+/g, "-")}.json`);
  writeFileSync(file, readFileSync(new URL("../stored/format-1/tuning.json", import.meta.url)));
  const product = "weight-gradient 12x12 6>16 k5 s1 p0 b32 f32";
  const tuned = await shoal(SHORT, "--out", [out]);
  expect(standard.of("plan")[0].kernels.products[product]).toMatch(/^register-\d+x(8|16)|^workgroup/);
  expect(tuned.of("plan")[0].kernels.products[product]).toBe("register-4x4");
  expect((await shoal(SHORT, "--kernels standard")).of("plan")).toEqual(standard.of("plan"));

  writeFileSync(file, "{ damaged");
  expect((await shoal(SHORT)).of("warning")[0].message).toMatch(/tuning cache cannot be read/);
  for (const record of ["run.json", "events.jsonl"]) {
    const save = join(out, "again.safetensors");
    const again = await shoal(SHORT, "--kernels-from", [join(out, record), "--save", save]);
    expect([again.of("plan"), again.of("warning")]).toEqual([tuned.of("plan"), []]);
    expect(readFileSync(save).equals(readFileSync(join(out, "model.safetensors")))).toBe(true);
  }
});

test("--is_amp trains in f16, with the same bits on any number of workers", async () => {
  const line = "federate --arch lenet --rounds 2 --train-limit 300 --test-limit 20 --json --is_amp=1";
  const [one, two] = [await shoal(line, "--workers 1"), await shoal(line)];
  expect([one.of("plan")[0].precision, one.of("round")[0].skippedSteps]).toEqual(["f16", 0]);
  expect(two.events.at(-1).loss).toBe(one.events.at(-1).loss);
});

test("without shader-f16, --amp says so and uses f32", async () => {
  const { code, of } = await shoal(
    "benchmark --model lenet --batch-size 1 --image-size 16 --num-iters 1 --amp --json --runtime chromium --adapter software",
  );
  expect([code, of("plan")[0].precision]).toEqual([0, "f32"]);
  expect(of("warning")[0].message).toMatch(/shader-f16.*uses f32/);
});

test("a batch over the memory budget is split, with a word on batch norm, on several ranks too", async () => {
  const line = "train --steps 2 --ranks 2 --test-limit 20 --memory-budget 2.5 --json";
  const { code, of } = await shoal(line);
  expect([code, of("plan")[0].partSize < 32, of("model")[0].memoryBytes <= 2.5 * 2 ** 20]).toEqual([0, true, true]);
  expect(of("warning")[0].message).toMatch(
    /runs in parts of at most \d+.*Batch norm takes its statistics from each part/,
  );
});

test("benchmark --profile prints each kernel beside the ceilings", async () => {
  const { stdout } = await shoal("benchmark --model lenet --num-iters 1 --num-warmup-batches 0 --profile");
  expect(stdout).toMatch(/ms +share +GFLOP\/s +bytes +GB\/s +calls +kernel\n/);
  expect(stdout).toMatch(/\d +1 {2}gemm\/forward 28x28 1>6 k5/);
  expect(stdout).toMatch(/\d +the adapter's ceilings\n/);
});

test("a worker trains its next client while a map is pending", async () => {
  // No map completes until the worker has submitted more work, or has had nothing to submit for a while.
  const patch = `const [{ submit }, { mapAsync }] = [GPUQueue.prototype, GPUBuffer.prototype];
    let waiting = [];
    GPUQueue.prototype.submit = function (buffers) {
      if (waiting.length > 0) console.error("overlapped");
      for (const release of waiting.splice(0)) release();
      return submit.call(this, buffers);
    };
    GPUBuffer.prototype.mapAsync = function (...args) {
      const held = new Promise((release) => {
        waiting.push(release);
        setTimeout(() => release((waiting = waiting.filter((other) => other !== release))), 500);
      });
      return Promise.all([held, mapAsync.apply(this, args)]);
    };`;
  const line = "federate --arch lenet --partition iid --workers 1 --rounds 1 --train-limit 100 --test-limit 1";
  const { code, stderr } = await withPatchedWorkers(patch, line);
  expect([code, stderr.match(/overlapped/g).length >= 9]).toEqual([0, true]);
});
