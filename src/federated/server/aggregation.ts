// A round's updates become one: by their weighted mean, or by a strategy's rule that needs to see them all.

import { InputError } from "../../core/errors.ts";
import { sum } from "../../core/math.ts";
import { Random, secretRandom } from "../../core/random.ts";
import type { Model } from "../../nn/model.ts";
import type { FitIns, FitRes } from "../messages.ts";
import { addMasked, unmask } from "../secure-aggregation.ts";
import { addWeighted, fromFixedPoint } from "../strategies/fedavg.ts";
import { updateLength } from "../strategies/strategy.ts";
import type { Cohort, FederationPlan } from "./federation.ts";
import type { FitResult, FitTerms } from "./protocol.ts";

/** Adds a client's update to a fixed-point sum. The server does this, unless a transport has done it on the way. */
export function addResult(model: Model, total: Float64Array, res: FitRes, share: FitIns["share"]): void {
  if (res.maskedUpdate) addMasked(total, res.maskedUpdate);
  else if (res.update && share) addWeighted(model, total, res.update, share.weight, share.total);
}

/** Returns FedAvg's nₖ. Under differential privacy, no client may count for more than the clipping bound. */
function weightOf({ strategy, options, clients }: FederationPlan, client: number): number {
  return strategy.unweighted || options.dpClip ? 1 : clients.samplesOf([client]);
}

/** Returns FedAvg's n, and under secure aggregation the clients that mask their updates together. */
function termsOf(plan: FederationPlan, { round, arrivals, dropped, late }: Cohort) {
  const { dpClip, secureAggregation, seed } = plan.options;
  const expected = arrivals.map(({ client }) => client);
  return {
    // A private mean divides by the expected number of clients, because the real number is private too.
    total: dpClip ? plan.clients.cohortSize : sum(expected.map((client) => weightOf(plan, client))),
    // Real clients agree on their masks through their transport.
    ring:
      secureAggregation && !plan.clients.areReal
        ? { seed, round, clients: [...expected, ...dropped, ...late] }
        : undefined,
  };
}

/** Tells each of the cohort's arrivals its part in the mean. A strategy that has a rule of its own takes no mean. */
export function configureMean(plan: FederationPlan, cohort: Cohort): FitTerms[] {
  if (plan.strategy.combine) return cohort.arrivals.map(() => ({}));
  const { total, ring } = termsOf(plan, cohort);
  return cohort.arrivals.map(({ client }) => ({ share: { weight: weightOf(plan, client), total }, ring }));
}

/** With fewer updates, a round changes nothing. The unmasked sum of one survivor would be its own update. */
export function leastUpdatesOf({ strategy, options }: FederationPlan): number {
  return Math.max(strategy.leastUpdates ?? 1, options.secureAggregation ? 2 : 1);
}

/** Returns one flat update, or undefined if there are too few results. `summed` is a transport's sum of their updates. */
export function aggregate(plan: FederationPlan, cohort: Cohort, results: FitResult[], summed?: Float64Array) {
  const { model, strategy, options } = plan;
  const { dpClip, dpNoise, seed } = options;
  if (!dpClip && results.length < leastUpdatesOf(plan)) return undefined;
  if (strategy.combine) return combineByRule(plan, results);
  const { total, ring } = termsOf(plan, cohort);

  const terms = summed ?? new Float64Array(updateLength(model, strategy));
  for (const result of results) addResult(model, terms, result, { weight: weightOf(plan, result.client), total });
  if (ring) unmask(terms, new Set(results.map(({ client }) => client)), ring);
  // The terms were weighted before anyone knew whose would be rejected.
  if (!dpClip) return fromFixedPoint(model, terms, total / sum(results.map(({ client }) => weightOf(plan, client))));
  const mean = fromFixedPoint(model, terms, 1);
  const random = plan.clients.areReal ? secretRandom() : new Random(seed, "privacy", cohort.round);
  for (let i = 0; i < mean.length; i++) mean[i] += (dpNoise * dpClip * random.normal()) / total;
  return mean;
}

function combineByRule(plan: FederationPlan, results: FitResult[]): Float32Array {
  const { model, strategy } = plan;
  const weights = results.map(({ client }) => weightOf(plan, client));
  const updates = results.flatMap(({ update }) => update ?? []);
  const flat = strategy.combine?.(updates, weights);
  if (flat?.length === updateLength(model, strategy)) return new Float32Array(flat);
  throw new InputError("The algorithm's combine() must return an array as long as an update.", { option: "algorithm" });
}
