// The checks that are too long for `npm test`: npm run reproduce -- JOB [ARGUMENT]

import { spawnSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { startShoal } from "../support/cli.js";
import { LAUNCH_LINES } from "../support/launch-lines.js";
import { fixture } from "../support/oracle.js";
import { openRuntime, RUNTIMES } from "../support/runtimes.js";
import { checkVariant } from "../support/variants.js";
import { check, dataPath, run, runUntil } from "./check.js";
import { federatedLora, federatedText } from "./federated-language.js";
import { flower } from "./flower.js";
import { attention, corpus, gpt2, nanogpt } from "./language.js";
import { layers } from "./layers.js";
import { lessons, record } from "./lessons.js";
import { growth, population } from "./long-runs.js";
import { lora } from "./lora.js";
import { runOnNearMachine } from "./namespaces.js";
import { onnx } from "./onnx.js";
import { photos, pretrained } from "./pretrained.js";
import { churn, classroom, crowd } from "./real-clients.js";
import { bombs, install, kills, scale, soak } from "./sturdiness.js";
import { tables } from "./tables.js";
import { tutorial } from "./tutorial.js";

const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const mean = (values) => values.reduce((a, b) => a + b) / values.length;

/** Trains on CIFAR-10 with each seed of a PyTorch oracle, whose mean accuracy must be within `points` of Shoal's. */
async function matchAccuracy(path, name, recipe, points) {
  const oracle = fixture(name);
  if ((await run("inspect", [dataPath(path)])).of("dataset")[0].pixelSum !== oracle.pixelSum) {
    throw new Error("PyTorch's accuracies are for other data. Run this job's script in test/oracle on it first.");
  }
  const flags = Object.entries(oracle.options).map(
    ([option, value]) => `--${option.replace(/[A-Z]/g, "-$&").toLowerCase()}=${value}`,
  );
  const accuracies = [];
  for (const seed of oracle.seeds) {
    const { done, where } = await run(`train ${recipe} --data`, [dataPath(path), ...flags, "--seed", seed]);
    console.log(`seed ${seed}: ${percent(done.accuracy)} (${where})`);
    accuracies.push(done.accuracy);
  }
  const [ours, theirs] = [mean(accuracies), mean(oracle.accuracies)];
  const finding = `mean ${percent(ours)}, within ${points} points of PyTorch's ${percent(theirs)}`;
  check(Math.abs(ours - theirs) <= points / 100, finding);
}

const JOBS = {
  lessons,
  record,
  kills,
  bombs,
  scale,
  soak,
  growth,
  population,
  install,
  gpt2,
  lora,
  "federated-lora": federatedLora,
  "federated-text": federatedText,
  attention,
  layers,
  nanogpt,
  corpus,
  churn,
  crowd,
  classroom,
  flower,
  onnx,
  tables,
  pretrained,
  photos,
  tutorial,

  /** LAUNCHER is tcp, or the name or path of an mpirun or a torchrun. */
  cluster(launcher) {
    for (const each of launcher ? [launcher.includes("/") ? dataPath(launcher) : launcher] : ["tcp", "mpirun"])
      check(runOnNearMachine("cluster.js", each), `two machines, with ${each}`);
  },

  /** Runs the tests with 1,000 random inputs for each parser. */
  thorough() {
    const env = { ...process.env, SHOAL_PROPERTY_RUNS: "1000" };
    const { status } = spawnSync(process.execPath, ["node_modules/vitest/vitest.mjs", "run"], {
      env,
      stdio: "inherit",
    });
    check(status === 0, "the tests, with 1,000 inputs for each parser");
  },

  async quick() {
    for (const runtime of ["deno", "chromium"]) {
      const { done, where } = await run(`federate --preset quick --runtime ${runtime}`);
      check(done.bestAccuracy >= 0.72, `best round ${percent(done.bestAccuracy)}, of 72% needed (${where})`);
    }
  },

  /** It checks one runtime at a time, because each takes a quarter of an hour. */
  async variants(runtime) {
    if (!RUNTIMES.includes(runtime)) throw new Error(`This job needs a runtime: ${RUNTIMES.join(" or ")}.`);
    const { call, close } = await openRuntime(runtime, "test/gpu/jobs/main.js");
    const { subgroups } = await call("capabilities");
    const cases = fixture("ops").filter(({ op }) => /^(conv2d|convBiasAddRelu|linear|matmul)$/.test(op));
    for (const [name, { tiling, winograd }] of await call("variants")) {
      if (tiling.startsWith("quad") && !subgroups) continue;
      // Where Winograd's method does not apply, the standard kernel would run again.
      const suited = cases.filter(
        ({ inputs: { w }, args }) => !winograd || (w.shape[1] === 3 && w.shape[3] % 4 === 0 && args.stride !== 2),
      );
      const uses = await checkVariant(call, name, suited).catch((error) => console.log(error.message));
      check(uses > 0, `${name}: ${uses} products`);
    }
    await close();
  },

  /** PATH is all of Fashion-MNIST. */
  async lenet(path) {
    for (const [partition, wanted] of [
      ["iid", 0.83],
      ["dirichlet", 0.815],
    ]) {
      const { done, where } = await run(
        `federate --preset niid-bench --rounds 20 --local-epochs 1 --partition ${partition} --data`,
        [dataPath(path)],
      );
      check(
        done.accuracy >= wanted,
        `${partition}: ${percent(done.accuracy)} in round 20, of ${percent(wanted)} needed (${where})`,
      );
    }
  },

  async gkt() {
    for (const [partition, wanted] of [
      ["iid", 0.79],
      ["dirichlet", 0.68],
    ]) {
      const { done, where } = await run(`federate --preset quick-gkt --partition ${partition}`);
      check(
        done.accuracy > wanted,
        `${partition}: ${percent(done.accuracy)} in round 10, of ${percent(wanted)} needed (${where})`,
      );
    }
  },

  /** Users of the reference report that its accuracy falls after about 100 rounds on skewed data. */
  async "gkt-long"() {
    const { of, where } = await run("federate --preset quick-gkt --rounds 150");
    const accuracies = of("round").map(({ accuracy }) => accuracy);
    const thirds = [10, 50, 100].map((start, index) => mean(accuracies.slice(start, 50 * (index + 1))));
    check(
      thirds[2] >= Math.max(...thirds) - 0.01,
      `${thirds.map(percent).join(", ")} over rounds 11 to 50, 51 to 100 and 101 to 150 (${where})`,
    );
  },

  async ddp() {
    for (const backend of ["shm", "tcp", "mpi"]) {
      const { done, where } = await run(`train --preset ddp --backend ${backend}`);
      check(done.accuracy > 0.75, `${backend}: ${percent(done.accuracy)} after three epochs, of 75% needed (${where})`);
    }
  },

  async resnet50() {
    const flags = "--synthetic --model resnet50 --ranks 2 --batch_size 2 --num_batches 4 --display_every 1 --lr 0.001";
    const { of, where } = await run("train", flags, "--log_dir .cache/resnet50 --clear_log");
    const losses = of("step").map(({ loss }) => loss);
    check(
      losses.length === 4 && losses[3] < losses[0],
      `four steps at 224×224 on two ranks: ${losses.map((loss) => loss.toFixed(3)).join(", ")} (${where})`,
    );
  },

  /**
   * PATH is all of Fashion-MNIST. All 50 rounds take hours, so it prints each round, stops within half a point of
   * the published best, and passes further flags, such as `--out` and `--resume`, on to `federate`.
   */
  async niid(path, ...flags) {
    const wanted = 0.8809 - 0.005;
    const data = ["--data", dataPath(path)];
    await run("tune --preset niid-bench");
    const isEnough = ({ event, round, accuracy }) => {
      if (event !== "round") return false;
      console.log(`round ${round}: ${(100 * accuracy).toFixed(2)}%`);
      return accuracy >= wanted;
    };
    const { done, where } = await runUntil(isEnough, "federate --preset niid-bench", data, flags);
    check(
      done.bestAccuracy >= wanted,
      `${(100 * done.bestAccuracy).toFixed(2)}% at best in ${done.rounds} of 50 rounds, where 88.09% is published (${where})`,
    );
  },

  async launch(path) {
    for (const [algorithm, line] of Object.entries(LAUNCH_LINES)) {
      const shortened = "--num_rounds=1 --train-limit 40 --test-limit 20 --model_dir .cache/launch";
      const { done, of, where } = await run(
        `federate --algorithm ${algorithm}`,
        line,
        [`--data=${dataPath(path)}`],
        shortened,
      );
      const [{ parameters, server }] = of("model");
      check(
        done.rounds === 1,
        `${algorithm}: a round with ${(server ?? { parameters }).parameters} parameters (${where})`,
      );
    }
  },

  /** This job needs Linux, because it reads the peak resident memory from /proc. */
  async clients() {
    const peaks = [];
    for (const clients of [100, 1000]) {
      const flags = `--arch wide_resnet10_4 --algorithm scaffold --partition iid --clients ${clients} --train-limit ${clients} --test-limit 4`;
      const { child, finished } = startShoal("federate --rounds 1 --json", flags);
      let peak = 0;
      const timer = setInterval(async () => {
        const read = (path) => readFile(path, "utf8").catch(() => "");
        const deno = (await read(`/proc/${child.pid}/task/${child.pid}/children`)).trim();
        peak = Math.max(peak, Number(/VmHWM:\s*(\d+)/.exec(await read(`/proc/${deno}/status`))?.[1] ?? 0) / 1024);
      }, 100);
      const { of, stderr } = await finished.finally(() => clearInterval(timer));
      if (of("round")[0]?.updates !== clients) throw new Error(`Not every client took part. ${stderr}`);
      console.log(`${clients} clients, ${of("model")[0].parameters} parameters: ${peak.toFixed(0)} MiB`);
      peaks.push(peak);
    }
    check(
      peaks[1] / peaks[0] <= 1.5,
      `1,000 clients take ${(peaks[1] / peaks[0]).toFixed(2)} times the memory of 100, of 1.5 allowed`,
    );
  },

  cifar: (path) => matchAccuracy(path, "cifar", "", 5),

  /** The oracle trains in f32. */
  speedrun: (path) => matchAccuracy(path, "speedrun-accuracy", "--preset speedrun --amp=false", 3),

  async wide(path) {
    const recipe =
      "--arch wide_resnet16_8 --steps 12 --batch-size 8 --train-limit 8 --test-limit 16 --normalize --print-every 1";
    const { of, where } = await run("train", recipe, "--data", [dataPath(path)]);
    const losses = of("step").map(({ loss }) => loss);
    const fall = `${losses[0].toFixed(3)} to ${losses.at(-1).toFixed(3)}`;
    check(losses.at(-1) < 0.8 * losses[0], `12 steps on one batch take the loss from ${fall} (${where})`);
  },
};

const [name, ...args] = process.argv.slice(2);
try {
  if (!Object.hasOwn(JOBS, name)) throw new Error(`Name a job: ${Object.keys(JOBS).join(", ")}.`);
  await JOBS[name](...args);
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 2;
}
