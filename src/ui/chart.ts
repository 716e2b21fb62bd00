import { html, type TemplateResult } from "lit";
import uPlot from "uplot";
import { ShoalElement } from "./element.ts";
import type { Point } from "./run-summary.ts";

export interface Series {
  label: string;
  /** A CSS custom property. */
  colour: string;
  points: Point[];
}

const HEIGHT = 220;

/** The value under the pointer, or else the latest. */
function legendValue(format: (value: number) => string): uPlot.Series.Value {
  return (plot, pointed, series, index) => {
    const value = index === null ? Array.from(plot.data[series] ?? []).findLast((y) => y != null) : pointed;
    return value == null ? "–" : format(value);
  };
}

class Chart extends ShoalElement {
  static override properties = {
    heading: {},
    unit: {},
    percent: { type: Boolean },
    end: {},
    series: { attribute: false },
  };
  declare heading: string;
  /** What the x axis counts. */
  declare unit: string;
  declare percent: boolean;
  /** Where the x axis will end, if that is known. */
  declare end?: number;
  declare series: Series[];

  private plot?: uPlot;
  private drawn = { layout: "", data: "" };
  private readonly observer = new ResizeObserver(() => this.requestUpdate());

  override connectedCallback(): void {
    super.connectedCallback();
    this.observer.observe(this);
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.observer.disconnect();
    this.plot?.destroy();
    this.drawn = { layout: "", data: "" };
  }

  override render(): TemplateResult {
    const latest = this.series.flatMap(({ label, points }) =>
      points.slice(-1).map(([, y]) => `${label} ${this.format(y)}`),
    );
    return html`<h3>${this.heading}</h3><div class="plot" role="img" aria-label="${this.heading}: ${latest.join(", ")}"></div>`;
  }

  protected override updated(): void {
    const holder = this.querySelector<HTMLElement>(".plot");
    if (!holder) return;
    const data = uPlot.join(this.series.map(({ points }) => [points.map(([x]) => x), points.map(([, y]) => y)]));
    // Progress redraws the page several times a second, and a canvas only when it has to.
    const next = {
      layout: `${this.unit} ${this.end} ${holder.clientWidth}`,
      data: `${data[0].length} ${data.map((row) => row[row.length - 1])}`,
    };
    if (next.layout !== this.drawn.layout) {
      this.plot?.destroy();
      this.plot = new uPlot(this.options(holder.clientWidth), data, holder);
    } else if (next.data !== this.drawn.data) {
      this.plot?.setData(data);
    }
    this.drawn = next;
  }

  private format(value: number): string {
    return this.percent ? `${(100 * value).toFixed(1)}%` : value.toFixed(3);
  }

  private options(width: number): uPlot.Options {
    const colour = (name: string) => (): string => getComputedStyle(this).getPropertyValue(name);
    const axis = { stroke: colour("--muted"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
    const wholeSteps = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((power) => [power, 2 * power, 5 * power]);
    return {
      width,
      height: HEIGHT,
      cursor: { drag: { x: false }, y: false },
      scales: {
        x: { time: false, range: (_, __, last) => [0, Math.max(1, this.end ?? 0, last ?? 0)] },
        y: { range: (_, __, top) => [0, this.percent ? 1 : 1.05 * (top || 2.5)] },
      },
      axes: [
        { ...axis, incrs: wholeSteps, label: this.unit, labelSize: 16, size: 28, labelFont: "12px system-ui" },
        {
          ...axis,
          size: 48,
          values: (_, ticks) => ticks.map((tick) => (this.percent ? `${Math.round(100 * tick)}%` : tick)),
        },
      ],
      series: [
        { label: this.unit, value: legendValue(String) },
        ...this.series.map(({ label, colour: name }): uPlot.Series => {
          const value = legendValue((y) => this.format(y));
          return { label, stroke: colour(name), width: 2, spanGaps: true, value };
        }),
      ],
    };
  }
}

customElements.define("shoal-chart", Chart);
