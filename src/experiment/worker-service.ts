import { type GroupMemory, SharedMemoryGroup } from "../collective/shared-memory.ts";
import type { ProfileEvent } from "../core/events.ts";
import { StopSignal } from "../core/stop.ts";
import type { Dataset } from "../data/dataset.ts";
import { ClientHost, type ClientJob, type EvaluationJob } from "../federated/client-host.ts";
import { Gpu } from "../gpu/gpu.ts";
import { profileSteps } from "../graph/profiler.ts";
import { findModel } from "../models/registry.ts";
import type { Totals } from "../nn/metrics.ts";
import { Model, type Weights } from "../nn/model.ts";
import { Rank, type RankJob, type RankResult, type Report } from "../train/data-parallel.ts";
import { type TimedJob, timeSteps } from "../train/throughput.ts";
import { Trainer, type TrainerSettings } from "../train/trainer.ts";
import type { WorkerContext } from "../train/worker-context.ts";
import type { Options } from "./options.ts";

export interface WorkerSetup {
  rank: number;
  options: Options;
  settings: TrainerSettings;
  dataset: Dataset;
  group: GroupMemory;
  stop: SharedArrayBuffer;
}

export function buildModel({ arch, numClasses }: Options, { shape, classes }: Dataset): Model {
  return new Model(findModel(arch).architecture, shape, numClasses ?? classes.length);
}

/** What a worker offers over Comlink. Each worker has a device of its own. */
export class WorkerService {
  private gpu?: Gpu;
  private opened?: WorkerContext;
  private clientHost?: ClientHost;

  /** Opens the device and compiles the training step. Returns the bytes of GPU memory that it takes. */
  async open({ rank, options, settings, dataset, group, stop }: WorkerSetup): Promise<number> {
    this.gpu = await Gpu.open(options.adapter);
    this.opened = {
      trainer: await Trainer.create(this.gpu, buildModel(options, dataset), settings),
      group: new SharedMemoryGroup(group, rank, options.timeout),
      dataset,
      recipe: options,
      stop: new StopSignal(stop),
    };
    return this.opened.trainer.memory.plan.bytes;
  }

  trainRank(job: RankJob, report: Report): Promise<RankResult> {
    return new Rank(this.context, job, report).run();
  }

  timeSteps(job: TimedJob): Promise<number | undefined> {
    return timeSteps(this.context, job);
  }

  profile(): Promise<ProfileEvent> {
    const { trainer, stop } = this.context;
    return profileSteps(trainer.gpu, [trainer.training], trainer.memory.plan.target, stop.throwIfRequested);
  }

  trainClient(job: ClientJob): Promise<Totals> {
    return this.host.trainClient(job);
  }

  aggregate(global: Weights, next: Weights): Promise<void> {
    return this.host.aggregate(global, next);
  }

  evaluate(job: EvaluationJob): Promise<Totals> {
    return this.host.evaluate(job);
  }

  async close(): Promise<void> {
    this.gpu?.destroy();
  }

  private get context(): WorkerContext {
    if (!this.opened) throw new Error("The worker has not been opened.");
    return this.opened;
  }

  private get host(): ClientHost {
    this.clientHost ??= new ClientHost(this.context);
    return this.clientHost;
  }
}
