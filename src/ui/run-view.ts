import { html, nothing, type TemplateResult } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { evaluationsOf, eventsOf, type RunEvent } from "../core/events.ts";
import {
  describeTuning,
  formatAdapter,
  formatBytes,
  formatCount,
  formatScore,
  pretrainedLines,
  sampleNoun,
} from "../core/format.ts";
import { inspectorView } from "./federation/inspector.ts";
import type { Scene } from "./scene.ts";
import { statusView } from "./status.ts";
import "./chart.ts";
import type { Series } from "./chart.ts";
import { clientsOf } from "./federation/clients.ts";
import { driftView } from "./federation/drift.ts";
import { metricsView } from "./federation/metrics.ts";
import { federationView, type Selection } from "./federation/view.ts";
import { MEASURES } from "./lessons/measures.ts";
import { parallelView, timelineView } from "./parallel/view.ts";
import { isRegression, titleOf, trainingLossOf } from "./run-summary.ts";

function figures(events: readonly RunEvent[]): TemplateResult {
  const latest = evaluationsOf(events).at(-1);
  const [model] = eventsOf(events, "model");
  const epsilon = MEASURES.epsilon.of(events);
  const traffic = MEASURES.traffic.of(events);
  return html`<dl class="figures">
    <div><dt>Test ${isRegression(events) ? "error, RMSE" : "accuracy"}</dt><dd id="accuracy">${latest ? formatScore(latest) : "–"}</dd></div>
    <div><dt>Test loss</dt><dd>${latest?.loss.toFixed(3) ?? "–"}</dd></div>
    <div><dt>Parameters${model?.server ? ", client" : model?.frozen ? ", trained" : ""}</dt><dd>${model ? formatCount(model.parameters) : "–"}</dd></div>
    ${model?.server ? html`<div><dt>Parameters, server</dt><dd>${formatCount(model.server.parameters)}</dd></div>` : nothing}
    ${epsilon === undefined ? nothing : html`<div><dt>Privacy spent, ε</dt><dd>${epsilon.toPrecision(3)}</dd></div>`}
    ${traffic > 0 ? html`<div><dt>Traffic</dt><dd>${formatBytes(traffic)}</dd></div>` : nothing}
  </dl>`;
}

function tunedKernels(events: readonly RunEvent[]): TemplateResult {
  const items = eventsOf(events, "tuned").map(
    (event) => html`<li><b>${event.product}</b>: ${describeTuning(event)}</li>`,
  );
  return html`<p class="hint">Later runs in this browser use the fastest kernel for each layer.</p><ul id="tuned" tabindex="0" aria-label="The fastest kernels">${items}</ul>`;
}

function chart(events: readonly RunEvent[], heading: string, series: Series[], percent = false): TemplateResult {
  const [start] = eventsOf(events, "start");
  const unit = start?.command === "train" ? "Step" : "Round";
  return html`<shoal-chart fills .heading=${heading} ?percent=${percent} .unit=${unit} .end=${start?.options.rounds ?? start?.options.steps} .series=${series}></shoal-chart>`;
}

export function accuracyPanel({ record, events }: Scene, others?: Series[]): unknown {
  const regression = isRegression(events);
  if (!record && !others)
    return html`<p class="panel placeholder" id="no-results">Press Run, and the ${regression ? "error" : "accuracy"} is drawn here.</p>`;
  const own: Series[] = [
    {
      label: "Test",
      colour: "--accent",
      points: evaluationsOf(events).map(({ x, accuracy, rmse }) => [x, rmse ?? accuracy]),
    },
  ];
  return html`<section class="panel measured">${record ? figures(events) : nothing}${keyed(record?.id, chart(events, regression ? "Error, RMSE" : "Accuracy", others ?? own, !regression))}</section>`;
}

function lossPanel({ record, events }: Scene): TemplateResult {
  const series: Series[] = [
    { label: "Test", colour: "--accent", points: evaluationsOf(events).map(({ x, loss }) => [x, loss]) },
    { label: "Training", colour: "--second", points: trainingLossOf(events) },
  ];
  return html`<section class="panel measured">${keyed(record?.id, chart(events, "Loss", series))}</section>`;
}

export function pretrainedView(events: readonly RunEvent[]): unknown {
  const [loaded] = eventsOf(events, "pretrained");
  return loaded
    ? html`<p id="loaded" class="hint">${pretrainedLines(loaded)
        .map((line) => line.trim())
        .join(". ")}.</p>`
    : nothing;
}

/** The newest comes first, because only a few fit. */
export function warningsView(events: readonly RunEvent[]): unknown {
  const items = eventsOf(events, "warning").map(({ message }) => html`<p class="notice">${message}</p>`);
  return items.length > 0
    ? html`<div class="warnings" tabindex="0" role="group" aria-label="Warnings">${items.reverse()}</div>`
    : nothing;
}

export interface RunViewParts extends Selection {
  actions: unknown;
  /** These lines take the place of the run's own in the chart of accuracy. */
  accuracy?: Series[];
  /** These panels stand before the accuracy, after it, and after all the results. */
  before: unknown;
  findings: unknown;
  after: unknown;
}

/** Shows a scene: its picture, and beside that its results. */
export function runView(scene: Scene, parts: RunViewParts): TemplateResult {
  const { record, events, progress, controls, spans = [] } = scene;
  const { selected, select } = parts;
  const [start] = eventsOf(events, "start");
  const [described] = eventsOf(events, "dataset");
  const data = described ? `${described.name}, ${formatCount(described.train)} training ${sampleNoun(described)}` : "";
  const federation = { ...scene, selected, select, clients: clientsOf(events, progress, controls?.changes) };
  const stage = {
    tune: () => tunedKernels(events),
    train: () => parallelView(events, controls),
    federate: () => federationView(federation),
  }[start?.command];
  const isTuning = start?.command === "tune";
  const inspector = inspectorView(federation);
  return html`<section class="panel" id="run">
      <header><h2>${titleOf(record ?? { events })}</h2><div class="actions">${parts.actions}</div></header>
      <p class="hint">${[data, start?.adapter && formatAdapter(start.adapter)].filter(Boolean).join(" · ")}</p>
      ${record ? statusView(events, progress) : nothing}
      ${pretrainedView(events)}${warningsView(events)}
      ${stage?.()}
    </section>
    <div class="results">
      ${record ? nothing : inspector}${parts.before}
      ${isTuning ? nothing : accuracyPanel(scene, parts.accuracy)}
      ${record ? inspector : nothing}${parts.findings}
      ${record && !isTuning ? [lossPanel(scene), metricsView(events), driftView(federation.clients, selected), timelineView(events, spans)] : nothing}
      ${parts.after}
    </div>`;
}
