import { AbortedError, RunError } from "../core/errors.ts";
import { MIB, range, share } from "../core/math.ts";
import type { ProcessGroup, Values } from "./process-group.ts";

/** What the ranks of a group have in common. It can be posted to a worker. */
export interface GroupMemory {
  worldSize: number;
  /** The words ABORTED and BELL, then a record for each rank. */
  control: Int32Array;
  /** A slot for each rank, and one for the result. Longer arrays pass through them in chunks. */
  slots: SharedArrayBuffer;
}

const ABORTED = 0;
/** Changes whenever something happens that a waiting rank should look at. */
const BELL = 1;
/** A rank's record: how many meetings it has come to, and its last two calls. */
const CALL_WORDS = 4;
const RECORD_WORDS = 1 + 2 * CALL_WORDS;

const KINDS = ["allReduce", "broadcast", "barrier"] as const;
type Call = [kind: number, length: number, bytesPerValue: number, root: number];

export function createGroupMemory(worldSize: number, slotBytes = MIB): GroupMemory {
  return {
    worldSize,
    control: new Int32Array(new SharedArrayBuffer(4 * recordOf(worldSize))),
    slots: new SharedArrayBuffer((worldSize + 1) * slotBytes),
  };
}

/** Makes every present and future wait in the group throw. */
export function abortGroup({ control }: GroupMemory): void {
  Atomics.store(control, ABORTED, 1);
  ring(control);
}

function ring(control: Int32Array): void {
  Atomics.add(control, BELL, 1);
  Atomics.notify(control, BELL);
}

function recordOf(rank: number): number {
  return 2 + rank * RECORD_WORDS;
}

function callOf(kind: (typeof KINDS)[number], values?: Values, root = 0): Call {
  return [KINDS.indexOf(kind), values?.length ?? 0, values?.BYTES_PER_ELEMENT ?? 0, root];
}

function describeCall([kind, length, bytesPerValue, root]: Iterable<number>): string {
  if (KINDS[kind] === "barrier") return "barrier";
  return `${KINDS[kind]} of ${length} f${8 * bytesPerValue} values${KINDS[kind] === "broadcast" ? ` from rank ${root}` : ""}`;
}

/** A process group of workers, over a SharedArrayBuffer. A rank waits without blocking, so it can still serve calls. */
export class SharedMemoryGroup implements ProcessGroup {
  readonly worldSize: number;
  private meetings = 0;

  constructor(
    private readonly memory: GroupMemory,
    readonly rank: number,
    private readonly timeoutSeconds: number,
  ) {
    this.worldSize = memory.worldSize;
  }

  /** A reduce-scatter, then an allgather: each rank sums its share of every slot, in rank order, and reads the rest. */
  async allReduce(values: Values): Promise<void> {
    if (this.worldSize === 1) return;
    const call = callOf("allReduce", values);
    const slots = this.slotsFor(values);
    const result = slots[this.worldSize];
    for (const chunk of chunksOf(values, result.length)) {
      slots[this.rank].set(chunk);
      await this.meet(call);
      const [start, end] = share(chunk.length, this.rank, this.worldSize);
      result.set(slots[0].subarray(start, end), start);
      for (const slot of slots.slice(1, -1)) {
        for (let i = start; i < end; i++) result[i] += slot[i];
      }
      await this.meet(call);
      chunk.set(result.subarray(0, chunk.length));
    }
  }

  async broadcast(values: Values, root: number): Promise<void> {
    if (!Number.isInteger(root) || root < 0 || root >= this.worldSize) {
      throw new RangeError(`A group of ${this.worldSize} has no rank ${root}.`);
    }
    const call = callOf("broadcast", values, root);
    const slot = this.slotsFor(values)[root];
    for (const chunk of chunksOf(values, slot.length)) {
      if (this.rank === root) slot.set(chunk);
      await this.meet(call);
      if (this.rank !== root) chunk.set(slot.subarray(0, chunk.length));
      await this.meet(call);
    }
  }

  barrier(): Promise<void> {
    return this.meet(callOf("barrier"));
  }

  private slotsFor(values: Values): Values[] {
    const { slots } = this.memory;
    const all = values instanceof Float32Array ? new Float32Array(slots) : new Float64Array(slots);
    return chunksOf(all, all.length / (this.worldSize + 1));
  }

  /** Waits for all the ranks, and checks that they came for the same call. */
  private async meet(call: Call): Promise<void> {
    const { control } = this.memory;
    const meeting = ++this.meetings | 0;
    // A rank can be one meeting ahead of another, so calls alternate between two places.
    const callAt = (rank: number): number => recordOf(rank) + 1 + (meeting & 1) * CALL_WORDS;
    control.set(call, callAt(this.rank));
    Atomics.store(control, recordOf(this.rank), meeting);
    ring(control);

    const deadline = performance.now() + 1000 * this.timeoutSeconds;
    for (;;) {
      const bell = Atomics.load(control, BELL);
      const missing = range(this.worldSize).filter(
        (rank) => ((Atomics.load(control, recordOf(rank)) - meeting) | 0) < 0,
      );
      if (missing.length === 0) break;
      if (Atomics.load(control, ABORTED)) throw new AbortedError();
      if (performance.now() >= deadline) {
        throw new RunError(
          `Rank ${this.rank} waited ${this.timeoutSeconds} s in ${describeCall(call)} for rank ` +
            `${missing.join(", ")}. If that rank is only slow, raise --timeout.`,
        );
      }
      await Atomics.waitAsync(control, BELL, bell, deadline - performance.now()).value;
    }

    for (let rank = 0; rank < this.worldSize; rank++) {
      const theirs = control.subarray(callAt(rank), callAt(rank) + CALL_WORDS);
      if (call.some((word, index) => word !== theirs[index])) {
        throw new RunError(
          `Rank ${this.rank} called ${describeCall(call)}, but rank ${rank} called ${describeCall(theirs)}.`,
        );
      }
    }
  }
}

/** At least one, so that ranks meet even over an empty array. */
function chunksOf(values: Values, length: number): Values[] {
  const count = Math.max(1, Math.ceil(values.length / length));
  return range(count).map((index) => values.subarray(index * length, (index + 1) * length));
}
