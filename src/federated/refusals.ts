import { formatBytes, formatCount } from "../core/format.ts";
import { flag, refuseAny, valueName } from "../core/option.ts";
import type { Model } from "../nn/model.ts";
import { parseInterventions } from "./interventions.ts";
import type { FederatedOptions } from "./options.ts";
import type { Population } from "./simulation/population.ts";
import { builtIn, kindOf } from "./strategies/registry.ts";
import { type Strategy, updateLength } from "./strategies/strategy.ts";

const MAX_HELD_BYTES = 2 ** 32;

/** Refuses options that cannot work together, with the reason. */
export function requireCoherent(
  options: FederatedOptions,
  model: Model,
  strategy: Strategy,
  population: Population,
): void {
  const { combine, asynchronous, personal, extraLength, leastUpdates = 1, safeUpdates } = strategy;
  const { algorithm, dpClip, secureAggregation: masked, compression } = options;
  const { cohortSize, clusterSize, active, shards } = population;
  const name = valueName("algorithm", algorithm);
  const kind = kindOf(options);
  const groups = `${formatCount(shards.length / clusterSize)} ${clusterSize > 1 ? "clusters" : "clients"}`;
  const held = 4 * updateLength(model, strategy) * cohortSize;
  const compressed = compression !== "none";
  const stray = parseInterventions(options.interventions).find(
    ({ round, client }) => round < 1 || client >= shards.length,
  );
  refuseAny([
    [
      stray,
      "interventions",
      `${flag("interventions")} names round ${stray?.round} and client ${stray?.client}. Rounds count from 1, and clients from 0 to ${shards.length - 1}.`,
    ],
    [
      !strategy.pooled && shards.length % options.splitFactor !== 0,
      "splitFactor",
      `${formatCount(shards.length)} clients do not make whole clusters of ${flag("splitFactor")} ${options.splitFactor}. Make ${flag("clients")} a multiple of it.`,
    ],
    [
      (options.numSelected ?? 0) * clusterSize > shards.length,
      "numSelected",
      `${flag("numSelected")} is ${options.numSelected}, but there are only ${groups}.`,
    ],
    [
      kind && (masked || compressed || dpClip),
      "algorithm",
      `${name} sends features of every sample, which privacy and compression do not cover.`,
    ],
    [
      kind === "transfer" && options.mixup,
      "mixup",
      `${name} keeps logits for each sample, and ${flag("mixup")} would train on blends of samples.`,
    ],
    [
      options.attackers > active.length,
      "attackers",
      `${flag("attackers")} is ${options.attackers}, but only ${formatCount(active.length)} clients have samples.`,
    ],
    [
      cohortSize < leastUpdates,
      "byzantine",
      `${name} needs ${leastUpdates} clients a round, and has ${cohortSize}. Add clients, or lower ${flag("byzantine")}.`,
    ],
    [
      asynchronous && options.bufferSize > active.length,
      "bufferSize",
      `${flag("bufferSize")} is ${options.bufferSize}, but only ${active.length} clients have samples.`,
    ],
    [
      combine && held > MAX_HELD_BYTES,
      "numSelected",
      `${name} holds every update of a round, which would take ${formatBytes(held)}. Lower ${flag("numSelected")}.`,
    ],
    [
      combine && Math.max(options.byzantine + 1, options.krumKeep ?? 0) > cohortSize && algorithm.endsWith("krum"),
      "byzantine",
      `A round has ${cohortSize} clients, too few for that ${flag("byzantine")} or ${flag("krumKeep")}. ${name} needs ${safeUpdates}.`,
    ],
    [
      options.keepMomentum && (strategy.fullBatch || builtIn(algorithm)?.needsSgd),
      "keepMomentum",
      `${name} reads a client's gradients from its steps, which ${flag("keepMomentum")} would mix with those of earlier rounds.`,
    ],
    [
      strategy.fullBatch && options.nesterov,
      "nesterov",
      `${name} takes one plain step, so ${flag("nesterov")} does not apply.`,
    ],
    [
      (kind || algorithm === "local") && options.attack !== "label-flip",
      "attack",
      `With ${name}, no client sends a whole update, so the only ${flag("attack")} is ${valueName("attack", "label-flip")}.`,
    ],
    [
      masked && combine,
      "secureAggregation",
      `${name} needs each client's update, and ${flag("secureAggregation")} reveals only their sum.`,
    ],
    [
      masked && asynchronous,
      "secureAggregation",
      `${flag("secureAggregation")} needs to know a round's clients before they train, and ${name} does not.`,
    ],
    [
      masked && compressed,
      "compression",
      `${flag("compression")} would save nothing under ${flag("secureAggregation")}, whose uploads look random.`,
    ],
    [
      masked && cohortSize < 2,
      "secureAggregation",
      `${flag("secureAggregation")} needs two clients a round: one client's sum is its update.`,
    ],
    [
      personal && (masked || compressed || dpClip),
      "algorithm",
      `With ${name}, clients keep tensors of their own, which privacy and compression do not support.`,
    ],
    [
      strategy.personalModel && (masked || dpClip),
      "algorithm",
      `With ${name}, each client reports on a model of its own, which privacy does not cover.`,
    ],
    [
      strategy.select && asynchronous,
      "algorithm",
      `${name} is asynchronous, so its clients start whenever they are free, and select() has nothing to choose.`,
    ],
    [
      dpClip && (strategy.select || combine || asynchronous || extraLength),
      "dpClip",
      `${flag("dpClip")} accounts for a plain mean over rounds of sampled clients, which ${name} is not.`,
    ],
    [
      dpClip && model.statistics.length > 0,
      "norm",
      `Batch norm's statistics would leak outside the budget of ${flag("dpClip")}. Use ${flag("norm")} ${valueName("norm", "group")}.`,
    ],
  ]);
}
