import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { DENO, environmentWith, shoal, start, startShoal } from "../support/cli.js";
import { folderOf } from "../support/files.js";
import { RESUMABLE, resultIn, runWithKills } from "../support/kills.js";
import { inRank, losingDevice, withPatchedWorkers } from "../support/patched-workers.js";
import { expectExit, MLP, SMALL_DATA, succeed } from "../support/small-runs.js";

const SMALL = `federate ${MLP} --train-limit 120 --test-limit 20 --clients 4 --workers 1 --json`;
const checkpointsIn = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".shoal"))
    .sort();
const warningsOf = ({ of }) => of("warning").map(({ message }) => message);

/** Runs a command to its end, with a new folder as its --out. */
async function finished(...line) {
  const folder = folderOf();
  return { ...(await succeed(...line, "--out", [folder])), folder };
}

test.each([
  ["FedAvg", 8, 32],
  ["SCAFFOLD", 8, 32],
  ["FedGKT", 4, 48],
  ["DDP", 3, 90],
])("%s that is killed goes on from its last checkpoint, to the same bits", async (name, length, samples) => {
  const line = `${RESUMABLE[name]} ${length} ${SMALL_DATA} --train-limit ${samples} --test-limit 8`;
  const folder = folderOf();
  const [{ saved, resumed }] = await runWithKills(line, folder, [10]);
  expect(saved).toBeGreaterThan(0);
  expect(resumed).toBeGreaterThanOrEqual(saved);
  expect(resultIn(folder)).toEqual(resultIn((await finished(line)).folder));
});

test.each([
  "--algorithm fedadam --server-lr 0.01 --compression top-k --interventions 1:2:offline",
  "--algorithm fedbuff --buffer-size 2 --stragglers 0.5",
])("a run of %s is extended with no other flag, to the same bits", async (flags) => {
  const { folder } = await finished(SMALL, flags, "--rounds 2");
  const { of } = await succeed("federate --json --rounds 4 --resume", [folder]);
  expect(of("round").map(({ round }) => round)).toEqual([3, 4]);
  expect(resultIn(folder)).toEqual(resultIn((await finished(SMALL, flags, "--rounds 4")).folder));
});

test("ranks that are processes resume, with a model of the user's own", async () => {
  const line = `train --arch examples/model.js ${SMALL_DATA} --ranks 2 --train-limit 100 --batch-size 8 --json`;
  const { folder } = await finished(line, "--steps 4");
  const { of } = await succeed("train --json --backend tcp --steps 9 --resume --out", [folder]);
  expect(of("start")[0].options).toMatchObject({ ranks: 2, backend: "tcp" });
  expect(of("resume")[0].step).toBe(4);
  expect(resultIn(folder).weights).toBe(resultIn((await finished(line, "--steps 9")).folder).weights);
});

test("a run is kept from other flags, other data, a damaged checkpoint and a full disk", async () => {
  const { folder } = await finished(SMALL, "--rounds 3");
  const whole = resultIn(folder);
  const resume = (...more) => shoal(SMALL, ...more, "--out", [folder]);
  for (const [flags, message] of [
    ["--rounds 3", /already holds a run.*--resume/],
    ["--resume --lr 0.3", /The run has --lr 0.05, and cannot be resumed with 0.3/],
    ["--resume --rounds 2", /at round 3 already/],
    ["--resume --data test/oracle/fixtures/forms/keras.npz", /is not the data that the run began with/],
  ]) {
    expectExit(await resume(flags), 2, message);
  }
  expect(resultIn(folder)).toEqual(whole);

  const spoil = (name) => writeFileSync(join(folder, name), readFileSync(join(folder, name)).fill(7, 999, 1003));
  spoil(checkpointsIn(folder)[1]);
  const redone = await resume("--resume");
  expect(warningsOf(redone)).toEqual([expect.stringMatching(/is damaged.*The one before it/)]);
  expect(redone.of("round")).not.toEqual([]);
  expect(resultIn(folder)).toEqual(whole);

  // No file may grow past 50 KiB or so, which is room for the log and not for a checkpoint.
  const before = checkpointsIn(folder).map((name) => readFileSync(join(folder, name), "base64"));
  const limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh", ...DENO];
  const env = environmentWith({ MESA_SHADER_CACHE_DISABLE: "1" });
  const full = await start([...limited, "federate", "--json", "--rounds", 5, "--resume", folder], { env }).finished;
  expect(warningsOf(full)).toEqual([
    expect.stringMatching(/round 4 was not written.*too large.*The one before it is kept/),
  ]);
  expect(checkpointsIn(folder).map((name) => readFileSync(join(folder, name), "base64"))).toEqual(before);

  checkpointsIn(folder).forEach(spoil);
  expectExit(await resume("--resume"), 2, /damaged.*none before it/);
});

