import { like, type Tensor } from "../graph.ts";
import type { Lowering } from "../lowering.ts";
import { liveRows } from "../storage.ts";

interface Pass {
  shader: string;
  backward: boolean;
  /** The first is [batch, classes]. */
  tensors: Record<string, Tensor>;
  scale?: number;
}

/** A kernel with one thread for each sample. */
function lowerPass(lowering: Lowering, { shader, backward, tensors, scale = 1 }: Pass): void {
  lowering.pieces(Object.values(tensors)[0]).forEach((piece, index) => {
    lowering.launch({
      shader,
      defines: { backward },
      bindings: Object.fromEntries(
        Object.entries(tensors).map(([name, tensor]) => [name, lowering.pieces(tensor)[index]]),
      ),
      size(batch) {
        const samples = liveRows(piece, batch);
        return { threads: samples, params: { batch: samples, classes: piece.rowLength, scale } };
      },
    });
  });
}

/** The loss of each sample. logits: [batch, classes]; labels: [batch] of u32. */
export function softmaxCrossEntropy(logits: Tensor, labels: Tensor): Tensor {
  const { graph } = logits;
  const shader = "cross-entropy.wgsl";
  const loss = graph.batchTensor([]);
  return graph.record({
    inputs: [logits, labels],
    outputs: [loss],
    lower: (lowering) => lowerPass(lowering, { shader, backward: false, tensors: { logits, labels, loss } }),
    backward(dLoss) {
      const dLogits = like(logits);
      graph.record({
        inputs: [logits, labels, dLoss],
        outputs: [dLogits],
        lower: (lowering) =>
          lowerPass(lowering, { shader, backward: true, tensors: { logits, labels, dLoss, dLogits } }),
      });
      return [dLogits];
    },
  });
}

/** x: [batch, classes]. The result is f32, whatever x is. */
export function logSoftmax(x: Tensor, temperature = 1): Tensor {
  const pass = { shader: "log-softmax.wgsl", scale: 1 / temperature };
  const y: Tensor = { ...x, dtype: "f32" };
  return x.graph.record({
    inputs: [x],
    outputs: [y],
    lower: (lowering) => lowerPass(lowering, { ...pass, backward: false, tensors: { x, y } }),
    backward(dy) {
      const dx = like(x);
      x.graph.record({
        inputs: [y, dy],
        outputs: [dx],
        lower: (lowering) => lowerPass(lowering, { ...pass, backward: true, tensors: { y, dy, dx } }),
      });
      return [dx];
    },
  });
}
