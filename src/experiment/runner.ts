import { isError, RunError } from "../core/errors.ts";
import type { DoneEvent, Emit, EndReason } from "../core/events.ts";
import { MAX_TIMER_MS } from "../core/math.ts";
import type { Platform } from "../core/platform.ts";
import type { StopSignal } from "../core/stop.ts";
import { VERSION } from "../core/version.ts";
import { describeDataset } from "../data/dataset.ts";
import { capabilitiesOf, findAdapter, summarizeAdapter } from "../gpu/adapter.ts";
import { targetOf } from "../graph/target.ts";
import { fitSteps, SMALL_BATCH } from "../train/steps.ts";
import { buildModels, serverSettingsOf, stepSettingsOf } from "./blueprint.ts";
import { COMMAND_RUNNERS } from "./commands.ts";
import type { RunControls } from "./controls.ts";
import { benchmarkData, type Inputs, nodesOf, trainingData } from "./inputs.ts";
import { findChoices, TuningCache } from "./kernel-choices.ts";
import { type Experiment, ownOptions } from "./resolve.ts";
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

async function prepare(
  experiment: Experiment,
  { platform, inputs }: RunContext,
  emit: Emit,
  stop: StopSignal,
): Promise<Setting> {
  const { command, warnings } = experiment;
  const found = await findAdapter(experiment.options.adapter);
  const [adapter, capabilities] = [summarizeAdapter(found), capabilitiesOf(found)];
  emit({
    event: "start",
    version: VERSION,
    command,
    runtime: platform.runtime,
    adapter,
    options: ownOptions(experiment),
  });
  if (experiment.options.requireGpu && adapter.software) {
    throw new RunError(
      `--require-gpu is set, but the adapter is a software one: ${adapter.name}. Check the graphics driver.`,
    );
  }
  for (const message of warnings) emit({ event: "warning", message });
  const options = { ...experiment.options, amp: experiment.options.amp && capabilities.half };
  if (options.amp !== experiment.options.amp) {
    emit({
      event: "warning",
      message: "--amp needs the feature shader-f16, which this adapter lacks. The run uses f32.",
    });
  }

  const nodes = await nodesOf(options, inputs);
  emit({ event: "progress", activity: "Reading the data", fraction: 0 });
  const synthetic =
    command === "benchmark" || options.synthetic || (command === "tune" && !inputs.data && !options.dataset);
  const dataset = synthetic ? benchmarkData(options) : await trainingData(options, inputs, platform);
  if (!synthetic) emit(describeDataset(dataset));
  const models = buildModels(options, dataset);
  const tuning = new TuningCache(platform, adapter);
  const choices =
    command === "tune" ? {} : await findChoices(options, { recorded: inputs.kernelsFrom, cache: tuning, emit });
  // A model that is too large for the GPU may be too large for the host, so it is refused before it has weights.
  const batchSize = Math.min(options.batchSize, SMALL_BATCH + 1, synthetic ? Infinity : dataset.train.labels.length);
  const target = targetOf(capabilities, choices);
  fitSteps(models.model, stepSettingsOf(options, { batchSize, evaluates: command !== "benchmark" }), target);
  if (models.server) fitSteps(models.server, serverSettingsOf(options, batchSize), target);
  return { ...models, options, inputs, dataset, choices, target, stop, nodes, tuning, summary: {}, emit };
}

/** Runs an experiment on workers of its own, and reports it through `emit`. It throws if the run fails. */
export async function runExperiment(experiment: Experiment, context: RunContext): Promise<Outcome> {
  const began = performance.now();
  const session = new Session(context.platform, context.outside, context.controls);
  const stop = (): void => session.requestStop("stopped");
  context.signal.addEventListener("abort", stop);
  if (context.signal.aborted) stop();
  const limitMs = 1000 * (experiment.options.maxTime ?? Infinity);
  const timer = setTimeout(() => session.requestStop("max-time"), Math.min(limitMs, MAX_TIMER_MS));
  if (limitMs > MAX_TIMER_MS) clearTimeout(timer);

  const metrics: Partial<DoneEvent> = {};
  let open = true;
  const emit: Emit = (event) => {
    if (event.event === "baseline" || event.event === "round" || event.event === "epoch") {
      const { accuracy, loss } = event;
      Object.assign(metrics, { accuracy, loss, bestAccuracy: Math.max(accuracy, metrics.bestAccuracy ?? 0) });
    }
    // A worker that was abandoned may still finish something.
    if (open) context.emit(event);
  };

  try {
    const setting = await prepare(experiment, context, emit, session.stop);
    const reason = await COMMAND_RUNNERS[experiment.command](session, setting).then(
      (): EndReason => "completed",
      (error): EndReason => {
        const { reason } = session.stop;
        if (isError(error, "AbortedError") && reason && reason !== "failed") return reason;
        throw error;
      },
    );
    return {
      done: { event: "done", reason, ...metrics, ...setting.summary, seconds: (performance.now() - began) / 1000 },
      partition: setting.partition,
      trained: { dataset: setting.dataset, options: setting.options },
      safetensors: async () => {
        if (!setting.safetensors) throw new RunError("The run ended before it had any weights.");
        return setting.safetensors();
      },
    };
  } finally {
    open = false;
    clearTimeout(timer);
    context.signal.removeEventListener("abort", stop);
    await session.close();
  }
}
