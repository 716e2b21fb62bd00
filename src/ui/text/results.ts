import { html, nothing, type TemplateResult } from "lit";
import { eventsOf, type RunEvent } from "../../core/events.ts";
import { formatCount, formatDuration } from "../../core/format.ts";
import type { Series } from "../chart.ts";
import { ENDINGS } from "../run-summary.ts";
import type { TextController } from "./controller.ts";

export function statusView({ events, running, progress, problem }: TextController): unknown {
  const last = events.at(-1);
  if (problem) return html`<p class="problem" role="alert">${problem}</p>`;
  if (!running)
    return last?.event === "done"
      ? html`<p id="text-status" role="status">${ENDINGS[last.reason]} after ${formatDuration(last.seconds)}.</p>`
      : nothing;
  const left = progress?.secondsLeft === undefined ? "" : `, ${formatDuration(progress.secondsLeft)} left`;
  return html`<p id="text-status">${progress?.activity ?? "Starting"}${left}</p><progress aria-label="The whole run" .value=${progress?.fraction ?? 0}></progress>`;
}

export function lossView(events: readonly RunEvent[]): TemplateResult {
  const [corpus, model] = [eventsOf(events, "corpus").at(-1), eventsOf(events, "model").at(-1)];
  const series: Series[] = [
    { label: "Training", colour: "--second", points: eventsOf(events, "step").map(({ step, loss }) => [step, loss]) },
    {
      label: "Held-out text",
      colour: "--accent",
      points: eventsOf(events, "evaluation").map(({ step, loss }) => [step, loss]),
    },
  ];
  const sizes =
    corpus && model
      ? `${formatCount(model.parameters)} parameters learn from ${formatCount(corpus.tokens)} tokens, of ${formatCount(corpus.vocabulary)} kinds. `
      : "";
  return html`<section class="panel">
    <shoal-chart heading="Loss" unit="Step" .series=${series.filter(({ points }, index) => index === 0 || points.length > 0)}></shoal-chart>
    <p class="hint">${sizes}The loss is how surprised the model is by the next token. If it falls only on the training text, the model is learning that by heart.</p>
  </section>`;
}

/** Newest first, so that the change can be read from the bottom up. */
export function samplesView(events: readonly RunEvent[]): TemplateResult {
  const losses = eventsOf(events, "step");
  const items = eventsOf(events, "sample").map(({ step = 0, text }) => {
    const loss = losses.findLast((each) => each.step <= step)?.loss;
    return html`<li><h3>${step === 0 ? "Before training" : `After step ${formatCount(step)}`}${loss === undefined ? "" : html` <span class="hint">loss ${loss.toFixed(2)}</span>`}</h3><pre>${text}</pre></li>`;
  });
  return html`<ol id="samples" reversed>${items.reverse()}</ol>`;
}
