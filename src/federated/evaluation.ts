import type { Evaluation, Metrics } from "../core/events.ts";
import { range, sum } from "../core/math.ts";
import type { Split } from "../data/dataset.ts";
import { labelCounts } from "../data/partition.ts";
import type { Totals } from "../nn/metrics.ts";
import { metricsOf } from "../train/divergence.ts";
import type { Federation } from "./federation.ts";

/** Some of a split through the global model; or all of it through the model of `clients`. `weight` is its say in the mean. */
export interface Score extends Totals {
  clients: number[];
  weight: number;
}

export function meanOver(scores: Score[], { labels }: Split, when: string): Metrics {
  const [loss, correct] = (["loss", "correct"] as const).map((field) =>
    sum(scores.map((score) => score.weight * score[field])),
  );
  return metricsOf({ loss, correct, samples: labels.length }, when);
}

/** `when` completes a sentence: "after round 3". */
export async function evaluate(
  { dataset, validation, population }: Federation,
  when: string,
  scoresOn: (split: Split) => Promise<Score[]>,
): Promise<Evaluation> {
  const test = await scoresOn(dataset.test);
  const counts = labelCounts(range(dataset.test.labels.length), dataset.test.labels, dataset.classes.length);
  const classAccuracyOf = (scores: Score[]): (number | null)[] =>
    counts.map((count, label) =>
      count > 0 ? sum(scores.map(({ weight, correctByClass }) => weight * correctByClass[label])) / count : null,
    );
  const classAccuracy = classAccuracyOf(test);
  const own = new Map(test.flatMap((score) => score.clients.map((client) => [client, score] as const)));
  const clientAccuracy = population.shards.map((shard, client) => {
    const score = own.get(client);
    const byClass = score ? classAccuracyOf([{ ...score, weight: 1 }]) : classAccuracy;
    const known = shard.flatMap((sample) => byClass[dataset.train.labels[sample]] ?? []);
    return known.length > 0 ? sum(known) / known.length : null;
  });
  return {
    ...meanOver(test, dataset.test, when),
    classAccuracy,
    clientAccuracy,
    validation: validation && meanOver(await scoresOn(validation), validation, when),
  };
}
