// Synchronous data parallelism, as in PyTorch's DistributedDataParallel. Every rank runs this same loop on its share
// of each batch, and applies the same averaged gradient. One rank is ordinary training.

import { isError } from "../core/errors.ts";
import type { Metrics, RunEvent } from "../core/events.ts";
import { divideUp, range, share, span } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { batchesOf, samplesOfRank } from "../data/sampler.ts";
import type { Totals } from "../nn/metrics.ts";
import type { Weights } from "../nn/model.ts";
import { coTrainingWeightAt, learningRateAt } from "../nn/schedules.ts";
import { metricsOf, requireFiniteLoss, requireFiniteWeights } from "./divergence.ts";
import { type Counters, count } from "./progress.ts";
import type { WorkerContext } from "./worker-context.ts";

export interface RankJob {
  /** Rank 0 leaves the trained weights in the same memory. */
  weights: Weights;
  steps: number;
  printEvery: number;
  counters: Counters;
}

export interface RankResult {
  steps: number;
  batchesTracked: number;
}

export type Report = (event: RunEvent) => Promise<void>;

export function stepsPerEpoch(samples: number, ranks: number, batchSize: number): number {
  return divideUp(divideUp(samples, ranks), batchSize);
}

/** One synchronised step. Ranks vote on stopping first, so that they all stop at the same step. */
export async function stepTogether(
  { trainer, group, dataset, recipe, stop }: WorkerContext,
  {
    samples,
    step,
    learningRate,
    coWeight,
  }: { samples: number[]; step: number; learningRate: number; coWeight?: number },
): Promise<"stepped" | "stopped"> {
  const votes = Float32Array.of(stop.reason ? 1 : 0);
  await group.allReduce(votes);
  if (votes[0] > 0) return "stopped";
  try {
    await trainer.step({
      split: dataset.train,
      samples,
      learningRate,
      coWeight,
      random: new Random(recipe.seed, "augment", step, group.rank),
      ranks: group.worldSize,
      exchange: (_, gradients) => group.allReduce(gradients),
      // A rank that is alone can give up within a step, unless its weights are still to be evaluated.
      interrupt: group.worldSize === 1 ? () => stop.reason !== "max-time" && stop.throwIfRequested() : undefined,
    });
    return "stepped";
  } catch (error) {
    if (isError(error, "AbortedError")) return "stopped";
    throw error;
  }
}

export class Rank {
  private step = 0;
  private readonly own: Weights;

  constructor(
    private readonly context: WorkerContext,
    private readonly job: RankJob,
    private readonly report: Report,
  ) {
    this.own = context.group.rank === 0 ? job.weights : context.trainer.model.emptyWeights();
  }

  async run(): Promise<RankResult> {
    const { trainer, group, stop } = this.context;
    await trainer.load(this.job.weights);
    await group.barrier();
    let finished = false;
    for (let epoch = 1; !finished; epoch++) {
      const began = { ms: performance.now(), step: this.step };
      finished = !(await this.trainEpoch(epoch)) || this.step === this.job.steps;
      const totals = await this.sumOverRanks(await trainer.read(this.own));
      const trainLoss = totals.samples > 0 ? requireFiniteLoss(totals.loss / totals.samples, this.when) : undefined;
      requireFiniteWeights(this.own, this.when);
      // A stop between epochs leaves nothing new to evaluate.
      const metrics = this.step > began.step || epoch === 1 ? await this.evaluate() : undefined;
      const seconds = (performance.now() - began.ms) / 1000;
      const skippedSteps = trainer.steps.lossScale && totals.skippedSteps;
      if (skippedSteps && 2 * skippedSteps > this.step - began.step) {
        await this.announce({
          event: "warning",
          message: `In epoch ${epoch}, most steps overflowed f16 and were skipped. If it goes on, drop --amp.`,
        });
      }
      if (metrics)
        await this.announce({ event: "epoch", epoch, step: this.step, ...metrics, trainLoss, skippedSteps, seconds });
      if (stop.reason === "failed") break;
    }
    return { steps: this.step, batchesTracked: this.own.batchesTracked };
  }

  private get when(): string {
    return `by step ${this.step}`;
  }

  /** False if the run was stopped. */
  private async trainEpoch(epoch: number): Promise<boolean> {
    const { trainer, group, dataset, recipe } = this.context;
    const order = range(dataset.train.labels.length);
    if (recipe.shuffle) new Random(recipe.seed, "shuffle", epoch).shuffle(order);
    const batches = batchesOf(samplesOfRank(order, group.rank, group.worldSize), recipe.batchSize);
    const coWeight = coTrainingWeightAt(recipe, epoch - 1);
    trainer.clearTotals();
    for (const samples of batches.slice(0, this.job.steps - this.step)) {
      const lr = learningRateAt(recipe, { done: this.step, total: this.job.steps, perEpoch: batches.length });
      if ((await stepTogether(this.context, { samples, step: this.step, learningRate: lr, coWeight })) === "stopped")
        return false;
      this.step++;
      if (group.rank === 0) count(this.job.counters.trained, recipe.batchSize * group.worldSize);
      if (this.step % this.job.printEvery !== 0) continue;
      const totals = await this.sumOverRanks(await trainer.read());
      requireFiniteLoss(totals.loss, this.when);
      await this.announce({
        event: "step",
        step: this.step,
        loss: totals.latestLoss / (samples.length * group.worldSize),
        lr,
      });
    }
    return true;
  }

  /** Each rank takes a share of the test split, with rank 0's batch-norm statistics. Undefined if it was cut short. */
  private async evaluate(): Promise<Metrics | undefined> {
    const { trainer, group, dataset, stop } = this.context;
    await group.broadcast(this.own.statistics, 0);
    if (group.rank > 0) await trainer.memory.write(trainer.model.statistics, this.own.statistics);
    const samples = dataset.test.labels.length;
    const own = await trainer
      .evaluate({ split: dataset.test, samples: span(share(samples, group.rank, group.worldSize)) }, (batch) => {
        // A run that is out of time still gets its last evaluation, for --min-accuracy to judge.
        if (stop.reason !== "max-time") stop.throwIfRequested();
        count(this.job.counters.evaluated, batch);
      })
      .then(({ totals }) => totals)
      .catch((error): Totals => {
        if (!isError(error, "AbortedError")) throw error;
        return { loss: 0, correct: 0, samples: 0, latestLoss: 0, skippedSteps: 0, correctByClass: new Float32Array() };
      });
    const totals = await this.sumOverRanks(own);
    return totals.samples === samples ? metricsOf(totals, this.when) : undefined;
  }

  private async sumOverRanks(own: Totals): Promise<Totals> {
    const values = Float64Array.of(own.loss, own.correct, own.samples, own.latestLoss);
    await this.context.group.allReduce(values);
    const [loss, correct, samples, latestLoss] = values;
    return { ...own, loss, correct, samples, latestLoss };
  }

  private async announce(event: RunEvent): Promise<void> {
    if (this.context.group.rank === 0) await this.report(event);
  }
}
