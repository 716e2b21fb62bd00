import type { KernelChoices } from "../core/events.ts";
import { divideUp, range, share } from "../core/math.ts";
import type { Random } from "../core/random.ts";
import type { Split } from "../data/dataset.ts";
import { batchesOf } from "../data/sampler.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { DeviceMemory } from "../graph/device-memory.ts";
import { Program, type Step } from "../graph/program.ts";
import { targetOf } from "../graph/target.ts";
import { SelfTest } from "../graph/tuning/self-test.ts";
import type { Totals } from "../nn/metrics.ts";
import { type Model, WEIGHT_ARENAS, type Weights } from "../nn/model.ts";
import { updateRates } from "../nn/optimizers.ts";
import { Feeder, type InputSettings } from "./feeder.ts";
import { fitSteps, type StepSettings, type Steps } from "./steps.ts";

export interface TrainerSettings extends StepSettings, InputSettings {
  choices?: Partial<KernelChoices>;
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

/** A read that is under way. The trainer can go on to other work meanwhile. */
export interface Reading {
  totals: Promise<Totals>;
}

/** A model on a device, with its optimizer and its compiled steps. */
export class Trainer {
  private readonly feeder: Feeder;
  private readonly sampleWeights: Float32Array;
  private evaluation?: Promise<Program>;
  private optimizerSteps = 0;
  private batchesTracked = 0;

  static async create(gpu: Gpu, model: Model, settings: TrainerSettings): Promise<Trainer> {
    const plan = (choices?: Partial<KernelChoices>): Steps =>
      fitSteps(model, settings, targetOf(gpu.capabilities, choices));
    const first = plan(settings.choices);
    Program.prefetch(gpu, first.plan, "training");
    const { choices, wrong } = await new SelfTest(gpu).check(first.plan);
    const steps = wrong.length > 0 ? plan(choices) : first;
    const memory = await DeviceMemory.allocate(gpu, steps.plan);
    const names = steps.accumulated ? ["training", "update"] : ["training"];
    const programs = await Promise.all(names.map((name) => Program.compile(gpu, memory, name)));
    return new Trainer(gpu, model, steps, memory, programs, wrong, settings);
  }

  private constructor(
    readonly gpu: Gpu,
    readonly model: Model,
    readonly steps: Steps,
    readonly memory: DeviceMemory,
    /** The training step, and its update where that is apart. */
    readonly programs: Program[],
    /** Kernels that failed their self-test, and were replaced. */
    readonly wrongKernels: string[],
    settings: InputSettings,
  ) {
    this.feeder = new Feeder(model.imageShape, Math.max(steps.partSize, steps.evaluationBatch), settings);
    this.sampleWeights = new Float32Array(steps.partSize);
  }

  /** Starts afresh from `weights`: the optimizer's state, the loss scale and the totals are reset. */
  async load(
    weights: Weights,
    { given, overflows = 0 }: { given?: Float32Array; overflows?: number } = {},
  ): Promise<void> {
    const { optimizerState, lossScale } = this.steps;
    for (const name of WEIGHT_ARENAS) await this.memory.write(this.model[name], weights[name]);
    if (given && this.steps.given) await this.memory.write(this.steps.given, given);
    if (lossScale) await this.memory.write(lossScale.arena, lossScale.valuesAfter(overflows));
    for (const arena of optimizerState) this.memory.clear(arena);
    this.clearTotals();
    this.optimizerSteps = 0;
    this.batchesTracked = weights.batchesTracked;
  }

  /** Resolves once the step is recorded. Nothing is read back. */
  async step({ split, samples, learningRate, random, ranks = 1, ...hooks }: TrainingStep): Promise<void> {
    const { tally, accumulated, partSize } = this.steps;
    const [training, update] = this.programs;
    const rates = updateRates(learningRate, this.optimizerSteps + 1);
    const sampleWeights = this.sampleWeights.fill(1 / (samples.length * ranks));
    for (const arena of accumulated ? [tally.latest, accumulated] : [tally.latest]) this.memory.clear(arena);
    const parts = divideUp(samples.length, partSize);
    for (let index = 0; index < parts; index++) {
      const part = samples.slice(...share(samples.length, index, parts));
      const inputs = { ...this.feeder.fill(split, part, random), sampleWeights, rates };
      await training.run({ batch: part.length, inputs, ...hooks });
      this.batchesTracked++;
    }
    await update?.run({ batch: 1, inputs: { rates }, ...hooks });
    this.optimizerSteps++;
  }

  /** Reads the totals, and fills `weights` too, if given, in the same wait. */
  startRead(weights?: Weights): Promise<Reading> {
    if (weights) weights.batchesTracked = this.batchesTracked;
    const arenas = weights ? WEIGHT_ARENAS.map((name) => [this.model[name], weights[name]] as const) : [];
    return this.steps.tally.startRead(this.memory, ...arenas);
  }

  async read(weights?: Weights): Promise<Totals> {
    return (await this.startRead(weights)).totals;
  }

  clearTotals(): void {
    this.memory.clear(this.steps.tally.sums);
  }

  /** The totals over samples `start` to `end`. `onBatch` hears of each batch, and may throw to give up. */
  async evaluate(split: Split, [start, end]: [number, number], onBatch: (samples: number) => void): Promise<Reading> {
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
    return this.startRead();
  }
}
