import type { ProcessGroup } from "../collective/process-group.ts";
import type { StopSignal } from "../core/stop.ts";
import type { Dataset } from "../data/dataset.ts";
import type { CoTrainingSchedule, Schedule } from "../nn/schedules.ts";
import type { Trainer } from "./trainer.ts";

/** How batches are drawn and how far each step goes. */
export interface Recipe extends Schedule, CoTrainingSchedule {
  batchSize: number;
  shuffle: boolean;
  seed: number;
}

/** What a worker has to hand for the length of a run. */
export interface WorkerContext {
  trainer: Trainer;
  group: ProcessGroup;
  dataset: Dataset;
  recipe: Recipe;
  stop: StopSignal;
}
