import { Arena } from "../graph/arena.ts";
import type { Tensor } from "../graph/graph.ts";
import { liveRows } from "../graph/storage.ts";

/** Sums over the samples seen since the totals were cleared. */
export interface Totals {
  loss: number;
  correct: number;
  samples: number;
  /** The summed loss of the latest batch alone. */
  latestLoss: number;
}

export function totalsArena(): Arena {
  const arena = new Arena("totals");
  arena.slice("totals", [4]);
  return arena;
}

export function toTotals([loss, correct, samples, latestLoss]: Float32Array | Float64Array): Totals {
  return { loss, correct, samples, latestLoss };
}

/** Adds each step's batch to `arena`, on the device. logits: [batch, classes]; labels, loss: [batch]. */
export function accumulateTotals(
  arena: Arena,
  { logits, labels, loss }: Record<"logits" | "labels" | "loss", Tensor>,
): void {
  const totals = logits.graph.variable(arena, "totals", [4]);
  logits.graph.record({
    inputs: [logits, labels, loss, totals],
    outputs: [],
    effect: true,
    lower(lowering) {
      const { teamSize } = lowering.profile;
      lowering.pieces(logits).forEach((piece, index) => {
        lowering.launch({
          shader: "metrics.wgsl",
          lanes: 4,
          workgroupSize: teamSize,
          defines: { teamSize },
          bindings: {
            logits: { piece, lanes: 1 },
            labels: { piece: lowering.pieces(labels)[index], lanes: 1 },
            loss: { piece: lowering.pieces(loss)[index], lanes: 1 },
            totals: lowering.whole(totals),
          },
          size(batch) {
            const params = { batch: liveRows(piece, batch), classes: piece.rowLength, firstPiece: Number(index === 0) };
            return { threads: params.batch > 0 ? teamSize : 0, params };
          },
        });
      });
    },
  });
}
