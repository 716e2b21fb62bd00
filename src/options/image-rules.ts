// How the options of the commands for images bear on each other.

import { rowsOf } from "../core/declared-options.ts";
import { formatCount } from "../core/format.ts";
import { type Command, defaultsOf, flag, type Refusal, valueName } from "../core/option.ts";
import { MAX_CLIENTS } from "../data/partition.ts";
import { builtIn, kindOf } from "../federated/strategies/registry.ts";
import { findModel, lacksBatchNorm } from "../models/registry.ts";
import { whiteningLayers } from "../nn/model.ts";
import { coTraining, MUON_MOMENTUM, muon } from "../nn/options.ts";
import { idleFederationOptions } from "./federation-rules.ts";
import { fineTuningDefaults } from "./fine-tuning.ts";
import { OPTIONS, type Options } from "./image-options.ts";
import { ADAM_LR, launchDefaults } from "./launch-line.ts";
import { idleParallelOptions, parallelDefaults, parallelRefusals } from "./parallel-rules.ts";
import { PRESETS } from "./presets.ts";
import type { ExperimentRequest, IdleRule, Rules, Wording } from "./rules.ts";
import { COMMAND_DEFAULTS, rowsFor } from "./table.ts";
import { REGRESSION_LR, regressionRefusals, TABLE_DEFAULTS } from "./table-rules.ts";

/** Returns those of the preset's options that apply. */
export function presetOptions({ command, preset, table }: ExperimentRequest<Command>): Partial<Options> {
  const all = Object.entries(preset ? PRESETS[preset].options : {});
  return Object.fromEntries(all.filter(([name]) => rowsFor(command).has(name) && !(table && name in TABLE_DEFAULTS)));
}

/** Later sources win: the table's defaults, the command's, those that follow from other options, the preset, and what was given. */
function merge(request: ExperimentRequest<Command>, given: Partial<Options>): Options {
  const { command, network, ownLoss, declared, table } = request;
  const defaults: Options = defaultsOf(OPTIONS);
  const chosen: Partial<Options> = { ...presetOptions(request), ...given };
  if (chosen.isFed === false) Object.assign(chosen, { algorithm: "central", numSelected: undefined });
  const implied: Partial<Options> = {
    ...(table && TABLE_DEFAULTS),
    ...(chosen.task === "regression" && { lr: REGRESSION_LR }),
    ...(chosen.optimizer === "muon" && MUON_MOMENTUM),
    ...builtIn(chosen.algorithm ?? defaults.algorithm)?.defaults,
    ...((chosen.optimizer ?? "sgd") !== "sgd" && {
      lr: ADAM_LR,
      ...(chosen.algorithm === "fedgkt" && { serverLr: ADAM_LR }),
    }),
    ...fineTuningDefaults({ ...chosen, momentum: given.momentum, nesterov: given.nesterov }),
    ...launchDefaults(chosen),
    ...parallelDefaults(chosen),
    ...(chosen.dpClip !== undefined && { norm: "group" }),
    byzantine: chosen.attackers ?? defaults.attackers,
  };
  const options = {
    ...defaults,
    ...COMMAND_DEFAULTS[command],
    ...implied,
    ...(declared && { ...defaultsOf(rowsOf(declared)), declared }),
    ...chosen,
    ...(network && { network }),
    ...(ownLoss && { ownLoss }),
  };
  if (options.scaleLr && chosen.slowStartLr === undefined) options.slowStartLr = options.lr;
  if (given.clients !== undefined) return { ...options, numClusters: undefined };
  return options.numClusters ? { ...options, clients: options.numClusters * options.splitFactor } : options;
}

function whitens({ arch, network }: Options): boolean {
  return network ? whiteningLayers(network).length > 0 : arch.toLowerCase() === "airbench";
}

