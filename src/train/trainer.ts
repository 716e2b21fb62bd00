import { InputError } from "../core/errors.ts";
import { formatBytes } from "../core/format.ts";
import { MIB, range } from "../core/math.ts";
import type { Random } from "../core/random.ts";
import type { Split } from "../data/dataset.ts";
import { batchesOf } from "../data/sampler.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { DeviceMemory } from "../graph/device-memory.ts";
import type { Schedule } from "../graph/kernel-profile.ts";
import { targetOf } from "../graph/plan.ts";
import { Program, type Step } from "../graph/program.ts";
import { type Totals, toTotals } from "../nn/metrics.ts";
import { type Model, WEIGHT_ARENAS, type Weights } from "../nn/model.ts";
import { updateRates } from "../nn/optimizers.ts";
import { Feeder, type InputSettings } from "./feeder.ts";
import { planSteps, type StepSettings, type Steps } from "./steps.ts";

export interface TrainerSettings extends StepSettings, InputSettings {
  kernels: Schedule | "auto";
  /** In MiB. */
  memoryBudget: number;
}

export interface TrainingStep extends Pick<Step, "exchange" | "interrupt"> {
  split: Split;
  samples: readonly number[];
  learningRate: number;
  /** Draws the augmentation. */
  random: Random;
  /** The gradient is that of the batch's mean loss, divided by this. */
  ranks?: number;
}

/** A model on a device, with its optimizer and its compiled steps. */
export class Trainer {
  private readonly feeder: Feeder;
  private readonly sampleWeights: Float32Array;
  private evaluation?: Promise<Program>;
  private optimizerSteps = 0;
  private batchesTracked = 0;

  static async create(gpu: Gpu, model: Model, settings: TrainerSettings): Promise<Trainer> {
    const steps = planSteps(model, settings, targetOf(gpu, settings.kernels === "auto" ? undefined : settings.kernels));
    if (steps.plan.bytes > settings.memoryBudget * MIB) {
      throw new InputError(
        `This model needs ${formatBytes(steps.plan.bytes)} of GPU memory at batch ${settings.batchSize}, and the budget is ` +
          `${formatBytes(settings.memoryBudget * MIB)}. Lower --batch-size or raise --memory-budget.`,
      );
    }
    const memory = await DeviceMemory.allocate(gpu, steps.plan);
    return new Trainer(gpu, model, steps, memory, await Program.compile(gpu, memory, "training"), settings);
  }

  private constructor(
    readonly gpu: Gpu,
    readonly model: Model,
    private readonly steps: Steps,
    readonly memory: DeviceMemory,
    readonly training: Program,
    settings: TrainerSettings,
  ) {
    this.feeder = new Feeder(model.imageShape, Math.max(settings.batchSize, steps.evaluationBatch), settings);
    this.sampleWeights = new Float32Array(settings.batchSize);
  }

  /** Starts afresh from `weights`: the optimizer's state and the totals are cleared. */
  async load(weights: Weights): Promise<void> {
    for (const name of WEIGHT_ARENAS) await this.memory.write(this.model[name], weights[name]);
    for (const arena of [...this.steps.optimizerState, this.steps.totals]) this.memory.clear(arena);
    this.optimizerSteps = 0;
    this.batchesTracked = weights.batchesTracked;
  }

  /** Resolves once the step is recorded. Nothing is read back. */
  async step({ split, samples, learningRate, random, ranks = 1, ...hooks }: TrainingStep): Promise<void> {
    const inputs = {
      ...this.feeder.fill(split, samples, random),
      sampleWeights: this.sampleWeights.fill(1 / (samples.length * ranks)),
      rates: updateRates(learningRate, this.optimizerSteps + 1),
    };
    await this.training.run({ batch: samples.length, inputs, ...hooks });
    this.optimizerSteps++;
    this.batchesTracked++;
  }

  /** Waits for the device, and returns the totals. It fills `weights` too, if given, in the same wait. */
  async read(weights?: Weights): Promise<Totals> {
    const totals = new Float32Array(this.steps.totals.length);
    const arenas = weights ? WEIGHT_ARENAS.map((name) => [this.model[name], weights[name]] as const) : [];
    await this.memory.read([this.steps.totals, totals], ...arenas);
    if (weights) weights.batchesTracked = this.batchesTracked;
    return toTotals(totals);
  }

  clearTotals(): void {
    this.memory.clear(this.steps.totals);
  }

  /** The totals over samples `start` to `end`. `onBatch` hears of each batch, and may throw to give up. */
  async evaluate(split: Split, [start, end]: [number, number], onBatch: (samples: number) => void): Promise<Totals> {
    onBatch(0);
    this.evaluation ??= Program.compile(this.gpu, this.memory, "evaluation");
    const program = await this.evaluation;
    this.clearTotals();
    const indices = range(end - start).map((index) => start + index);
    for (const samples of batchesOf(indices, this.steps.evaluationBatch)) {
      await program.run({
        batch: samples.length,
        inputs: this.feeder.fill(split, samples),
        interrupt: () => onBatch(0),
      });
      onBatch(samples.length);
    }
    return this.read();
  }
}
