import { html, nothing, type TemplateResult } from "lit";
import { evaluationsOf, eventsOf, type RunEvent } from "../../core/events.ts";
import { formatBytes, formatCount, formatQuantity } from "../../core/format.ts";
import { partsOf } from "../../core/label-counts.ts";
import { groupBy, perplexityOf, range, sum } from "../../core/math.ts";
import type { Series } from "../chart.ts";

const MAX_CLIENTS_SHOWN = 20;

type Points = [x: number, loss: number][];

const isFederated = (events: readonly RunEvent[]): boolean => eventsOf(events, "partition").length > 0;

/** Returns the losses by step, or in a federated run by round. */
function lossesIn(events: readonly RunEvent[]): Record<"training" | "heldOut", Points> {
  const byStep = (name: "step" | "evaluation"): Points => eventsOf(events, name).map(({ step, loss }) => [step, loss]);
  if (!isFederated(events)) return { training: byStep("step"), heldOut: byStep("evaluation") };
  const trained = eventsOf(events, "round").filter(({ trainLoss }) => trainLoss !== undefined);
  return {
    training: trained.map(({ round, trainLoss = 0 }) => [round, trainLoss]),
    heldOut: evaluationsOf(events).map(({ x, loss }) => [x, loss]),
  };
}

export function lossView(events: readonly RunEvent[]): TemplateResult {
  const [corpus, model] = [eventsOf(events, "corpus").at(-1), eventsOf(events, "model").at(-1)];
  const { training, heldOut } = lossesIn(events);
  const series: Series[] = [
    { label: "Training", colour: "--second", points: training },
    { label: "Held-out text", colour: "--accent", points: heldOut },
  ];
  const [, latest] = heldOut.at(-1) ?? [];
  const perplexity =
    latest !== undefined &&
    html`<p id="text-perplexity">On the held-out text the loss is <b>${latest.toFixed(2)}</b>, and the perplexity <b>${formatQuantity(perplexityOf(latest))}</b>: the model is as unsure as if it chose among that many tokens.</p>`;
  const sizes =
    corpus && model
      ? `${formatCount(model.parameters)} parameters learn from ${formatCount(corpus.tokens)} tokens, of ${formatCount(corpus.vocabulary)} kinds. `
      : "";
  return html`<section class="panel">
    <shoal-chart heading="Loss" unit=${isFederated(events) ? "Round" : "Step"} .series=${series.filter(({ points }, index) => index === 0 || points.length > 0)}></shoal-chart>
    ${perplexity || nothing}
    <p class="hint">${sizes}The loss is how surprised the model is by the next token. If it falls only on the training text, the model is learning that by heart.</p>
  </section>`;
}

/** Lists each client's text, its latest loss and all that it has sent. */
export function clientsView(events: readonly RunEvent[]): unknown {
  const partition = eventsOf(events, "partition").at(-1);
  if (!partition) return nothing;
  const { counts } = partsOf(partition);
  const reports = groupBy(eventsOf(events, "client"), ({ client }) => client);
  const rows = range(Math.min(counts.clients, MAX_CLIENTS_SHOWN)).map((client) => {
    const own = reports.get(client) ?? [];
    return html`<tr><th scope="row">${partition.names?.[client] ?? `Client ${client}`}</th>
      <td>${formatCount(sum(counts.row(client)))}</td><td>${own.at(-1)?.trainLoss?.toFixed(2) ?? "–"}</td><td>${formatBytes(sum(own.map(({ bytesUp }) => bytesUp)))}</td></tr>`;
  });
  const others = counts.clients - rows.length;
  return html`<section class="panel">
    <h2>Clients</h2>
    <div class="scroll" tabindex="0" role="group" aria-label="Clients"><table id="text-clients-table">
      <thead><tr><th scope="col">Client</th><th scope="col">Windows</th><th scope="col">Training loss</th><th scope="col">Sent</th></tr></thead>
      <tbody>${rows}</tbody>
    </table></div>
    <p class="hint">${others > 0 ? `There are ${formatCount(others)} more. ` : ""}Each trains on windows of its own text, and sends only how that changed the weights.</p>
  </section>`;
}

/** Lists the samples newest first, so that the change can be read from the bottom up. */
export function samplesView(events: readonly RunEvent[]): TemplateResult {
  const { training } = lossesIn(events);
  const items = eventsOf(events, "sample").map(({ round, step = 0, text }) => {
    const [unit, done] = round === undefined ? ["step", step] : ["round", round];
    const loss = training.findLast(([x]) => x <= done)?.[1];
    return html`<li><h3>${done === 0 ? "Before training" : `After ${unit} ${formatCount(done)}`}${loss === undefined ? "" : html` <span class="hint">loss ${loss.toFixed(2)}</span>`}</h3><pre>${text}</pre></li>`;
  });
  return html`<ol id="samples" reversed>${items.reverse()}</ol>`;
}
