import { InputError } from "../core/errors.ts";
import { formatCount } from "../core/format.ts";
import { range } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { pickSamples, type Split } from "../data/dataset.ts";
import { labelCounts, PARTITIONS } from "../data/partition.ts";
import { encodePartition, readPartition } from "../data/partition-file.ts";
import type { Algorithm } from "../federated/algorithm.ts";
import { ClientStore } from "../federated/client-store.ts";
import { requireCoherent } from "../federated/federation.ts";
import { Population } from "../federated/population.ts";
import { createAlgorithm } from "../federated/registry.ts";
import { Server } from "../federated/server.ts";
import type { Session, Setting } from "./session.ts";

async function partition({ options, dataset, inputs }: Setting, algorithm: Algorithm): Promise<number[][]> {
  const { labels } = dataset.train;
  if (algorithm.pooled) return [range(labels.length)];
  return inputs.partitionFile
    ? readPartition(inputs.partitionFile, labels.length)
    : PARTITIONS[options.partition](labels, options);
}

/** A sample's fate depends on the seed alone, so every partition is validated on the same ones. */
function holdOut(shards: number[][], { options, dataset }: Setting): { shards: number[][]; validation?: Split } {
  if (options.validation === 0) return { shards };
  const samples = new Random(options.seed, "validation").shuffle(shards.flat().sort((a, b) => a - b));
  const held = new Set(samples.slice(0, Math.round(options.validation * samples.length)));
  if (held.size === 0 || held.size === samples.length) {
    throw new InputError(
      `--validation ${options.validation} of ${samples.length} samples leaves one of the two splits empty.`,
    );
  }
  return {
    shards: shards.map((shard) => shard.filter((sample) => !held.has(sample))),
    validation: pickSamples(dataset, [...held]),
  };
}

export async function federate(session: Session, setting: Setting): Promise<void> {
  const { dataset, model, inputs, emit } = setting;
  const { labels } = dataset.train;
  const algorithm = await createAlgorithm(setting.options, model, inputs.algorithmUrl);
  const options = algorithm.fullBatch ? { ...setting.options, localEpochs: 1 } : setting.options;
  const dealt = await partition(setting, algorithm);
  setting.partition = encodePartition(dealt, labels.length);
  const { shards, validation } = holdOut(dealt, setting);
  const population = new Population(shards, options);
  requireCoherent({ model, algorithm, population, options });
  emit({
    event: "partition",
    labelCounts: shards.map((shard) => labelCounts(shard, labels, dataset.classes.length)),
    attackers: [...population.attackers],
    stragglers: [...population.stragglers],
  });
  const { length: active } = population.active;
  if (active < shards.length) {
    const idle = `${formatCount(shards.length - active)} of the ${formatCount(shards.length)} clients`;
    emit({ event: "warning", message: `${idle} got no samples, and will sit out.` });
  }

  setting.summary.rounds = 0;
  const largest = shards.reduce((most, { length }) => Math.max(most, length), 0);
  const batchSize = algorithm.fullBatch ? largest : Math.min(options.batchSize, largest);
  const pool = await session.openPool(setting, Math.min(options.workers, active), {
    batchSize,
    exchangeGradients: false,
    evaluates: true,
  });
  const store = new ClientStore(session.platform, options.stateBudget);
  const server = new Server(
    { pool, model, dataset, validation, algorithm, population, store, options, emit },
    setting.weights,
  );
  try {
    await server.run();
  } finally {
    setting.summary.rounds = server.round;
    setting.weights = await server.finalWeights().finally(() => store.close());
  }
}
