import { InputError } from "../core/errors.ts";
import type { Tensor } from "../graph/graph.ts";
import { Graph } from "../graph/graph.ts";
import { add, relu } from "../graph/ops/pointwise.ts";
import { averagePool, maxPool } from "../graph/ops/pool.ts";
import { mean } from "../graph/ops/reduce.ts";
import { findModel } from "../models/registry.ts";
import type { Layers } from "../nn/layers.ts";
import { Model } from "../nn/model.ts";
import { optionsOf } from "./arguments.ts";

const OPS = { relu, add, mean, maxPool, averagePool };

/** A network. It holds no weights: `forward` is traced over symbolic tensors, and its layers declare them by name. */
export interface Module {
  /** Of one sample: [features], or [height, width, channels]. */
  inputShape: readonly number[];
  /** Returns [batch, outputs]. */
  forward(x: Tensor, layers: Pick<Layers, "linear" | "conv" | "norm">, ops: typeof OPS): Tensor;
}

export class Linear implements Module {
  readonly inputShape: readonly number[];

  constructor(
    inFeatures: number,
    readonly outFeatures: number,
  ) {
    this.inputShape = [inFeatures];
  }

  forward(x: Tensor, layers: Pick<Layers, "linear">): Tensor {
    return layers.linear("", x, this.outFeatures);
  }
}

/** One of the models that `--arch` names. */
export function builtInModel(name: string, options: { inputShape?: readonly number[]; classes?: number } = {}): Module {
  optionsOf("builtInModel", options, ["inputShape", "classes"]);
  const { architecture, imageShape, classes } = findModel(name);
  return {
    inputShape: options.inputShape ?? imageShape,
    forward: (x, layers) => architecture(layers as Layers, x, options.classes ?? classes),
  };
}

export function modelOf(module: Module): Model {
  const { inputShape } = module;
  const isSize = (size: number): boolean => Number.isInteger(size) && size > 0;
  if (![1, 3].includes(inputShape?.length) || !inputShape.every(isSize)) {
    throw new InputError(`A module's inputShape is [features] or [height, width, channels], not [${inputShape}].`);
  }
  const [height, width, channels] = inputShape.length === 1 ? [1, 1, ...inputShape] : inputShape;
  const build = (outputs: number): Model =>
    new Model((layers, x) => module.forward(x, layers, OPS), [height, width, channels], outputs);
  const { shape } = build(0).forward(new Graph(1).batchTensor([height, width, channels]), "evaluation");
  if (shape.length !== 2 || !isSize(shape[1]))
    throw new InputError(`A module's forward must return [batch, outputs], not [${shape}].`);
  const model = build(shape[1]);
  if (model.parameters.length === 0) throw new InputError("The module has no layer with parameters.");
  return model;
}