function idle(options: Options, { is }: Wording<Options>): IdleRule[] {
  const algorithm = builtIn(options.algorithm);
  return [
    ...idleParallelOptions(options, is),
    [!["dirichlet", "quantity"].includes(options.partition), ["alpha"], is("partition")],
    [options.partition !== "shards", ["shardsPerClient"], is("partition")],
    [options.partition !== "classes", ["classesPerClient"], is("partition")],
    [
      options.partitionFile !== undefined,
      ["clients", "numClusters", "alpha", "shardsPerClient", "classesPerClient"],
      `${flag("partitionFile")} is set`,
    ],
    // A natural partition also decides how the data is read.
    [
      options.partitionFile !== undefined && options.partition !== "natural",
      ["partition"],
      `${flag("partitionFile")} is set`,
    ],
    ...idleFederationOptions(options, is),
    [options.isFed === false, ["numSelected"], `${flag("isFed")} is 0`],
    [!options.cotLoss, ["cotLossChoose", "cotWeight", "cotWeightWarmUpEpochs"], is("cotLoss")],
    [options.singleBranch, Object.keys(coTraining).filter((name) => name !== "divWd"), is("singleBranch")],
    [
      Number(options.splitFactor) === 1,
      [...Object.keys(coTraining), "singleBranch", "fixedCluster"],
      is("splitFactor"),
    ],
    [!options.augment.includes("crop"), ["cropPadding", "paddingMode"], is("augment")],
    [!options.augment.includes("flip"), ["alternateFlip"], is("augment")],
    [options.synthetic, ["tta", "labelColumn", "clientColumn", "ignoreColumns"], `${flag("synthetic")} is set`],
    [
      options.mean !== undefined && options.std !== undefined,
      ["normalize"],
      `${flag("mean")} and ${flag("std")} are set`,
    ],
    [!options.cutout, ["eraseP", "eraseArea"], is("cutout")],
    [!options.mixup, ["mixAlpha"], is("mixup")],
    [options.schedule !== "step", ["lrMilestones"], is("schedule")],
    [options.schedule === "constant", ["endLr"], is("schedule")],
    [!Number(options.slowStartEpochs), ["slowStartLr"], is("slowStartEpochs")],
    [
      !Number(options.clientKdWeight) && !Number(options.serverKdWeight) && Boolean(algorithm),
      ["temperature"],
      "neither side distils",
    ],
    [!options.network && lacksBatchNorm(options.arch), ["norm"], `${options.arch} has no such layers`],
    [options.optimizer !== "sgd" && options.optimizer !== "muon", ["momentum", "nesterov"], is("optimizer")],
    [!whitens(options), ["whitenBiasEpochs"], "the model has no whitening layer"],
    [options.fallback !== "sgd", ["fallbackMomentum"], is("fallback")],
    [options.optimizer !== "muon", Object.keys(muon), is("optimizer")],
    [options.steps !== undefined, ["epochs"], `${flag("steps")} is set`],
    [options.kernelsFrom !== undefined, ["kernels"], `${flag("kernelsFrom")} is set`],
  ];
}

