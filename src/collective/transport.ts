import type { ReduceOp, Values } from "./call.ts";

export const BACKENDS = ["shm", "tcp", "mpi"] as const;

export type Backend = (typeof BACKENDS)[number];

export interface Listener {
  /** The bytes are valid only during the call. */
  data(peer: number, bytes: Uint8Array): void;
  /** Nothing more will come from that rank. */
  gone(peer: number): void;
  failed(error: Error): void;
  /** Whether anything waits for data. A transport that has to poll does so only then. */
  readonly expecting: boolean;
}

/** A wait that a transport does for itself. */
export interface Watch {
  /** Says who is still awaited. It throws if the wait cannot end well. */
  awaiting(ranks: readonly number[]): void;
}

/** What a transport can do faster than by messages, among all its ranks. */
export interface Shortcut {
  /** Waits for everyone, and returns each rank's call. */
  meet?(call: Int32Array, values: Values | undefined, watch: Watch): Int32Array[] | Promise<Int32Array[]>;
  /** Whether `allReduce` can do this. Without it, it can do all but Adasum. */
  takes?(values: Values, op: ReduceOp): boolean;
  /** Follows a meeting. An average may be left as a sum; the result says whether it was divided. */
  allReduce(values: Values, op: ReduceOp, watch: Watch): boolean | Promise<boolean>;
  /** An array that `allReduce` need not copy. */
  allocate?(length: number): Float32Array | undefined;
}

/** An ordered stream of bytes between each two ranks. */
export interface Transport {
  readonly backend: Backend;
  readonly rank: number;
  readonly worldSize: number;
  readonly shortcut?: Shortcut;
  listen(listener: Listener): void;
  /** One at a time for each peer. Bytes for a rank that is gone are dropped. */
  write(peer: number, bytes: Uint8Array<ArrayBuffer>): Promise<void>;
  /** Called when the listener begins to expect data. */
  poll?(): void;
  /** `clean` is false after a failure, when the others cannot be waited for. */
  close(clean: boolean): Promise<void>;
}
