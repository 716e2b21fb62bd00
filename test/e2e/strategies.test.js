// The strategy API, and the four papers that are written with it.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { resolveExperiment } from "../../src/options/resolve.ts";
import { shoal } from "../support/cli.js";
import { errorOf, expectRefusal, runWith, SMALL } from "../support/federate.js";
import { folderOf } from "../support/files.js";
import { expectRunToMatch } from "../support/match-run.js";
import { fixture } from "../support/oracle.js";
import { curvesIn } from "../support/results.js";
import { expectExit, MLP, succeed } from "../support/small-runs.js";

const PAPERS = ["moon", "feddyn", "ditto", "qfedavg"];
const LINE = [SMALL, MLP, "--clients 3 --num-selected 2 --rounds 3"];

const fileOf = (source) => join(folderOf({ "mine.js": source }), "mine.js");
const moduleOf = (hooks, options = "{}") => [
  "--algorithm",
  fileOf(`const mine = (options, model) => (${hooks});\nmine.options = ${options};\nexport default mine;`),
];
const untimed = ({ rounds }) => rounds.map(({ seconds, overheadSeconds, ...rest }) => rest);

/** A built-in strategy's own file, as a user's module. */
function copyOf(name) {
  const source = readFileSync(`src/federated/strategies/${name}.ts`, "utf8");
  expect(source.match(/^import .*/gm)).toEqual(['import type { StrategyFactory } from "./strategy.ts";']);
  const [, exported] = source.match(/^export const (\w+)/m);
  return join(folderOf({ "copy.ts": `${source}export default ${exported};` }), "copy.ts");
}

test.each(fixture("papers"))("$name matches PyTorch over two rounds", async (testCase) => {
  await expectRunToMatch(testCase, { workers: 1 });
});

describe.each(PAPERS)("%s", (name) => {
  test("resumes to the same bits, after a stop within a round", async () => {
    const line = [...LINE, `--algorithm ${name}`];
    const [resumed, unbroken] = [await runWith({ stopIn: 3 }, ...line), await runWith({}, ...line)];
    expect(resumed.of("resume")[0].round).toBeGreaterThanOrEqual(2);
    expect(resumed.file.equals(unbroken.file)).toBe(true);
    expect(untimed(resumed)).toEqual(untimed(unbroken).slice(resumed.of("resume")[0].round));
  });

  test("gives the same bits when its file is passed inline, on two workers", async () => {
    const builtIn = await runWith({}, ...LINE, `--algorithm ${name}`);
    const inline = await runWith({ inline: true }, ...LINE, "--workers 2", ["--algorithm", copyOf(name)]);
    expect(inline.of("start")[0].options.algorithm).toBe("inline");
    expect(inline.file.equals(builtIn.file)).toBe(true);
    expect(untimed(inline)).toEqual(untimed(builtIn));
  });
});

test("an inline strategy keeps its closure, and its loss is traced once", async () => {
  const path = fileOf(`let [traced, finished] = [0, 0];
    export default () => ({
      loss: ({ loss, features }, { add, mean }) => (traced++, features.shape[1] === 32 && add(loss, mean(features, [1]))),
      finish: () => void finished++,
      report: () => ({ traced, finished }),
    });`);
  const { rounds } = await runWith({ inline: true }, ...LINE, "--workers 2", ["--algorithm", path]);
  expect(rounds.at(-1).metrics).toEqual({ traced: 1, finished: 6 });
});

test("a script whose inline strategy has borrowed a worker's trainer ends by itself", async () => {
  const script = fileOf(`import { federate } from "${pathToFileURL("dist/cli/index.js")}";
    const algorithm = () => ({ beforeFit: async ({ start }, { evaluate }) => console.log((await evaluate(start)).loss) });
    await federate({ algorithm, arch: "lenet", data: ".cache/tests/data", clients: 1, rounds: 1, trainLimit: 32 });`);
  expect(Number((await succeed("run", [script])).stdout)).toBeCloseTo(Math.log(10), 0);
});

test("a strategy chooses its clients, and both sides report metrics", async () => {
  const hooks = `{
    select: ({ round, clients, count }) => clients.slice(round - 1, round - 1 + count).map(({ client }) => client),
    finish({ client, metrics }) { Object.assign(metrics, { id: client, unmeasured: NaN }); },
    report: ({ results }) => ({ heard: results.length * options.clip }),
  }`;
  const module = moduleOf(hooks, "{ clip: { default: 1 } }");
  const run = await runWith({ own: { clip: 1e-9 } }, ...LINE, module);
  const clients = run.of("client").toSorted((a, b) => a.round - b.round || a.client - b.client);
  expect(clients.map(({ client }) => client)).toEqual([0, 1, 1, 2, 2]);
  const [a, b] = clients.map(({ samples }) => samples);
  expect(run.rounds[0].metrics).toEqual({ id: b / (a + b), heard: 2e-9 });
  // The option has the name of a setting of the trainer's, which must not take it.
  expect(run.rounds[0].loss).toBeLessThan(run.of("baseline")[0].loss - 1e-3);
});

