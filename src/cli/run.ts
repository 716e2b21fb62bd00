import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { InputError, messageOf } from "../core/errors.ts";
import type { DoneEvent, Emit } from "../core/events.ts";
import { formatPercent } from "../core/format.ts";
import type { Inputs } from "../experiment/inputs.ts";
import type { Command } from "../experiment/option.ts";
import { flagOf, type Options } from "../experiment/options.ts";
import { type Experiment, resolveExperiment } from "../experiment/resolve.ts";
import { type Outcome, runExperiment } from "../experiment/runner.ts";
import { builtIn } from "../federated/registry.ts";
import { denoPlatform } from "../platform/deno.ts";
import { diskSource, requireDiskFile, requireWritable, writeAtomically } from "../platform/deno-files.ts";
import { Chromium } from "./chromium.ts";
import type { CliFlags } from "./flags.ts";
import { watchInterrupts } from "./interrupts.ts";
import { printError } from "./output.ts";
import type { Invocation } from "./parse.ts";
import { namedFolder, RunFolder } from "./run-folder.ts";

const MISSED_ACCURACY = 3;

async function findInputs({ data, init, kernelsFrom, partitionFile, algorithm }: Options): Promise<Inputs> {
  const file = (path?: string) => (path ? requireDiskFile(path) : undefined);
  const module = builtIn(algorithm) ? undefined : await file(algorithm);
  return {
    data: data ? await diskSource(data) : undefined,
    init: await file(init),
    kernelsFrom: await file(kernelsFrom),
    partitionFile: await file(partitionFile),
    algorithmUrl: module && pathToFileURL(module.path).href,
  };
}

/** Tries every path, so that one which fails does not cost the others. */
async function storeWeights(outcome: Outcome, paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  const bytes = await outcome.safetensors();
  const writes = paths.map((path) => writeAtomically(path, bytes));
  await Promise.allSettled(writes);
  await Promise.all(writes);
}

function judge({ accuracy }: DoneEvent, minAccuracy?: number): number {
  if (minAccuracy === undefined || (accuracy !== undefined && accuracy >= minAccuracy)) return 0;
  const result =
    accuracy === undefined ? "The run ended before any evaluation" : `The accuracy is ${formatPercent(accuracy)}`;
  printError(`error: ${result}, and --min-accuracy asks for ${formatPercent(minAccuracy)}.`);
  return MISSED_ACCURACY;
}

function withoutOutputs({ warnings }: Experiment, flags: CliFlags): CliFlags {
  const { save, out, modelDir, minAccuracy, ...rest } = flags;
  for (const [name, value] of Object.entries({ save, out, modelDir, minAccuracy })) {
    if (value !== undefined) warnings.push(`${flagOf(name)} has no effect, because --dry-run is set.`);
  }
  return rest;
}

/** The commands that run an experiment. Returns the exit code. */
export async function runCommand(command: Command, invocation: Invocation, report: Emit): Promise<number> {
  const experiment = resolveExperiment({ command, preset: invocation.flags.preset, given: invocation.given });
  const inputs = await findInputs(experiment.options);
  const { dryRun, spid } = experiment.options;
  const flags = dryRun ? withoutOutputs(experiment, invocation.flags) : invocation.flags;
  const out = dryRun ? undefined : (flags.out ?? (await namedFolder(spid, flags.modelDir)));
  if (flags.out && flags.modelDir) experiment.warnings.push("--model-dir has no effect, because --out is set.");
  const folder = out ? await RunFolder.claim(out) : undefined;
  if (out && !flags.out && !flags.json) printError(`The run's folder is ${out}`);
  for (const path of [flags.save, flags.savePartition]) if (path) await requireWritable(path);
  const written = [flags.save, flags.savePartition, ...(folder?.paths ?? [])].flatMap((path) =>
    path ? resolve(path) : [],
  );
  const clash = written.find((path, index) => written.indexOf(path) < index);
  if (clash)
    throw new InputError(`Two of --save, --save-partition and --out would write ${clash}. Give each its own path.`);
  const emit: Emit = (event) => {
    folder?.add(event);
    report(event);
  };

  const signal = watchInterrupts("Stopping. Press Ctrl-C again to quit without saving.");
  const chromium = flags.runtime === "chromium" ? new Chromium() : undefined;
  try {
    await chromium?.open(emit);
    const context = { platform: denoPlatform, inputs, emit, signal };
    const outcome = await (chromium ? chromium.run(experiment, context) : runExperiment(experiment, context));
    const paths = command === "benchmark" ? [] : [flags.save, folder?.weightsPath].filter((path) => path !== undefined);
    const { reason, rounds, steps } = outcome.done;
    if (reason === "completed" || rounds || steps) await storeWeights(outcome, paths);
    else if (paths.length > 0) emit({ event: "warning", message: "Nothing was trained, so no weights were written." });
    if (flags.savePartition) await writeAtomically(flags.savePartition, new TextEncoder().encode(outcome.partition));
    await folder?.finish(outcome.done);
    report(outcome.done);
    return signal.aborted ? signal.reason : judge(outcome.done, flags.minAccuracy);
  } catch (error) {
    await folder?.finish({ event: "error", message: messageOf(error) }).catch(() => {});
    throw error;
  } finally {
    await chromium?.close();
  }
}
