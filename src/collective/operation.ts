import { GroupError } from "../core/errors.ts";
import type { WarningEvent } from "../core/events.ts";
import { formatList } from "../core/format.ts";
import { bytesOf, MAX_TIMER_MS } from "../core/math.ts";
import { describeCall } from "./call.ts";
import type { Watch } from "./transport.ts";
import type { Wire } from "./wire.ts";

export interface Deadlines {
  timeoutSeconds: number;
  /** After this long, a wait gives a warning and goes on. */
  stallSeconds: number;
  warn(event: WarningEvent): void;
}

/** A peer's global rank, and what goes to it or comes from it. */
export type Parcel = readonly [peer: number, values: ArrayBufferView];

function peersOf(parcels: Iterable<Parcel>): number[] {
  return [...new Set(Array.from(parcels, ([peer]) => peer))];
}

/** One call on one rank. It knows whom it waits for, so that a wait which goes wrong can name them. */
export class Operation implements Watch {
  private awaited: readonly number[] = [];
  private timers?: ReturnType<typeof setTimeout>[];

  constructor(
    private readonly wire: Wire,
    private readonly route: { channel: number; tag: number },
    readonly call: Int32Array,
    private readonly deadlines: Deadlines,
  ) {}

  awaiting(ranks: readonly number[]): void {
    this.awaited = ranks;
    // Most waits are over before a timer would have been set.
    this.timers ??= this.startTimers();
    const gone = ranks.filter((rank) => this.wire.departed.has(rank));
    if (gone.length > 0) {
      const { rank } = this.wire.transport;
      this.wire.fail(
        new GroupError(
          `Rank ${gone.join(", ")} died or left, while rank ${rank} waited for it in ${describeCall(this.call)}.`,
          gone,
        ),
      );
    }
    if (this.wire.failure) throw this.wire.failure;
  }

  /** Sends and receives at once. Parcels between two ranks arrive in their order. */
  async exchange(sends: readonly Parcel[], receives: readonly Parcel[]): Promise<void> {
    const { wire, route } = this;
    this.awaiting(peersOf(sends).filter((peer) => wire.departed.has(peer)));
    const [unread, unsent] = [new Set(receives), new Set(sends)];
    const update = (): void => {
      this.awaited = peersOf(unread.size > 0 ? unread : unsent);
    };
    update();
    const sending = sends.map((parcel) =>
      wire.send({ ...route, peer: parcel[0] }, bytesOf(parcel[1])).then(() => {
        unsent.delete(parcel);
        update();
      }),
    );
    const receiving = peersOf(receives).map(async (peer) => {
      for (const parcel of receives.filter(([from]) => from === peer)) {
        if (!(await wire.receive({ ...route, peer }, bytesOf(parcel[1])))) this.awaiting([peer]);
        unread.delete(parcel);
        update();
      }
    });
    await Promise.all([...sending, ...receiving]);
    // What has arrived whole is good, whatever has happened to the group since.
    if (receives.length === 0) this.awaiting([]);
  }

  end(): void {
    for (const timer of this.timers ?? []) clearTimeout(timer);
  }

  private startTimers(): ReturnType<typeof setTimeout>[] {
    const { timeoutSeconds, stallSeconds, warn } = this.deadlines;
    const after = (seconds: number, action: (stall: string) => void) =>
      setTimeout(
        () => {
          const missing = formatList(this.awaited.map(String), 16);
          action(
            `Rank ${this.wire.transport.rank} has waited ${seconds} s in ${describeCall(this.call)}. Missing ranks: ${missing}.`,
          );
        },
        Math.min(1000 * seconds, MAX_TIMER_MS),
      );
    const giveUp = (stall: string): void =>
      this.wire.fail(new GroupError(`${stall} If they are only slow, raise the timeout.`, this.awaited));
    const timers = [after(timeoutSeconds, giveUp)];
    if (stallSeconds > 0 && stallSeconds < timeoutSeconds)
      timers.push(after(stallSeconds, (message) => warn({ event: "warning", message })));
    return timers;
  }
}
