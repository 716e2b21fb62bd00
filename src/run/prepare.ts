// All that comes before the workers of a command for images: the data, the models and the kernels.

import type { KernelChoices } from "../core/events.ts";
import { range } from "../core/math.ts";
import type { StopSignal } from "../core/signals.ts";
import { type Dataset, fingerprintOf } from "../data/dataset.ts";
import { describeDataset } from "../data/describe.ts";
import { limitDataset } from "../data/limits.ts";
import { type ModelDescription, type Preprocessing, statisticsOf } from "../data/model-description.ts";
import { normalizationOf } from "../data/normalization.ts";
import { offerToWorkers } from "../federated/simulation/inline-strategy.ts";
import type { Strategy } from "../federated/strategies/strategy.ts";
import type { LanguageTerms } from "../federated/transports/http/api.ts";
import { type Target, targetOf } from "../graph/target.ts";
import type { SampleJob } from "../inference/sampling.ts";
import { observerOf } from "../io/download.ts";
import { encodeNetwork } from "../models/stored-network.ts";
import { type Weights, whiteningLayers } from "../nn/model.ts";
import type { Experiment } from "../options/resolve.ts";
import { frozenArrays, type NamedArray } from "../train/checkpoints/file.ts";
import { SMALL_BATCH } from "../train/steps.ts";
import { withFeatureTable } from "../train/tasks/frozen-features.ts";
import { supervisedTask } from "../train/tasks/supervised.ts";
import { initialiseWhitening } from "../train/whitening.ts";
import type { AnyCheckpoint, RunFacts } from "./checkpoint.ts";
import { describeModel, preprocessingFor } from "./describe-model.ts";
import type { RunEnvironment } from "./environment.ts";
import { benchmarkData, nodesOf, trainingData } from "./inputs.ts";
import { findChoices, TuningCache } from "./kernel-choices.ts";
import {
  buildFrozenModels,
  fitClassifier,
  type Models,
  type StepShape,
  serverSettingsOf,
  stepSettingsOf,
} from "./model-factory.ts";
import { privacyWarnings } from "./privacy-warnings.ts";
import { dataOfResumed } from "./resumed-data.ts";
import { experimentFor } from "./table-options.ts";
import type { WorkerPlan } from "./worker-group.ts";

/** Where federated fine-tuning differs from a run of federate. */
export interface LanguageRun {
  /** Reads the base model, or the checkpoint that the run goes on from. */
  firstWeights(): Promise<Weights>;
  learningRate(round: number): number;
  /** Gives what a checkpoint adds for those who load its model. `isGlobal` says that it has these weights already. */
  exported(weights: Weights, isGlobal: boolean): NamedArray[];
  /** `draw` writes with the model as it is after that round. */
  onModel(round: number, draw: (job: SampleJob) => Promise<number[]>): Promise<void>;
  /** Throws if the last checkpoint was not written. */
  requireSaved(): Promise<void>;
  /** What real clients are told of the model, once its first weights have been read. */
  terms(): Omit<LanguageTerms, "recipe">;
}

/** What a command for images, or federated fine-tuning, starts from. */
export interface PreparedRun extends Models, Experiment, RunEnvironment<AnyCheckpoint> {
  dataset: Dataset;
  choices: Partial<KernelChoices>;
  tuning: TuningCache;
  target: Target;
  stop: StopSignal;
  /** The simulated node of each rank. */
  nodes?: number[];
  /** What the run's weights file says of its model. finetune writes no such file. */
  describeModel?(): ModelDescription;
  language?: LanguageRun;
}

async function readData(
  experiment: Experiment,
  { platform, inputs, emit, signal, startingModel, checkpoints: { resumed } }: RunEnvironment,
) {
  const { command, options } = experiment;
  emit({ event: "progress", activity: "Reading the data", fraction: 0 });
  const synthetic =
    command === "benchmark" || options.synthetic || (command === "tune" && !inputs.data && !options.dataset);
  const shapeOnly = command === "tune" || options.dryRun;
  // A run that began from a model of a table goes on with that one's columns and standardisation.
  const inherited = (options.init ?? options.pretrained) !== undefined ? resumed?.preprocessing : undefined;
  const schema = startingModel?.table?.schema ?? inherited?.table;
  const leastBitDepth = startingModel?.bitDepth ?? inherited?.bitDepth;
  const access = { platform, shapeOnly, schema, leastBitDepth, ...observerOf({ emit, signal }) };
  const read = (earlierNumbering?: boolean) => trainingData(options, inputs, { ...access, earlierNumbering });
  const findDataset = async (): Promise<Dataset> => {
    if (synthetic) return benchmarkData(options);
    return resumed && !shapeOnly ? dataOfResumed(resumed, options, read) : limitDataset(await read(), options);
  };
  const dataset = await findDataset();
  if (!synthetic) emit(describeDataset(dataset, options.partition === "natural"));
  for (const message of dataset.notes ?? []) emit({ event: "warning", message });
  const standardised = inherited?.table
    ? { ...dataset, standardisation: statisticsOf(inherited) }
    : startingModel?.table?.standardise(dataset, experiment);
  return { read: standardised ?? dataset, synthetic, shapeOnly, hasOwnColumns: !schema };
}

