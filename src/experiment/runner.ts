import { isError, RunError } from "../core/errors.ts";
import type { DoneEvent, Emit, EndReason, RunEvent } from "../core/events.ts";
import { MAX_TIMER_MS } from "../core/math.ts";
import type { Platform } from "../core/platform.ts";
import { COMMAND_RUNNERS } from "./commands.ts";
import type { RunControls } from "./controls.ts";
import type { Inputs } from "./inputs.ts";
import { type Keeping, RunKeeper } from "./keeper.ts";
import { prepare } from "./prepare.ts";
import type { Experiment } from "./resolve.ts";
import { type Outside, Session, type Setting } from "./session.ts";

export interface RunContext {
  platform: Platform;
  inputs: Inputs;
  emit: Emit;
  /** Aborting it ends the run early. The outcome then holds the work that was finished. */
  signal: AbortSignal;
  /** Where this run is one rank of several processes. */
  outside?: Outside;
  controls?: RunControls;
  keeping?: Keeping;
}

export interface Outcome {
  /** The last event of the stream. The caller emits it, once it has stored what it wants to. */
  done: DoneEvent;
  /** Of a federated run, as the text of a partition file. */
  partition?: string;
  /** As the run used them. Absent where it was in another process. */
  trained?: Pick<Setting, "dataset" | "options">;
  safetensors(): Promise<Uint8Array<ArrayBuffer>>;
}

type Prepared = Omit<Setting, "stop">;

/** With no new checkpoint between them. */
const MAX_FAULTS_IN_A_ROW = 3;

function metricsIn(events: readonly RunEvent[]): Partial<DoneEvent> {
  const evaluations = events.filter(
    (each) => each.event === "baseline" || each.event === "round" || each.event === "epoch",
  );
  const last = evaluations.at(-1);
  const bestAccuracy = evaluations.reduce((best, { accuracy }) => Math.max(best, accuracy), 0);
  return last ? { accuracy: last.accuracy, loss: last.loss, bestAccuracy } : {};
}

/** Aborts, with the reason that a `done` event gives, when `signal` does or the time is up. */
export function endingOf(
  signal: AbortSignal,
  seconds = Number.POSITIVE_INFINITY,
): { signal: AbortSignal; close(): void } {
  const controller = new AbortController();
  const stop = (): void => controller.abort("stopped");
  signal.addEventListener("abort", stop);
  if (signal.aborted) stop();
  const timer =
    1000 * seconds <= MAX_TIMER_MS ? setTimeout(() => controller.abort("max-time"), 1000 * seconds) : undefined;
  const close = (): void => {
    clearTimeout(timer);
    signal.removeEventListener("abort", stop);
  };
  return { signal: controller.signal, close };
}

/** One set of workers does what it can of the run. */
async function attempt(
  { command }: Experiment,
  context: RunContext,
  setting: Prepared,
  ending: AbortSignal,
): Promise<EndReason> {
  const session = new Session(context.platform, context.outside, context.controls);
  const stop = (): void => session.requestStop(ending.reason);
  ending.addEventListener("abort", stop);
  if (ending.aborted) stop();
  let open = true;
  // A worker that was abandoned may still finish something.
  const emit: Emit = (event) => open && setting.keeper.emit(event);
  const own: Setting = { ...setting, stop: session.stop, emit };
  try {
    await COMMAND_RUNNERS[command](session, own);
    return "completed";
  } catch (error) {
    const { reason } = session.stop;
    if (isError(error, "AbortedError") && reason && reason !== "failed") return reason;
    throw error;
  } finally {
    open = false;
    ending.removeEventListener("abort", stop);
    Object.assign(setting, {
      partition: own.partition,
      safetensors: own.safetensors,
      choices: session.kernels ?? setting.choices,
    });
    await session.close();
  }
}

/** Lost devices and crashed workers are replaced. Ranks that are processes, or elastic, have other ways. */
async function persevere(
  experiment: Experiment,
  context: RunContext,
  setting: Prepared,
  ending: AbortSignal,
): Promise<EndReason> {
  const { keeper, options } = setting;
  const recovers =
    ["federate", "train"].includes(experiment.command) && !context.outside && !(options.elastic && options.ranks > 1);
  for (let faults = 1; ; faults++) {
    const { writes } = keeper;
    try {
      return await attempt(experiment, context, setting, ending);
    } catch (error) {
      if (keeper.writes > writes) faults = 1;
      if (!recovers || !isError(error, "FaultError") || ending.aborted) throw error;
      if (faults === MAX_FAULTS_IN_A_ROW)
        throw new RunError(
          `${error.message.replace(/\.?$/, ".")} New workers failed too, twice. A smaller batch may help.`,
          { cause: error },
        );
      await keeper.rewind(error);
    }
  }
}

/** Runs an experiment on workers of its own, and reports it through `emit`. It throws if the run fails. */
export async function runExperiment(experiment: Experiment, context: RunContext): Promise<Outcome> {
  const began = performance.now();
  const ending = endingOf(context.signal, experiment.options.maxTime);
  let open = true;
  const keeper = new RunKeeper(context.platform, context.keeping ?? {}, (event) => open && context.emit(event));
  try {
    const setting = await prepare(experiment, { ...context, emit: keeper.emit }, keeper, context.signal).catch(
      (error) => (isError(error, "AbortedError") ? undefined : Promise.reject(error)),
    );
    const reason = setting ? await persevere(experiment, context, setting, ending.signal) : "stopped";
    return {
      done: {
        event: "done",
        reason,
        ...metricsIn(keeper.events),
        ...setting?.summary,
        seconds: (performance.now() - began) / 1000,
      },
      partition: setting?.partition,
      trained: setting && { dataset: setting.dataset, options: setting.options },
      safetensors: async () => {
        if (!setting?.safetensors) throw new RunError("The run ended before it had any weights.");
        return setting.safetensors();
      },
    };
  } finally {
    open = false;
    ending.close();
    await keeper.close();
  }
}
