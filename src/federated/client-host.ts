import { MIB } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { batchesOf } from "../data/sampler.ts";
import type { Totals } from "../nn/metrics.ts";
import type { Weights } from "../nn/model.ts";
import { requireFiniteLoss, requireFiniteWeights } from "../train/divergence.ts";
import { type Counters, count } from "../train/progress.ts";
import type { Reading } from "../train/trainer.ts";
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

/** A task's totals, and when its work on the device began and ended, in milliseconds on the clock of `Date`. */
export interface Finished extends Totals {
  batches: number;
  busy: [number, number];
}

/** The most bytes of trained weights that may be on their way back from the device at once. */
const MAX_PENDING_BYTES = 64 * MIB;

/**
 * A worker's side of a federated run: it plays one client after another on its device. A task's result can take 100 ms
 * to come back, so `start…` returns a ticket as soon as the work is recorded, and `finish` waits for the result.
 */
export class ClientHost {
  private readonly average: FedAvg;
  private readonly pending = new Map<number, Promise<Finished>>();
  private tickets = 0;

  constructor(private readonly context: WorkerContext) {
    this.average = new FedAvg(context.trainer.model);
  }

  /** Trains from the global weights with a fresh optimizer, and keeps the update for `aggregate`. */
  async startClient(job: ClientJob): Promise<number> {
    const { trainer, dataset, recipe, stop } = this.context;
    const { round, client, learningRate, global } = job;
    const mostPending = Math.max(1, Math.floor(MAX_PENDING_BYTES / global.parameters.byteLength));
    await this.pending.get(this.tickets + 1 - mostPending);
    await trainer.load(global);
    const began = Date.now();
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
    const trained = trainer.model.emptyWeights({ shared: false });
    return this.ticketFor(await trainer.startRead(trained), began, (totals) => {
      const when = `on client ${client} in round ${round}`;
      requireFiniteLoss(totals.loss, when);
      requireFiniteWeights(trained, when);
      this.average.add(trained, global, job.samples.length / dataset.train.labels.length);
      return trained.batchesTracked - global.batchesTracked;
    });
  }

  async startEvaluation({ weights, samples, counters }: EvaluationJob): Promise<number> {
    const { trainer, dataset, stop } = this.context;
    await trainer.load(weights);
    const began = Date.now();
    const reading = await trainer.evaluate(dataset.test, samples, (batch) => {
      stop.throwIfRequested();
      count(counters.evaluated, batch);
    });
    return this.ticketFor(reading, began, () => 0);
  }

  async finish(ticket: number): Promise<Finished> {
    const result = this.pending.get(ticket);
    if (!result) throw new Error(`No task has the ticket ${ticket}.`);
    return result.finally(() => this.pending.delete(ticket));
  }

  aggregate(global: Weights, next: Weights): Promise<void> {
    return this.average.aggregate(this.context.group, global, next);
  }

  /** `digest` deals with what arrived, and returns the batches that were trained. */
  private ticketFor({ totals }: Reading, began: number, digest: (totals: Totals) => number): number {
    const result = totals.then(
      (arrived): Finished => ({ ...arrived, busy: [began, Date.now()], batches: digest(arrived) }),
    );
    result.catch(() => {});
    this.pending.set(++this.tickets, result);
    return this.tickets;
  }
}
