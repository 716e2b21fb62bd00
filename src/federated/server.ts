import type { Emit, Metrics } from "../core/events.ts";
import { divideUp, range, share, sharedArray, sum } from "../core/math.ts";
import type { Dataset } from "../data/dataset.ts";
import type { Model, Weights } from "../nn/model.ts";
import { learningRateAt } from "../nn/schedules.ts";
import { metricsOf } from "../train/divergence.ts";
import type { Closable, WorkerPool } from "../train/pool.ts";
import { ProgressMeter } from "../train/progress.ts";
import type { Recipe } from "../train/worker-context.ts";
import type { ClientHost, Finished } from "./client-host.ts";

export type HostPool = WorkerPool<Pick<ClientHost, keyof ClientHost> & Closable>;

export interface Federation {
  pool: HostPool;
  model: Model;
  dataset: Dataset;
  /** Each client's samples. */
  shards: number[][];
  options: Recipe & { rounds: number; localEpochs: number; amp: boolean };
  emit: Emit;
}

/** The test split is cut the same way whatever the number of workers, so that its loss is summed the same way. */
const MIN_EVALUATION_PARTS = 4;
const MAX_EVALUATION_PART = 2048;

/** The length that at least one of the intervals covers. */
function coveredBy(intervals: [number, number][]): number {
  let [covered, reached] = [0, Number.NEGATIVE_INFINITY];
  for (const [start, end] of intervals.toSorted(([a], [b]) => a - b)) {
    covered += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return covered;
}

/** Runs the rounds. If it is cut short, `weights` and `round` are those of the last round that was evaluated. */
export class Server {
  round = 0;
  private spare: Weights;
  /** When workers were training or evaluating in this round. */
  private busy: [number, number][] = [];
  private readonly meter: ProgressMeter;

  constructor(
    private readonly federation: Federation,
    public weights: Weights,
  ) {
    const { model, dataset, options, emit } = federation;
    this.spare = model.emptyWeights();
    this.meter = new ProgressMeter(emit, {
      trained: options.rounds * options.localEpochs * dataset.train.labels.length,
      evaluated: (options.rounds + 1) * dataset.test.labels.length,
    });
  }

  async run(): Promise<void> {
    const { options, emit } = this.federation;
    try {
      emit({ event: "baseline", ...(await this.evaluate(this.weights, "before round 1")) });
      while (this.round < options.rounds) await this.runRound(this.round + 1);
    } finally {
      this.meter.close();
    }
  }

  private async runRound(round: number): Promise<void> {
    const { pool, shards, options, emit } = this.federation;
    const began = performance.now();
    const [global, next] = [this.weights, this.spare];
    const clients = range(shards.length).filter((client) => shards[client].length > 0);
    this.busy = [];
    const results = await this.trainClients(round, clients);
    const totalOf = (field: "loss" | "samples" | "skippedSteps"): number => sum(results.map((result) => result[field]));
    await pool.all((worker) => worker.aggregate(global, next));
    const batches = sum(results.map(({ batches, samples }) => batches * samples)) / totalOf("samples");
    next.batchesTracked = global.batchesTracked + Math.round(batches);
    const metrics = await this.evaluate(next, `after round ${round}`);
    [this.weights, this.spare, this.round] = [next, global, round];

    const bytes = clients.length * (global.parameters.byteLength + global.statistics.byteLength);
    const seconds = (performance.now() - began) / 1000;
    this.meter.report();
    emit({
      event: "round",
      round,
      ...metrics,
      trainLoss: totalOf("loss") / totalOf("samples"),
      bytesUp: bytes,
      bytesDown: bytes,
      skippedSteps: options.amp ? totalOf("skippedSteps") : undefined,
      seconds,
      overheadSeconds: Math.max(0, seconds - coveredBy(this.busy) / 1000),
    });
  }

  private async trainClients(round: number, clients: number[]): Promise<Finished[]> {
    const { pool, shards, options, emit } = this.federation;
    const { rounds, localEpochs } = options;
    const clientProgress = sharedArray(Int32Array, shards.length);
    const training = new Set<number>();
    const doneBy = (client: number): number => clientProgress[client] / (shards[client].length * localEpochs);
    this.meter.describe = () => ({
      activity: `Round ${round} of ${rounds}`,
      clients: Object.fromEntries([...training].map((client) => [client, doneBy(client)])),
    });
    const learningRate = learningRateAt(options, (round - 1) / rounds);
    const job = {
      round,
      localEpochs,
      learningRate,
      global: this.weights,
      counters: this.meter.counters,
      clientProgress,
    };

    // Largest first, so that the workers finish close together.
    const queue = clients.toSorted((a, b) => shards[b].length - shards[a].length);
    const results = await pool.map(queue, async (worker, client) => {
      training.add(client);
      const ticket = await worker.startClient({ ...job, client, samples: shards[client] });
      const result = worker.finish(ticket).then((totals) => {
        training.delete(client);
        const [trainLoss, trainAccuracy] = [totals.loss / totals.samples, totals.correct / totals.samples];
        emit({ event: "client", round, client, samples: shards[client].length, trainLoss, trainAccuracy });
        return totals;
      });
      return { result };
    });
    this.busy = this.busy.concat(results.map(({ busy }) => busy));
    return results;
  }

  private async evaluate(weights: Weights, when: string): Promise<Metrics> {
    const { pool, dataset } = this.federation;
    const { counters } = this.meter;
    this.meter.describe = () => ({ activity: `Evaluating ${when}` });
    const samples = dataset.test.labels.length;
    const parts = Math.min(samples, Math.max(MIN_EVALUATION_PARTS, divideUp(samples, MAX_EVALUATION_PART)));
    const totals = await pool.map(range(parts), async (worker, part) => {
      const ticket = await worker.startEvaluation({ weights, samples: share(samples, part, parts), counters });
      return { result: worker.finish(ticket) };
    });
    this.busy = this.busy.concat(totals.map(({ busy }) => busy));
    return metricsOf(
      { loss: sum(totals.map(({ loss }) => loss)), correct: sum(totals.map(({ correct }) => correct)), samples },
      when,
    );
  }
}
