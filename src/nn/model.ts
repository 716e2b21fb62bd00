import { range, sharedArray } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { Arena, type Slice } from "../graph/arena.ts";
import { Graph, type Tensor } from "../graph/graph.ts";
import { Layers, type Norm, type Trace, type Variable } from "./layers.ts";

/** Maps images, [batch, height, width, channels], to logits, [batch, classes]. */
export type Architecture = (layers: Layers, images: Tensor, classes: number) => Tensor;

export type ImageShape = [height: number, width: number, channels: number];

/** A model's values on the host. */
export interface Weights {
  parameters: Float32Array;
  /** Batch norm's running means and variances. */
  statistics: Float32Array;
  /** Training batches seen, which PyTorch stores beside each batch norm. */
  batchesTracked: number;
}

export const WEIGHT_ARENAS = ["parameters", "statistics"] as const;

/** An architecture at one input size and class count, with the table of its variables. It holds no values. */
export class Model {
  readonly parameters = new Arena("parameters");
  readonly statistics = new Arena("statistics");
  readonly variables = new Map<Slice, Variable>();
  /** Of a forward pass, through every branch. */
  readonly flopsPerSample: number;
  /** The features where one branch is cut, and the number of its weights before them. */
  readonly cut = { shape: [] as readonly number[], stemLength: 0 };

  /** With several `branches` it is an ensemble of that many copies, each with weights of its own. */
  constructor(
    private readonly architecture: Architecture,
    readonly imageShape: ImageShape,
    readonly classes: number,
    readonly norm: Norm = "batch",
    readonly branches = 1,
  ) {
    const measure = (features: Tensor): Tensor => {
      Object.assign(this.cut, { shape: features.shape.slice(1), stemLength: this.length });
      return features;
    };
    // Layers declare their variables as they are traced.
    const images = new Graph(1).batchTensor(imageShape);
    for (const branch of range(branches)) {
      this.forward(images, "evaluation", { branch, atCut: branch === 0 ? measure : undefined });
    }
    this.flopsPerSample = images.graph.flops;
  }

  /** Its parameters and statistics together. */
  get length(): number {
    return this.parameters.length + this.statistics.length;
  }

  forward(
    images: Tensor,
    mode: Trace["mode"],
    { branch = 0, ...trace }: { branch?: number } & Pick<Trace, "atCut" | "onLayer" | "syncBn"> = {},
  ): Tensor {
    const prefix = this.branches > 1 ? `models.${branch}.` : "";
    return this.architecture(new Layers(this, images.graph, { ...trace, mode, prefix }), images, this.classes);
  }

  /** Zeros. Shared ones are in memory that every worker can see. */
  emptyWeights({ shared = true } = {}): Weights {
    const zeros = ({ length }: Arena): Float32Array =>
      shared ? sharedArray(Float32Array, length) : new Float32Array(length);
    return { parameters: zeros(this.parameters), statistics: zeros(this.statistics), batchesTracked: 0 };
  }

  /** In shared memory. */
  copyOf(weights: Weights): Weights {
    const copy = { ...this.emptyWeights(), batchesTracked: weights.batchesTracked };
    for (const name of WEIGHT_ARENAS) copy[name].set(weights[name]);
    return copy;
  }

  initialWeights(seed: number): Weights {
    const weights = this.emptyWeights();
    for (const [{ name, offset, length }, { arena, initialiser }] of this.variables) {
      const random = new Random(seed, "initialise", name);
      for (let i = 0; i < length; i++) weights[arena][offset + i] = initialiser(random);
    }
    return weights;
  }
}
