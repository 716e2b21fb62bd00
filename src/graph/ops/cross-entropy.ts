import { like, type Tensor } from "../graph.ts";
import type { Lowering } from "../lowering.ts";
import { liveRows } from "../storage.ts";

function lowerPass(lowering: Lowering, tensors: Record<string, Tensor>): void {
  lowering.pieces(tensors.logits).forEach((piece, index) => {
    lowering.launch({
      shader: "cross-entropy.wgsl",
      defines: { backward: "dLoss" in tensors },
      bindings: Object.fromEntries(
        Object.entries(tensors).map(([name, tensor]) => [name, lowering.pieces(tensor)[index]]),
      ),
      size(batch) {
        const samples = liveRows(piece, batch);
        return { threads: samples, params: { batch: samples, classes: piece.rowLength } };
      },
    });
  });
}

/** The loss of each sample. logits: [batch, classes]; labels: [batch] of u32. */
export function softmaxCrossEntropy(logits: Tensor, labels: Tensor): Tensor {
  const { graph } = logits;
  const loss = graph.batchTensor([]);
  return graph.record({
    inputs: [logits, labels],
    outputs: [loss],
    lower: (lowering) => lowerPass(lowering, { logits, labels, loss }),
    backward(dLoss) {
      const dLogits = like(logits);
      graph.record({
        inputs: [logits, labels, dLoss],
        outputs: [dLogits],
        lower: (lowering) => lowerPass(lowering, { logits, labels, dLoss, dLogits }),
      });
      return [dLogits];
    },
  });
}
