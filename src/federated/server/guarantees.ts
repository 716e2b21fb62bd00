// Warnings for a round in which a robust rule, or a method of privacy, does not do what a user would take it to.

import { formatCount } from "../../core/format.ts";
import { flag, valueName } from "../../core/option.ts";
import { builtIn } from "../strategies/registry.ts";
import type { RoundReport } from "../strategies/strategy.ts";
import type { FederationPlan } from "./federation.ts";

/** Says why a rule may not withstand the attackers with this many updates, if that is so. */
function lapsedBound({ strategy, options }: FederationPlan, round: number, updates: number): string | undefined {
  const { safeUpdates = 0 } = strategy;
  if (updates >= safeUpdates) return undefined;
  const name = valueName("algorithm", options.algorithm);
  const attackers = `${flag("byzantine")} ${options.byzantine}`;
  return Number.isFinite(safeUpdates)
    ? `${name} needs ${formatCount(safeUpdates)} updates for ${attackers}, and round ${round} has ${formatCount(updates)}. Its guarantee does not hold in such a round.`
    : `${name} cannot withstand ${attackers} with any number of updates.`;
}

/** Says that a round has more attackers than its rule withstands, if that is so. */
function outnumbered(
  { options, clients }: FederationPlan,
  round: number,
  updates: number,
  attackers: number,
): string | undefined {
  const { among, option } = builtIn(options.algorithm)?.tolerance ?? {};
  const most = among?.(updates, options);
  if (most === undefined || attackers <= most) return undefined;
  const rule = valueName("algorithm", options.algorithm) + (option ? ` with ${flag(option)} ${options[option]}` : "");
  return clients.areReal
    ? `In round ${round}, ${rule} withstands no attacker among ${formatCount(updates)} updates.`
    : `Attackers sent ${formatCount(attackers)} of round ${round}'s ${formatCount(updates)} updates, and ${rule} withstands ${formatCount(most)}. Its guarantee does not hold in such a round.`;
}

/** Leaving out the noise would reveal that no one took part. */
function onlyNoise({ options }: FederationPlan, round: number): string {
  return options.dpNoise > 0
    ? `Round ${round} got no updates, so under ${flag("dpClip")} the model moves by noise alone. The round still counts towards ε.`
    : `Round ${round} got no updates, so under ${flag("dpClip")} the server steps with an update of zero.`;
}

/** Watches the rounds in which the server steps. */
export class LapseWatch {
  /** A robust rule's lapse is reported again only for a round with fewer updates, or more attackers, than before. */
  private fewestUpdates = Number.POSITIVE_INFINITY;
  private mostAttackers = 0;

  constructor(private readonly plan: FederationPlan) {}

  /** `senders` are the clients whose updates the round has used. */
  warningFor(round: number, senders: number[]): string | undefined {
    const { plan } = this;
    const { options, clients } = plan;
    const updates = senders.length;
    if (updates === 0) return onlyNoise(plan, round);
    // Only a private round goes on with one masked update, since to skip it would tell how many were drawn.
    if (updates === 1 && options.secureAggregation)
      return `Round ${round} got one update, which ${flag("secureAggregation")} cannot hide from the server.`;

    const tooFew = lapsedBound(plan, round, updates);
    if (tooFew) {
      if (updates >= this.fewestUpdates) return undefined;
      this.fewestUpdates = updates;
      return tooFew;
    }
    // No one knows which real clients attack, but a robust rule is chosen to withstand at least one.
    const attackers = clients.areReal ? 1 : senders.filter((client) => clients.attackers.has(client)).length;
    const tooMany = attackers > this.mostAttackers ? outnumbered(plan, round, updates, attackers) : undefined;
    if (tooMany) this.mostAttackers = attackers;
    return tooMany;
  }
}

/** What report() hears can steer later rounds. So in a simulation too, it hears no more than privacy lets a server use. */
export function reportable({ options }: FederationPlan, results: RoundReport["results"]): RoundReport["results"] {
  if (options.dpClip) return [];
  return options.secureAggregation ? results.map((each) => ({ ...each, trainLoss: Number.NaN, metrics: {} })) : results;
}

export function withheldFromReport({ strategy, options }: FederationPlan): string | undefined {
  if (!strategy.report) return undefined;
  if (options.dpClip)
    return `Under ${flag("dpClip")}, the algorithm's report() gets no results, because who took part is private. ε does not hold if it steers the model by the clients' scores in its evaluation.`;
  if (options.secureAggregation)
    return `Under ${flag("secureAggregation")}, the algorithm's report() gets no client's loss or metrics.`;
}
