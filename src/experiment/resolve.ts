import * as v from "valibot";
import { InputError } from "../core/errors.ts";
import { findModel } from "../models/registry.ts";
import type { OptionType } from "./option-types.ts";
import { COMMAND_DEFAULTS, type Command, flagOf, namesFor, OPTIONS, type OptionName, type Options } from "./options.ts";
import { PRESETS, type PresetName } from "./presets.ts";

/** What the user asked for, before it is checked. */
export interface Request {
  command: Command;
  preset?: PresetName;
  given: Record<string, unknown>;
}

export interface Experiment {
  command: Command;
  options: Options;
  warnings: string[];
}

const ADAM_LR = 0.001;

export function parseValue<T>(name: string, type: OptionType<T>, value: unknown): T {
  const parsed = v.safeParse(type.schema, value);
  if (!parsed.success) throw new InputError(`${flagOf(name)} must be ${type.expects}, not ${JSON.stringify(value)}.`);
  return parsed.output;
}

/** The options that have no effect, given the others, each with the reason. */
export function idleOptions(options: Options): Partial<Record<OptionName, string>> {
  const withOptimizer = `--optimizer is ${options.optimizer}`;
  return {
    ...(options.partition !== "dirichlet" && { alpha: `--partition is ${options.partition}` }),
    ...(options.optimizer !== "sgd" && { momentum: withOptimizer, nesterov: withOptimizer }),
    ...(options.steps !== undefined && { epochs: "--steps is set" }),
    ...(options.kernelsFrom !== undefined && { kernels: "--kernels-from is set" }),
    ...((options.data ?? options.dataset) !== undefined && { imageSize: "the data has a size of its own" }),
  };
}

/** Later sources win: the table's defaults, the command's, the optimizer's, the preset, and what was given. */
export function mergeOptions({ command, preset }: Request, given: Partial<Options>): Options {
  const defaults = Object.fromEntries(
    Object.entries(OPTIONS).map(([name, option]) => [name, option.default]),
  ) as Options;
  const fromPreset = Object.entries(preset ? PRESETS[preset].options : {});
  const applicable = Object.fromEntries(fromPreset.filter(([name]) => namesFor(command).includes(name as OptionName)));
  const forOptimizer = (given.optimizer ?? "sgd") === "sgd" ? {} : { lr: ADAM_LR };
  return { ...defaults, ...COMMAND_DEFAULTS[command], ...forOptimizer, ...applicable, ...given };
}

function parseGiven({ command, given }: Request): Partial<Options> {
  const entries = Object.entries(given).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    entries.map(([name, value]) => {
      const known = namesFor(command).find((option) => option === name);
      if (!known) throw new InputError(`${command} has no option ${flagOf(name)}.`);
      return [name, parseValue<unknown>(name, OPTIONS[known].type, value)];
    }),
  );
}

/** Checks a request, once, and fills in all that it leaves out. */
export function resolveExperiment(request: Request): Experiment {
  const given = parseGiven(request);
  const options = mergeOptions(request, given);
  findModel(options.arch);
  if (given.epochs !== undefined && given.steps !== undefined)
    throw new InputError("Give --epochs or --steps, not both.");
  if (options.optimizer === "sgd" && options.nesterov && options.momentum === 0) {
    throw new InputError("--nesterov needs a --momentum above 0.");
  }
  const warnings = Object.entries(idleOptions(options))
    .filter(([name]) => given[name as OptionName])
    .map(([name, reason]) => `${flagOf(name)} has no effect, because ${reason}.`);
  if (request.command !== "tune" && options.dataset === "fashion-mnist" && !options.data) {
    warnings.push("Without --data, fashion-mnist is the embedded sample: a tenth of the dataset.");
  }
  return { command: request.command, options, warnings };
}

/** The options that belong to the experiment's command. */
export function ownOptions({ command, options }: Pick<Experiment, "command" | "options">): Partial<Options> {
  const idle = idleOptions(options);
  return Object.fromEntries(namesFor(command).flatMap((name) => (name in idle ? [] : [[name, options[name]]])));
}
