// Holds the rounds of real clients until they may begin, and reports the run's progress.

import type { Emit } from "../../../core/events.ts";
import { pausePeriod } from "../../../core/signals.ts";
import { leastUpdatesOf } from "../../server/aggregation.ts";
import type { FederationPlan, Monitor } from "../../server/federation.ts";
import { SILENCE_MS } from "./api.ts";
import type { Hub } from "./hub.ts";
import type { Round } from "./round.ts";

export class RealMonitor implements Monitor {
  readonly showsUpdates = false;

  /** `device` knows when the server's own device was at work. */
  constructor(
    private readonly hub: Hub,
    private readonly plan: FederationPlan,
    private readonly round: Round,
    private readonly device: Pick<Monitor, "beforeRound" | "afterRound">,
    private readonly emit: Emit,
  ) {}

  describe(activity: string): void {
    if (activity === this.hub.activity) return;
    this.hub.activity = activity;
    this.report(this.round.number - 1);
  }

  /** The lobby has no deadline, because a class takes as long as it takes. */
  async awaitClients(wanted: number): Promise<void> {
    const { hub, round, plan } = this;
    await this.holdWhile(() => {
      const { length } = round.roster.ready;
      const mayStart = length >= wanted || (hub.startsEarly && plan.clients.active.length > 0);
      if (hub.paused) return `${length} of ${wanted} clients are ready. Waiting for the teacher to start`;
      return !mayStart && `${length} of ${wanted} clients are ready`;
    });
  }

  /** A resumed server gives those that were there some time to find it again. */
  async awaitReturn(present: number, roundsLeft: number): Promise<void> {
    const { roster, settings } = this.round;
    const untilMs = performance.now() + Math.max(roundsLeft > 0 ? settings.timeoutMs : 0, SILENCE_MS);
    await this.holdWhile(() => {
      const { length } = roster.ready;
      return length < present && performance.now() < untilMs && `${length} of ${present} clients are back`;
    });
  }

  /** With too few clients for any result, it waits one timeout for more, so that the rounds do not run out at once. */
  async beforeRound(number: number): Promise<void> {
    const { hub, round } = this;
    const { clients } = this.plan;
    const least = leastUpdatesOf(this.plan);
    const untilMs = performance.now() + round.settings.timeoutMs;
    await this.holdWhile(() => {
      if (hub.paused) return `Paused before round ${number}`;
      return clients.active.length < least && performance.now() < untilMs && `Round ${number} is waiting for clients`;
    });
    await this.device.beforeRound(number);
    round.begin(number);
  }

  afterRound(): number {
    this.round.end();
    this.report(this.round.number);
    return this.round.waitedMs / 1000 + this.device.afterRound();
  }

  private report(roundsDone: number): void {
    const fraction = Math.max(0, roundsDone) / (this.plan.options.rounds || 1);
    this.emit({ event: "progress", activity: this.hub.activity, fraction });
  }

  /** `reason` says why the run cannot go on yet, if it cannot. */
  private async holdWhile(reason: () => string | false): Promise<void> {
    for (let activity = reason(); activity; activity = reason()) {
      this.round.settings.interrupt();
      this.describe(activity);
      await pausePeriod();
    }
  }
}
