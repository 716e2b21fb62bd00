import type { ReactiveController, ReactiveControllerHost } from "lit";
import { messageOf } from "../core/errors.ts";
import type { EstimateEvent, PartitionEvent, RunEvent } from "../core/events.ts";
import { range } from "../core/math.ts";
import { type Dataset, describeDataset, limitDataset } from "../data/dataset.ts";
import { loadDataset, loadSample } from "../data/load.ts";
import { examplesOf, labelCounts, PARTITIONS } from "../data/partition.ts";
import type { Inputs } from "../experiment/inputs.ts";
import type { Experiment } from "../experiment/resolve.ts";
import { runExperiment } from "../experiment/runner.ts";
import { browserPlatform } from "../platform/browser.ts";
import { inPageTerms } from "./fields.ts";

const SETTLE_MS = 600;

/** What the page can show of an experiment before it runs: its data, its partition, and a dry run's estimate. */
export class PreviewController implements ReactiveController {
  dataset?: Dataset;
  estimate?: EstimateEvent;
  /** Why the experiment would be refused. */
  refusal?: string;
  private source?: Inputs["data"] | null;
  private described?: RunEvent;
  private timer?: ReturnType<typeof setTimeout>;
  /** Dry runs take turns, and only the latest request counts. */
  private queue = Promise.resolve();
  private latest = new AbortController();

  constructor(private readonly host: ReactiveControllerHost) {
    host.addController(this);
  }

  /** Whether that gave it other data. */
  async load({ data }: Inputs): Promise<boolean> {
    const source = data ?? null;
    if (source === this.source) return false;
    [this.source, this.dataset] = [source, undefined];
    // A run reports what is wrong with the data.
    const dataset = await (data ? loadDataset(data) : loadSample(browserPlatform())).catch(() => undefined);
    if (source !== this.source) return false;
    [this.dataset, this.described] = [dataset, dataset && describeDataset(dataset)];
    return true;
  }

  /** The events with which a run would begin. */
  eventsOf({ command, options }: Experiment): RunEvent[] {
    const start: RunEvent = { event: "start", version: "", command, runtime: "", adapter: null, options };
    if (!this.dataset || !this.described || command !== "federate" || options.partitionFile) return [start];
    const { train, classes } = limitDataset(this.dataset, options);
    try {
      const shards =
        options.algorithm === "central"
          ? [range(train.labels.length)]
          : PARTITIONS[options.partition](train.labels, options);
      const partition: PartitionEvent = {
        event: "partition",
        labelCounts: shards.map((shard) => labelCounts(shard, train.labels, classes.length)),
        examples: examplesOf(shards),
      };
      return [start, this.described, partition];
    } catch {
      return [start];
    }
  }

  /** With no experiment, it only forgets the last one. */
  estimateSoon(experiment?: Experiment, inputs: Inputs = {}): void {
    this.latest.abort();
    this.latest = new AbortController();
    const { signal } = this.latest;
    clearTimeout(this.timer);
    [this.estimate, this.refusal] = [undefined, undefined];
    if (!experiment) return;
    const run = async (): Promise<void> => {
      const current = (): boolean => !signal.aborted;
      const emit = (event: RunEvent): void => {
        if (event.event === "estimate" && current()) this.estimate = event;
      };
      const dry = { ...experiment, options: { ...experiment.options, dryRun: true } };
      if (!current()) return;
      await runExperiment(dry, {
        platform: browserPlatform(),
        inputs,
        emit,
        signal,
      }).catch((error) => {
        if (current()) this.refusal = inPageTerms(messageOf(error));
      });
      this.host.requestUpdate();
    };
    this.timer = setTimeout(() => {
      this.queue = this.queue.then(run);
    }, SETTLE_MS);
  }

  hostDisconnected(): void {
    this.estimateSoon();
  }
}
