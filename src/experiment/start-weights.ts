import { decodeStateDict, loadWeights } from "../data/state-dict.ts";
import { initialPair, type PairWeights, pairFrom } from "../federated/gkt/pair.ts";
import type { Model, Weights } from "../nn/model.ts";
import type { Setting } from "./session.ts";

export async function startWeights({ model, options, inputs: { init } }: Setting): Promise<Weights> {
  return init ? loadWeights(model, init.path, await init.read()) : model.initialWeights(options.seed);
}

export async function startPair({ model, options, inputs: { init } }: Setting, server: Model): Promise<PairWeights> {
  const pair = { client: model, server };
  if (!init) return initialPair(pair, options.seed);
  return pairFrom(pair, init.path, decodeStateDict(init.path, await init.read()), options.seed);
}
