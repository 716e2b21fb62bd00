// Radford et al., "Language Models are Unsupervised Multitask Learners" (2019). The variables have the names and layouts
// of transformers' GPT2Model, so a matrix is [inputs, outputs].

import { range, sharedArray } from "../core/math.ts";
import { Random } from "../core/random.ts";
import { Arena } from "../graph/arena.ts";
import { channelsOf, Graph, type Tensor } from "../graph/graph.ts";
import { type AttentionSettings, cachedAttention, causalAttention } from "../graph/ops/attention.ts";
import { linear, matmul } from "../graph/ops/convolution.ts";
import { embed, type TiedTable, type TokenInputs } from "../graph/ops/embedding.ts";
import { gelu } from "../graph/ops/gelu.ts";
import { layerNorm } from "../graph/ops/layer-norm.ts";
import { add, addBias } from "../graph/ops/pointwise.ts";
import { vocabularyLoss } from "../graph/ops/vocabulary-loss.ts";

export interface Gpt2Config {
  vocabulary: number;
  positions: number;
  width: number;
  /** Of the layer inside each block's MLP. */
  inner: number;
  layers: number;
  heads: number;
  epsilon: number;
  exactGelu: boolean;
  biases: boolean;
}

type Attend = (qkv: Tensor, settings: AttentionSettings, layer: number) => Tensor;

const DEVIATION = 0.02;

/** The architecture and the table of its parameters. It holds no values. */
export class Gpt2 {
  readonly parameters = new Arena("parameters");

  constructor(readonly config: Gpt2Config) {
    // Layers declare their variables as they are traced.
    const tokens = new Graph(1).batchTensor([1], "u32");
    this.features({ tokens, places: tokens }, causalAttention);
  }

  /** The loss at each position. All are [batch, positions]. */
  losses(inputs: TokenInputs, targets: Tensor): Tensor {
    const { features, tied } = this.features(inputs, causalAttention);
    return vocabularyLoss(features, tied, targets);
  }

  /** [batch, vocabulary], for one token in each row. `cache` gets the keys and values of so many `sequences`. */
  nextLogits(inputs: TokenInputs, cache: Arena, sequences: number): Tensor {
    const shape = [sequences, this.config.positions, 2 * this.config.width];
    const { features, tied } = this.features(inputs, (qkv, settings, layer) =>
      cachedAttention(qkv, qkv.graph.variable(cache, `h.${layer}`, shape), inputs.places, settings),
    );
    return linear(features, tied.table);
  }

  /** As in the paper, the layers that add to the residual stream start smaller, the more of them there are. */
  initialWeights(seed: number): Float32Array {
    const weights = sharedArray(Float32Array, this.parameters.length);
    for (const { name, shape, offset, length } of this.parameters.slices) {
      const random = new Random(seed, "initialise", name);
      const deviation = name.includes("c_proj") ? DEVIATION / Math.sqrt(2 * this.config.layers) : DEVIATION;
      for (let i = offset; i < offset + length; i++)
        weights[i] = shape.length > 1 ? deviation * random.normal() : Number(name.endsWith("weight"));
    }
    return weights;
  }

  private features(inputs: TokenInputs, attend: Attend): { features: Tensor; tied: TiedTable } {
    const { vocabulary, positions, width, inner, layers, heads, epsilon, exactGelu, biases } = this.config;
    const variable = (name: string, ...shape: number[]): Tensor =>
      inputs.tokens.graph.variable(this.parameters, name, shape);
    const norm = (name: string, x: Tensor): Tensor =>
      layerNorm(x, variable(`${name}.weight`, width), biases ? variable(`${name}.bias`, width) : undefined, epsilon);
    const dense = (name: string, x: Tensor, outputs: number): Tensor => {
      const y = matmul(x, variable(`${name}.weight`, channelsOf(x), outputs));
      return biases ? addBias(y, variable(`${name}.bias`, outputs)) : y;
    };

    const tied = { table: variable("wte.weight", vocabulary, width) };
    let x = embed(inputs, tied, variable("wpe.weight", positions, width));
    for (const layer of range(layers)) {
      const h = `h.${layer}`;
      const qkv = dense(`${h}.attn.c_attn`, norm(`${h}.ln_1`, x), 3 * width);
      x = add(dense(`${h}.attn.c_proj`, attend(qkv, { heads, scale: Math.sqrt(heads / width) }, layer), width), x);
      const hidden = gelu(dense(`${h}.mlp.c_fc`, norm(`${h}.ln_2`, x), inner), exactGelu);
      x = add(dense(`${h}.mlp.c_proj`, hidden, width), x);
    }
    return { features: norm("ln_f", x), tied };
  }
}
