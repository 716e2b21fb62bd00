// What each command does with its workers.

import { sum } from "../core/math.ts";
import { ProgressMeter } from "../train/progress.ts";
import { federate } from "./federate.ts";
import type { Command } from "./option.ts";
import type { Session, Setting } from "./session.ts";
import { startWeights } from "./start-weights.ts";
import { exchangeOf, requireAgreement, train } from "./train.ts";

async function benchmark(session: Session, setting: Setting): Promise<void> {
  const { options, summary, emit } = setting;
  const weights = await startWeights(setting);
  const { ranks, batchSize, numWarmupBatches, numBatchesPerIter, numIters } = options;
  const pool = await session.openPool(setting, ranks, { batchSize, exchange: exchangeOf(options), evaluates: false });
  // Processes stop by agreement, or each would take the others' going for a failure.
  session.waitForWorkers = session.outside !== undefined;
  await requireAgreement(session, pool, setting, "benchmark");
  if (options.checkArithmetic) emit(await pool.first((worker) => worker.checkArithmetic()));
  const trained = (numWarmupBatches + numIters * numBatchesPerIter) * batchSize * ranks;
  const meter = new ProgressMeter(emit, { trained, evaluated: 0 });
  const { counters } = meter;
  try {
    meter.describe = () => ({ activity: "Warming up" });
    let [timing] = await pool.all((worker) => worker.timeSteps({ weights, steps: numWarmupBatches, counters }));
    const rates: number[] = [];
    meter.describe = () => ({ activity: `Iteration ${Math.min(numIters, rates.length + 1)} of ${numIters}` });
    meter.report();
    while (timing && rates.length < numIters) {
      [timing] = await pool.all((worker) => worker.timeSteps({ steps: numBatchesPerIter, counters }));
      if (!timing) break;
      summary.communication = timing.communication;
      const imagesPerSecondPerRank = (batchSize * numBatchesPerIter) / timing.seconds;
      emit({ event: "iteration", iteration: rates.length, imagesPerSecondPerRank });
      rates.push(imagesPerSecondPerRank);
      const mean = sum(rates) / rates.length;
      const deviation = Math.sqrt(sum(rates.map((rate) => (rate - mean) ** 2)) / rates.length);
      Object.assign(summary, { imagesPerSecond: mean * ranks, imagesPerSecondSpread: 1.96 * deviation * ranks });
    }
    if (session.outside) await pool.first((worker) => worker.leave());
    if (!timing) return session.endEarly(options);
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
