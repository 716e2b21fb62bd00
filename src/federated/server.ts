import type { Emit, Metrics } from "../core/events.ts";
import { divideUp, range, share, sharedArray, sum } from "../core/math.ts";
import type { Dataset } from "../data/dataset.ts";
import type { Model, Weights } from "../nn/model.ts";
import { learningRateAt } from "../nn/schedules.ts";
import { metricsOf } from "../train/divergence.ts";
import type { Closable, WorkerPool } from "../train/pool.ts";
import { ProgressMeter } from "../train/progress.ts";
import type { Recipe } from "../train/worker-context.ts";
import type { ClientHost } from "./client-host.ts";

export type HostPool = WorkerPool<Pick<ClientHost, keyof ClientHost> & Closable>;

export interface Federation {
  pool: HostPool;
  model: Model;
  dataset: Dataset;
  /** Each client's samples. */
  shards: number[][];
  options: Recipe & { rounds: number; localEpochs: number };
  emit: Emit;
}

/** The test split is cut the same way whatever the number of workers, so that its loss is summed the same way. */
const MIN_EVALUATION_PARTS = 4;
const MAX_EVALUATION_PART = 2048;

/** Runs the rounds. If it is cut short, `weights` and `round` are those of the last round that was evaluated. */
export class Server {
  round = 0;
  private spare: Weights;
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
    const trainLoss = await this.trainClients(round, clients);
    await pool.all((worker) => worker.aggregate(global, next));
    const batches = sum(shards.map(({ length }) => length * divideUp(length, options.batchSize))) * options.localEpochs;
    next.batchesTracked = global.batchesTracked + Math.round(batches / sum(shards.map(({ length }) => length)));
    const metrics = await this.evaluate(next, `after round ${round}`);
    [this.weights, this.spare, this.round] = [next, global, round];

    const bytes = clients.length * (global.parameters.byteLength + global.statistics.byteLength);
    const seconds = (performance.now() - began) / 1000;
    this.meter.report();
    emit({ event: "round", round, ...metrics, trainLoss, bytesUp: bytes, bytesDown: bytes, seconds });
  }

  /** Returns the mean loss over everything that they trained on. */
  private async trainClients(round: number, clients: number[]): Promise<number> {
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
      const totals = await worker.trainClient({ ...job, client, samples: shards[client] });
      training.delete(client);
      const [trainLoss, trainAccuracy] = [totals.loss / totals.samples, totals.correct / totals.samples];
      emit({ event: "client", round, client, samples: shards[client].length, trainLoss, trainAccuracy });
      return totals;
    });
    return sum(results.map(({ loss }) => loss)) / sum(results.map(({ samples }) => samples));
  }

  private async evaluate(weights: Weights, when: string): Promise<Metrics> {
    const { pool, dataset } = this.federation;
    const { counters } = this.meter;
    this.meter.describe = () => ({ activity: `Evaluating ${when}` });
    const samples = dataset.test.labels.length;
    const parts = Math.min(samples, Math.max(MIN_EVALUATION_PARTS, divideUp(samples, MAX_EVALUATION_PART)));
    const totals = await pool.map(range(parts), (worker, part) =>
      worker.evaluate({ weights, samples: share(samples, part, parts), counters }),
    );
    return metricsOf(
      { loss: sum(totals.map(({ loss }) => loss)), correct: sum(totals.map(({ correct }) => correct)), samples },
      when,
    );
  }
}
