// What a run remembers of its own events, and a checkpoint carries: all that the charts and the present state need. It
// grows by a few numbers a round, whatever the number of clients. The whole record is the log's, which is kept apart.

import { type EventOf, eventsOf, keyOf, type RunEvent } from "../core/events.ts";
import { LabelCounts, partitionEvent, partsOf } from "../core/label-counts.ts";
import type { CheckpointFile, NamedArray } from "../train/checkpoints/file.ts";

/** Only the latest evaluation keeps any other field. Some of those grow with the clients or the classes. */
// biome-ignore format: they are grouped by subject
const CHARTED = new Set([
  "event", "round", "accuracy", "rmse", "perplexity", "loss", "trainLoss", "metrics", "seconds", "bytesUp", "bytesDown",
]);
/** A chart has fewer pixels across than this. */
const MAX_STEPS = 2000;
const MAX_WARNINGS = 100;
const COUNTS = "labelCounts";

const isEvaluation = (event: RunEvent): event is EventOf<"round" | "baseline"> =>
  event.event === "round" || event.event === "baseline";

function withoutDetails(event: RunEvent): RunEvent {
  if (!("clientAccuracy" in event)) return event;
  return Object.fromEntries(Object.entries(event).filter(([name]) => CHARTED.has(name))) as RunEvent;
}

/** Returns the steps to leave out, so that the rest are evenly spread and include the last. */
function surplusOf(steps: EventOf<"step">[]): RunEvent[] {
  if (steps.length <= MAX_STEPS) return [];
  // With a power of two, the stretches of a later thinning are made of whole stretches of this one.
  const gap = 2 ** Math.ceil(Math.log2((steps[steps.length - 1].step - steps[0].step) / (MAX_STEPS - 2)));
  const kept = new Set<number>();
  return steps.slice(0, -1).filter(({ step }) => kept.size === kept.add(Math.floor(step / gap)).size);
}

export function condense(events: readonly RunEvent[]): RunEvent[] {
  const latest = events.findLastIndex(isEvaluation);
  const round = (events[latest] as EventOf<"round"> | undefined)?.round ?? 0;
  const surplus = new Set([
    ...surplusOf(eventsOf(events, "step")),
    ...eventsOf(events, "saved").slice(0, -1),
    ...eventsOf(events, "warning").slice(MAX_WARNINGS / 2, -MAX_WARNINGS / 2),
  ]);
  const kept: RunEvent[] = [];
  for (const [index, event] of events.entries()) {
    const isPast = index < latest && (event.event === "roster" || (event.event === "client" && event.round < round));
    if (!isPast && !surplus.has(event))
      kept.push(index < latest && isEvaluation(event) ? withoutDetails(event) : event);
  }
  return kept;
}

/** Returns a test of whether an event is among those that `history` was condensed from. */
export function recogniserOf(history: readonly RunEvent[]): (event: RunEvent) => boolean {
  const keys = new Set(history.map(keyOf));
  const round = eventsOf(history, "round").at(-1)?.round ?? 0;
  const step = eventsOf(history, "step").at(-1)?.step ?? 0;
  const saved = eventsOf(history, "saved").at(-1);
  return (event) =>
    keys.has(keyOf(event)) ||
    (event.event === "client" && event.round <= round) ||
    (event.event === "step" && event.step <= step) ||
    (event.event === "saved" && (event.round ?? event.step ?? 0) <= (saved?.round ?? saved?.step ?? -1));
}

/** In a checkpoint, the partition's counts are an array, and its event has the other fields. */
export function packHistory(history: readonly RunEvent[]): { events: RunEvent[]; arrays: NamedArray[] } {
  const [partition] = eventsOf(history, "partition");
  if (!partition) return { events: [...history], arrays: [] };
  const { counts, fields } = partsOf(partition);
  const events = history.map((event) => (event === partition ? (fields as RunEvent) : event));
  return { events, arrays: [[COUNTS, counts.words]] };
}

/** A checkpoint in format 1 has no such array, and has every event whole. */
export async function unpackHistory(events: RunEvent[], contents: CheckpointFile): Promise<RunEvent[]> {
  if (!contents.bytesIn(COUNTS)) return events;
  const counts = new LabelCounts(new Uint32Array((await contents.floats(COUNTS)).buffer));
  return events.map((event) =>
    event.event === "partition" && !("labelCounts" in (event as object)) ? partitionEvent(counts, event) : event,
  );
}
