import { type GroupMemory, SharedMemoryGroup } from "../collective/shared-memory.ts";
import { InputError, messageOf } from "../core/errors.ts";
import type { KernelChoices, ProfileEvent, TunedEvent } from "../core/events.ts";
import { StopSignal } from "../core/stop.ts";
import type { Dataset } from "../data/dataset.ts";
import { ClientHost, type ClientJob, type EvaluationJob, type Finished } from "../federated/client-host.ts";
import { ServerHost, type WindowJob } from "../federated/gkt/server-host.ts";
import { createAlgorithm } from "../federated/registry.ts";
import { Gpu } from "../gpu/gpu.ts";
import { lookUp } from "../graph/device-memory.ts";
import { profileSteps } from "../graph/profiler.ts";
import { tuneProduct } from "../graph/tuning/tuner.ts";
import type { Weights } from "../nn/model.ts";
import { Rank, type RankJob, type RankResult, type Report } from "../train/data-parallel.ts";
import { type TimedJob, timeSteps } from "../train/throughput.ts";
import { Trainer, type TrainerSettings } from "../train/trainer.ts";
import type { WorkerContext } from "../train/worker-context.ts";
import { buildModels, serverSettingsOf } from "./blueprint.ts";
import type { Options } from "./options.ts";

export interface WorkerSetup {
  rank: number;
  options: Options;
  settings: TrainerSettings;
  dataset: Dataset;
  group: GroupMemory;
  stop: SharedArrayBuffer;
  algorithmUrl?: string;
}

/** How a worker's step turned out. */
export interface Compiled {
  memoryBytes: number;
  kernels: KernelChoices;
  batchSize: number;
  partSize: number;
  wrongKernels: string[];
}

function compiledBy({ steps, settings, wrongKernels }: Trainer): Compiled {
  return {
    memoryBytes: steps.plan.bytes,
    kernels: steps.plan.choices,
    batchSize: settings.batchSize,
    partSize: steps.partSize,
    wrongKernels,
  };
}

/** What a worker offers over Comlink. Each worker has a device of its own. */
export class WorkerService {
  private gpu?: Gpu;
  private opened?: WorkerContext;
  private makeHost?: () => ClientHost;
  private clientHost?: ClientHost;
  private serverHost?: ServerHost;

  /** Opens the device and compiles the training step; on the first worker, that of FedGKT's server too. */
  async open({ rank, options, settings, dataset, group, stop, algorithmUrl }: WorkerSetup): Promise<Compiled[]> {
    this.gpu = await Gpu.open(options.adapter);
    const { model, server } = buildModels(options, dataset);
    const algorithm = await createAlgorithm(options, model, algorithmUrl);
    const hooks = {
      loss: algorithm.loss?.bind(algorithm),
      gradient: algorithm.gradient,
      given: Boolean(algorithm.given),
    };
    this.opened = {
      trainer: await Trainer.create(this.gpu, model, { ...settings, hooks }).catch((error) => {
        const inHook = algorithmUrl && /could not compile shaders\/(sgd|adam|map)/.test(messageOf(error));
        throw inHook ? new InputError(`The WGSL in ${options.algorithm} is wrong. ${messageOf(error)}`) : error;
      }),
      group: new SharedMemoryGroup(group, rank, options.timeout),
      dataset,
      recipe: options,
      stop: new StopSignal(stop),
    };
    this.makeHost = () => new ClientHost(this.context, algorithm, options);
    const trainers = [this.opened.trainer];
    if (server && rank === 0) {
      const own = { ...serverSettingsOf(options, dataset.train.labels.length), choices: settings.choices };
      trainers.push(await Trainer.create(this.gpu, server, own));
      this.serverHost = new ServerHost(trainers[1], this.opened.stop);
    }
    return trainers.map(compiledBy);
  }

  trainRank(job: RankJob, report: Report): Promise<RankResult> {
    return new Rank(this.context, job, report).run();
  }

  timeSteps(job: TimedJob): Promise<number | undefined> {
    return timeSteps(this.context, job);
  }

  profile(): Promise<ProfileEvent> {
    const { trainer, stop } = this.context;
    return profileSteps(trainer.gpu, trainer.programs, trainer.steps.plan.target, stop.throwIfRequested);
  }

  /** `key` is that of one of the plan's products. */
  tune(key: string): Promise<TunedEvent> {
    const { trainer, stop } = this.context;
    const { situation, variant } = lookUp(trainer.steps.plan.products, key);
    return tuneProduct(trainer.gpu, situation, variant, stop.throwIfRequested);
  }

  startClient(job: ClientJob): Promise<number> {
    return this.host.startClient(job);
  }

  startEvaluation(job: EvaluationJob): Promise<number> {
    return this.host.startEvaluation(job);
  }

  finish(ticket: number): Promise<Finished> {
    return this.host.finish(ticket);
  }

  addUp(total: Float64Array): Promise<void> {
    return this.host.addUp(total);
  }

  loadServer(weights: Weights): Promise<void> {
    return this.server.loadServer(weights);
  }

  readServer(weights: Weights): Promise<number> {
    return this.server.readServer(weights);
  }

  trainServer(job: WindowJob, batchSizes: number[], learningRate: number): Promise<Finished> {
    return this.server.trainServer(job, batchSizes, learningRate);
  }

  testServer(job: WindowJob, rows: number): Promise<Finished> {
    return this.server.testServer(job, rows);
  }

  async close(): Promise<void> {
    this.gpu?.destroy();
  }

  private get context(): WorkerContext {
    if (!this.opened) throw new Error("The worker has not been opened.");
    return this.opened;
  }

  private get server(): ServerHost {
    if (!this.serverHost) throw new Error("This worker has no server model.");
    return this.serverHost;
  }

  private get host(): ClientHost {
    this.clientHost ??= this.makeHost?.();
    if (!this.clientHost) throw new Error("The worker has not been opened.");
    return this.clientHost;
  }
}
