import type { Metrics } from "../core/events.ts";
import { perplexityOf } from "../core/math.ts";
import { Arena } from "../graph/arena.ts";
import type { DeviceMemory } from "../graph/device-memory.ts";
import type { Graph, Tensor } from "../graph/graph.ts";
import { liveRows } from "../graph/storage.ts";

/** Sums over the samples seen since the totals were cleared. */
export interface Totals {
  loss: number;
  correct: number;
  samples: number;
  /** The summed loss of the latest batch alone. */
  latestLoss: number;
  /** Steps that mixed precision gave up, because a gradient overflowed. */
  skippedSteps: number;
  /** The correct predictions in each class, which only an evaluation counts. */
  correctByClass: Float32Array;
}

/** The totals of no samples. */
export function emptyTotals(classes: number): Totals {
  return { loss: 0, correct: 0, samples: 0, latestLoss: 0, skippedSteps: 0, correctByClass: new Float32Array(classes) };
}

/** No output has this index, so with it for a label the totals count no answer as correct. */
export const NO_CLASS = -1;

/** What a task's metrics are, where they are not a classifier's. */
export interface Scoring {
  /** A regression gives the deviation that its target was standardised by. Its test loss is the mean squared error. */
  targetDeviation?: number;
  isText?: boolean;
}

export function meansOf(
  { loss, correct, samples }: Pick<Totals, "loss" | "correct" | "samples">,
  { targetDeviation, isText }: Scoring = {},
): Metrics {
  if (isText) return { accuracy: Number.NaN, loss: loss / samples, perplexity: perplexityOf(loss / samples) };
  if (targetDeviation === undefined) return { accuracy: correct / samples, loss: loss / samples };
  // The sum is in f64, so its order, which depends on the ranks and the workers, does not reach these digits.
  const meanSquare = Math.fround(loss / samples);
  return { accuracy: Number.NaN, loss: meanSquare, rmse: targetDeviation * Math.sqrt(meanSquare) };
}

export function addTotals(all: readonly Totals[]): Totals {
  return all.reduce((total, next) => ({
    loss: total.loss + next.loss,
    correct: total.correct + next.correct,
    samples: total.samples + next.samples,
    latestLoss: next.latestLoss,
    skippedSteps: total.skippedSteps + next.skippedSteps,
    correctByClass: total.correctByClass.map((count, label) => count + next.correctByClass[label]),
  }));
}

/** The totals on the device. The latest loss is cleared before each step, so it has an arena of its own. */
export class DeviceMetrics {
  readonly sums = new Arena("totals");
  readonly latest = new Arena("latest");

  constructor(classes: number) {
    this.sums.slice("totals", [4]);
    this.sums.slice("skippedSteps", [1]);
    this.sums.slice("correctByClass", [classes]);
    this.latest.slice("loss", [1]);
  }

  skippedSteps(graph: Graph): Tensor {
    return graph.variable(this.sums, "skippedSteps", [1]);
  }

  /** Adds each step's batch. logits: [batch, classes]; labels, loss: [batch]. */
  record(
    { logits, labels, loss }: Record<"logits" | "labels" | "loss", Tensor>,
    { byClass }: { byClass: boolean },
  ): void {
    const { graph } = logits;
    const [totals, latestLoss] = [graph.variable(this.sums, "totals", [4]), graph.variable(this.latest, "loss", [1])];
    const correctByClass = graph.variable(this.sums, "correctByClass", [logits.shape[1]]);
    graph.record({
      inputs: [logits, labels, loss, totals, latestLoss, correctByClass],
      outputs: [],
      effect: true,
      lower(lowering) {
        const { teamSize } = lowering.target;
        lowering.pieces(logits).forEach((piece, index) => {
          lowering.launch({
            shader: "metrics.wgsl",
            lanes: 4,
            teams: true,
            defines: { byClass },
            workgroupSize: teamSize,
            bindings: {
              logits: { piece, lanes: 1 },
              labels: { piece: lowering.pieces(labels)[index], lanes: 1 },
              loss: { piece: lowering.pieces(loss)[index], lanes: 1 },
              correctByClass: { piece: lowering.whole(correctByClass), lanes: 1 },
              totals: lowering.whole(totals),
              latestLoss: { piece: lowering.whole(latestLoss), lanes: 1 },
            },
            size(batch) {
              const params = { batch: liveRows(piece, batch), classes: piece.rowLength };
              return { threads: params.batch > 0 ? teamSize : 0, params };
            },
          });
        });
      },
    });
  }

  /** Reads the totals, and the arenas of `more` in the same wait. */
  async startRead(
    memory: DeviceMemory,
    ...more: (readonly [Arena, Float32Array])[]
  ): Promise<{ totals: Promise<Totals> }> {
    const [sums, latest] = [this.sums, this.latest].map(({ length }) => new Float32Array(length));
    // A task that records no metrics on the device has no such arenas in its plan.
    const pairs = [[this.sums, sums] as const, [this.latest, latest] as const, ...more];
    const { arrived } = await memory.startRead(...pairs.filter(([arena]) => memory.plan.layouts.has(arena)));
    const totals = arrived.then(() => {
      const [loss, correct, samples, , skippedSteps] = sums;
      return { loss, correct, samples, latestLoss: latest[0], skippedSteps, correctByClass: sums.slice(5) };
    });
    totals.catch(() => {});
    return { totals };
  }
}
