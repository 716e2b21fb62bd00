// `shoal server`: the rounds of `federate`, with real clients. The server's own device evaluates, and trains FedGKT's
// large model.

import { partitionEvent } from "../../core/label-counts.ts";
import { range } from "../../core/math.ts";
import { flag } from "../../core/option.ts";
import { SpillStore } from "../../core/spill-store.ts";
import { pickSamples } from "../../data/dataset.ts";
import { normalizationOf } from "../../data/normalization.ts";
import { labelCounts } from "../../data/partition.ts";
import { withLocalWork } from "../../federated/local-work.ts";
import { requireCoherent } from "../../federated/refusals.ts";
import { SimulationMonitor } from "../../federated/simulation/monitor.ts";
import { Population } from "../../federated/simulation/population.ts";
import { Simulation } from "../../federated/simulation/simulation.ts";
import { createAlgorithm } from "../../federated/strategies/registry.ts";
import { testsOwnModels } from "../../federated/strategies/strategy.ts";
import type { Description } from "../../federated/transports/http/api.ts";
import { realFederation } from "../../federated/transports/http/federation.ts";
import type { Hub } from "../../federated/transports/http/hub.ts";
import { frozenAdapterOf } from "../../nn/lora.ts";
import { isPrivate, publicOptions } from "../client/terms.ts";
import { type PreparedRun, workerPlanOf } from "../prepare.ts";
import { serverPrivacyWarnings } from "../privacy-warnings.ts";
import type { WorkerGroup } from "../worker-group.ts";
import { adoptCheckpoint, dealShards, firstWeights, type Parties, runRounds, shapeFor } from "./rounds.ts";
import { requireFitForRealClients } from "./server-refusals.ts";

export async function server(workerGroup: WorkerGroup, run: PreparedRun): Promise<void> {
  const { dataset, model, inputs, checkpoints, defaulted, emit } = run;
  const { classes, train, test } = dataset;
  const hub = inputs.hub as Hub;
  const strategy = await createAlgorithm(run.options, model, inputs.algorithmUrl);
  // A private round that was redone would have new noise, and spend its share of the budget twice.
  const checkpointEvery = run.options.checkpointEvery ?? (run.options.dpClip === undefined ? undefined : 1);
  const options = withLocalWork({ ...run.options, checkpointEvery }, strategy);
  const { shards, validation } =
    train.labels.length > 0 ? await dealShards(run, strategy) : { shards: [], validation: undefined };
  const wanted = shards.length || options.clients;
  requireFitForRealClients(run, strategy, wanted);
  // What the clients will bring is not known yet, so each is taken to have some samples.
  const expected = new Population(
    range(wanted).map((client) => [client]),
    options,
  );
  requireCoherent(options, model, strategy, expected);
  for (const message of serverPrivacyWarnings(options)) emit({ event: "warning", message });
  const start = await firstWeights(run);
  if ("clients" in start && start.clients.size > 0) {
    emit({
      event: "warning",
      message: `Real clients all start from one small model, and not from their own in ${flag("init")}.`,
    });
    start.clients.clear();
  }
  if (!checkpoints.from && !defaulted?.includes("stateBudget"))
    emit({
      event: "warning",
      message: `${flag("stateBudget")} has no effect, because real clients keep their own state.`,
    });
  const done = adoptCheckpoint(run, strategy, start);

  const shape = shapeFor(shards, options, strategy);
  const pool = await workerGroup.open(workerPlanOf(run, defaulted?.includes("workers") ? 1 : options.workers, shape));
  const normalization = normalizationOf(options, dataset);
  const plan = {
    options,
    model,
    strategy,
    heldOut: { classes, test, validation, targetDeviation: normalization?.target?.deviation, isText: dataset.isText },
  };
  const silent = { replayed: [], stop: workerGroup.stop, emit() {} };
  const device = new SimulationMonitor(options, expected, silent, { trained: 0, evaluated: 0 });
  const store = new SpillStore<Float32Array>(workerGroup.platform, 0, Float32Array);
  const simulation = new Simulation({ ...plan, clients: expected }, pool, store, device);
  const federation = realFederation(plan, {
    hub,
    wanted,
    shards: shards.map((shard) => labelCounts(shard, train.labels, classes.length)),
    isPrivate: isPrivate(options),
    stop: workerGroup.stop,
    device,
    evaluateGlobal: simulation.evaluateGlobal.bind(simulation),
    emit,
  });
  const { roster, monitor } = federation;
  const hasTest = test.labels.length > 0;
  const language = run.language &&
    options.languageRecipe && { ...run.language.terms(), recipe: options.languageRecipe };
  const description: Description = {
    ...(await publicOptions(options, strategy, inputs.algorithmUrl)),
    graph: language ? null : model.graph,
    language,
    classes,
    normalization,
    table: dataset.table,
    ownLoss: options.ownLoss,
    shards: shards.length,
    shardBatch: shape.batchSize,
    sharedSplits: testsOwnModels(strategy) && hasTest ? (validation ? ["test", "validation"] : ["test"]) : [],
    hasTest,
  };
  const parties: Parties = {
    federation,
    table: federation.logitTable,
    trained: () => roster.all.flatMap(({ enrolment: { client, counted } }) => (counted > 0 ? client : [])),
    async begin(from) {
      const present = from && (await roster.restore(from));
      const shard = (index: number) => pickSamples(dataset, shards[index]);
      hub.session = {
        description,
        roster,
        wanted,
        rounds: options.rounds,
        shard,
        splits: { test, validation },
        frozen: language ? Float32Array.from(frozenAdapterOf(model).flatMap((a) => [...a])) : model.constants.values,
      };
      for (const event of checkpoints.events) hub.hear(event);
      const { joinUrl, teacherUrl } = hub.settings;
      emit({ event: "listening", joinUrl, teacherUrl });
      if (present !== undefined) return monitor.awaitReturn(present, options.rounds - done);
      await monitor.awaitClients(wanted);
      emit(partitionEvent(federation.labelCounts, {}));
    },
    *save() {
      yield roster.save();
      // A resumed run no longer has its partition file.
      if (options.partitionFile) yield ["partition", new TextEncoder().encode(run.output.partition)];
    },
  };
  try {
    const { weights } = await runRounds(run, parties, simulation, start);
    await federation.transport.sendFinal(weights);
  } finally {
    federation.close();
    device.meter.close();
    await store.close();
  }
}