test.each([
  ["--dp-clip 1", { share: 2 / 3, heard: 0 }],
  ["--secure-aggregation", { share: expect.any(Number), heard: 2 }],
])("under %s, the server's hooks hear nothing of one client's training", async (flags, expected) => {
  const module = moduleOf(`{
    finish({ metrics }) { metrics.own = 1; },
    step(parameters, update, { share }) { model.share = share; },
    report: ({ results, results: [first] }) =>
      ({ share: model.share, heard: results.length, loss: first?.trainLoss ?? NaN, first: first?.metrics.own ?? NaN }),
  }`);
  const { rounds, warnings } = await runWith({}, ...LINE, "--rounds 1", flags, module);
  const { own, ...reported } = rounds[0].metrics;
  expect(reported).toEqual(expected);
  expect(warnings).toContainEqual(expect.stringContaining("report() gets no"));
});

test("train() takes its epochs under fullBatch, and a state named optimizer is left alone", async () => {
  const module = moduleOf(`{
    fullBatch: true,
    async beforeFit({ start, state, metrics }, { train }) {
      metrics.gain = (await train(start)).loss - (await train(start, { epochs: 3 })).loss;
      state.optimizer = Float32Array.of(metrics.turns = (state.optimizer?.[0] ?? 0) + 1);
    },
  }`);
  const { metrics } = (await runWith({}, SMALL, MLP, module)).rounds[1];
  expect(metrics.gain).toBeGreaterThan(0);
  expect(metrics.turns).toBe(2);
});

test("MOON warns that it has nothing to train under a frozen backbone", () => {
  const warningsOf = (freeze) =>
    resolveExperiment({ command: "federate", given: { algorithm: "moon", init: "a.safetensors", freeze } }).warnings;
  expect(warningsOf("backbone")).toEqual([expect.stringContaining("acts on the features")]);
  expect(warningsOf("conv1")).toEqual([]);
});

describe.each([false, true])("with inline %s", (inline) => {
  test("a hook may assign a whole new state, as released modules could", async () => {
    const module = moduleOf(`{ finish(turn) {
      turn.state = { turns: Float32Array.of((turn.state.turns?.[0] ?? 0) + 1) };
      turn.metrics = { turns: turn.state.turns[0] };
    } }`);
    const { rounds } = await runWith({ inline }, SMALL, MLP, module);
    expect(rounds.map(({ metrics }) => metrics)).toEqual([{ turns: 1 }, { turns: 2 }]);
  });

  test.each([
    ["loss", "loss: ({ loss }, { sum }) =>\n sum(loss, [7])"],
    ["finish", "finish() {\n throw new RangeError('mine'); }"],
    ["beforeFit", "async beforeFit({ start }, { evaluate }) {\n (await evaluate(start)).none.more; }"],
    ["step", "step() {\n null.mine; }"],
  ])("an exception in %s names the file and the line", async (hook, source) => {
    const module = moduleOf(`{ ${source} }`);
    const error = await errorOf({ inline }, MLP, module);
    expect(error).toMatchObject({ code: "hook-failed", option: "algorithm" });
    expect(error.message).toContain(`The algorithm's ${hook}() failed at ${module[1]}:2: `);
  });
});

