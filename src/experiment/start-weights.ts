import { decodeStateDict, loadWeights } from "../data/state-dict.ts";
import { initialPair, type PairWeights, pairFrom } from "../federated/gkt/pair.ts";
import type { Model, Weights } from "../nn/model.ts";
import type { Setting } from "./session.ts";

export async function startWeights({ model, options, inputs: { init }, keeper: { from } }: Setting): Promise<Weights> {
  if (from) return from.weights("model", model.emptyWeights());
  return init ? loadWeights(model, init.path, await init.read()) : model.initialWeights(options.seed);
}

export async function startPair(setting: Setting, server: Model): Promise<PairWeights> {
  const { model, options, inputs, keeper } = setting;
  const pair = { client: model, server };
  if (keeper.from) {
    const client = await startWeights(setting);
    return { client, server: await keeper.from.weights("server", server.emptyWeights()), clients: new Map() };
  }
  if (!inputs.init) return initialPair(pair, options.seed);
  return pairFrom(pair, inputs.init.path, decodeStateDict(inputs.init.path, await inputs.init.read()), options.seed);
}
