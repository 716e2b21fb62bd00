import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sum } from "../../src/core/math.ts";
import { decodeSafetensors } from "../../src/data/safetensors.ts";
import { shoal } from "../support/cli.js";
import { distance, expectRefusal, federate, initFrom, runWith, SMALL, valuesIn } from "../support/federate.js";
import { folderOf } from "../support/files.js";
import { withPatchedWorkers } from "../support/patched-workers.js";
import { curvesIn, tableIn } from "../support/results.js";
import { expectExit, MLP, MLP_PARAMETERS, succeed } from "../support/small-runs.js";
import { KENNEL } from "../support/tables.js";

const MLP_BYTES = 4 * MLP_PARAMETERS;
const moduleOf = (hooks) => [
  "--algorithm",
  join(folderOf({ "mine.js": `export default () => (${hooks});` }), "mine.js"),
];

/** A real command line, with its last weights as `values`. */
async function fromCommandLine(...parts) {
  const save = join(folderOf(), "weights.safetensors");
  const run = await succeed("federate --json", SMALL, ...parts, "--save", [save]);
  return { ...run, rounds: run.of("round"), values: valuesIn(readFileSync(save)) };
}

const LARGE_MLP = "--arch test/support/large-mlp.js";
const USUAL = ["EvaluateIns", "EvaluateRes", "FitIns", "FitRes"];
const EVERY_KIND = [...USUAL, "GetParametersIns", "GetParametersRes"];
const untimed = ({ rounds }) => rounds.map(({ seconds, overheadSeconds, ...rest }) => rest);

describe.each([
  [`--algorithm fedavg ${MLP}`, USUAL],
  [`--algorithm scaffold --num-selected 4 --compression top-k ${MLP}`, USUAL],
  [`--algorithm fedbuff --buffer-size 2 --num-selected 4 --stragglers 0.3 --dropout 0.2 --rounds 4 ${MLP}`, USUAL],
  ["--algorithm fedbn --validation 0.2", EVERY_KIND],
  [`--algorithm multikrum --attackers 1 --attack noise --compression int8 ${MLP}`, USUAL],
  [`--algorithm fedadam ${MLP}`, USUAL],
  [`--algorithm fedprox --keep-momentum --attackers 1 --attack noise ${LARGE_MLP}`, USUAL],
  [
    "--algorithm fedgkt --num-selected 4 --dropout 0.2 --attackers 1 --attack label-flip --autoaugment --validation 0.1",
    EVERY_KIND,
  ],
  ["--algorithm feddct --num-selected 2 --augment crop-flip --mixup --cutout --optimizer adam", USUAL],
  [`--algorithm examples/clipped-momentum.js ${MLP}`, USUAL],
  [`--secure-aggregation --dropout 0.25 --attackers 1 --attack nan --rounds 3 ${MLP}`, USUAL],
])("%s", (flags, kinds) => {
  test("gives the same bits on 1 and 3 workers, with its state in memory or in storage", async () => {
    const [one, three] = [await federate(flags), await federate(flags, "--workers 3 --state-budget 0")];
    expect(distance(one, three)).toBe(0);
    expect(one.loss).toBe(three.loss);
    expect(one.loss).not.toBe(one.of("baseline")[0].loss);
  });

  test("gives the same bits when every message passes through bytes", async () => {
    const [fast, carried] = [await federate(flags), await federate(flags, { asBytes: true })];
    expect(carried.messages).toEqual(kinds);
    expect(distance(fast, carried)).toBe(0);
    expect(untimed(carried)).toEqual(untimed(fast));
  });
});

test("a large model crosses to the device and back once a round, and not once for each client", async () => {
  const metering = `const { writeBuffer } = GPUQueue.prototype, { getMappedRange } = GPUBuffer.prototype;
    GPUQueue.prototype.writeBuffer = function (buffer, offset, data) {
      console.error("crossed", data.byteLength);
      return writeBuffer.call(this, buffer, offset, data);
    };
    GPUBuffer.prototype.getMappedRange = function (offset, size) {
      console.error("crossed", size);
      return getMappedRange.call(this, offset, size);
    };`;
  const run = await withPatchedWorkers(metering, "federate --json", SMALL, LARGE_MLP, "--clients 20 --rounds 1");
  expectExit(run, 0);
  const crossed = sum([...run.stderr.matchAll(/crossed (\d+)/g)].map(([, bytes]) => Number(bytes)));
  // The weights go in for the round and for two evaluations, and the sum has twice their size. The rest is images.
  expect(Math.floor(crossed / (4 * run.of("model")[0].parameters))).toBe(5);
});

