import { html, nothing, type TemplateResult } from "lit";
import { type ClientEvent, eventsOf, type ProgressEvent, type RunEvent } from "../core/events.ts";
import { formatCount } from "../core/format.ts";
import { sum } from "../core/math.ts";
import { kindOf } from "../federated/registry.ts";

const MAX_CARDS = 200;
const MAX_LEGEND = 20;
const SENT = {
  update: "its weights",
  split: "their features, their labels and its stem",
  clustered: "their features, their labels and its branch",
  transfer: "their features, logits and labels",
};

/** Hues a golden angle apart stay distinct for any number of classes. */
function classColour(index: number): string {
  return `oklch(${[66, 78, 56][index % 3]}% 0.12 ${(210 + index * 137.5) % 360})`;
}

function labelMix(counts: number[], classes: string[]): TemplateResult {
  const parts = counts.map((count, index) =>
    count > 0
      ? html`<i style="flex:${count};background:${classColour(index)}" title="${classes[index]}: ${count}"></i>`
      : nothing,
  );
  return html`<div class="mix">${parts}</div>`;
}

interface Client {
  index: number;
  counts: number[];
  /** Its latest finished round. */
  last?: ClientEvent;
  /** How far it is, if it is training now. */
  fraction?: number;
  waiting: boolean;
  role?: string;
}

function card({ index, counts, last, fraction, waiting, role }: Client, classes: string[]): TemplateResult {
  const samples = sum(counts);
  const state = samples === 0 ? "no data" : fraction !== undefined ? "training" : waiting || !last ? "waiting" : "done";
  return html`<li class="client" data-state=${state}>
    <header><b>Client ${index}${role ? `, ${role}` : ""}</b><span>${state}</span></header>
    ${labelMix(counts, classes)}
    <progress aria-label="Client ${index}" .value=${fraction ?? (state === "done" ? 1 : 0)}></progress>
    <footer><span>${formatCount(samples)} images</span><span>${last?.trainLoss === undefined ? "" : `loss ${last.trainLoss.toFixed(2)}`}</span></footer>
  </li>`;
}

/** Each client's labels and its progress in the current round. */
export function clientsView(events: readonly RunEvent[], progress?: ProgressEvent): TemplateResult | typeof nothing {
  const [partition] = eventsOf(events, "partition");
  if (!partition) return nothing;
  const classes = eventsOf(events, "dataset")[0]?.classes ?? [];
  const latest = new Map(eventsOf(events, "client").map((event) => [event.client, event]));
  const finishedRounds = eventsOf(events, "round").length;
  const round = progress ? finishedRounds + 1 : finishedRounds;
  const cards = partition.labelCounts.slice(0, MAX_CARDS).map((counts, index) => {
    const last = latest.get(index);
    const waiting = (last?.round ?? 0) < round;
    const role = partition.attackers?.includes(index)
      ? "attacker"
      : partition.stragglers?.includes(index)
        ? "slow"
        : undefined;
    return card(
      { index, counts, last, waiting, role, fraction: waiting ? progress?.clients?.[index] : undefined },
      classes,
    );
  });
  const algorithm = String(eventsOf(events, "start")[0]?.options.algorithm);
  const hidden = partition.labelCounts.length - cards.length;
  return html`<section class="panel">
    <h3>Clients <small>Each keeps its own images, and sends only ${SENT[kindOf({ algorithm }) ?? "update"]}.</small></h3>
    <ul class="clients">${cards}</ul>
    ${hidden > 0 ? html`<p class="hint">${formatCount(hidden)} more clients are not shown.</p>` : nothing}
    <ul class="legend">
      ${classes.slice(0, MAX_LEGEND).map((name, index) => html`<li><i style="background:${classColour(index)}"></i>${name}</li>`)}
    </ul>
  </section>`;
}
