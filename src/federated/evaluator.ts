import type { Evaluation } from "../core/events.ts";
import { divideUp, range, share, sum } from "../core/math.ts";
import type { Split } from "../data/dataset.ts";
import { labelCounts } from "../data/partition.ts";
import type { Weights } from "../nn/model.ts";
import { metricsOf } from "../train/divergence.ts";
import type { Counters } from "../train/progress.ts";
import type { Finished } from "./client-host.ts";
import type { Federation } from "./federation.ts";

/** A split is cut the same way whatever the number of workers, so that its loss is summed the same way. */
const MIN_PARTS = 4;
const MAX_PART = 2048;

/** Some samples through one model: the global one, or a client's own. `weight` is its say in the mean. */
interface Task {
  client?: number;
  samples: [number, number];
  weight: number;
}

export interface EvaluatorContext {
  counters: Counters;
  /** Undefined where clients keep no tensors of their own. */
  personalOf?(client: number): Promise<Float32Array>;
  onFinished(result: Finished): void;
}

/** Tests the global model; or, where clients keep tensors of their own, every client's, weighted by its samples. */
export class Evaluator {
  constructor(
    private readonly federation: Federation,
    private readonly context: EvaluatorContext,
  ) {}

  /** `when` completes a sentence: "after round 3". */
  async evaluate(weights: Weights, when: string): Promise<Evaluation> {
    const { dataset, validation, population } = this.federation;
    const test = await this.run(weights, dataset.test);
    const counts = labelCounts(range(dataset.test.labels.length), dataset.test.labels, dataset.classes.length);
    const classAccuracyOf = (results: typeof test): (number | null)[] =>
      counts.map((count, label) =>
        count > 0 ? sum(results.map(({ weight, correctByClass }) => weight * correctByClass[label])) / count : null,
      );
    const classAccuracy = classAccuracyOf(test);
    const own = new Map(test.map((result) => [result.client, result]));
    const clientAccuracy = population.shards.map((shard, client) => {
      const result = own.get(client);
      const byClass = result ? classAccuracyOf([{ ...result, weight: 1 }]) : classAccuracy;
      const known = shard.flatMap((sample) => byClass[dataset.train.labels[sample]] ?? []);
      return known.length > 0 ? sum(known) / known.length : null;
    });
    const metricsOver = (results: typeof test, { labels }: Split) => {
      const [loss, correct] = (["loss", "correct"] as const).map((field) =>
        sum(results.map((result) => result.weight * result[field])),
      );
      return metricsOf({ loss, correct, samples: labels.length }, when);
    };
    return {
      ...metricsOver(test, dataset.test),
      classAccuracy,
      clientAccuracy,
      validation: validation && metricsOver(await this.run(weights, validation), validation),
    };
  }

  private tasksFor({ labels: { length } }: Split): Task[] {
    const { active, shards, samples: total } = this.federation.population;
    if (this.context.personalOf) {
      return active.map((client) => ({ client, samples: [0, length], weight: shards[client].length / total }));
    }
    const parts = Math.min(length, Math.max(MIN_PARTS, divideUp(length, MAX_PART)));
    return range(parts).map((part) => ({ samples: share(length, part, parts), weight: 1 }));
  }

  private async run(weights: Weights, split: Split): Promise<(Finished & Omit<Task, "samples">)[]> {
    const { counters, personalOf, onFinished } = this.context;
    const results = await this.federation.pool.map(
      this.tasksFor(split),
      async (worker, { client, samples, weight }) => {
        const personal = client === undefined ? undefined : await personalOf?.(client);
        const ticket = await worker.startEvaluation({ weights, personal, split, samples, counters });
        return { result: worker.finish(ticket).then((totals) => ({ ...totals, client, weight })) };
      },
    );
    results.forEach(onFinished);
    return results;
  }
}