test("under Chromium, a module of the user's runs with its state in storage", async () => {
  const flags = `--algorithm examples/clipped-momentum.js ${MLP} --state-budget 0 --batch-size 4 --train-limit 24`;
  const [deno, chromium] = [await federate(flags), await fromCommandLine(flags, "--runtime chromium")];
  expect(distance(deno, chromium)).toBeLessThan(1e-4);
  expect(distance(deno, await federate(flags, "--algorithm fedavg"))).toBeGreaterThan(1e-3);
});

test("masked aggregation gives the plain sum's bits, when clients drop out or send NaN too", async () => {
  const flags = `--dropout 0.25 --attackers 1 --attack nan --rounds 3 ${MLP}`;
  const [plain, masked] = [await federate(flags), await federate(flags, "--secure-aggregation")];
  for (const fate of ["dropped", "rejected"]) expect(masked.rounds.flatMap((round) => round[fate])).not.toEqual([]);
  expect(masked.warnings.join()).toMatch(/leaves out NaN or infinity from client \d/);
  expect(distance(plain, masked)).toBe(0);
  expect(masked.of("client")[0].bytesUp).toBe(1.5 * plain.of("client")[0].bytesUp);
});

test("privacy adds noise of the stated size, even to a round with no updates, and reports ε", async () => {
  const flags = "--arch lenet --partition iid --dp-clip 0.5 --dp-noise 2 --num-selected 4 --dropout 1";
  const [before, after] = [await federate(flags, "--rounds 0"), await federate(flags, "--rounds 1")];
  expect(distance(before, after) / Math.sqrt(before.values.length)).toBeCloseTo((2 * 0.5) / 4, 2);
  expect(after.rounds[0].epsilon).toBeGreaterThan(1);
});

test("a median withstands an attacker that wrecks the mean", async () => {
  const attack = `${MLP} --partition iid --rounds 1 --attackers 1 --attack-scale 100`;
  const clean = await federate(MLP, "--partition iid --rounds 1");
  const [mean, median] = [await federate(attack), await federate(attack, "--algorithm fedmedian")];
  expect(distance(median, clean)).toBeLessThan(distance(mean, clean) / 10);
  expect(mean.of("partition")[0].attackers).toHaveLength(1);
});

test.each([
  ["krum --byzantine 2", 7],
  ["multikrum --byzantine 1 --krum-keep 6", 7],
  ["fedmedian --byzantine 3", 7],
  ["fedtrimmedavg --byzantine 1 --trim 0.1", 10],
  ["krum --byzantine 1", undefined],
])("with six updates, %s says once that it needs %s", async (flags, needed) => {
  const { warnings } = await federate(MLP, "--partition iid --train-limit 24 --algorithm", flags);
  expect(warnings).toEqual(needed ? [expect.stringMatching(`needs ${needed} updates .* round 1 has 6`)] : []);
});

