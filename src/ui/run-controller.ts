import type { ReactiveController, ReactiveControllerHost } from "lit";
import { messageOf } from "../core/errors.ts";
import { type Emit, isTransient, type ProgressEvent } from "../core/events.ts";
import type { Platform } from "../core/platform.ts";
import type { Inputs } from "../experiment/inputs.ts";
import type { Experiment } from "../experiment/resolve.ts";
import { newRunRecord, type RunRecord } from "../experiment/run-record.ts";
import { type Outcome, runExperiment } from "../experiment/runner.ts";

/** Owns the page's one run: starts it, collects its events, and stops it if the page's element goes away. */
export class RunController implements ReactiveController {
  record?: RunRecord;
  progress?: ProgressEvent;
  /** Of the latest run, if it ended well. */
  outcome?: Outcome;
  private abort?: AbortController;

  constructor(private readonly host: ReactiveControllerHost) {
    host.addController(this);
  }

  get running(): boolean {
    return this.abort !== undefined;
  }

  get stopping(): boolean {
    return this.abort?.signal.aborted ?? false;
  }

  /** A failure is both recorded and thrown. `listener` hears every event before the last. */
  async start(experiment: Experiment, inputs: Inputs, platform: Platform, listener?: Emit): Promise<Outcome> {
    if (this.running) throw new Error("A run is in progress.");
    const record = newRunRecord();
    this.record = record;
    this.outcome = undefined;
    this.abort = new AbortController();
    const emit: Emit = (event) => {
      if (event.event === "progress") this.progress = event;
      if (!isTransient(event)) record.events.push(event);
      listener?.(event);
      this.host.requestUpdate();
    };
    this.host.requestUpdate();
    try {
      this.outcome = await runExperiment(experiment, { platform, inputs, emit, signal: this.abort.signal });
      record.events.push(this.outcome.done);
      return this.outcome;
    } catch (error) {
      record.events.push({ event: "error", message: messageOf(error) });
      throw error;
    } finally {
      this.abort = undefined;
      this.progress = undefined;
      this.host.requestUpdate();
    }
  }

  stop(): void {
    this.abort?.abort();
    this.host.requestUpdate();
  }

  hostDisconnected(): void {
    this.stop();
  }
}
