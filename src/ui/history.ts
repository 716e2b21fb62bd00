import { html, nothing, type TemplateResult } from "lit";
import { formatPercent } from "../core/format.ts";
import type { RunRecord } from "../experiment/run-record.ts";
import { ENDINGS, evaluationsOf, titleOf } from "./run-summary.ts";

export interface HistoryActions {
  show(run: RunRecord): void;
  remove(run: RunRecord): void;
}

function row(run: RunRecord, shown: boolean, { show, remove }: HistoryActions): TemplateResult {
  const last = run.events.at(-1);
  const accuracy = evaluationsOf(run.events).at(-1)?.accuracy;
  return html`<tr aria-current=${shown}>
    <td><button class="link" @click=${() => show(run)}>${titleOf(run)}</button></td>
    <td>${new Date(run.startedAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })}</td>
    <td>${last?.event === "done" ? ENDINGS[last.reason] : "Failed"}</td>
    <td>${accuracy === undefined ? "–" : formatPercent(accuracy)}</td>
    <td><button class="link" aria-label="Delete ${titleOf(run)}" @click=${() => remove(run)}>Delete</button></td>
  </tr>`;
}

export function historyView(
  runs: RunRecord[],
  shownId: string | undefined,
  actions: HistoryActions,
): TemplateResult | typeof nothing {
  if (runs.length === 0) return nothing;
  return html`<section class="panel" id="history">
    <h3>Earlier runs <small>They are kept in this browser.</small></h3>
    <table>
      <thead><tr><th>Run</th><th>Started</th><th>Outcome</th><th>Accuracy</th><td></td></tr></thead>
      <tbody>${runs.map((run) => row(run, run.id === shownId, actions))}</tbody>
    </table>
  </section>`;
}
