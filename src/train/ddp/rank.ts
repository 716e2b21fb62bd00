// Synchronous data parallelism. Every rank runs this same loop on its share of each batch, and applies the same averaged
// gradient. One rank is ordinary training.

import type { Communication, RunEvent } from "../../core/events.ts";
import { sharedArray } from "../../core/math.ts";
import type { Totals } from "../../nn/metrics.ts";
import type { Weights } from "../../nn/variables.ts";
import { Cadence } from "../checkpoints/cadence.ts";
import type { Commit, CommitReceiver, Position } from "../checkpoints/ranks.ts";
import { areFinite, overflowWarning, requireFiniteLoss, requireFiniteWeights } from "../divergence.ts";
import type { Samples } from "../tasks/task.ts";
import type { RankContext } from "../worker-context.ts";
import type { RankStepper, StepOptions } from "./rank-step.ts";

export interface RankJob {
  /** Rank 0 leaves the trained weights in the same memory. */
  start: Commit;
  /** The step at which the run ends. */
  steps: number;
  checkpointEvery?: number;
  /** Checkpoints outlive the run, so it makes one at its end. */
  persistent: boolean;
}

export interface RankResult {
  steps: number;
  batchesTracked: number;
  communication?: Communication;
}

/** `own` has the values that differ between ranks, once `totals` has resolved. */
interface LocalRead {
  own: Float32Array;
  totals: Promise<Totals>;
}

/** A subclass says where batches come from, and what is reported. */
export abstract class Rank<B extends Samples, Job extends RankJob, Receiver extends CommitReceiver = CommitReceiver> {
  protected readonly context: RankContext<B>;
  protected readonly weights: Weights;
  protected readonly cadence: Cadence;
  protected position: Position;
  /** A stop has cut the evaluation of this epoch short. All the ranks know it. */
  protected evaluationWasCut = false;
  /** Rank 0 reads the optimizer's state into these. */
  private optimizer?: Float32Array[];

  constructor(
    protected readonly stepper: RankStepper<B>,
    protected readonly job: Job,
    protected readonly receiver: Receiver,
  ) {
    const { context } = stepper;
    const { weights, optimizer, position } = job.start;
    this.context = context;
    this.weights = context.group.rank === 0 ? weights : context.trainer.model.emptyWeights({ shared: false });
    this.position = position;
    this.cadence = new Cadence(job.checkpointEvery, job.persistent && !optimizer ? -1 : position.step);
  }

  /** Trains what is left of the epoch, or until the last step. Returns false if the run was stopped. */
  protected abstract trainEpoch(): Promise<boolean>;

  /** `totals` are those of the epoch, over all the ranks. The `last` epoch ends the run. */
  protected abstract onEpochEnd(totals: Totals, last: boolean): Promise<void>;

  async run(): Promise<RankResult> {
    const { trainer, group, stop, outbox } = this.context;
    const { stepper, job, weights } = this;
    await stepper.replica.start(weights, job.start.optimizer);
    const own = job.start.local?.subarray(group.rank * this.localLength);
    for (const [arena, values] of own ? this.localParts(own) : []) await trainer.memory.write(arena, values);
    // Among processes, only rank 0 knows whether there is a folder.
    const [persistent] = await stepper.replica.allGatherStatus(Number(job.persistent));
    stepper.startMeasuring();
    for (;;) {
      const stopped = !(await this.trainEpoch());
      const { step, epoch } = this.position;
      const totals = await this.sumOverRanks(await trainer.read(weights));
      requireFiniteLoss(totals.loss, this.when);
      requireFiniteWeights(weights, this.when);
      const last = stopped || step >= job.steps;
      if (last && persistent && !stepper.stoppedMidStep && stop.reason !== "failed") await this.save();
      // Evaluation sums into the same arena as training, so the epoch's own totals are read first.
      const trained = !last && persistent ? await this.startLocalRead() : undefined;
      await this.onEpochEnd(totals, last);
      // The checkpoint is then of this epoch's end, so that a resumed run evaluates it.
      if (this.evaluationWasCut && trained && stop.reason !== "failed") await this.save(trained);
      if (last || this.evaluationWasCut || stop.reason === "failed") {
        await outbox.flush();
        return { steps: step, batchesTracked: weights.batchesTracked, communication: stepper.communication };
      }
      this.position = { step, epoch: epoch + 1, offset: 0, dealtAt: 0 };
      trainer.clearTotals();
    }
  }