test.each([
  ["multikrum --interventions 1:0:attack", /sent 1 of round 1's 6 updates, .* --byzantine 0 withstands 0/],
  ["fedtrimmedavg --attackers 2 --byzantine 1", /sent 2 of .* --trim 0.2 withstands 1/],
  ["fedmedian --attackers 3 --byzantine 0", /sent 3 of .* withstands 2/],
  ["fedmedian --attackers 2 --byzantine 0", undefined],
  ["bulyan --clients 7 --byzantine 1 --interventions 2:0:offline", /too few updates \(6\).* needs 7/],
  ["fedavg --clients 2 --secure-aggregation --dp-clip 1 --interventions 2:0:offline", /one update.* cannot hide/],
  ["fedavg --dp-clip 1 --dp-noise 0 --dropout 1 --rounds 1", /no updates.* an update of zero/],
])("%s warns once of %s", async (flags, warning) => {
  const { warnings } = await federate(MLP, "--partition iid --train-limit 24 --algorithm", flags);
  expect(warnings).toEqual(warning ? [expect.stringMatching(warning)] : []);
});

test("an update that could wrap a masked sum is left out, and the others give their plain sum", async () => {
  const attack = `${MLP} --partition iid --train-limit 24 --rounds 1 --attackers 1 --attack-scale`;
  const masked = await federate(attack, "1e7 --secure-aggregation");
  const [attacker] = masked.of("partition")[0].attackers;
  expect(masked.warnings).toEqual([
    expect.stringMatching(`could make the masked sum wrap around from client ${attacker}`),
  ]);
  expect(masked.rounds[0]).toMatchObject({ updates: 5, rejected: [attacker] });
  const without = await federate(attack, "1 --interventions", [`1:${attacker}:offline`]);
  expect(distance(masked, without)).toBeLessThan(1e-5);
});

test("differential privacy warns of a round with no client, and of statistics from outside its budget", async () => {
  const { warnings } = await federate(
    MLP,
    "--partition iid --train-limit 24 --rounds 1 --dp-clip 1 --dropout 1 --normalize",
  );
  expect(warnings).toEqual([
    expect.stringMatching(/--normalize .* outside the budget .* --mean and --std/),
    expect.stringMatching(/Round 1 got no updates.* noise alone/),
  ]);
});

test("differential privacy warns of what a table gives its model, unless a starting model brings that", async () => {
  const data = join(folderOf({ "kennel.csv": KENNEL }), "kennel.csv");
  const flags = ["--task regression --label-column weight --rounds 0 --dp-clip 1 --data", [data]];
  const privacyWarnings = ({ warnings }) => warnings.filter((message) => /--dp-clip|ε/.test(message));
  const first = await federate(...flags);
  expect(privacyWarnings(first)).toEqual([expect.stringMatching(/standardisation and categories .* --pretrained/)]);
  const { table } = JSON.parse(decodeSafetensors("", first.file).metadata.preprocessing);
  expect(table.edges).toEqual([]);
  const [, weights] = initFrom(first);
  expect(privacyWarnings(await federate(...flags, "--pretrained", [weights]))).toEqual([]);
  expect(privacyWarnings(await federate(...flags, "--init", [weights]))).toEqual([
    expect.stringMatching(/ε counts only this run's rounds.* --init/),
  ]);
});

test.each([
  ["--algorithm scaffold", 2 * MLP_BYTES, 2 * MLP_BYTES],
  ["--compression top-k --top-k 0.1", 8 * Math.ceil(MLP_PARAMETERS / 10), MLP_BYTES],
  ["--algorithm local", 0, 0],
  ["--algorithm central", 0, 0],
])("with %s a client sends %i bytes and receives %i", async (flags, bytesUp, bytesDown) => {
  const { of, rounds } = await federate(MLP, "--rounds 1", flags);
  expect(of("client")[0]).toMatchObject({ bytesUp, bytesDown });
  expect(rounds[0]).toMatchObject({ bytesUp: bytesUp * rounds[0].updates, bytesDown: bytesDown * rounds[0].updates });
});

test("accuracy is given for each class and each client, and a saved partition repeats the run", async () => {
  const file = join(folderOf(), "partition.json");
  const first = await fromCommandLine(
    MLP,
    "--partition classes --classes-per-client 1 --clients 10 --test-limit 10 --save-partition",
    [file],
  );
  const { accuracy, classAccuracy, clientAccuracy } = first.rounds[1];
  // The labels of the first ten test images are 9, 2, 1, 1, 6, 1, 4, 6, 5 and 7.
  const counts = [0, 3, 1, 0, 1, 1, 2, 1, 0, 1];
  expect(classAccuracy.map((value) => value === null)).toEqual(counts.map((count) => count === 0));
  expect(sum(classAccuracy.map((value, label) => value * counts[label])) / 10).toBeCloseTo(accuracy, 6);
  expect(clientAccuracy).toEqual(classAccuracy.map((value) => (value === null ? null : expect.closeTo(value, 6))));
  expect(distance(first, await federate(MLP, "--test-limit 10 --partition-file", [file]))).toBe(0);
});

test("a partition stored in format 1 opens, with a client of no samples and a client of one", async () => {
  const { of, warnings } = await federate(MLP, "--partition-file test/stored/format-1/partition.json");
  expect(of("partition")[0].labelCounts.map(sum)).toEqual([0, 1, 32]);
  expect(warnings).toContain("1 of the 3 clients got no samples, and will sit out.");
});

test("Dirichlet 0.01 over 500 clients ends well", async () => {
  const flags = "--arch test/support/mlp.js --alpha 0.01 --clients 500 --train-limit 1000 --test-limit 40 --rounds 1";
  const { rounds, warnings, loss } = await runWith({}, flags);
  expect(loss).toEqual(expect.any(Number));
  expect(rounds[0].clientAccuracy).toHaveLength(500);
  expect(warnings[0]).toMatch(/got no samples/);
});

test("a straggler that misses the deadline is late, and the round goes on without it", async () => {
  const { of, rounds } = await federate(MLP, "--partition iid --stragglers 0.2 --deadline 1 --rounds 1");
  expect(rounds[0]).toMatchObject({ updates: 5, late: of("partition")[0].stragglers, simulatedSeconds: 1 });
});

test.each(["fedadam", "fedbuff", "krum"])(
  "when every client drops out, %s leaves the model as it was",
  async (algorithm) => {
    const { of, rounds, warnings } = await federate(MLP, `--dropout 1 --algorithm ${algorithm}`);
    expect(rounds[1]).toMatchObject({ updates: 0, bytesUp: 0, loss: of("baseline")[0].loss });
    expect(warnings.at(-1)).toMatch(/Round 2 got too few updates/);
  },
);

test.each([
  ["--num-selected 7", /only 6 clients/, "numSelected"],
  ["--algorithm bulyan --attackers 1", /needs 7 clients a round/, "byzantine"],
  ["--algorithm krum --secure-aggregation", /reveals only their sum/, "secureAggregation"],
  ["--dp-clip 1 --norm batch", /would leak outside the budget/, "norm"],
  ["--algorithm fedbn --arch lenet", /needs a model with batch norm/, "algorithm"],
  ["--algorithm scaffold --optimizer adam", /needs --optimizer sgd/, undefined],
  ["--algorithm krum --byzantine 6", /too few for that --byzantine .* needs 15/, "byzantine"],
  ["--algorithm test/support/numbers.js", /must export a function/, "algorithm"],
])("%s is refused with the reason", (flags, message, option) => expectRefusal([flags], message, option));

test.each([
  ["--num-selected 7", /only 6 clients/],
  ["--save .cache/same --save-partition .cache/same", /Give each its own path/],
  ["--algorithm biome.js", /Cannot read biome.js/],
])("the command line refuses %s, and exits with 2", async (flags, message) => {
  expectExit(await shoal("federate", SMALL, flags), 2, message);
});

test("fedbn saves the mean of the clients' own tensors, even if few take part in a round", async () => {
  const flags = "--algorithm fedbn --partition iid --rounds 1 --clients 2";
  const [before, half] = [await federate(flags, "--rounds 0"), await federate(flags, "--num-selected 1")];
  const whole = await federate(flags, "--num-selected 1 --algorithm fedavg");
  // The first tensors are conv1's 72 weights, which are shared, and bn1's four of 8 values.
  expect(half.values.slice(0, 72)).toEqual(whole.values.slice(0, 72));
  for (let i = 72; i < 104; i++) expect(half.values[i]).toBeCloseTo((before.values[i] + whole.values[i]) / 2, 6);
});

test("a client whose every step overflows f16 is reported, and recovers in later rounds", async () => {
  const large = moduleOf('{ loss: ({ crossEntropy }, { apply }) => apply(crossEntropy, "1024 * a", "1024") }');
  const { rounds, warnings } = await federate(MLP, "--amp --lr 1e-5 --clients 1 --train-limit 32 --rounds 8", large);
  expect(rounds[0].skippedSteps).toBe(1);
  expect(rounds[7].skippedSteps).toBe(0);
  expect(warnings[0]).toMatch(/every step of a client overflowed/);
});

test.each([
  ["{ aggregate() {} }", /"aggregate", which is no hook/],
  ['{ gradient: "gradient + given" }', /go together/],
  ['{ gradient: "gradient +" }', /The WGSL in .*mine.js is wrong/],
])("the algorithm %s is refused", (hooks, message) => expectRefusal([MLP, moduleOf(hooks)], message));

test("sweep writes a table and curves, which inspect reads, and repeats only the runs that it lacks", async () => {
  const out = folderOf();
  const sweep = () =>
    shoal("sweep federate --vary lr=0.01,0.1 --seeds 0,1 --target_accuracy 0", SMALL, MLP, "--out", [out]);
  const first = await sweep();
  const folders = readdirSync(out).filter((name) => name.startsWith("run-"));
  const runs = folders.map((name) => JSON.parse(readFileSync(join(out, name, "run.json"), "utf8")).events);
  const [a, b] = runs.filter((events) => events[0].options.lr === 0.1).map((events) => events.at(-1).loss);
  const [, row] = tableIn(join(out, "results.csv"));
  expect(row).toMatchObject({ lr: 0.1, runs: 2, reached: 2, roundsToTargetMean: 0 });
  expect(row.lossMean).toBeCloseTo((a + b) / 2, 9);
  expect(row.lossSd).toBeCloseTo(Math.abs(a - b) / Math.SQRT2, 9);
  expect(first.stdout).toMatch(/\| 0\.1 \| 2 \| \d+\.\d ± \d/);
  expect(readFileSync(join(out, "results.md"), "utf8")).toBe(first.stdout);
  const own = curvesIn(out).filter(({ run }) => run === folders[0]);
  expect(own).toMatchObject(curvesIn(join(out, folders[0])));
  const figure = readFileSync(join(out, "curves.svg"), "utf8");
  expect(figure).toContain("lr=0.1 (2 seeds)");

  rmSync(join(out, folders[0], "run.json"));
  const [, { table, runs: found }] = (await shoal("inspect --json --target-accuracy 1", [out])).events;
  expect(table.map(({ reached }) => reached)).toEqual([0, 0]);
  expect(found.filter(({ status }) => status === "unfinished")).toMatchObject([{ path: join(out, folders[0]) }]);
  const second = await sweep();
  expectExit(second, 0);
  expect(second.stdout).toBe(first.stdout);
  expect(second.stderr.match(/done before/g)).toHaveLength(3);
  expect(readFileSync(join(out, "curves.svg"), "utf8")).toBe(figure);
  for (const folder of [folders[0], "tensorboard/lr=0.1/seed=1"])
    expect(readdirSync(join(out, folder)).filter((name) => name.includes("tfevents"))).toHaveLength(1);
});

test("inspect reads a sweep's index of format 1", async () => {
  const [{ table, runs }] = (await succeed("inspect test/stored/format-1/sweep --json")).of("sweep");
  expect(table.map(({ varied, target }) => [varied.algorithm, target])).toEqual([
    ["fedavg", 0.5],
    ["fedprox", 0.5],
    ["scaffold", 0.5],
  ]);
  expect(runs.map(({ seed }) => seed)).toEqual([0, 1, 0, 1, 0, 1]);
});

test.each([
  "--algorithm scaffold --state-budget 0.25 --interventions 3:5:offline",
  "--algorithm fedbuff --buffer-size 3 --stragglers 0.5",
])(
  "%s that is stopped within a round has a checkpoint of the round before, and goes on to the same bits",
  async (flags) => {
    const line = [SMALL, MLP, flags, "--rounds 4 --checkpoint-every 1000"];
    const [resumed, unbroken] = [await runWith({ stopIn: 3 }, ...line), await runWith({}, ...line)];
    expect(resumed.of("resume")[0].round).toBe(2);
    expect(resumed.file.equals(unbroken.file)).toBe(true);
  },
);

test.each(["client", "progress"])("an onEvent that throws on %s gives its own error", async (throwOn) => {
  await expect(runWith({ throwOn }, SMALL, MLP)).rejects.toThrow(/^RangeError: mine/);
});
