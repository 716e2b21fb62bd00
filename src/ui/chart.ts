import { html, type TemplateResult } from "lit";
import { property } from "lit/decorators.js";
import type uPlot from "uplot";
import { formatPercent } from "../core/format.ts";
import { ShoalElement } from "./element.ts";
import type { Point } from "./run-summary.ts";

export interface Series {
  label: string;
  /** The colour is the name of a CSS custom property. */
  colour: string;
  points: Point[];
  dash?: number[];
  /** A band gives the least and the greatest value at each point. */
  band?: [Point[], Point[]];
}

const DARK = matchMedia("(prefers-color-scheme: dark)");
const [HEIGHT, MIN_HEIGHT] = [220, 100];

/** The axes' text grows with the page's, as in projector mode. */
const axisFontSize = (): number =>
  Math.round(0.8 * Number.parseFloat(getComputedStyle(document.documentElement).fontSize));

/** Three decimals would show nothing of it. */
const isTiny = (value: number): boolean => value !== 0 && Math.abs(value) < 0.001;

/** The y axis includes zero. Only a strategy's own metrics can fall below that. */
function rangeOf(bottom: number, top: number): [number, number] {
  return bottom < 0 ? [1.05 * bottom, 1.05 * Math.max(0, top)] : [0, 1.05 * (top || 2.5)];
}

/** Returns the value under the pointer, or else the latest one. */
function legendValue(format: (value: number) => string): Exclude<uPlot.Series.Value, string> {
  return (plot, pointed, series, index) => {
    const value = index === null ? Array.from(plot.data[series] ?? []).findLast((y) => y != null) : pointed;
    return value == null ? "–" : format(value);
  };
}

export class Chart extends ShoalElement {
  @property() declare heading: string;
  /** This names what the x axis counts. */
  @property() declare unit: string;
  @property({ type: Boolean }) declare percent: boolean;
  /** The x axis ends here, if the run's length is known. */
  @property() declare end?: number;
  @property({ attribute: false }) declare series: Series[];
  @property() declare height?: number;
  /** The chart takes the height that it is given, with its legend. */
  @property({ type: Boolean }) declare fills: boolean;

  /** The first screen has no chart, so uPlot loads with the first one. */
  private readonly loaded = import("uplot").then((module) => {
    this.Plot = module.default;
    this.requestUpdate();
  });
  private Plot?: typeof uPlot;
  private plot?: uPlot;
  private drawn = { layout: "", data: "" };
  private readonly redraw = (): void => this.requestUpdate();
  private readonly observer = new ResizeObserver(this.redraw);

  override connectedCallback(): void {
    super.connectedCallback();
    this.observer.observe(this);
    DARK.addEventListener("change", this.redraw);
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.observer.disconnect();
    DARK.removeEventListener("change", this.redraw);
    this.plot?.destroy();
    this.drawn = { layout: "", data: "" };
  }

  override render(): TemplateResult {
    const latest = this.series.flatMap(({ label, points }) =>
      points.slice(-1).map(([, y]) => `${label} ${this.format(y)}`),
    );
    return html`<h3>${this.heading}</h3><div class="plot" style="min-height:${this.fills ? 0 : (this.height ?? HEIGHT)}px" role="img" aria-label="${this.heading}: ${latest.join(", ")}"></div>`;
  }

  protected override updated(): void {
    const holder = this.querySelector<HTMLElement>(".plot");
    if (!holder || !this.Plot) return;
    const data = this.Plot.join(this.lines.map((points) => [points.map(([x]) => x), points.map(([, y]) => y)]));
    // Progress re-renders the page several times a second, so the canvas is redrawn only if its data has changed.
    const next = {
      layout: JSON.stringify([
        this.unit,
        this.end,
        holder.clientWidth,
        DARK.matches,
        axisFontSize(),
        this.lines.length,
        this.series.map(({ label }) => label),
      ]),
      data: this.lines.map((points) => `${points.length} ${points.at(-1)}`).join(),
    };
    if (next.layout !== this.drawn.layout) {
      this.plot?.destroy();
      this.plot = new this.Plot(this.options(holder.clientWidth), data, holder);
    } else if (next.data !== this.drawn.data) {
      this.plot?.setData(data);
    }
    this.drawn = next;
    // uPlot fills in its legend a moment later, and the legend may then take another line.
    if (this.fills) queueMicrotask(() => this.fit(holder));
  }