test("--resume writes over no file that it does not go on from", async () => {
  const folder = folderOf({ "events.jsonl": "mine" });
  expectExit(await shoal(SMALL, "--resume --out", [folder]), 2, /events.jsonl/);
  expect(readFileSync(join(folder, "events.jsonl"), "utf8")).toBe("mine");
});

test("a second process is kept out of a folder that is in use", async () => {
  const folder = folderOf();
  const first = startShoal(SMALL, "--rounds 100000 --out", [folder]);
  onTestFinished(() => first.child.kill("SIGKILL"));
  await first.printed(/"saved"/);
  for (const flags of ["federate --resume", "train --clear-log", "federate"]) {
    expectExit(await shoal(flags, "--out", [folder]), 2, /Another process/);
  }
  first.child.kill("SIGINT");
  const stopped = await first.finished;
  expectExit(stopped, 130);
  expect(stopped.events.at(-1)).toMatchObject({ event: "done", reason: "stopped" });
});

test.each([
  ["a lost device", `${SMALL} --algorithm scaffold --rounds 3`, losingDevice(10)],
  ["a lost device in Chromium", `${SMALL} --rounds 2 --runtime chromium --checkpoint-every 1`, losingDevice(6)],
  [
    "a crashed rank",
    `train ${MLP} --ranks 2 --train-limit 128 --test-limit 20 --epochs 4 --print-every 1 --json`,
    inRank(1, 14, 'throw new Error("out of order");'),
  ],
])("%s is replaced, and the run reads as if unbroken", async (_, line, fault) => {
  const save = join(folderOf(), "weights");
  const broken = await withPatchedWorkers(fault, line, "--save", [save]);
  const unbroken = await finished(line);
  expectExit(broken, 0);
  expect(warningsOf(broken)[0]).toMatch(/New workers redo the work from (round|step) [1-9]/);
  const losses = ({ events }) => events.flatMap(({ event, loss }) => (loss === undefined ? [] : [[event, loss]]));
  expect(losses(broken)).toEqual(losses(unbroken));
  expect(readFileSync(save, "base64")).toBe(resultIn(unbroken.folder).weights);
});

test.each(["federate", "train"])("a checkpoint of %s in format 1 is described, and resumed", async (command) => {
  const folder = folderOf();
  cpSync(`test/stored/format-1/${command}.shoal`, join(folder, "checkpoint-000001.shoal"));
  const [{ round, step }] = (await shoal("inspect --json", [folder])).of("run");
  expect(round ?? step).toBe(2);
  // An adapter without f16 leaves such a checkpoint after --amp.
  const { events } = await succeed(command, "--json --amp --resume", [folder]);
  expect(events).toContainEqual({ event: "warning", message: "--amp has no effect, because the run began in f32." });
  const expected = JSON.parse(readFileSync("test/stored/format-1/resumed.json", "utf8"))[command];
  expect(events.at(-1).loss).toBeCloseTo(expected, 4);
});

test("a small machine splits the batch and says why, and its run goes on elsewhere with the same micro-batches", async () => {
  // A model's module runs before the machine is asked, so it can stand in for a container's limit.
  const model = `${readFileSync("test/support/mlp.js", "utf8")} process.constrainedMemory = () => 2 * 2 ** 20;`;
  const path = join(folderOf({ "model.js": model }), "model.js");
  const small = await finished("federate --json --clients 2 --batch-size 120 --rounds 1", SMALL_DATA, "--arch", [path]);
  expect(warningsOf(small)).toEqual([
    expect.stringMatching(/2 workers take .* so the run has 1/),
    expect.stringMatching(/does not fit the --memory-budget .* this machine has 2.0 MiB/),
  ]);
  const resumed = await succeed("federate --json --rounds 2 --workers 1 --resume", [small.folder]);
  for (const run of [small, resumed]) expect(run.of("start")[0].options.memoryBudget).toBe(1);
  expect(resumed.of("plan")).toEqual(small.of("plan"));

  // The time is up before the workers are ready, and the checkpoint's weights are all that the run has.
  const { weights } = resultIn(small.folder);
  await succeed("federate --json --rounds 3 --max-time 0.001 --resume", [small.folder]);
  expect(resultIn(small.folder).weights === weights).toBe(true);
});

test("a stop within an epoch's evaluation leaves that epoch's training loss as it was", async () => {
  const line = "train --json --ranks 1 --train-limit 16 --test-limit 1000 --batch-size 8 --epochs 2 --print-every 1";
  const stopped = folderOf();
  const run = startShoal(line, "--out", [stopped]);
  await run.printed(/"event":"step","step":2/);
  // By then the evaluation has begun, and it takes several times as long.
  await sleep(150);
  run.child.kill("SIGINT");
  await run.finished;
  await succeed(line, "--resume --out", [stopped]);
  const unbroken = await finished(line);
  expect(resultIn(stopped).events).toEqual(resultIn(unbroken.folder).events);
});
