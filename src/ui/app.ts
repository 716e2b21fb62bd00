import { html, nothing, type TemplateResult } from "lit";
import { messageOf } from "../core/errors.ts";
import type { AdapterSummary } from "../core/events.ts";
import { formatAdapter } from "../core/format.ts";
import type { RunRecord } from "../experiment/run-record.ts";
import { findAdapter, summarizeAdapter } from "../gpu/adapter.ts";
import { browserPlatform } from "../platform/browser.ts";
import { findShortcomings, type Shortcoming } from "../platform/browser-support.ts";
import { RunStore } from "../platform/run-store.ts";
import { download, ShoalElement } from "./element.ts";
import { historyView } from "./history.ts";
import "./options-form.ts";
import type { Submission } from "./options-form.ts";
import { offerDriver } from "./page-driver.ts";
import { RunController } from "./run-controller.ts";
import { runView } from "./run-view.ts";

class App extends ShoalElement {
  private readonly controller = new RunController(this);
  private readonly store = new RunStore();
  private shortcomings: Shortcoming[] = [];
  private adapter?: AdapterSummary;
  private runs: RunRecord[] = [];
  /** A stored run that is shown in place of the latest. */
  private chosen?: RunRecord;
  private storageProblem?: string;

  override connectedCallback(): void {
    super.connectedCallback();
    offerDriver(this.controller);
    addEventListener("beforeunload", (event) => this.controller.running && event.preventDefault());
    this.findSupport();
    this.changeHistory(async () => {});
  }

  override render(): TemplateResult {
    const { controller } = this;
    const shown = this.chosen ?? controller.record;
    const history = { show: (run: RunRecord) => this.show(run), remove: (run: RunRecord) => this.forget(run) };
    return html`<header class="masthead">
        <h1><img src="./icon.svg" alt="" />Shoal</h1>
        <p>Train one neural network across many clients, here in your browser.</p>
        <p id="adapter">${this.adapter ? `Adapter: ${formatAdapter(this.adapter)}` : ""}</p>
      </header>
      <shoal-options-form
        ?running=${controller.running}
        ?stopping=${controller.stopping}
        ?blocked=${this.shortcomings.length > 0}
        @run=${({ detail }: CustomEvent<Submission>) => this.run(detail)}
        @stop=${() => controller.stop()}
      ></shoal-options-form>
      <main>
        ${this.shortcomings.map(({ missing, remedy }) => html`<p class="problem" role="alert"><b>${missing}</b> ${remedy}</p>`)}
        ${shown ? runView(shown, this.chosen ? undefined : controller.progress, this.actions(shown)) : this.welcome()}
        ${this.storageProblem ? html`<p class="notice" role="alert">${this.storageProblem}</p>` : nothing}
        ${historyView(this.runs, shown?.id, history)}
      </main>`;
  }

  private welcome(): TemplateResult {
    return html`<section class="panel welcome">
      <h2>Press Run to watch ten clients train one model</h2>
      <ol>
        <li><b>Share out the data.</b> Each client gets some of 6,000 pictures of clothes, in its own mix of classes.</li>
        <li><b>Train apart.</b> In every round, each client trains a copy of a small ResNet on its own pictures.</li>
        <li><b>Average.</b> The server averages the copies, and tests the result on 1,000 pictures that no client has.</li>
      </ol>
      <p class="hint">
        The pictures are from Fashion-MNIST, © 2017 Zalando SE (<a href="./fashion-mnist/LICENSE.txt">MIT licence</a>).
        Nothing leaves this computer.
      </p>
    </section>`;
  }

  private actions(shown: RunRecord): TemplateResult {
    const { record, outcome, running } = this.controller;
    const saveWeights = async (): Promise<void> =>
      outcome && download("model.safetensors", await outcome.safetensors());
    if (running)
      return this.chosen ? html`<button @click=${() => this.show(record)}>Back to the live run</button>` : html``;
    const partition = shown.id === record?.id ? outcome?.partition : undefined;
    return html`${partition ? html`<button @click=${() => download("partition.json", partition)}>Save partition</button>` : nothing}
      <button @click=${() => download("run.json", JSON.stringify(shown))}>Save record</button>
      ${outcome?.done.accuracy !== undefined && shown.id === record?.id ? html`<button @click=${saveWeights}>Save weights</button>` : nothing}`;
  }

  private async findSupport(): Promise<void> {
    this.shortcomings = await findShortcomings();
    this.adapter = await findAdapter("high-performance").then(summarizeAdapter, () => undefined);
    this.requestUpdate();
  }

  private async run({ experiment, inputs }: Submission): Promise<void> {
    this.chosen = undefined;
    // The record holds the message of a failure, and the view shows it.
    await this.controller.start(experiment, inputs, browserPlatform()).catch(() => {});
    const { record } = this.controller;
    if (record?.events.some(({ event }) => event === "model")) await this.changeHistory(() => this.store.save(record));
  }

  private show(run?: RunRecord): void {
    this.chosen = run?.id === this.controller.record?.id ? undefined : run;
    this.requestUpdate();
    scrollTo({ top: 0 });
  }

  private forget({ id }: RunRecord): void {
    if (!confirm("Delete this run from the history?")) return;
    if (this.chosen?.id === id) this.chosen = undefined;
    this.changeHistory(() => this.store.remove(id));
  }

  private async changeHistory(change: () => Promise<void>): Promise<void> {
    try {
      await change();
      const { runs, unreadable } = await this.store.list();
      this.runs = runs;
      this.storageProblem =
        unreadable > 0 ? `${unreadable} of the stored runs need a newer Shoal, and are not listed.` : undefined;
    } catch (error) {
      this.storageProblem = `This browser cannot store runs (${messageOf(error)}). Use “Save record” to keep one.`;
    }
    this.requestUpdate();
  }
}

customElements.define("shoal-app", App);