  private fit(holder: HTMLElement): void {
    const legend = this.querySelector<HTMLElement>(".u-legend")?.offsetHeight ?? 0;
    const height = Math.max(MIN_HEIGHT, holder.clientHeight - legend);
    if (height !== this.plot?.height) this.plot?.setSize({ width: holder.clientWidth, height });
  }

  /** Draws the chart as a PNG, with its heading and its legend. */
  async image(): Promise<Blob | null> {
    await this.loaded;
    await this.updateComplete;
    const source = this.querySelector("canvas");
    const scale = devicePixelRatio;
    const [top, line] = [32 * scale, 20 * scale];
    const canvas = Object.assign(document.createElement("canvas"), {
      width: source?.width,
      height: top + (source?.height ?? 0) + line * (this.series.length + 0.5),
    });
    const context = canvas.getContext("2d");
    if (!source || !context) return null;
    const fill = (colour: string): void => {
      context.fillStyle = getComputedStyle(this).getPropertyValue(colour);
    };
    fill("--panel");
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.drawImage(source, 0, top);
    context.font = `${14 * scale}px system-ui`;
    fill("--text");
    context.fillText(this.heading, line, line);
    this.series.forEach(({ label, colour }, index) => {
      fill(colour);
      context.fillText(`▬ ${label}`, line, top + source.height + line * (index + 0.8));
    });
    return new Promise((resolve) => canvas.toBlob(resolve));
  }

  /** The plot holds the series first, and then the edges of their bands. */
  private get lines(): Point[][] {
    return [...this.series.map(({ points }) => points), ...this.series.flatMap(({ band }) => band ?? [])];
  }

  private format(value: number): string {
    if (this.percent) return formatPercent(value);
    return isTiny(value) ? value.toExponential(2) : value.toFixed(3);
  }

  private formatTick(tick: number): string | number {
    if (this.percent) return `${Math.round(100 * tick)}%`;
    return isTiny(tick) ? tick.toExponential() : tick;
  }

  private options(width: number): uPlot.Options {
    const colour = (name: string) => (): string => getComputedStyle(this).getPropertyValue(name);
    const em = axisFontSize();
    const font = `${em}px system-ui`;
    const axis = {
      font,
      stroke: colour("--muted"),
      grid: { stroke: colour("--line"), width: 1 },
      ticks: { show: false },
    };
    const banded = this.series.filter(({ band }) => band);
    const edge = { class: "edge", width: 0, stroke: "transparent", spanGaps: true, points: { show: false } };
    const position = legendValue((x) => String(Number(x.toPrecision(6))));
    // Lines that end at different places have no one position for their latest values.
    const endTogether = (): boolean => new Set(this.series.flatMap(({ points }) => points.at(-1)?.[0] ?? [])).size <= 1;
    const wholeSteps = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((power) => [power, 2 * power, 5 * power]);
    return {
      width,
      height: this.height ?? HEIGHT,
      cursor: { drag: { x: false }, y: false },
      scales: {
        x: { time: false, range: ({ data: [xs] }) => [0, Math.max(1, this.end ?? 0, xs[xs.length - 1] ?? 0)] },
        y: { range: (_, bottom, top) => (this.percent ? [0, 1] : rangeOf(bottom, top)) },
      },
      axes: [
        { ...axis, incrs: wholeSteps, label: this.unit, labelSize: em + 4, size: em + 12, labelFont: font },
        {
          ...axis,
          size: 4 * em,
          values: (_, ticks) => ticks.map((tick) => this.formatTick(tick)),
        },
      ],
      series: [
        {
          label: this.unit,
          value: (plot, x, series, index) =>
            index === null && !endTogether() ? "latest" : position(plot, x, series, index),
        },
        ...this.series.map(({ label, colour: name, dash }): uPlot.Series => {
          const value = legendValue((y) => this.format(y));
          return { label, stroke: colour(name), width: 2, dash, spanGaps: true, value };
        }),
        ...banded.flatMap(() => [edge, edge]),
      ],
      bands: banded.map(({ colour: name }, index): uPlot.Band => {
        const least = 1 + this.series.length + 2 * index;
        return { series: [least + 1, least], fill: () => `${colour(name)()}33` };
      }),
    };
  }
}

customElements.define("shoal-chart", Chart);
