// How the command line runs an experiment in the page, under `--runtime chromium`.

import type { DoneEvent, RunEvent } from "../core/events.ts";
import type { AdapterDetails } from "../gpu/adapter.ts";
import type { Experiment } from "./resolve.ts";

export interface RemoteFile {
  path: string;
  url: string;
}

export interface DrivenRun {
  experiment: Experiment;
  data?: { name: string; files: RemoteFile[] };
  /** The other inputs, by name. */
  files: Record<string, RemoteFile>;
  algorithmUrl?: string;
  /** The browser's storage lasts for one run, so the command line keeps the cache. It answers GET and PUT with `?name=`. */
  cacheUrl: string;
}

/** An error would lose its name on the way out of the page. */
export type Answer<T> = { value: T } | { error: { name: string; message: string; stack?: string } };

/** The page has this as `window.shoalDriver`, when the command line has given it `shoalReport`. */
export interface PageDriver {
  run(run: DrivenRun): Promise<Answer<{ done: DoneEvent; partition?: string }>>;
  stop(): void;
  /** Posts the last run's weights, as safetensors. */
  postWeights(url: string): Promise<Answer<void>>;
  describeAdapters(): Promise<Answer<AdapterDetails[]>>;
}

export interface DrivenWindow {
  shoalDriver: PageDriver;
  shoalReport?(event: RunEvent): Promise<void>;
}
