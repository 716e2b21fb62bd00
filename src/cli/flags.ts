// The flags of each command: the experiment's options, and those that only the command line has.

import { boolean, choice, integer, keyOf, number, path, text } from "../experiment/option-types.ts";
import { COMMAND_DEFAULTS, type Command, groupsFor, OPTIONS, type Option } from "../experiment/options.ts";
import { PRESETS } from "../experiment/presets.ts";

export type Flag = Pick<Option, "type" | "help"> & { default?: unknown };

export const CLI_FLAGS = {
  preset: { type: keyOf(PRESETS), help: "A named set of options. Flags override it." },
  runtime: {
    type: choice(["deno", "chromium"]),
    default: "deno",
    help: "Run under Deno, or in the page in headless Chromium.",
  },
  save: { type: path, help: "Write the weights to this safetensors file." },
  out: { type: path, help: "Write run.json, events.jsonl and the weights to this folder, which must not hold a run." },
  minAccuracy: {
    type: number("from 0 to 1", (value) => value >= 0 && value <= 1),
    help: "Exit with 3 if the last evaluation's accuracy, as a fraction, is below this.",
  },
  json: { type: boolean, default: false, help: "Print one JSON object a line." },
  stack: { type: boolean, default: false, help: "Show where an error came from." },
  noCuda: { type: boolean, default: false, help: "Horovod's name for --adapter software." },
  port: {
    type: integer(0, 65535),
    default: 8080,
    help: "With 0, any free port. Unset, the first free one from the default.",
  },
  host: {
    type: text("an address"),
    default: "127.0.0.1",
    help: "Browsers run the page over plain HTTP only on loopback.",
  },
} satisfies Record<string, Flag>;

export type CliFlags = {
  [Name in keyof typeof CLI_FLAGS]?: (typeof CLI_FLAGS)[Name]["type"] extends {
    schema: { "~types"?: { output: infer T } };
  }
    ? T
    : never;
};

export interface FlagGroup {
  title: string;
  flags: Record<string, Flag>;
}

export interface CommandSpec {
  summary: string;
  argument?: string;
  groups: FlagGroup[];
}

function own(...names: (keyof typeof CLI_FLAGS)[]): FlagGroup {
  return { title: "Command line", flags: Object.fromEntries(names.map((name) => [name, CLI_FLAGS[name]])) };
}

function experimentGroups(command: Command): FlagGroup[] {
  return groupsFor(command).map(({ title, names }) => {
    const flags = names.map((name) => [
      name,
      { ...OPTIONS[name], default: COMMAND_DEFAULTS[command][name] ?? OPTIONS[name].default },
    ]);
    return { title, flags: Object.fromEntries(flags) };
  });
}

const training = own("preset", "runtime", "save", "out", "minAccuracy", "json", "stack");

export const COMMAND_SPECS = {
  serve: { summary: "Serve the page on loopback, cross-origin isolated.", groups: [own("port", "host", "stack")] },
  federate: { summary: "Run a federated experiment.", groups: [...experimentGroups("federate"), training] },
  train: {
    summary: "Train on one rank, or data-parallel on several.",
    groups: [...experimentGroups("train"), training],
  },
  benchmark: {
    summary: "Measure training throughput on random images.",
    groups: [...experimentGroups("benchmark"), own("preset", "runtime", "noCuda", "out", "json", "stack")],
  },
  tune: {
    summary: "Time kernels for each layer of a model, and remember the fastest for this adapter.",
    groups: [...experimentGroups("tune"), own("preset", "runtime", "json", "stack")],
  },
  inspect: {
    summary: "Say what a dataset or a safetensors file holds.",
    argument: "path",
    groups: [{ title: "Data", flags: { dataset: OPTIONS.dataset } }, own("json", "stack")],
  },
  devices: { summary: "List the WebGPU adapters and their limits.", groups: [own("runtime", "json", "stack")] },
} satisfies Record<string, CommandSpec>;

export type CliCommand = keyof typeof COMMAND_SPECS;

/** Other names for flags. */
export const ALIASES = new Map([
  ["--model", "--arch"],
  ["--is-amp", "--amp"],
]);
