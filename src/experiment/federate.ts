import { InputError } from "../core/errors.ts";
import { inMemory } from "../core/files.ts";
import { formatCount } from "../core/format.ts";
import { range } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { pickSamples, type Split } from "../data/dataset.ts";
import { examplesOf, labelCounts, PARTITIONS } from "../data/partition.ts";
import { encodePartition, readPartition } from "../data/partition-file.ts";
import type { Algorithm } from "../federated/algorithm.ts";
import { Averaging } from "../federated/averaging.ts";
import { ClientStore } from "../federated/client-store.ts";
import { type Federation, requireCoherent } from "../federated/federation.ts";
import { Transfer } from "../federated/gkt/transfer.ts";
import { Population } from "../federated/population.ts";
import type { Protocol } from "../federated/protocol.ts";
import { builtIn, createAlgorithm, kindOf } from "../federated/registry.ts";
import { Server } from "../federated/server.ts";
import { estimateFederation } from "./estimate.ts";
import type { Session, Setting } from "./session.ts";
import { startPair, startWeights } from "./start-weights.ts";

async function partition(
  { options, dataset, inputs, keeper: { from } }: Setting,
  algorithm: Algorithm,
): Promise<number[][]> {
  const { labels } = dataset.train;
  if (algorithm.pooled) return [range(labels.length)];
  const length = from?.bytesIn("partition");
  const file =
    from && length
      ? inMemory(from.file.path, await from.fill("partition", new Uint8Array(length)))
      : inputs.partitionFile;
  return file ? readPartition(file, labels.length) : PARTITIONS[options.partition](labels, options);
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

/** Reads the first weights at once, so that a bad file is refused before any worker starts. */
async function protocolOf(setting: Setting): Promise<(federation: Federation) => Protocol> {
  const { server } = setting;
  if (server) {
    const pair = await startPair(setting, server);
    return (federation) => new Transfer(federation, server, pair);
  }
  const weights = await startWeights(setting);
  return (federation) => new Averaging(federation, weights);
}

export async function federate(session: Session, setting: Setting): Promise<void> {
  const { dataset, model, inputs, keeper, emit } = setting;
  const { labels } = dataset.train;
  const algorithm = await createAlgorithm(setting.options, model, inputs.algorithmUrl);
  const options = algorithm.fullBatch ? { ...setting.options, localEpochs: 1 } : setting.options;
  const dealt = await partition(setting, algorithm);
  setting.partition = encodePartition(dealt, labels.length);
  const { shards, validation } = holdOut(dealt, setting);
  const population = new Population(shards, options);
  const arrangement = { model, algorithm, population, options };
  requireCoherent(arrangement);
  emit({
    event: "partition",
    labelCounts: shards.map((shard) => labelCounts(shard, labels, dataset.classes.length)),
    attackers: [...population.attackers],
    stragglers: [...population.stragglers],
    examples: session.controls && examplesOf(shards),
  });
  const { length: active } = population.active;
  if (active < shards.length) {
    const idle = `${formatCount(shards.length - active)} of the ${formatCount(shards.length)} clients`;
    emit({
      event: "warning",
      message: `${idle} got no samples, and will ${kindOf(options) === "clustered" ? "only run branches for others" : "sit out"}.`,
    });
  }

  const largest = shards.reduce((most, { length }) => Math.max(most, length), 0);
  const batchSize = algorithm.fullBatch ? largest : Math.min(options.batchSize, largest);
  const shape = { batchSize, evaluates: true };
  const workers = Math.min(options.workers, active);
  const protocolFor = await protocolOf(setting);
  if (options.dryRun) return estimateFederation(setting, arrangement, { shape, workers, validation });

  const done = keeper.resumed?.round ?? 0;
  if (keeper.from && !builtIn(options.algorithm) && algorithm.step && !algorithm.serverState) {
    emit({
      event: "warning",
      message: `${options.algorithm} has no serverState, so whatever its step() remembered of earlier rounds is lost.`,
    });
  }
  setting.summary.rounds = done;
  const pool = await session.openPool(setting, workers, shape);
  const store = new ClientStore(session.platform, options.stateBudget);
  const federation = {
    ...arrangement,
    pool,
    dataset,
    validation,
    store,
    keeper,
    givenPartition: options.partitionFile && setting.partition,
    replayed: keeper.interventions,
    viewer: session.controls,
    stop: session.stop,
    emit,
  };
  const protocol = protocolFor(federation);
  const server = new Server(federation, protocol, done);
  if (session.controls)
    session.controls.model = {
      trained: { dataset: setting.dataset, options },
      safetensors: async () => (await protocol.finalWeights(options.arch))(),
    };
  try {
    await server.run();
  } finally {
    setting.summary.rounds = server.round;
    setting.safetensors = await protocol.finalWeights(options.arch).finally(() => store.close());
  }
}
