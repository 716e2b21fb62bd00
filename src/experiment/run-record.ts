import * as v from "valibot";
import type { RunEvent } from "../core/events.ts";

export const RUN_FORMAT = 1;

/** A run as it is stored, in the page's history and as run.json in a run folder. */
export interface RunRecord {
  format: typeof RUN_FORMAT;
  id: string;
  /** ISO 8601. */
  startedAt: string;
  /** All but the progress events. The first holds the options. */
  events: RunEvent[];
}

export function newRunRecord(): RunRecord {
  return { format: RUN_FORMAT, id: crypto.randomUUID(), startedAt: new Date().toISOString(), events: [] };
}

const Stored = v.object({
  format: v.literal(RUN_FORMAT),
  id: v.string(),
  startedAt: v.string(),
  events: v.array(v.looseObject({ event: v.string() })),
});

/** False for a damaged record, and for one that a later release wrote. */
export function isRunRecord(value: unknown): value is RunRecord {
  return v.is(Stored, value);
}
