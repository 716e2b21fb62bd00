// jax-js, with the whole step under one jit. It is spared batch norm's running statistics.

import { blockUntilReady, defaultDevice, init, jit, lax, nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";
import { gptTraining } from "./jax-gpt.js";
import { serveBenchmarks } from "./measure.js";
import { residualNetwork } from "./network.js";

async function open() {
  await init("webgpu");
  defaultDevice("webgpu");
}

/** Images are [batch, channels, height, width]. Each use of an array takes one reference to it. */
function operations(p) {
  const perChannel = (values) => values.reshape([1, -1, 1, 1]);
  const channelMean = (x) => x.mean([0, 2, 3], { keepdims: true });
  return {
    keep: (x) => x.ref,
    conv(x, name, stride) {
      const padding = [p[name].shape[2] >> 1, p[name].shape[2] >> 1];
      return lax.convGeneralDilated(x, p[name], [stride, stride], [padding, padding]);
    },
    norm(x, name) {
      const centred = x.ref.sub(channelMean(x));
      const deviation = np.sqrt(channelMean(np.square(centred.ref)).add(1e-5));
      return centred.mul(perChannel(p[`${name}.weight`]).div(deviation)).add(perChannel(p[`${name}.bias`]));
    },
    relu: nn.relu,
    add: np.add,
    halve(x) {
      const [batch, channels, height, width] = x.shape;
      return x.reshape([batch, channels, height / 2, 2, width / 2, 2]).mean([3, 5]);
    },
    head: (x) => np.matmul(x.mean([2, 3]), p["fc.weight"].transpose()).add(p["fc.bias"]),
  };
}

serveBenchmarks({
  async training({ arch, batch, model, parameters, split, lr, momentum }) {
    await open();
    const pixels = np.array(
      Float32Array.from(split.images, (byte) => byte / 255),
      { shape: [batch, ...model.imageShape] },
    );
    const images = np.array(await pixels.transpose([0, 3, 1, 2]).data(), { shape: [batch, 3, 32, 32] });
    const labels = np.array(Int32Array.from(split.labels), { dtype: np.int32 });
    const arrays = (valuesOf) =>
      Object.fromEntries(parameters.map((p) => [p.name, np.array(valuesOf(p), { shape: p.shape })]));
    const lossOf = (p, x, y) => {
      const logits = residualNetwork(operations(p), (name) => name in p, arch, x);
      return nn
        .logSoftmax(logits)
        .mul(nn.oneHot(y, model.classes))
        .sum()
        .mul(-1 / batch);
    };
    const step = jit((weights, velocity, x, y) => {
      const [loss, gradients] = valueAndGrad(lossOf)(tree.ref(weights), x, y);
      const next = tree.map((v, g) => v.mul(momentum).add(g), velocity, gradients);
      return [loss, tree.map((w, v) => w.sub(v.mul(lr)), weights, tree.ref(next)), next];
    });
    let state = [undefined, arrays(({ values }) => values), arrays(({ values }) => new Float32Array(values.length))];
    return {
      run() {
        state[0]?.dispose();
        state = step(state[1], state[2], images.ref, labels.ref);
      },
      finish: async () => (await (await blockUntilReady(state))[0].ref.data())[0],
    };
  },

  gpt: (problem) => open().then(() => gptTraining(problem)),

  async matmul(aValues, bValues, size) {
    await open();
    const [a, b] = [aValues, bValues].map((values) => np.array(values, { shape: [size, size] }));
    const multiply = jit((x, y) => np.matmul(x, y));
    const products = [];
    return {
      run() {
        products.push(multiply(a.ref, b.ref));
      },
      // Arrays are lazy, so each is waited for.
      async finish() {
        const all = await blockUntilReady(products.splice(0));
        const last = (await all.pop().data()).at(-1);
        tree.dispose(all);
        return last;
      },
    };
  },
});
