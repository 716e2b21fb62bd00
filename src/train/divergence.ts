import { DivergenceError } from "../core/errors.ts";
import type { Metrics } from "../core/events.ts";
import { allFinite } from "../core/math.ts";
import type { Totals } from "../nn/metrics.ts";
import { WEIGHT_ARENAS, type Weights } from "../nn/model.ts";

export function diverged(what: string, when: string): DivergenceError {
  const flag = when.includes("on the server") ? "--server-lr, or else --lr" : "--lr";
  return new DivergenceError(
    `Training diverged: ${what} became NaN or infinite ${when}. Lower the learning rate (${flag}).`,
  );
}

/** `when` completes a sentence: "by step 3". */
export function requireFiniteLoss(loss: number, when: string): number {
  if (!Number.isFinite(loss)) throw diverged("the loss", when);
  return loss;
}

export function requireFiniteWeights(weights: Weights, when: string): void {
  if (!WEIGHT_ARENAS.every((name) => allFinite(weights[name]))) throw diverged("the weights", when);
}

export function metricsOf(
  { loss, correct, samples }: Pick<Totals, "loss" | "correct" | "samples">,
  when: string,
): Metrics {
  return { accuracy: correct / samples, loss: requireFiniteLoss(loss / samples, when) };
}
