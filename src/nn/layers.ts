import { product } from "../core/math.ts";
import type { Random } from "../core/random.ts";
import type { Arena, Slice } from "../graph/arena.ts";
import { channelsOf, type Graph, type Tensor } from "../graph/graph.ts";
import { batchNormEvaluation, batchNormTraining } from "../graph/ops/batch-norm.ts";
import { type ConvolutionOptions, conv2d, linear } from "../graph/ops/convolution.ts";
import { groupNorm } from "../graph/ops/group-norm.ts";
import { addBias } from "../graph/ops/pointwise.ts";

export type Initialiser = (random: Random) => number;

export interface Variable {
  arena: "parameters" | "statistics";
  initialiser: Initialiser;
  /** PyTorch's shape for the same values, which it keeps channels first. */
  torchShape: readonly number[];
}

export const NORMS = ["batch", "group"] as const;

export type Norm = (typeof NORMS)[number];

const GROUPS = 2;

interface Owner {
  norm: Norm;
  parameters: Arena;
  statistics: Arena;
  variables: Map<Slice, Variable>;
}

export function constant(value: number): Initialiser {
  return () => value;
}

export function normal(deviation: number): Initialiser {
  return (random) => random.normal() * deviation;
}

/** PyTorch's default for convolutions and linear layers. */
function uniformByFanIn(fanIn: number): Initialiser {
  return (random) => (2 * random.uniform() - 1) / Math.sqrt(fanIn);
}

export interface ConvOptions extends ConvolutionOptions {
  filters: number;
  size: number;
  bias?: boolean;
  initialiser?: Initialiser;
}

export type LayerKind = "convolution" | "linear" | "norm";

/** How a model is being traced. */
export interface Trace {
  mode: "training" | "evaluation";
  /** Comes before every name. */
  prefix: string;
  /** Batch norm takes its statistics from all the ranks. */
  syncBn?: boolean;
  /** Gets the stem's features, and returns what the body is to see. */
  atCut?(features: Tensor): Tensor;
  /** Hears of each layer, with its output. */
  onLayer?(name: string, kind: LayerKind, y: Tensor): void;
}

/** The layers that have variables. Each takes its name in PyTorch's state_dict. */
export class Layers {
  constructor(
    private readonly owner: Owner,
    private readonly graph: Graph,
    private readonly trace: Trace,
  ) {}

  /** Marks where split learning cuts the model. */
  cut(features: Tensor): Tensor {
    return this.trace.atCut?.(features) ?? features;
  }

  conv(name: string, x: Tensor, { filters, size, bias = false, initialiser, ...geometry }: ConvOptions): Tensor {
    const channels = channelsOf(x);
    const standard = uniformByFanIn(size * size * channels);
    const weight = this.variable(`${name}.weight`, [filters, size, size, channels], initialiser ?? standard, {
      torchShape: [filters, channels, size, size],
    });
    const y = conv2d(x, weight, geometry);
    return this.report(name, "convolution", bias ? addBias(y, this.variable(`${name}.bias`, [filters], standard)) : y);
  }

  /** Flattens all of x but the batch. */
  linear(
    name: string,
    x: Tensor,
    outputs: number,
    initialisers: { weight?: Initialiser; bias?: Initialiser } = {},
  ): Tensor {
    const features = x.shape.slice(1);
    const standard = uniformByFanIn(product(features));
    const weight = this.variable(`${name}.weight`, [outputs, ...features], initialisers.weight ?? standard, {
      torchShape: [outputs, product(features)],
    });
    const y = addBias(linear(x, weight), this.variable(`${name}.bias`, [outputs], initialisers.bias ?? standard));
    return this.report(name, "linear", y);
  }

  /** Batch norm or group norm, as the model has chosen. */
  norm(name: string, x: Tensor, { initialScale = 1 } = {}): Tensor {
    const shape = [channelsOf(x)];
    const affine = {
      gamma: this.variable(`${name}.weight`, shape, constant(initialScale)),
      beta: this.variable(`${name}.bias`, shape, constant(0)),
    };
    if (this.owner.norm === "group")
      return this.report(name, "norm", groupNorm(x, shape[0] % GROUPS === 0 ? GROUPS : 1, affine));
    const state = {
      ...affine,
      runningMean: this.variable(`${name}.running_mean`, shape, constant(0), { arena: "statistics" }),
      runningVariance: this.variable(`${name}.running_var`, shape, constant(1), { arena: "statistics" }),
    };
    const { mode, prefix, syncBn } = this.trace;
    const y =
      mode === "training"
        ? batchNormTraining(x, state, syncBn ? prefix + name : undefined)
        : batchNormEvaluation(x, state);
    return this.report(name, "norm", y);
  }

  private report(name: string, kind: LayerKind, y: Tensor): Tensor {
    this.trace.onLayer?.(this.trace.prefix + name, kind, y);
    return y;
  }

  private variable(
    ownName: string,
    shape: readonly number[],
    initialiser: Initialiser,
    { arena = "parameters", torchShape = shape }: Partial<Variable> = {},
  ): Tensor {
    // A model that is one layer gives it no name.
    const name = this.trace.prefix + ownName.replace(/^\./, "");
    this.owner.variables.set(this.owner[arena].slice(name, shape), { arena, initialiser, torchShape });
    return this.graph.variable(this.owner[arena], name, shape);
  }
}
