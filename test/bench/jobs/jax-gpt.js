// That model's step in jax-js, under one jit: forward, backward, clipping and AdamW.

import { blockUntilReady, jit, nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";

function lossOf({ layers, heads, width, vocabulary, epsilon }, p, tokens, targets) {
  const [batch, positions] = tokens.shape;
  const norm = (x, name) => {
    const centred = x.ref.sub(x.mean(-1, { keepdims: true }));
    return centred.ref
      .div(np.sqrt(np.square(centred).mean(-1, { keepdims: true }).add(epsilon)))
      .mul(p[`${name}.weight`]);
  };
  const dense = (x, name) => np.matmul(x, p[`${name}.weight`]);
  // The embedding is a product with one-hot rows, which adds 0.3% to the step's FLOPs.
  let x = np.matmul(nn.oneHot(tokens, vocabulary), p["wte.weight"].ref).add(p["wpe.weight"]).reshape([-1, width]);
  for (let layer = 0; layer < layers; layer++) {
    const h = `h.${layer}`;
    const qkv = dense(norm(x.ref, `${h}.ln_1`), `${h}.attn.c_attn`).reshape([
      batch,
      positions,
      3 * heads,
      width / heads,
    ]);
    const [q, k, v] = np.split(qkv, 3, 2);
    x = x.add(dense(nn.dotProductAttention(q, k, v, { isCausal: true }).reshape([-1, width]), `${h}.attn.c_proj`));
    x = x.ref.add(
      dense(nn.gelu(dense(norm(x, `${h}.ln_2`), `${h}.mlp.c_fc`), { approximate: false }), `${h}.mlp.c_proj`),
    );
  }
  const logits = np.matmul(norm(x, "ln_f"), p["wte.weight"].transpose());
  return nn
    .logSoftmax(logits)
    .mul(nn.oneHot(targets.reshape([-1]), vocabulary))
    .sum()
    .mul(-1 / (batch * positions));
}

export function gptTraining({ model, recipe: { lr, beta2, weightDecay, clip }, windows, weights }) {
  const arrays = (values) =>
    Object.fromEntries(
      model.parameters.slices.map(({ name, shape, offset, length }) => [
        name,
        np.array(values.slice(offset, offset + length), { shape }),
      ]),
    );
  const [tokens, targets] = [0, 1].map((first) =>
    np.array(Int32Array.from(windows.flatMap((own) => own.slice(first, own.length - 1 + first))), {
      shape: [windows.length, windows[0].length - 1],
      dtype: np.int32,
    }),
  );
  const step = jit((p, mean, square, first, second, x, y) => {
    const [loss, raw] = valueAndGrad((own, a, b) => lossOf(model.config, own, a, b))(tree.ref(p), x, y);
    const norm = np.sqrt(
      tree
        .leaves(tree.ref(raw))
        .map((g) => np.square(g).sum())
        .reduce((a, b) => a.add(b)),
    );
    const factor = np.minimum(1, np.divide(clip, norm.add(1e-6)));
    const gradients = tree.map((g) => g.mul(factor.ref), raw);
    const m = tree.map((old, g) => old.mul(0.9).add(g.mul(0.1)), mean, tree.ref(gradients));
    const v = tree.map((old, g) => old.mul(beta2).add(np.square(g).mul(1 - beta2)), square, gradients);
    const update = (w, a, b) =>
      w.mul(w.ndim > 1 ? 1 - lr * weightDecay : 1).sub(
        a
          .div(first.ref)
          .div(np.sqrt(b.div(second.ref)).add(1e-8))
          .mul(lr),
      );
    const next = tree.map(update, p, tree.ref(m), tree.ref(v));
    tree.dispose([factor, first, second]);
    return [loss, next, m, v];
  });
  const zeros = new Float32Array(weights.length);
  let [state, count] = [[undefined, arrays(weights.slice()), arrays(zeros), arrays(zeros)], 0];
  return {
    run() {
      count++;
      state[0]?.dispose();
      state = step(
        ...state.slice(1),
        np.array(1 - 0.9 ** count),
        np.array(1 - beta2 ** count),
        tokens.ref,
        targets.ref,
      );
    },
    finish: async () => (await (await blockUntilReady(state))[0].ref.data())[0],
  };
}
