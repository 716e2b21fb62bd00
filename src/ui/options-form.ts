import { html, nothing, type TemplateResult } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { repeat } from "lit/directives/repeat.js";
import { messageOf } from "../core/errors.ts";
import type { Inputs } from "../experiment/inputs.ts";
import { groupsFor, namesFor, OPTIONS, type OptionName, type Options } from "../experiment/options.ts";
import { PRESETS, type PresetName } from "../experiment/presets.ts";
import { type Experiment, idleOptions, mergeOptions, type Request, resolveExperiment } from "../experiment/resolve.ts";
import { chosenFile } from "../platform/browser.ts";
import { ShoalElement } from "./element.ts";
import { fieldView, inPageTerms } from "./fields.ts";

export interface Submission {
  experiment: Experiment;
  inputs: Inputs;
}

/** In view. The others are behind "More options". */
const MAIN: OptionName[] = [
  "arch",
  "algorithm",
  "clients",
  "rounds",
  "partition",
  "alpha",
  "ranks",
  "epochs",
  "batchSize",
  "lr",
];

/** Sends "run", with a Submission, and "stop". */
class OptionsForm extends ShoalElement {
  static override properties = {
    running: { type: Boolean },
    stopping: { type: Boolean },
    blocked: { type: Boolean },
    preset: { state: true },
    edits: { state: true },
  };
  declare running: boolean;
  declare stopping: boolean;
  declare blocked: boolean;
  declare private preset: PresetName;
  /** As typed, so that a half-written number stays in its field. */
  declare private edits: Record<string, string | boolean>;
  private inputs: Inputs = {};

  constructor() {
    super();
    this.choosePreset("quick");
  }

  override render(): TemplateResult {
    const { problem, shown } = this.check();
    const idle = idleOptions(shown);
    const fields = (names: OptionName[], explained: boolean): unknown =>
      repeat(
        names.filter((name) => !(name in idle) && !OPTIONS[name].flagOnly),
        (name) => name,
        (name) => this.field(name, shown, explained),
      );
    const { command } = PRESETS[this.preset];
    const groups = groupsFor(command).filter(({ names }) => names.some((name) => !(name in idle)));
    const more = groups.map(({ title, names }) => {
      return html`<h4>${title}</h4>${fields(
        names.filter((name) => !MAIN.includes(name)),
        true,
      )}`;
    });
    return html`<form class="panel" @submit=${this.submit}>
      <fieldset ?disabled=${this.running}>${this.presetField()}</fieldset>
      <div class="buttons">
        <button id="start" class="primary" ?disabled=${this.running || this.blocked || Boolean(problem)}>Run</button>
        <button id="stop" type="button" ?disabled=${!this.running || this.stopping} @click=${() => this.announce("stop", null)}>
          ${this.stopping ? "Stopping…" : "Stop"}
        </button>
      </div>
      ${problem ? html`<p class="problem" role="alert">${problem}</p>` : nothing}
      ${keyed(
        this.preset,
        html`<fieldset ?disabled=${this.running}>
          ${fields(
            MAIN.filter((name) => namesFor(command).includes(name)),
            false,
          )}
          <details><summary>More options</summary>${more}</details>
          <button id="tune" type="button" class="link" ?disabled=${this.blocked || Boolean(problem)} @click=${this.tune}
            title="Times several kernels for each layer, and remembers the fastest in this browser.">
            Tune the kernels for this model
          </button>
        </fieldset>`,
      )}
    </form>`;
  }

  private presetField(): TemplateResult {
    const changed = ({ target }: { target: HTMLSelectElement }): void => this.choosePreset(target.value as PresetName);
    return html`<div class="field">
      <label for="preset">Preset</label>
      <select id="preset" @change=${changed}>${Object.keys(PRESETS).map((name) => html`<option>${name}</option>`)}</select>
      <small>${PRESETS[this.preset].title}.</small>
    </div>`;
  }

  private field(name: OptionName, shown: Options, explained: boolean): TemplateResult {
    const onValue = (value: string | boolean): void => {
      this.edits = { ...this.edits, [name]: value };
    };
    const onFiles = (chosen: File[]): void => {
      const files = chosen.map(chosenFile);
      const title = files.length === 1 ? files[0].path : `${files.length} files`;
      const source = files.length > 0 ? { name: title, files } : undefined;
      this.inputs = { ...this.inputs, [name]: name === "data" ? source : files[0] };
      onValue(files.length > 0 ? title : "");
    };
    return fieldView({ name, value: this.edits[name] ?? shown[name], onValue, onFiles }, { explained });
  }

  private choosePreset(preset: PresetName): void {
    [this.preset, this.edits, this.inputs] = [preset, {}, {}];
  }

  private check(): { shown: Options; experiment?: Experiment; problem?: string } {
    // An empty field unsets an option that can be unset, and is an error in any other.
    const filled = Object.entries(this.edits).filter(
      ([name, value]) => value !== "" || OPTIONS[name as OptionName].default !== undefined,
    );
    const request: Request = {
      command: PRESETS[this.preset].command,
      preset: this.preset,
      given: Object.fromEntries(filled),
    };
    const shown = mergeOptions(request, request.given);
    // A field that is hidden has no say.
    for (const name of Object.keys(idleOptions(shown))) delete request.given[name];
    try {
      return { shown, experiment: resolveExperiment(request) };
    } catch (error) {
      return { shown, problem: inPageTerms(messageOf(error)) };
    }
  }

  private tune(): void {
    const { experiment } = this.check();
    if (!experiment) return;
    const own = Object.fromEntries(namesFor("tune").map((name) => [name, experiment.options[name]]));
    // Without data, the tuner would take the size that the model was designed for, and a run takes the sample's.
    const given = { ...own, dataset: own.dataset ?? (this.inputs.data ? undefined : "fashion-mnist") };
    this.announce<Submission>("run", {
      experiment: resolveExperiment({ command: "tune", given }),
      inputs: { data: this.inputs.data },
    });
  }

  private submit(event: SubmitEvent): void {
    event.preventDefault();
    const { experiment } = this.check();
    if (experiment) this.announce<Submission>("run", { experiment, inputs: { ...this.inputs } });
  }
}

customElements.define("shoal-options-form", OptionsForm);
