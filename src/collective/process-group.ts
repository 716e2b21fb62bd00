export type Values = Float32Array | Float64Array;

/** Ranks that work together. All of them make the same calls in the same order, one at a time. */
export interface ProcessGroup {
  readonly rank: number;
  readonly worldSize: number;
  /** Replaces `values` with their sum over the ranks. Every rank gets the same bits. */
  allReduce(values: Values): Promise<void>;
  /** Replaces `values` with those of rank `root`. */
  broadcast(values: Values, root: number): Promise<void>;
  /** Resolves once every rank has called it. */
  barrier(): Promise<void>;
}
