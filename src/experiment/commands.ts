// What each command does with its workers.

import { proxy } from "comlink";
import type { RunEvent } from "../core/events.ts";
import { divideUp, sum } from "../core/math.ts";
import { saveWeights } from "../data/state-dict.ts";
import { stepsPerEpoch } from "../train/data-parallel.ts";
import { ProgressMeter } from "../train/progress.ts";
import { estimateTraining } from "./estimate.ts";
import { federate } from "./federate.ts";
import type { Command } from "./option.ts";
import type { Session, Setting } from "./session.ts";
import { startWeights } from "./start-weights.ts";

async function train(session: Session, setting: Setting): Promise<void> {
  const { options, dataset, model, emit } = setting;
  const { ranks, batchSize, printEvery } = options;
  const samples = dataset.train.labels.length;
  const perEpoch = stepsPerEpoch(samples, ranks, batchSize);
  const steps = options.steps ?? options.epochs * perEpoch;
  const epochs = Math.max(1, divideUp(steps, perEpoch));
  const shape = {
    batchSize: Math.min(batchSize, divideUp(samples, ranks)),
    exchangeGradients: ranks > 1,
    evaluates: true,
  };
  const weights = await startWeights(setting);
  if (options.dryRun) return estimateTraining(setting, shape, { steps, epochs });
  setting.summary.steps = 0;
  setting.safetensors = () => saveWeights(model, weights, options.arch);
  const pool = await session.openPool(setting, ranks, shape);

  session.waitForWorkers = true;
  const meter = new ProgressMeter(emit, {
    trained: steps * batchSize * ranks,
    evaluated: epochs * dataset.test.labels.length,
  });
  let epoch = 1;
  meter.describe = () => ({ activity: `Epoch ${epoch} of ${epochs}` });
  const report = async (event: RunEvent): Promise<void> => {
    meter.report();
    emit(event);
    if (event.event === "epoch") epoch = Math.min(epochs, event.epoch + 1);
  };
  const job = { weights, steps, printEvery, counters: meter.counters };
  const [result] = await pool.all((worker) => worker.trainRank(job, proxy(report))).finally(() => meter.close());
  weights.batchesTracked = result.batchesTracked;
  setting.summary.steps = result.steps;
  if (result.steps < steps || session.stop.reason === "stopped") session.stop.throwIfRequested();
}

async function benchmark(session: Session, setting: Setting): Promise<void> {
  const { options, summary, emit } = setting;
  const weights = await startWeights(setting);
  const { ranks, batchSize, numWarmupBatches, numBatchesPerIter, numIters } = options;
  const pool = await session.openPool(setting, ranks, { batchSize, exchangeGradients: ranks > 1, evaluates: false });
  const trained = (numWarmupBatches + numIters * numBatchesPerIter) * batchSize * ranks;
  const meter = new ProgressMeter(emit, { trained, evaluated: 0 });
  const { counters } = meter;
  try {
    meter.describe = () => ({ activity: "Warming up" });
    await pool.all((worker) => worker.timeSteps({ weights, steps: numWarmupBatches, counters }));
    const rates: number[] = [];
    meter.describe = () => ({ activity: `Iteration ${Math.min(numIters, rates.length + 1)} of ${numIters}` });
    meter.report();
    while (rates.length < numIters) {
      const [seconds] = await pool.all((worker) => worker.timeSteps({ steps: numBatchesPerIter, counters }));
      if (seconds === undefined) return session.stop.throwIfRequested();
      const imagesPerSecondPerRank = (batchSize * numBatchesPerIter) / seconds;
      emit({ event: "iteration", iteration: rates.length, imagesPerSecondPerRank });
      rates.push(imagesPerSecondPerRank);
      const mean = sum(rates) / rates.length;
      const deviation = Math.sqrt(sum(rates.map((rate) => (rate - mean) ** 2)) / rates.length);
      Object.assign(summary, { imagesPerSecond: mean * ranks, imagesPerSecondSpread: 1.96 * deviation * ranks });
    }
    if (!options.profile) return;
    meter.describe = () => ({ activity: "Profiling" });
    emit(await pool.first((worker) => worker.profile()));
  } finally {
    meter.close();
  }
}

async function tune(session: Session, setting: Setting): Promise<void> {
  const { options, tuning, emit } = setting;
  const pool = await session.openPool(setting, 1, {
    batchSize: options.batchSize,
    exchangeGradients: false,
    evaluates: true,
  });
  const keys = Object.keys(session.kernels?.products ?? {});
  const began = performance.now();
  for (const [done, key] of keys.entries()) {
    const secondsLeft = done > 0 ? ((performance.now() - began) / 1000 / done) * (keys.length - done) : undefined;
    emit({
      event: "progress",
      activity: `Tuning ${done + 1} of ${keys.length}`,
      fraction: done / keys.length,
      secondsLeft,
    });
    const [result] = await pool.all((worker) => worker.tune(key));
    await tuning.add(key, result.winner);
    emit(result);
  }
}

/** Each throws AbortedError if it is cut short. */
export const COMMAND_RUNNERS: Record<Command, (session: Session, setting: Setting) => Promise<void>> = {
  federate,
  train,
  benchmark,
  tune,
};
