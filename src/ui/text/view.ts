import { html, nothing, type TemplateResult } from "lit";
import { property, state } from "lit/decorators.js";
import { live } from "lit/directives/live.js";
import { messageOf } from "../../core/errors.ts";
import { eventsOf } from "../../core/events.ts";
import { inMemory, type Source, type SourceFile } from "../../core/files.ts";
import { formatMilestone } from "../../core/format.ts";
import { chosenFile, sourceOf } from "../../platform/browser-files.ts";
import { statusView } from "../status.ts";
import "../chart.ts";
import { download, ShoalElement } from "../element.ts";
import { metricsView } from "../federation/metrics.ts";
import "../styles/text.css";
import { TextController } from "./controller.ts";
import { MANUAL } from "./manual.ts";
import { FIRST_FORM, formOf, furtherRunOf, modelTitle, newRunOf, recipeOf, type TextForm } from "./recipes.ts";
import { clientsView, lossView, samplesView } from "./results.ts";
import { settingsView } from "./settings.ts";

/** Trains a language model on the viewer's text. */
export class TextView extends ShoalElement {
  /** No run can start. */
  @property({ type: Boolean }) declare blocked: boolean;
  readonly controller = new TextController(this);
  private form = FIRST_FORM;
  @state() declare private files?: Source;

  override async connectedCallback(): Promise<void> {
    super.connectedCallback();
    await this.controller.loaded;
    const { text, events } = this.controller.kept;
    const [start] = this.form === FIRST_FORM ? eventsOf(events, "start") : [];
    this.edit({ ...(start && formOf(start.options)), text: this.form.text || text });
  }

  /** Trains on these files in place of the text that was typed. */
  useFiles(files: SourceFile[]): void {
    this.files = files.length > 0 ? sourceOf(files) : undefined;
  }

  override render(): TemplateResult {
    const { events, saved } = this.controller;
    const begun = events.some(({ event }) => event === "model");
    // A run that goes on gives its warnings again.
    const warnings = new Set(eventsOf(events, "warning").map(({ message }) => message));
    return html`<aside class="panel" aria-label="Controls for text">${this.controls()}</aside>
      <main>
        <section class="panel">
          <h2>Watch a model learn to write</h2>
          ${begun ? nothing : html`<p>A GPT-2 learns to guess what comes next in your text. Press Train, and its samples go from noise to words.</p>`}
          ${[...warnings].map((message) => html`<p class="notice">${message}</p>`)}
          ${this.status()} ${samplesView(events)}
        </section>
        <div class="beside">${begun ? [lossView(events), metricsView(events), clientsView(events)] : nothing} ${saved ? this.writer() : nothing}</div>
      </main>`;
  }

  private status(): unknown {
    const { events, running, run, problem } = this.controller;
    if (problem) return html`<p class="problem" role="alert">${problem}</p>`;
    return running || events.at(-1)?.event === "done"
      ? statusView(running ? [] : events, run.progress, "text-status")
      : nothing;
  }

  private edit(changes: Partial<TextForm>): void {
    this.form = { ...this.form, ...changes };
    this.requestUpdate();
  }

  private controls(): TemplateResult {
    const { controller, form, files, blocked } = this;
    const { running, saved, kept } = controller;
    const differs = saved && !files && kept.text !== "" && kept.text !== form.text;
    const type = ({ target }: { target: HTMLInputElement }) => this.edit({ text: target.value });
    const chooseFiles = ({ target }: { target: HTMLInputElement }) =>
      this.useFiles([...(target.files ?? [])].map(chosenFile));
    return html`<div class="transport">
        <button id="text-start" class="primary" ?disabled=${running || blocked} @click=${() => this.train(false)}>Train</button>
        <button id="text-continue" ?disabled=${running || blocked || !saved} @click=${() => this.train(true)}>Go on</button>
        <button id="text-stop" ?disabled=${!running} @click=${() => controller.run.stop()}>Stop</button>
      </div>
      ${saved && !running ? html`<p id="text-saved" class="hint">This browser has “${modelTitle(saved.title)}” after ${formatMilestone(saved)}.</p>` : nothing}
      ${differs && !running ? html`<button id="text-restore" class="link" @click=${() => this.edit({ text: kept.text })}>Bring back the text that it learnt from</button>` : nothing}
      <fieldset ?disabled=${running}>
        ${
          files
            ? html`<p id="text-files"><b>${files.name}</b> <button class="link" @click=${() => this.useFiles([])}>Type instead</button></p>`
            : html`<div class="field" data-kind="wide"><label for="text">Text</label>
              <textarea id="text" rows="9" aria-describedby="text-help" placeholder=${MANUAL.slice(0, 400)} .value=${live(form.text)} @input=${type}></textarea>
              <small id="text-help">Paste some, or drop files on the page. With none, it is Shoal's own manual.</small></div>
              <div class="field" data-kind="path"><label for="text-file">Or files</label><input id="text-file" type="file" multiple @change=${chooseFiles} /></div>`
        }
        ${settingsView(form, (changes) => this.edit(changes))}
      </fieldset>`;
  }

  private writer(): TemplateResult {
    const { controller, form } = this;
    const busy = controller.running || this.blocked;
    const write = (event: Event): void => {
      event.preventDefault();
      controller.write({ prefix: form.prefix, length: 2 * recipeOf(controller.saved?.title ?? "").both.sampleLength });
    };
    const save = () =>
      controller.zipped().then(
        (zip) => download("model.zip", zip),
        (error) => {
          controller.problem = messageOf(error);
          this.requestUpdate();
        },
      );
    return html`<form class="panel" @submit=${write}>
      <div class="field" data-kind="wide"><label for="prefix">Begin a text, and let the model go on</label>
        <input id="prefix" .value=${live(form.prefix)} @input=${({ target }: { target: HTMLInputElement }) => this.edit({ prefix: target.value })} /></div>
      <div class="actions"><button id="text-write" ?disabled=${busy}>Write</button><button id="text-save" type="button" ?disabled=${controller.running} @click=${save}>Save the model</button></div>
      ${controller.written === undefined ? nothing : html`<pre id="written">${controller.written}</pre>`}
    </form>`;
  }

  private train(continues: boolean): void {
    const { form, files } = this;
    this.controller.train(continues, (saved, kept) => {
      const question = continues
        ? kept.files !== "" &&
          !files &&
          `The model learnt from ${kept.files}, which you can drop here again. Go on without it?`
        : saved &&
          `Start a new model? It will replace “${modelTitle(saved.title)}”, which is at ${formatMilestone(saved)}.`;
      if (question && !confirm(question)) return undefined;
      const [name, text] = form.text.trim() ? ["Your text", form.text] : ["Shoal's manual", MANUAL];
      return {
        given: continues && saved ? furtherRunOf(form, saved) : newRunOf(form),
        corpus: files ?? { name, files: [inMemory(name, new TextEncoder().encode(text))] },
        text: form.text,
        files: files?.name ?? "",
      };
    });
  }
}

customElements.define("shoal-text", TextView);
