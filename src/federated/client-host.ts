import { Random } from "../core/random.ts";
import { batchesOf } from "../data/sampler.ts";
import type { Totals } from "../nn/metrics.ts";
import type { Weights } from "../nn/model.ts";
import { requireFiniteLoss, requireFiniteWeights } from "../train/divergence.ts";
import { type Counters, count } from "../train/progress.ts";
import type { WorkerContext } from "../train/worker-context.ts";
import { FedAvg } from "./fedavg.ts";

export interface ClientJob {
  round: number;
  client: number;
  samples: number[];
  localEpochs: number;
  learningRate: number;
  global: Weights;
  counters: Counters;
  /** Samples that each client has trained on in this round. */
  clientProgress: Int32Array;
}

export interface EvaluationJob {
  weights: Weights;
  samples: [start: number, end: number];
  counters: Counters;
}

/** A worker's side of a federated run: it plays one client after another on its device. */
export class ClientHost {
  private readonly average: FedAvg;
  private readonly trained: Weights;

  constructor(private readonly context: WorkerContext) {
    this.average = new FedAvg(context.trainer.model);
    this.trained = context.trainer.model.emptyWeights();
  }

  /** Trains from the global weights with a fresh optimizer, and keeps the update for `aggregate`. */
  async trainClient(job: ClientJob): Promise<Totals> {
    const { trainer, dataset, recipe, stop } = this.context;
    const { round, client, learningRate } = job;
    await trainer.load(job.global);
    for (let epoch = 1; epoch <= job.localEpochs; epoch++) {
      const order = [...job.samples];
      if (recipe.shuffle) new Random(recipe.seed, "shuffle", round, client, epoch).shuffle(order);
      const random = new Random(recipe.seed, "augment", round, client, epoch);
      for (const samples of batchesOf(order, recipe.batchSize)) {
        stop.throwIfRequested();
        await trainer.step({ split: dataset.train, samples, learningRate, random, interrupt: stop.throwIfRequested });
        count(job.counters.trained, samples.length);
        count(job.clientProgress, samples.length, client);
      }
    }
    const totals = await trainer.read(this.trained);
    const when = `on client ${client} in round ${round}`;
    requireFiniteLoss(totals.loss, when);
    requireFiniteWeights(this.trained, when);
    this.average.add(this.trained, job.global, job.samples.length / dataset.train.labels.length);
    return totals;
  }

  aggregate(global: Weights, next: Weights): Promise<void> {
    return this.average.aggregate(this.context.group, global, next);
  }

  async evaluate({ weights, samples, counters }: EvaluationJob): Promise<Totals> {
    const { trainer, dataset, stop } = this.context;
    await trainer.load(weights);
    return trainer.evaluate(dataset.test, samples, (batch) => {
      stop.throwIfRequested();
      count(counters.evaluated, batch);
    });
  }
}
