// TensorFlow.js on its WebGPU backend. It is spared batch norm's running statistics.

import "@tensorflow/tfjs-backend-cpu";
import "@tensorflow/tfjs-backend-webgpu";
import * as tf from "@tensorflow/tfjs-core";
import "@tensorflow/tfjs-core/dist/register_all_gradients.js";
import { serveBenchmarks } from "./measure.js";
import { residualNetwork } from "./network.js";

async function open(flags = {}) {
  tf.enableProdMode();
  for (const [name, value] of Object.entries(flags)) tf.env().set(name, value);
  if (!(await tf.setBackend("webgpu"))) throw new Error("TensorFlow.js could not start its WebGPU backend.");
}

function operations(p) {
  return {
    keep: (x) => x,
    conv: (x, name, stride) => tf.conv2d(x, p[name], stride, p[name].shape[0] >> 1, "NHWC", 1, "floor"),
    norm(x, name) {
      const { mean, variance } = tf.moments(x, [0, 1, 2]);
      return tf.batchNorm(x, mean, variance, p[`${name}.bias`], p[`${name}.weight`], 1e-5);
    },
    relu: tf.relu,
    add: tf.add,
    halve: (x) => tf.avgPool(x, 2, 2, "valid"),
    head: (x) => tf.add(tf.matMul(tf.mean(x, [1, 2]), p["fc.weight"], false, true), p["fc.bias"]),
  };
}

function variableOf({ shape, values }) {
  return tf.tidy(() => {
    const tensor = tf.tensor(values, shape);
    return tf.variable(shape.length === 4 ? tf.transpose(tensor, [2, 3, 1, 0]) : tensor);
  });
}

serveBenchmarks({
  async training({ arch, batch, model, parameters, split, lr, momentum }, { flags }) {
    await open(flags);
    const images = tf.tensor(
      Float32Array.from(split.images, (byte) => byte / 255),
      [batch, ...model.imageShape],
    );
    const labels = tf.oneHot(Int32Array.from(split.labels), model.classes, 1, 0, "float32");
    const p = Object.fromEntries(parameters.map((parameter) => [parameter.name, variableOf(parameter)]));
    const optimizer = tf.train.momentum(lr, momentum);
    const lossOf = () =>
      tf.losses.softmaxCrossEntropy(
        labels,
        residualNetwork(operations(p), (name) => name in p, arch, images),
      );
    let loss;
    return {
      run() {
        loss?.dispose();
        loss = optimizer.minimize(lossOf, true);
      },
      async finish() {
        await p["conv1.weight"].data();
        await tf.backend().device.queue.onSubmittedWorkDone();
        return (await loss.data())[0];
      },
    };
  },

  async matmul(aValues, bValues, size, { flags }) {
    await open(flags);
    const [a, b] = [aValues, bValues].map((values) => tf.tensor(values, [size, size]));
    let product;
    return {
      run() {
        product?.dispose();
        product = tf.matMul(a, b);
      },
      finish: async () => (await product.data()).at(-1),
    };
  },
});
