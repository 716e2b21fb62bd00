// A run's events as rows of numbers: one for each round, for each epoch of train, or for each reported step of finetune.
// A row's size does not depend on the number of clients.

import type { EventOf, RunEvent } from "../../core/events.ts";
import { divideUp, perplexityOf, sum } from "../../core/math.ts";
import { RunningTotals } from "./totals.ts";

/** A metric that was not measured is absent. */
export type CurveRow = Record<string, number>;

/** What a row's place is counted in. The first that a row has is its unit. */
export const UNITS = ["round", "epoch", "step"] as const;

export type Unit = (typeof UNITS)[number];

/** `Curves` has no use for any other event of a log. */
export const CURVE_EVENTS = ["start", "baseline", "round", "epoch", "step", "allreduce", "regroup"] as const;

export function unitOf(row: CurveRow): Unit {
  return UNITS.find((unit) => unit in row) ?? "step";
}

export const positionOf = (row: CurveRow): number => row[unitOf(row)];

/** Takes every finite number, so that a new metric needs no code here. Those of an inner object get names with a dot. */
function numbersIn(fields: object, prefix = ""): [string, number][] {
  return Object.entries(fields).flatMap(([name, value]): [string, number][] => {
    if (Number.isFinite(value)) return [[prefix + name, value]];
    return value && typeof value === "object" && !Array.isArray(value) ? numbersIn(value, `${prefix}${name}.`) : [];
  });
}

const rowOf = (fields: object): CurveRow => Object.fromEntries(numbersIn(fields));

/** Returns the mean score of the worst tenth of the clients that have one, which is at least one client. */
function worstTenth(scores: (number | null)[] = [], worst: "lowest" | "highest"): number {
  const sorted = new Float64Array(scores.filter((score) => Number.isFinite(score)) as number[]).sort();
  const count = divideUp(sorted.length, 10);
  return sum(worst === "lowest" ? sorted.subarray(0, count) : sorted.subarray(-count)) / count;
}

/** The round of a checkpoint that came without its log has only some of the fields. */
function federatedFields(event: Partial<EventOf<"round">>): object {
  const { seconds: _, overheadSeconds: __, round = 0, dropped, late, rejected, ...others } = event;
  const { loss, perplexity } = event;
  return {
    round,
    ...others,
    // A language model's held-out text has the same columns with clients as without.
    ...(perplexity !== undefined && { loss: undefined, perplexity: undefined, validation: { loss, perplexity } }),
    worstTenthAccuracy: worstTenth(event.clientAccuracy, "lowest"),
    worstTenthRmse: worstTenth(event.clientRmse, "highest"),
    dropped: dropped?.length,
    late: late?.length,
    rejected: rejected?.length,
  };
}

export class Curves {
  private readonly byPosition: Map<number, CurveRow>;
  private readonly totals = new RunningTotals();
  private readonly earlier: Partial<CurveRow>;
  private isFinetuning = false;

  /** finetune keeps no log, so a run that goes on brings its `earlier` rows. */
  constructor(earlier: readonly CurveRow[] = []) {
    this.byPosition = new Map(earlier.map((row) => [positionOf(row), row]));
    this.earlier = earlier.at(-1) ?? {};
  }

  get rows(): CurveRow[] {
    return [...this.byPosition.values()];
  }

  /** Returns what the event has measured, if anything. That of a step of train is not kept, since there may be millions. */
  add(event: RunEvent): CurveRow | undefined {
    const { totals } = this;
    totals.add(event);
    if (event.event === "start") this.isFinetuning = event.command === "finetune";
    if (this.isFinetuning && (event.event === "loss" || event.event === "step")) totals.seconds = event.seconds ?? 0;
    const totalSeconds = (this.earlier.totalSeconds ?? 0) + totals.seconds;
    const totalBytes = (this.earlier.totalBytes ?? 0) + totals.bytes;
    switch (event.event) {
      case "baseline":
      case "round":
        return this.keep({ ...federatedFields(event as EventOf<"round">), totalSeconds, totalBytes });
      case "epoch":
        return this.keep({ ...event, seconds: undefined, totalSeconds, totalBytes });
      case "evaluation": {
        const { step, loss } = event;
        return this.keep({ step, totalSeconds, validation: { loss, perplexity: perplexityOf(loss) } });
      }
      case "step": {
        const { step, loss, lr } = event;
        if (this.isFinetuning) return this.keep({ step, totalSeconds, trainLoss: loss, lr });
        return rowOf({ step, totalSeconds, batch: { loss, lr } });
      }
      default:
        return undefined;
    }
  }

  /** A step may have a loss and an evaluation, and an epoch that a resumed run completes is evaluated again. */
  private keep(fields: object): CurveRow {
    const row = rowOf(fields);
    this.byPosition.set(positionOf(row), { ...this.byPosition.get(positionOf(row)), ...row });
    return row;
  }
}

// biome-ignore format: they are grouped by subject
const FIRST_COLUMNS = [
  ...UNITS, "totalSeconds", "totalBytes",
  "accuracy", "rmse", "loss", "trainLoss", "worstTenthAccuracy", "worstTenthRmse",
];

/** Lists the names that any row has: the main ones first, and then the others in the order of the alphabet. */
export function columnsOf(rows: Iterable<CurveRow>): string[] {
  const names = new Set<string>();
  for (const row of rows) for (const name of Object.keys(row)) names.add(name);
  return [...FIRST_COLUMNS.filter((name) => names.delete(name)), ...[...names].sort()];
}
