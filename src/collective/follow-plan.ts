import type { AllReduceStep, Transfer } from "../core/events.ts";
import { arrayLike, type ReduceOp, type Values } from "./call.ts";
import type { Operation, Parcel } from "./operation.ts";
import { combineAll } from "./reduction.ts";

export interface Part {
  /** This rank's place among `ranks`, which are global. */
  rank: number;
  ranks: readonly number[];
  op: ReduceOp;
  /** Values travel as f16. */
  half: boolean;
  segments?: readonly number[];
}

/** Does one rank's transfers of an allreduce. Operands combine in the order of their ranks, so all get the same bits. */
export async function followPlan(
  steps: AllReduceStep[],
  values: Values,
  operation: Operation,
  part: Part,
): Promise<void> {
  const { rank, ranks, op, half, segments } = part;
  const own = ({ start, end }: Transfer): Values => values.subarray(start, end);
  const outgoing = (transfer: Transfer): Parcel => {
    if (!half) return [ranks[transfer.to], own(transfer)];
    // The sender keeps what the receiver will see.
    const rounded = new Float16Array(own(transfer));
    own(transfer).set(rounded);
    return [ranks[transfer.to], rounded];
  };
  for (const { transfers } of steps) {
    const incoming = transfers.filter(({ to }) => to === rank);
    const buffers = incoming.map((transfer) => {
      const length = transfer.end - transfer.start;
      return half ? new Float16Array(length) : transfer.reduces ? arrayLike(values, length) : own(transfer);
    });
    const sends = transfers.filter(({ from }) => from === rank).map(outgoing);
    if (sends.length + incoming.length === 0) continue;
    await operation.exchange(
      sends,
      incoming.map(({ from }, index) => [ranks[from], buffers[index]]),
    );

    const received = incoming.map((transfer, index) => {
      const buffer = buffers[index];
      return {
        transfer,
        from: transfer.from,
        data: half ? new Float32Array(buffer) : (buffer as Values),
      };
    });
    for (const start of new Set(incoming.map((transfer) => transfer.start))) {
      const together = received.filter(({ transfer }) => transfer.start === start);
      const [{ transfer, data }] = together;
      const operands = [...together, { from: rank, data: own(transfer) }].sort((a, b) => a.from - b.from);
      const result = transfer.reduces
        ? combineAll(
            op,
            operands.map((operand) => operand.data),
            segments,
          )
        : data;
      if (result.buffer !== values.buffer) own(transfer).set(result);
    }
  }
}