function refusals(
  options: Options,
  wording: Wording<Options>,
  { command }: ExperimentRequest<Command>,
  given: Partial<Options>,
): Refusal[] {
  const { arch, network, algorithm, splitFactor, clients } = options;
  const { flag } = wording;
  const [model, method, fedDct] = [
    valueName("arch", arch),
    valueName("algorithm", algorithm),
    valueName("algorithm", "feddct"),
  ];
  const divides = !network && findModel(arch).design.divide;
  const divided = command === "federate" && splitFactor > 1;
  return [
    [
      splitFactor > 1 && !divides,
      "splitFactor",
      `${model} has no width to divide by ${flag("splitFactor")}. Choose a ResNet.`,
    ],
    ...parallelRefusals(options, wording, given),
    ...regressionRefusals(options),
    [
      given.epochs !== undefined && given.steps !== undefined,
      "steps",
      `Give ${flag("epochs")} or ${flag("steps")}, not both.`,
    ],
    [
      options.optimizer === "sgd" && options.nesterov && options.momentum === 0,
      "nesterov",
      `${flag("nesterov")} needs a ${flag("momentum")} above 0.`,
    ],
    [
      builtIn(algorithm)?.needsSgd && options.optimizer !== "sgd",
      "optimizer",
      `${method} reads a client's gradients from its steps, so it needs ${flag("optimizer")} ${valueName("optimizer", "sgd")}.`,
    ],
    [
      options.dpClip !== undefined && whitens(options),
      "dpClip",
      `${model} takes its first filters from the training images, outside the budget of ${flag("dpClip")}. Choose another model.`,
    ],
    [
      options.pretrained !== undefined && options.init !== undefined,
      "pretrained",
      `Give ${flag("pretrained")} or ${flag("init")}, not both.`,
    ],
    [
      options.pretrained !== undefined && (kindOf(options) === "transfer" || splitFactor > 1),
      "pretrained",
      `${splitFactor > 1 ? flag("splitFactor") : method} trains other networks in place of the model, which ${flag("pretrained")} does not fit.`,
    ],
    [
      options.freeze && kindOf(options),
      "freeze",
      `${method} trains both sides of a cut model, so it does not take ${flag("freeze")}.`,
    ],
    [network && kindOf(options), "algorithm", `${method} cuts a model in two, which it can do only to Shoal's own.`],
    [
      command === "train" && options.isFed,
      "isFed",
      `${flag("isFed")} 1 asks for federated training. Use federate, or ${flag("isFed")} 0.`,
    ],
    [
      given.numClusters && given.numClusters * splitFactor !== clients,
      "numClusters",
      `${flag("clients")} is ${clients}, but ${flag("numClusters")} times ${flag("splitFactor")} is ${Number(given.numClusters) * splitFactor}. Drop one.`,
    ],
    [
      clients > MAX_CLIENTS,
      "numClusters",
      `That makes ${formatCount(clients)} clients, and the most is ${formatCount(MAX_CLIENTS)}.`,
    ],
    [
      divided && kindOf(options) === "transfer",
      "splitFactor",
      `${method} has one model on its server, so it needs ${flag("splitFactor")} 1. To divide a model, use ${flag("algorithm")} ${fedDct}.`,
    ],
    [
      divided && !options.singleBranch && kindOf(options) !== "clustered" && algorithm !== "central",
      "splitFactor",
      `${flag("splitFactor")} ${splitFactor} divides the model among a cluster, which ${method} does not do. Use ${flag("algorithm")} ${fedDct}, or ${flag("singleBranch")} to train one branch alone.`,
    ],
  ];
}

/** airbench's rates are for a summed loss, so the preset's hold only for its own batch. */
function speedrunWarnings(options: Options, given: Partial<Options>): string[] {
  const { optimizer, ranks, accumulate } = options;
  const batchSize = options.batchSize * ranks * accumulate;
  const own = PRESETS.speedrun.options.batchSize;
  const stale = (["biasLrScale", "headLrScale", "weightDecay"] as const).filter((name) => given[name] === undefined);
  if (batchSize === own || optimizer !== "muon" || stale.length === 0) return [];
  const names = stale.map((name) => flag(name)).join(", ");
  return [
    `The preset's values are for a batch of ${own}. For airbench's recipe, multiply these by ${batchSize}/${own}: ${names}.`,
  ];
}

function warnings(options: Options, request: ExperimentRequest<Command>, given: Partial<Options>): string[] {
  const { algorithm } = options;
  const asked = merge(request, { ...given, isFed: undefined }).algorithm;
  const overridden = asked !== algorithm && (given.algorithm || asked !== OPTIONS.algorithm.default);
  return [
    ...(overridden ? [`${flag("isFed")} is 0, so the training is central, and not ${asked}.`] : []),
    ...(given.clientColumn && request.command === "federate" && options.partition !== "natural"
      ? [
          `The clients of ${flag("clientColumn")} are pooled and dealt anew. To keep them, give ${flag("partition")} ${valueName("partition", "natural")}.`,
        ]
      : []),
    ...(options.freeze && options.pretrained === undefined && options.init === undefined
      ? [`Without ${flag("pretrained")} or ${flag("init")}, the frozen layers keep random weights.`]
      : []),
    ...(algorithm === "moon" && String(options.freeze).toLowerCase() === "backbone"
      ? [
          `${valueName("algorithm", algorithm)} acts on the features, which a frozen backbone keeps as they are. So it trains as ${valueName("algorithm", "fedavg")} does.`,
        ]
      : []),
    ...(request.preset === "speedrun" && request.command !== "tune" ? speedrunWarnings(options, given) : []),
  ];
}

export const IMAGE_RULES: Rules<Options> = { merge, idle, refusals, warnings };
