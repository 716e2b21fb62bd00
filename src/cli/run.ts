import { pathToFileURL } from "node:url";
import { InputError, messageOf } from "../core/errors.ts";
import type { DoneEvent, Emit } from "../core/events.ts";
import { formatPercent } from "../core/format.ts";
import type { Inputs } from "../experiment/inputs.ts";
import type { Command } from "../experiment/option.ts";
import type { Options } from "../experiment/options.ts";
import { resolveExperiment } from "../experiment/resolve.ts";
import { runExperiment } from "../experiment/runner.ts";
import { builtIn } from "../federated/registry.ts";
import { denoPlatform } from "../platform/deno.ts";
import { diskSource, requireDiskFile } from "../platform/deno-files.ts";
import { Chromium } from "./chromium.ts";
import { watchInterrupts } from "./interrupts.ts";
import { printError } from "./output.ts";
import { Outputs } from "./outputs.ts";
import type { Invocation } from "./parse.ts";
import { ambientOptions, outsideOf, placementOf } from "./placement.ts";
import { DENO_ARGS, launchRanks } from "./ranks.ts";

const MISSED_ACCURACY = 3;

async function findInputs({ data, init, kernelsFrom, partitionFile, hostfile, algorithm }: Options): Promise<Inputs> {
  const file = (path?: string) => (path ? requireDiskFile(path) : undefined);
  const module = builtIn(algorithm) ? undefined : await file(algorithm);
  return {
    data: data ? await diskSource(data) : undefined,
    init: await file(init),
    kernelsFrom: await file(kernelsFrom),
    partitionFile: await file(partitionFile),
    hostfile: await file(hostfile),
    algorithmUrl: module && pathToFileURL(module.path).href,
  };
}

function judge({ accuracy }: DoneEvent, minAccuracy?: number): number {
  if (minAccuracy === undefined || (accuracy !== undefined && accuracy >= minAccuracy)) return 0;
  const result =
    accuracy === undefined ? "The run ended before any evaluation" : `The accuracy is ${formatPercent(accuracy)}`;
  printError(`error: ${result}, and --min-accuracy asks for ${formatPercent(minAccuracy)}.`);
  return MISSED_ACCURACY;
}

/** The commands that run an experiment. Returns the exit code. */
export async function runCommand(command: Command, invocation: Invocation, report: Emit): Promise<number> {
  const { flags, given } = invocation;
  const experiment = resolveExperiment({
    command,
    preset: flags.preset,
    given,
    environment: await ambientOptions(command, invocation),
  });
  const { backend, ranks, dryRun } = experiment.options;
  const inputs = await findInputs(experiment.options);
  const placement = placementOf(command);
  if (!placement && backend !== "shm" && ranks > 1 && !dryRun) {
    if (flags.runtime === "chromium")
      throw new InputError(`--backend ${backend} needs --runtime deno. A browser has only shared memory.`);
    return launchRanks(backend, ranks, [...DENO_ARGS, Deno.mainModule, ...Deno.args]);
  }

  // Rank 0 speaks and writes for them all.
  const first = !placement?.rank;
  const outputs = first ? await Outputs.claim(experiment, flags) : undefined;
  const emit: Emit = (event) => {
    outputs?.add(event);
    if (first) report(event);
    else if (event.event === "warning" && event.message.startsWith("Rank ")) printError(`warning: ${event.message}`);
  };
  const signal = watchInterrupts(first ? "Stopping. Press Ctrl-C again to quit without saving." : undefined);
  const chromium = flags.runtime === "chromium" ? new Chromium() : undefined;
  try {
    await chromium?.open(emit);
    const context = {
      platform: denoPlatform,
      inputs,
      emit,
      signal,
      outside: placement && outsideOf(placement, backend),
    };
    const outcome = await (chromium ? chromium.run(experiment, context) : runExperiment(experiment, context));
    if (!outputs) return 0;
    await outputs.store(outcome, (message) => emit({ event: "warning", message }));
    await outputs.finish(outcome.done);
    report(outcome.done);
    return signal.aborted ? signal.reason : judge(outcome.done, dryRun ? undefined : flags.minAccuracy);
  } catch (error) {
    await outputs?.finish({ event: "error", message: messageOf(error) }).catch(() => {});
    throw error;
  } finally {
    await chromium?.close();
  }
}
