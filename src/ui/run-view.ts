import { html, nothing, type TemplateResult } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { eventsOf, type ProgressEvent, type RunEvent } from "../core/events.ts";
import {
  describeTuning,
  formatAdapter,
  formatBytes,
  formatCount,
  formatDuration,
  formatPercent,
} from "../core/format.ts";
import { sum } from "../core/math.ts";
import type { RunRecord } from "../experiment/run-record.ts";
import "./chart.ts";
import type { Series } from "./chart.ts";
import { clientsView } from "./clients.ts";
import { inPageTerms } from "./fields.ts";
import { ENDINGS, evaluationsOf, titleOf, trainingLossOf } from "./run-summary.ts";

function status(events: readonly RunEvent[], progress?: ProgressEvent): TemplateResult {
  const last = events.at(-1);
  if (last?.event === "error") return html`<p class="problem" role="alert">${inPageTerms(last.message)}</p>`;
  if (last?.event === "done") {
    return html`<p id="status" role="status">${ENDINGS[last.reason]} after ${formatDuration(last.seconds)}.</p>`;
  }
  const left = progress?.secondsLeft === undefined ? "" : `${formatDuration(progress.secondsLeft)} left`;
  return html`<p id="status"><span role="status">${progress?.activity ?? "Starting"}</span><span>${left}</span></p>
    <progress aria-label="The whole run" .value=${progress?.fraction ?? 0}></progress>`;
}

function figures(events: readonly RunEvent[]): TemplateResult {
  const latest = evaluationsOf(events).at(-1);
  const [model] = eventsOf(events, "model");
  const epsilon = eventsOf(events, "round").at(-1)?.epsilon;
  const traffic = sum(eventsOf(events, "round").map(({ bytesUp, bytesDown }) => bytesUp + bytesDown));
  return html`<dl class="figures">
    <div><dt>Test accuracy</dt><dd id="accuracy">${latest ? formatPercent(latest.accuracy) : "–"}</dd></div>
    <div><dt>Test loss</dt><dd>${latest?.loss.toFixed(3) ?? "–"}</dd></div>
    <div><dt>Parameters${model?.server ? ", client" : ""}</dt><dd>${model ? formatCount(model.parameters) : "–"}</dd></div>
    ${model?.server ? html`<div><dt>Parameters, server</dt><dd>${formatCount(model.server.parameters)}</dd></div>` : nothing}
    ${epsilon === undefined ? nothing : html`<div><dt>Privacy spent, ε</dt><dd>${epsilon.toPrecision(3)}</dd></div>`}
    ${traffic > 0 ? html`<div><dt>Traffic</dt><dd>${formatBytes(traffic)}</dd></div>` : nothing}
  </dl>`;
}

function tunedKernels(events: readonly RunEvent[]): TemplateResult {
  const items = eventsOf(events, "tuned").map(
    (event) => html`<li><b>${event.product}</b>: ${describeTuning(event)}</li>`,
  );
  return html`<p class="hint">Later runs in this browser use the fastest kernel for each layer.</p><ul id="tuned">${items}</ul>`;
}

function charts(events: readonly RunEvent[]): TemplateResult {
  const [start] = eventsOf(events, "start");
  const evaluations = evaluationsOf(events);
  const unit = start?.command === "train" ? "Step" : "Round";
  const end = start?.options.rounds ?? start?.options.steps;
  const accuracy: Series[] = [
    { label: "Test", colour: "--accent", points: evaluations.map(({ x, accuracy }) => [x, accuracy]) },
  ];
  const loss: Series[] = [
    { label: "Test", colour: "--accent", points: evaluations.map(({ x, loss }) => [x, loss]) },
    { label: "Training", colour: "--second", points: trainingLossOf(events) },
  ];
  return html`<div class="charts">
    <shoal-chart class="panel" heading="Accuracy" percent .unit=${unit} .end=${end} .series=${accuracy}></shoal-chart>
    <shoal-chart class="panel" heading="Loss" .unit=${unit} .end=${end} .series=${loss}></shoal-chart>
  </div>`;
}

/** A run, live or stored. Everything in it is drawn from the run's events. */
export function runView(
  record: RunRecord,
  progress: ProgressEvent | undefined,
  actions: TemplateResult,
): TemplateResult {
  const { events } = record;
  const [start] = eventsOf(events, "start");
  const [dataset] = eventsOf(events, "dataset");
  const tuning = start?.command === "tune";
  const data = dataset ? `${dataset.name}, ${formatCount(dataset.train)} training images · ` : "";
  return html`<section class="panel" id="run">
      <header><h2>${titleOf(record)}</h2><div class="actions">${actions}</div></header>
      <p class="hint">${data}${start?.adapter ? formatAdapter(start.adapter) : ""}</p>
      ${eventsOf(events, "warning").map(({ message }) => html`<p class="notice">${inPageTerms(message)}</p>`)}
      ${status(events, progress)} ${tuning ? tunedKernels(events) : figures(events)}
    </section>
    ${tuning ? nothing : keyed(record.id, charts(events))} ${clientsView(events, progress)}`;
}
