import { abortGroup, createGroupMemory } from "../collective/shared-memory.ts";
import { AbortedError } from "../core/errors.ts";
import type { DoneEvent, Emit } from "../core/events.ts";
import type { Platform } from "../core/platform.ts";
import { StopSignal } from "../core/stop.ts";
import { channelStatistics, type Dataset } from "../data/dataset.ts";
import type { Model, Weights } from "../nn/model.ts";
import { WorkerPool } from "../train/pool.ts";
import type { TrainerSettings } from "../train/trainer.ts";
import type { Options } from "./options.ts";
import type { WorkerService } from "./worker-service.ts";

/** What a command starts from. */
export interface Setting {
  options: Options;
  dataset: Dataset;
  model: Model;
  /** The weights so far. A command keeps them up to date, so that a stop loses nothing. */
  weights: Weights;
  /** What the command has to add to the `done` event, kept up to date in the same way. */
  summary: Partial<DoneEvent>;
  emit: Emit;
}

/** The workers of one run, and the ways of stopping them. */
export class Session {
  readonly stop = new StopSignal();
  /** Whether the workers hold weights that a stop must wait for. */
  waitForWorkers = false;
  private pool?: WorkerPool<WorkerService>;

  constructor(private readonly platform: Platform) {}

  async openPool(
    { options, dataset, model, emit }: Setting,
    size: number,
    steps: Pick<TrainerSettings, "batchSize" | "exchangeGradients" | "evaluates">,
  ): Promise<WorkerPool<WorkerService>> {
    this.stop.throwIfRequested();
    emit({ event: "progress", activity: "Compiling shaders", fraction: 0 });
    const group = createGroupMemory(size);
    this.pool = new WorkerPool<WorkerService>(this.platform, size, () => {
      this.stop.request("failed");
      abortGroup(group);
    });
    const settings = {
      ...options,
      ...steps,
      normalization: options.normalize ? channelStatistics(dataset) : undefined,
    };
    const setup = { options, settings, dataset, group, stop: this.stop.memory };
    const [memoryBytes] = await this.pool.all((worker, rank) => worker.open({ ...setup, rank }));
    emit({ event: "model", arch: options.arch, parameters: model.parameters.length, memoryBytes });
    return this.pool;
  }

  requestStop(reason: "stopped" | "max-time"): void {
    this.stop.request(reason);
    if (!this.waitForWorkers) this.pool?.abandon(new AbortedError());
  }

  async close(): Promise<void> {
    await this.pool?.close();
  }
}
