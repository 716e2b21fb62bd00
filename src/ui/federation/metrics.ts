import { html, type TemplateResult } from "lit";
import { eventsOf, type RunEvent } from "../../core/events.ts";
import { groupBy } from "../../core/math.ts";
import "../chart.ts";
import type { Series } from "../chart.ts";

const HEIGHT = 140;

/** Draws the strategy's own metrics by round. Each has a chart to itself, because their scales are unrelated. */
export function metricsView(events: readonly RunEvent[]): TemplateResult[] {
  const values = eventsOf(events, "round").flatMap(({ round, metrics = {} }) =>
    Object.entries(metrics).map(([name, value]) => ({ name, round, value })),
  );
  const rounds = eventsOf(events, "start").at(0)?.options.rounds;
  return [...groupBy(values, ({ name }) => name)].map(([name, own]) => {
    const series: Series[] = [
      { label: name, colour: "--accent", points: own.map(({ round, value }) => [round, value]) },
    ];
    return html`<section class="panel strategy-metric"><shoal-chart heading="The strategy's ${name}" unit="Round" .end=${rounds} .height=${HEIGHT} .series=${series}></shoal-chart></section>`;
  });
}
