import { InputError } from "../core/errors.ts";
import type { Emit } from "../core/events.ts";
import { formatBytes, formatCount } from "../core/format.ts";
import type { Dataset, Split } from "../data/dataset.ts";
import type { Model } from "../nn/model.ts";
import type { Closable, WorkerPool } from "../train/pool.ts";
import { type Algorithm, updateLength } from "./algorithm.ts";
import type { ClientHost } from "./client-host.ts";
import type { ClientStore } from "./client-store.ts";
import type { FederatedOptions } from "./options.ts";
import type { Population } from "./population.ts";

/** All that the server's side of a run has to hand. */
export interface Federation {
  pool: WorkerPool<Pick<ClientHost, keyof ClientHost> & Closable>;
  model: Model;
  dataset: Dataset;
  validation?: Split;
  algorithm: Algorithm;
  population: Population;
  store: ClientStore;
  options: FederatedOptions;
  emit: Emit;
}

const MAX_HELD_BYTES = 2 ** 32;

/** Refuses options that cannot work together, with the reason. */
export function requireCoherent({
  model,
  algorithm,
  population,
  options,
}: Pick<Federation, "model" | "algorithm" | "population" | "options">): void {
  const { combine, asynchronous, personal, extraLength, leastUpdates = 1 } = algorithm;
  const { algorithm: name, dpClip, secureAggregation: masked, compression } = options;
  const { cohortSize, active, shards } = population;
  const held = 4 * updateLength(model, algorithm) * cohortSize;
  const compressed = compression !== "none";
  const refusals: [unknown, string][] = [
    [
      (options.numSelected ?? 0) > shards.length,
      `--num-selected is ${options.numSelected}, but there are only ${formatCount(shards.length)} clients.`,
    ],
    [
      options.attackers > active.length,
      `--attackers is ${options.attackers}, but only ${formatCount(active.length)} clients have samples.`,
    ],
    [
      cohortSize < leastUpdates,
      `${name} needs ${leastUpdates} clients a round, and has ${cohortSize}. Add clients, or lower --byzantine.`,
    ],
    [
      asynchronous && options.bufferSize > active.length,
      `--buffer-size is ${options.bufferSize}, but only ${active.length} clients have samples.`,
    ],
    [
      combine && held > MAX_HELD_BYTES,
      `${name} holds every update of a round, which would take ${formatBytes(held)}. Lower --num-selected.`,
    ],
    [
      combine && Math.max(options.byzantine + 1, options.krumKeep ?? 0) > cohortSize && name.endsWith("krum"),
      `A round has ${cohortSize} clients, too few for that --byzantine or --krum-keep.`,
    ],
    [algorithm.fullBatch && options.nesterov, `${name} takes one plain step, so --nesterov does not apply.`],
    [
      name === "local" && options.attackers > 0 && options.attack !== "label-flip",
      "With local, no update is sent, so the only --attack is label-flip.",
    ],
    [masked && combine, `${name} needs each client's update, and --secure-aggregation reveals only their sum.`],
    [
      masked && asynchronous,
      `--secure-aggregation needs to know a round's clients before they train, and ${name} does not.`,
    ],
    [masked && compressed, "--compression would save nothing under --secure-aggregation, whose uploads look random."],
    [masked && cohortSize < 2, "--secure-aggregation needs two clients a round: one client's sum is its update."],
    [
      personal && (masked || compressed || dpClip),
      `With ${name}, clients keep tensors of their own, which privacy and compression do not support.`,
    ],
    [
      dpClip && (combine || asynchronous || extraLength),
      `--dp-clip accounts for a plain mean over rounds of sampled clients, which ${name} is not.`,
    ],
    [
      dpClip && model.statistics.length > 0,
      "Batch norm's statistics would leak outside the budget of --dp-clip. Use --norm group.",
    ],
  ];
  const refusal = refusals.find(([applies]) => applies);
  if (refusal) throw new InputError(refusal[1]);
}
