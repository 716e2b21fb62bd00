import { type Remote, wrap } from "comlink";
import { isError, messageOf, RunError } from "../core/errors.ts";
import { range } from "../core/math.ts";
import type { Platform } from "../core/platform.ts";

/** How long a worker gets to destroy its device. One that is stuck must not hold up the end of a run. */
const CLOSE_GRACE_MS = 3000;

export interface Closable {
  close(): Promise<void>;
}

/** What a worker posts when it throws outside any call. */
export interface CrashNotice {
  crashed: string;
}

/** Workers that each serve `Service` over Comlink. The first failure in any of them fails every call. */
export class WorkerPool<Service extends Closable> {
  private readonly workers: Worker[];
  private readonly remotes: Remote<Service>[];
  private readonly crashed = new Set<number>();
  private readonly waiting = new Set<(error: Error) => void>();
  private failure?: Error;

  /** `onFailure` should make the other workers give up whatever they are doing. */
  constructor(
    private readonly platform: Platform,
    readonly size: number,
    private readonly onFailure: () => void,
  ) {
    this.workers = range(size).map(() => platform.startWorker());
    this.remotes = this.workers.map((worker) => wrap<Service>(worker));
    this.workers.forEach((worker, rank) => {
      worker.addEventListener("error", (event) => {
        event.preventDefault();
        this.crashed.add(rank);
        this.fail(new Error(event.message || "its script did not load"), rank);
      });
      worker.addEventListener("message", ({ data }: MessageEvent<Partial<CrashNotice>>) => {
        if (data.crashed !== undefined) this.fail(new Error(data.crashed), rank);
      });
    });
  }

  /** Calls every worker at once. */
  all<T>(call: (worker: Remote<Service>, rank: number) => Promise<T>): Promise<T[]> {
    return new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure);
      this.waiting.add(reject);
      const calls = this.remotes.map((remote, rank) =>
        call(remote, rank).catch((error) => {
          this.fail(error, rank);
          throw error;
        }),
      );
      Promise.all(calls)
        .then(resolve, (error) => reject(this.failure ?? error))
        .finally(() => this.waiting.delete(reject));
    });
  }

  /** Calls the first worker alone. */
  async first<T>(call: (worker: Remote<Service>) => Promise<T>): Promise<T> {
    const results = await this.all(async (worker, rank) => (rank === 0 ? [await call(worker)] : []));
    return results[0][0];
  }

  /**
   * Gives each task, in order, to the next worker that is free. A worker is free once `start` resolves, so the wait for
   * one task's result overlaps the next task. The results are in the order of the tasks.
   */
  async map<Task, T>(
    tasks: readonly Task[],
    start: (worker: Remote<Service>, task: Task) => Promise<{ result: Promise<T> }>,
  ): Promise<T[]> {
    const results: Promise<T>[] = [];
    let next = 0;
    await this.all(async (worker, rank) => {
      while (next < tasks.length && !this.failure) {
        const index = next++;
        results[index] = (await start(worker, tasks[index])).result;
        results[index].catch((error) => this.fail(error, rank));
      }
    });
    const [all] = await this.all(() => Promise.all(results));
    return all;
  }

  /** Fails the calls in progress, and all later ones, with `error`. */
  abandon(error: Error): void {
    this.failure ??= error;
    this.onFailure();
    for (const reject of this.waiting) reject(this.failure);
  }

  async close(): Promise<void> {
    const closing = this.remotes
      .filter((_, rank) => !this.crashed.has(rank))
      .map((remote) => (remote as Closable).close());
    let timer: ReturnType<typeof setTimeout> | undefined;
    const grace = new Promise((resolve) => {
      timer = setTimeout(resolve, CLOSE_GRACE_MS);
    });
    await Promise.race([Promise.allSettled(closing), grace]);
    clearTimeout(timer);
    for (const worker of this.workers) this.platform.releaseWorker(worker);
  }

  private fail(error: unknown, rank: number): void {
    // An abort follows from a stop, or from another worker's failure, which will be reported instead.
    if (isError(error, "AbortedError")) return;
    const explained = isError(error, "InputError") || isError(error, "RunError");
    this.abandon(explained ? error : new RunError(`Worker ${rank} failed: ${messageOf(error)}`, { cause: error }));
  }
}
