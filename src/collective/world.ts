import type { AllReduceEvent, SpanEvent, WarningEvent } from "../core/events.ts";
import type { AllReduceAlgorithm } from "./call.ts";
import type { LinkModel } from "./link-model.ts";
import type { Deadlines } from "./operation.ts";
import type { Transport } from "./transport.ts";
import { Wire } from "./wire.ts";

export type GroupEvent = AllReduceEvent | SpanEvent | WarningEvent;

export interface GroupSettings {
  timeoutSeconds: number;
  /** A wait this long gives a warning. With 0, none does. */
  stallSeconds?: number;
  algorithm?: AllReduceAlgorithm;
  rings?: number;
  /** The node of each rank. */
  nodes?: readonly number[];
  link?: LinkModel;
  /** Hears of stalls, and of the allreduces that are `reported`. */
  onEvent?(event: GroupEvent): void;
  /** It also hears when each collective waited and worked. */
  timeline?: boolean;
}

/** What all the groups of one rank have in common. */
export class World {
  readonly wire: Wire;
  readonly deadlines: Deadlines;
  /** Each group has a channel, and the whole world has channel 0. */
  channels = 0;
  /** The node of each rank, once they have all joined. */
  nodes: readonly number[] = [];
  /** Over all the collectives so far: their time on this rank, and the allreduces' bytes and simulated time. */
  readonly totals = { seconds: 0, bytes: 0, simulatedSeconds: 0 };

  constructor(
    readonly transport: Transport,
    readonly settings: GroupSettings,
  ) {
    const { timeoutSeconds, stallSeconds = 0, onEvent } = settings;
    this.wire = new Wire(transport);
    this.deadlines = { timeoutSeconds, stallSeconds, warn: (event) => onEvent?.(event) };
  }

  /** For the timeline. `start` is from `performance.now()`, and the span ends now. */
  span(track: string, name: string, start: number): void {
    if (!this.settings.timeline) return;
    this.settings.onEvent?.({ event: "span", track, name, startMs: start, ms: performance.now() - start });
  }
}
