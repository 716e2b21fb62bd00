import * as v from "valibot";
import { InputError } from "../core/errors.ts";
import { builtIn } from "../federated/registry.ts";
import { findModel } from "../models/registry.ts";
import { algorithms } from "./federated-options.ts";
import type { Command } from "./option.ts";
import type { OptionType } from "./option-types.ts";
import { COMMAND_DEFAULTS, flagOf, namesFor, OPTIONS, type OptionName, type Options } from "./options.ts";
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
  const is = (name: OptionName): string => `${flagOf(name)} is ${options[name] ?? "not set"}`;
  const algorithm = builtIn(options.algorithm);
  const unread = algorithm
    ? Object.keys(algorithms).filter((name) => !algorithm.reads?.some((read) => read === name))
    : [];
  const rules: [applies: boolean, names: string[], reason: string][] = [
    [!["dirichlet", "quantity"].includes(options.partition), ["alpha"], is("partition")],
    [options.partition !== "shards", ["shardsPerClient"], is("partition")],
    [options.partition !== "classes", ["classesPerClient"], is("partition")],
    [
      options.partitionFile !== undefined,
      ["clients", "partition", "alpha", "shardsPerClient", "classesPerClient"],
      "--partition-file is set",
    ],
    [true, [...unread, ...(algorithm?.ignores ?? [])], is("algorithm")],
    [!Number(options.stragglers), ["slowdown"], is("stragglers")],
    [options.attack === "nan", ["attackScale"], is("attack")],
    [!Number(options.attackers), ["attack", "attackScale"], is("attackers")],
    [options.dpClip === undefined, ["dpNoise", "dpDelta"], is("dpClip")],
    [options.compression !== "top-k", ["topK"], is("compression")],
    [options.arch === "lenet", ["norm"], "lenet has no such layers"],
    [options.optimizer !== "sgd", ["momentum", "nesterov"], is("optimizer")],
    [options.steps !== undefined, ["epochs"], "--steps is set"],
    [options.kernelsFrom !== undefined, ["kernels"], "--kernels-from is set"],
    [(options.data ?? options.dataset) !== undefined, ["imageSize"], "the data has a size of its own"],
  ];
  return Object.fromEntries(
    rules.flatMap(([applies, names, reason]) => (applies ? names.map((name) => [name, reason]) : [])),
  );
}

/** Later sources win: the table's defaults, the command's, those that follow from other options, the preset, and what was given. */
export function mergeOptions({ command, preset }: Request, given: Partial<Options>): Options {
  const defaults = Object.fromEntries(
    Object.entries(OPTIONS).map(([name, option]) => [name, option.default]),
  ) as Options;
  const fromPreset = Object.entries(preset ? PRESETS[preset].options : {});
  const applicable = Object.fromEntries(fromPreset.filter(([name]) => namesFor(command).includes(name as OptionName)));
  const chosen: Partial<Options> = { ...applicable, ...given };
  const implied: Partial<Options> = {
    ...builtIn(chosen.algorithm ?? defaults.algorithm)?.defaults,
    ...((chosen.optimizer ?? "sgd") !== "sgd" && { lr: ADAM_LR }),
    ...(chosen.dpClip !== undefined && { norm: "group" }),
    byzantine: chosen.attackers ?? defaults.attackers,
  };
  return { ...defaults, ...COMMAND_DEFAULTS[command], ...implied, ...chosen };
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
  if (builtIn(options.algorithm)?.needsSgd && options.optimizer !== "sgd") {
    throw new InputError(
      `${options.algorithm} reads a client's gradients from its steps, so it needs --optimizer sgd.`,
    );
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