  protected get when(): string {
    return `by step ${this.position.step}`;
  }

  /** Returns the samples of all the ranks, or undefined if the run was stopped. */
  protected async step(step: B & StepOptions): Promise<number | undefined> {
    const samples = await this.stepper.step(step);
    if (samples === undefined) return undefined;
    this.position = { ...this.position, step: this.position.step + 1, offset: this.position.offset + samples };
    return samples;
  }

  /** Makes a checkpoint. Every rank calls it, between the same two steps. */
  protected save(earlier?: LocalRead): Promise<void> {
    const { position } = this;
    return this.cadence.time(position.step, async () => {
      const { group, outbox } = this.context;
      const { own, totals } = earlier ?? (await this.startLocalRead());
      const [shared] = await Promise.all([this.readShared(), totals]);
      const local = new Float32Array(own.length * group.worldSize);
      const byRank = group.ranks.map((_, rank) => local.subarray(rank * own.length, (rank + 1) * own.length));
      await group.allGather(byRank, own);
      if (!shared) return;
      await outbox.flush();
      await this.receiver.save({ ...shared, local, position }, group.worldSize);
    });
  }

  /** Hands over the state that an elastic run goes back to if it loses a rank. */
  protected async commit(): Promise<void> {
    const shared = await this.readShared();
    if (shared) await this.receiver.keep?.({ ...shared, position: this.position });
  }

  protected async sumOverRanks<T extends Omit<Totals, "skippedSteps" | "correctByClass">>(own: T): Promise<T> {
    const values = Float64Array.of(own.loss, own.correct, own.samples, own.latestLoss);
    await this.context.group.allReduce(values, { algorithm: "direct", name: "totals", reported: false });
    const [loss, correct, samples, latestLoss] = values;
    return { ...own, loss, correct, samples, latestLoss };
  }

  /** A run that is out of time still gets its last evaluation, for --min-accuracy to judge. */
  protected interruptEvaluation(): void {
    if (this.context.stop.reason !== "max-time") this.context.stop.throwIfRequested();
  }

  protected async warnOfSkippedSteps({ skippedSteps }: Totals, steps: number, most = "Most"): Promise<void> {
    if (skippedSteps > 0 && 2 * skippedSteps > steps) await this.announce(overflowWarning(`${most} steps`));
  }

  protected async announce(event: RunEvent): Promise<void> {
    const { group, outbox } = this.context;
    if (group.rank === 0) outbox.add(event);
    await outbox.flush();
  }

  /** Rank 0 reads what all ranks share, into the shared memory of `start` so that a large model is on the host once. */
  private async readShared(): Promise<Pick<Required<Commit>, "weights" | "optimizer"> | undefined> {
    const { trainer, group } = this.context;
    if (group.rank > 0) return undefined;
    const { weights, optimizer } = this.job.start;
    const loaded = Array.isArray(optimizer) ? optimizer : [];
    this.optimizer ??= trainer.optimizerLengths.map(
      (length, index) => loaded[index] ?? sharedArray(Float32Array, length),
    );
    await trainer.read(weights, this.optimizer);
    // A run that has diverged must not replace the commits from before it did.
    return areFinite(weights) ? { weights, optimizer: this.optimizer } : undefined;
  }

  private async startLocalRead(): Promise<LocalRead> {
    const { trainer } = this.context;
    const own = new Float32Array(this.localLength);
    return { own, ...(await trainer.steps.metrics.startRead(trainer.memory, ...this.localParts(own))) };
  }

  private get localLength(): number {
    const { model, steps } = this.context.trainer;
    return model.statistics.length + steps.metrics.sums.length;
  }

  /** Pairs the arenas that differ between ranks with their places in `own`. */
  private localParts(own: Float32Array) {
    const { model, steps } = this.context.trainer;
    const { length } = model.statistics;
    return [
      [model.statistics, own.subarray(0, length)],
      [steps.metrics.sums, own.subarray(length, this.localLength)],
    ] as const;
  }
}