test.each([
  ["{ select: () => [0, 0] }", /select\(\) must return a list of at most 6 different/],
  ["{ report: () => ({ text: 'a' }) }", /metrics must be an object of at most 16 numbers/],
  ["{ finish({ state }) { state.count = 1; } }", /state.count must be a Float32Array/],
  ["{ beforeFit: (_, { train }) => train({}) }", /first argument of train\(\) must be weights/],
  ["{ loss: ({ frozen, loss }) => (frozen('old'), loss) }", /frozenModels.old must be weights/],
  ["{ step: (all) => all.map((value) => value + 1) }", /step\(\) failed.* must change its first argument in place/],
  ["{ async step(all) { await 0; all[0]++; } }", /step\(\) failed.* cannot be async/],
  ["{ personal: async () => false }", /personal\(\) failed.* cannot be async/],
  ["{ finish(_, update) { update.parameters = update.parameters.slice(); } }", /replaces update.parameters/],
  ["{ beforeFit(instruction) { instruction.start = { ...instruction.start }; } }", /replaces start/],
  ["{ beforeFit({ start }) { start.parameters[5] += 1; } }", /beforeFit\(\) failed.* changes start.parameters/],
  ["{ broadcast: new Float32Array(2), finish({ broadcast }) { broadcast[1]++; } }", /changes broadcast/],
  ["{ beforeFit({ start }, { train }) { train(start); } }", /returns before train\(\) or evaluate\(\) has finished/],
  ["{ loss: ({ loss }, { multiply }) => multiply(loss, 2) }", /js:1: multiply takes .*, not \(tensor, 2\)/],
  ["{ loss: ({ loss }, { scale }) => scale(loss, options.typo) }", /not \(tensor, undefined\)/],
  ["{ finish: (_, { parameters }) => ({ parameters: parameters.slice() }) }", /returns an update/],
  ["{ finish({ state }, { flat }) { state.all = [flat]; } }", /state.all must be a Float32Array/],
  ["{ beforeFit: ({ start }, { train }) => train(start, { lr: 0 }) }", /and learningRate, and not lr/],
  ["{ finish: 1 }", /finish must be a function/],
])("%s is refused", (hooks, message) => expectRefusal([MLP, moduleOf(hooks)], message, "algorithm"));

test.each([
  ["{ lr: { default: 1 } }", /declares the option lr, which Shoal has already/],
  ["{ rho: 1 }", /rho needs a default/],
  ["{ rho: { default: 0, above: 0 } }", /default of rho must be a number above 0/],
])("the options %s are refused", (options, message) => expectRefusal([moduleOf("{}", options)], message));

test("declared options are flags, with help, checks and a place in the checkpoint", async () => {
  const options = "{ mu: { default: -1, help: 'Mine.' }, topUp: { default: 'a', choices: ['a', 'b'] } }";
  const module = moduleOf("{ report: () => ({ mu: options.mu, b: Number(options.topUp === 'b') }) }", options);
  expect((await succeed("federate --help", module)).stdout).toMatch(/--mu <number> +Mine. \[default: -1\]/);
  expectExit(await shoal("federate --top-up c", module), 2, '--top-up must be a or b, not "c"');
  const line = ["federate --json", SMALL, MLP, module, "--out", [folderOf()]];
  const first = await succeed(...line, "--rounds 1 --mu -2 --top_up b");
  expect(first.of("start")[0].declared).toEqual(["mu", "topUp"]);
  expectExit(await shoal(...line, "--resume --mu 3"), 2, "The run has --mu -2, and cannot be resumed with 3");
  expect((await succeed(...line, "--resume")).of("round").at(-1)).toMatchObject({
    round: 2,
    metrics: { mu: -2, b: 1 },
  });
});

test("an exception in a worker's hook is reported once, and not retried", async () => {
  const module = moduleOf("{ finish() { throw new Error('mine'); } }");
  const run = await shoal("federate --json", SMALL, MLP, module, "--workers 2");
  expectExit(run, 1);
  expect(run.stderr).toBe(`error: The algorithm's finish() failed at ${module[1]}:1: Error: mine\n`);
  expect([run.of("warning").length, run.of("model").length, run.of("error").length]).toEqual([0, 1, 1]);
});

test("the tutorial's code is its example, and its commands lead to a figure with the strategy's metric", async () => {
  const page = readFileSync("docs/paper-to-figure.md", "utf8").replaceAll("\\\n", "");
  const code = [...page.matchAll(/^```js\n(.*?)^```/gms)].map(([, block]) => block).join("\n");
  expect(readFileSync("examples/fedntd.js", "utf8").endsWith(code)).toBe(true);
  const [one, sweep] = [...page.matchAll(/^npm run -s shoal -- (.*)/gm)].map(([, line]) => line.replace(/ +/g, " "));
  const small = [SMALL, MLP, "--rounds 1"];
  expect((await succeed(one, ...small)).stdout).toMatch(/Round 1.* drift \d/);

  // Two of the nine runs are enough, beside an algorithm that has no such flag.
  const out = folderOf();
  const fewer = sweep.replace("0,1,3", "0,3").replace("0,1,2", "0");
  expectExit(await shoal(fewer, ...small, "--vary algorithm=fedavg,examples/fedntd.js --out", [out]), 0);
  const [fedAvg, , baseline, distilled] = curvesIn(out)
    .filter(({ round }) => round === 1)
    .toSorted((a, b) => b.algorithm.localeCompare(a.algorithm));
  expect(baseline.loss).toBeCloseTo(fedAvg.loss, 5);
  expect(distilled["metrics.drift"]).toBeLessThan(baseline["metrics.drift"]);
  expect(readFileSync(join(out, "curves.svg"), "utf8")).toContain("metrics.drift");
});