export async function prepare(asked: Experiment, environment: RunEnvironment): Promise<Omit<PreparedRun, "stop">> {
  const { command } = asked;
  const { platform, inputs, emit, adapter, capabilities, checkpoints, output, startingModel } = environment;
  const { resumed } = checkpoints;
  const warn = (message: string): void => emit({ event: "warning", message });
  const nodes = resumed ? resumed.nodes : await nodesOf(asked.options, inputs);
  const { read, synthetic, shapeOnly, hasOwnColumns } = await readData(asked, environment);
  const experiment = experimentFor(asked, read);
  const options = startingModel?.fitTo(read, experiment) ?? experiment.options;
  startingModel?.contradictions(options, read).forEach(warn);
  privacyWarnings(options, read, hasOwnColumns).forEach(warn);
  const models = buildFrozenModels(options, read);
  const [train, test] = [read.train, read.test].map((split) => withFeatureTable(split, models.model, options));
  const dataset = { ...read, train, test };
  await checkpoints.from?.fillFrozen(models.model);

  let data = resumed && !shapeOnly && !synthetic ? resumed.data : undefined;
  // Measuring the mean takes a pass over the data, so it waits until something is saved.
  let measured: Preprocessing | undefined;
  const preprocessing = (): Preprocessing => {
    measured ??= preprocessingFor(options, dataset);
    return measured;
  };
  const { network, ownLoss, machineBytes, declared, ...plain } = options;
  checkpoints.describe = (record): Partial<RunFacts> => {
    data ??= fingerprintOf(dataset);
    return {
      command: command === "train" ? command : "federate",
      options: plain,
      network: network && encodeNetwork(network),
      ownLoss,
      record,
      data,
      preprocessing: preprocessing(),
      nodes,
      adapter: adapter.name,
    };
  };
  checkpoints.constants = () => frozenArrays(models.model);

  const tuning = new TuningCache(platform, adapter);
  const recorded = resumed?.adapter === adapter.name ? resumed.kernels : undefined;
  if (resumed && !recorded)
    warn(`The run was on ${resumed.adapter}. From here its last digits may differ from what they would be there.`);
  const choices =
    command === "tune"
      ? {}
      : (recorded ?? (await findChoices(options, { recorded: inputs.kernelsFrom, cache: tuning, emit })));
  // A model that is too large for the GPU may be too large for the host, so it is refused before it has weights.
  const samples = (!synthetic && dataset.train.labels.length) || Number.POSITIVE_INFINITY;
  const batchSize = Math.min(options.batchSize, SMALL_BATCH + 1, samples);
  const target = targetOf(capabilities, choices);
  fitClassifier(models.model, stepSettingsOf(options, { batchSize, evaluates: command !== "benchmark" }), target);
  if (models.server) fitClassifier(models.server, serverSettingsOf(options, batchSize), target);
  output.trained = { dataset, options };
  const describe = () => describeModel(options, models, { classes: dataset.classes, preprocessing: preprocessing() });
  return {
    ...environment,
    ...experiment,
    ...models,
    options,
    dataset,
    choices,
    target,
    nodes,
    tuning,
    describeModel: describe,
  };
}

export async function startWeights(run: PreparedRun): Promise<Weights> {
  const { model, options, dataset, startingModel, checkpoints } = run;
  if (run.language) return run.language.firstWeights();
  if (checkpoints.from) return checkpoints.from.weights("model", model.emptyWeights());
  if (startingModel) return startingModel.weightsFor(run);
  const weights = model.initialWeights(options.seed);
  // A dry run has read only the shape of its data.
  if (whiteningLayers(model.graph).length > 0 && !options.dryRun)
    initialiseWhitening(model, weights, dataset.train.images, normalizationOf(options, dataset));
  return weights;
}

export function workerPlanOf(run: PreparedRun, size: number, shape: StepShape, strategy?: Strategy): WorkerPlan {
  const { command, options, dataset, model, server, choices, nodes, inputs } = run;
  const normalization = normalizationOf(options, dataset);
  // Hooks are functions, so each worker makes its own.
  const hooked = { ...stepSettingsOf(options, shape, strategy), normalization };
  const settings = { ...hooked, hooks: undefined };
  const federation = {
    options,
    dataset,
    algorithmUrl: inputs.algorithmUrl,
    server: server && {
      graph: server.graph,
      settings: serverSettingsOf(options, inputs.hub ? options.batchSize : dataset.train.labels.length),
    },
  };
  return {
    arch: options.arch,
    adapters: range(size).map(() => options.adapter),
    work: {
      task: "supervised",
      graph: model.graph,
      frozen: model.constants,
      settings,
      federation: command === "federate" ? federation : undefined,
    },
    inline: inputs.inlineAlgorithm && strategy && offerToWorkers(strategy, model, supervisedTask(model, hooked)),
    choices,
    exchange: options,
    nodes,
    wantsExactKernels: options.kernelsFrom !== undefined,
  };
}
