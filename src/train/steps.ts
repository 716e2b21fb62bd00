import { clamp, divideUp, product } from "../core/math.ts";
import type { Arena } from "../graph/arena.ts";
import { backpropagate } from "../graph/autodiff.ts";
import { Graph, type Tensor } from "../graph/graph.ts";
import type { Target } from "../graph/lowering.ts";
import { softmaxCrossEntropy } from "../graph/ops/cross-entropy.ts";
import { exchangeInPlace } from "../graph/ops/exchange.ts";
import { decodeImages } from "../graph/ops/images.ts";
import { Plan } from "../graph/plan.ts";
import { accumulateTotals, totalsArena } from "../nn/metrics.ts";
import type { Model } from "../nn/model.ts";
import { type OptimizerOptions, recordUpdate } from "../nn/optimizers.ts";

export interface StepSettings extends OptimizerOptions {
  batchSize: number;
  /** Gradients pass through the host before the update, so that ranks can add theirs together. */
  exchangeGradients: boolean;
  evaluates: boolean;
}

export interface Steps {
  plan: Plan;
  totals: Arena;
  optimizerState: Arena[];
  evaluationBatch: number;
}

export function wordsPerImage(shape: readonly number[]): number {
  return divideUp(product(shape), 4);
}

/** From a batch's bytes to each sample's loss, which it adds to `totals`. */
function recordLoss(graph: Graph, model: Model, mode: "training" | "evaluation", totals: Arena): Tensor {
  const channels = [model.imageShape[2]];
  const images = decodeImages(model.imageShape, {
    bytes: graph.input("bytes", graph.batchTensor([wordsPerImage(model.imageShape)], "u32")),
    draws: graph.input("draws", graph.batchTensor([4], "u32")),
    mean: graph.input("mean", graph.tensor(channels)),
    deviation: graph.input("deviation", graph.tensor(channels)),
  });
  const labels = graph.input("labels", graph.batchTensor([], "u32"));
  const logits = model.forward(images, mode);
  const loss = softmaxCrossEntropy(logits, labels);
  accumulateTotals(totals, { logits, labels, loss });
  return loss;
}

/** Plans a model's training step and its evaluation step. */
export function planSteps(model: Model, settings: StepSettings, target: Target): Steps {
  const totals = totalsArena();
  const gradients = model.parameters.like("gradients");
  const training = new Graph(settings.batchSize);
  const loss = recordLoss(training, model, "training", totals);
  const sampleWeights = training.input("sampleWeights", training.batchTensor([]));
  const gradientTensors = backpropagate(loss, sampleWeights, model.parameters, gradients);
  if (settings.exchangeGradients) exchangeInPlace(training, "gradients", gradientTensors);
  const optimizerState = recordUpdate(training, settings, model.parameters, gradients);

  // Evaluation keeps no activations for a backward pass, so a larger batch fits in the same memory.
  const evaluationBatch = clamp(4 * settings.batchSize, 1, Math.max(64, settings.batchSize));
  const evaluation = new Graph(evaluationBatch);
  recordLoss(evaluation, model, "evaluation", totals);
  const plan = new Plan<string>(settings.evaluates ? { training, evaluation } : { training }, target);
  return { plan, totals, optimizerState, evaluationBatch };
}
