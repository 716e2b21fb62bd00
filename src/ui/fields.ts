import { html, nothing, type TemplateResult } from "lit";
import { live } from "lit/directives/live.js";
import { flagOf, OPTIONS, type OptionName } from "../experiment/options.ts";

export interface Field {
  name: OptionName;
  value: unknown;
  onValue(value: string | boolean): void;
  onFiles(files: File[]): void;
}

function control({ name, value, onValue, onFiles }: Field): TemplateResult {
  const { kind, choices = [] } = OPTIONS[name].type;
  const changed = ({ target }: { target: HTMLInputElement }): void => {
    if (kind === "path") onFiles([...(target.files ?? [])]);
    else onValue(kind === "boolean" ? target.checked : target.value);
  };
  const help = `${name}-help`;
  if (kind === "path") {
    return html`<input id=${name} aria-describedby=${help} type="file" ?multiple=${name === "data"} @change=${changed} />`;
  }
  if (kind === "boolean") {
    return html`<input id=${name} aria-describedby=${help} type="checkbox" .checked=${live(value)} @change=${changed} />`;
  }
  const text = String(value ?? "");
  if (choices.length === 0) {
    return html`<input id=${name} aria-describedby=${help} inputmode="decimal" .value=${live(text)} @input=${changed} />`;
  }
  const all = [...new Set([...(OPTIONS[name].default === undefined ? [""] : []), ...choices, text])];
  return html`<select id=${name} aria-describedby=${help} @change=${changed}>
    ${all.map((choice) => html`<option value=${choice} .selected=${live(choice === text)}>${choice || "any"}</option>`)}
  </select>`;
}

/** One option of the table, as a labelled control. */
export function fieldView(field: Field, { explained = true } = {}): TemplateResult {
  const { label, help, type } = OPTIONS[field.name];
  return html`<div class="field" data-kind=${type.kind} title=${explained ? nothing : help}>
    <label for=${field.name}>${label}</label>${control(field)}
    <small id="${field.name}-help" ?hidden=${!explained}>${help}</small>
  </div>`;
}

/** The page has labels where the command line has flags. */
export function inPageTerms(message: string): string {
  const labels = new Map(Object.entries(OPTIONS).map(([name, { label }]) => [flagOf(name), label]));
  return message.replace(/(?<![\w-])--[a-z-]+/g, (flag) => (labels.has(flag) ? `“${labels.get(flag)}”` : flag));
}
