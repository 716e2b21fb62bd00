// A user's own model. Functions can be neither posted to a worker nor stored in a checkpoint, so its `forward` is traced
// once into a list of calls, which can.

import * as v from "valibot";
import { InputError } from "../core/errors.ts";
import { formatShape } from "../core/format.ts";
import { product } from "../core/math.ts";
import { Graph, type Tensor } from "../graph/graph.ts";
import { add, relu } from "../graph/ops/pointwise.ts";
import { averagePool, maxPool } from "../graph/ops/pool.ts";
import { mean } from "../graph/ops/reduce.ts";
import type { Layers } from "../nn/layers.ts";
import { type Architecture, type ImageShape, Model } from "../nn/model.ts";
import type { ModelEntry } from "./registry.ts";

const OPS = { relu, add, mean, maxPool, averagePool };
const LAYERS = ["linear", "conv", "norm"] as const;

/** A network. It holds no weights: `forward` is traced over symbolic tensors, and its layers declare them by name. */
export interface Module {
  /** Of one sample: [features], or [height, width, channels]. */
  inputShape: readonly number[];
  /** Returns [batch, outputs]. */
  forward(x: Tensor, layers: Pick<Layers, (typeof LAYERS)[number]>, ops: typeof OPS): Tensor;
}

const Size = v.pipe(v.number(), v.integer(), v.minValue(0));
/** Tensor 0 is the input, and each call makes the next. */
const Reference = v.object({ tensor: Size });

export const NetworkSchema = v.object({
  imageShape: v.tuple([Size, Size, Size]),
  outputs: Size,
  calls: v.array(v.tupleWithRest([v.picklist([...LAYERS, ...Object.keys(OPS)])], v.unknown())),
  result: Reference,
});

export interface Network {
  imageShape: ImageShape;
  outputs: number;
  calls: [name: string, ...args: unknown[]][];
  result: { tensor: number };
}

type Calls = Record<string, (...args: never[]) => Tensor>;

function callsOf(layers: Layers): Calls {
  return { ...OPS, ...Object.fromEntries(LAYERS.map((name) => [name, layers[name].bind(layers)])) };
}

export function modelOf(module: Module): Model {
  const inputShape = module?.inputShape;
  const isSize = (size: number): boolean => Number.isInteger(size) && size > 0;
  if (![1, 3].includes(inputShape?.length) || !inputShape.every(isSize)) {
    throw new InputError(`A module's inputShape is [features] or [height, width, channels], not [${inputShape}].`);
  }
  if (typeof module.forward !== "function") throw new InputError("A module needs a function forward(x, layers, ops).");
  const [height, width, channels] = inputShape.length === 1 ? [1, 1, ...inputShape] : inputShape;
  const build = (outputs: number): Model =>
    new Model((layers, x) => module.forward(x, layers, OPS), [height, width, channels], outputs);
  const shape = build(0).forward(new Graph(1).batchTensor([height, width, channels]), "evaluation")?.shape;
  if (shape?.length !== 2 || !isSize(shape[1]))
    throw new InputError(`A module's forward must return [batch, outputs], not [${shape}].`);
  const model = build(shape[1]);
  if (model.parameters.length === 0) throw new InputError("The module has no layer with parameters.");
  return model;
}

export function traceModule(module: Module): Network {
  const { imageShape, classes: outputs } = modelOf(module);
  const network: Network = { imageShape, outputs, calls: [], result: { tensor: 0 } };
  const tracer: Architecture = (layers, x) => {
    const tensors = [x];
    const stored = (value: unknown): unknown => {
      if (tensors.includes(value as Tensor)) return { tensor: tensors.indexOf(value as Tensor) };
      const plain =
        typeof value !== "object" ||
        Object.values(value ?? {}).every((field) => !["function", "object"].includes(typeof field));
      if (!plain)
        throw new InputError("Here a module may use only its `layers` and `ops`, with numbers and names for settings.");
      return value;
    };
    const recording = Object.entries(callsOf(layers)).map(([name, call]) => [
      name,
      (...args: never[]): Tensor => {
        network.calls.push([name, ...args.map(stored)]);
        return tensors[tensors.push(call(...args)) - 1];
      },
    ]);
    const y = module.forward(x, Object.fromEntries(recording), Object.fromEntries(recording));
    network.result = stored(y) as Network["result"];
    return y;
  };
  new Model(tracer, imageShape, outputs);
  return network;
}

export function networkEntry({ imageShape, outputs, calls, result }: Network): ModelEntry {
  const body: Architecture = (layers, x, classes) => {
    const shape = x.shape.slice(1);
    const flat = imageShape[0] * imageShape[1] === 1 && product(shape) === imageShape[2];
    if ((!flat && shape.join() !== imageShape.join()) || classes !== outputs) {
      throw new InputError(
        `The model takes ${formatShape(imageShape)} and has ${outputs} outputs, but the data is ${formatShape(shape)} in ${classes} classes. Change the model, or give --image-size or --num-classes.`,
      );
    }
    const [tensors, known] = [[x], callsOf(layers)];
    const restored = (value: unknown) => (v.is(Reference, value) ? tensors[value.tensor] : (value ?? undefined));
    for (const [name, ...args] of calls) tensors.push(known[name](...(args.map(restored) as never[])));
    return tensors[result.tensor];
  };
  return { imageShape, classes: outputs, design: { stem: (_, images) => images, body, smallBody: body } };
}
