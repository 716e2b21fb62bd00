import { isError, RunError } from "../core/errors.ts";
import type { DoneEvent, Emit, EndReason, RunEvent } from "../core/events.ts";
import type { Platform } from "../core/platform.ts";
import { COMMAND_RUNNERS } from "./commands.ts";
import type { RunControls } from "./controls.ts";
import { endingOf, persevere } from "./ending.ts";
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

function metricsIn(events: readonly RunEvent[]): Partial<DoneEvent> {
  const evaluations = events.filter(
    (each) => each.event === "baseline" || each.event === "round" || each.event === "epoch",
  );
  const last = evaluations.at(-1);
  const bestAccuracy = evaluations.reduce((best, { accuracy }) => Math.max(best, accuracy), 0);
  return last ? { accuracy: last.accuracy, loss: last.loss, bestAccuracy } : {};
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

/** Ranks that are processes, or elastic, have other ways than replacing workers. */
function complete(
  experiment: Experiment,
  context: RunContext,
  setting: Prepared,
  ending: AbortSignal,
): Promise<EndReason> {
  const { elastic, ranks } = setting.options;
  const recovers = ["federate", "train"].includes(experiment.command) && !context.outside && !(elastic && ranks > 1);
  const once = () => attempt(experiment, context, setting, ending);
  return recovers ? persevere(once, setting.keeper, ending) : once();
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
    const reason = setting ? await complete(experiment, context, setting, ending.signal) : "stopped";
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
