// The library. Whatever is exported here has to keep working in every later release.

export { createGroupMemory } from "./collective/shm/memory.ts";
export type { Work } from "./collective/work.ts";
export { type DdpOptions, DistributedDataParallel } from "./library/ddp.ts";
export { builtInModel, Linear, type Module } from "./library/modules.ts";
export { DistributedSampler } from "./library/sampler.ts";
export {
  allGather,
  allocate,
  allReduce,
  allToAll,
  barrier,
  broadcast,
  destroyProcessGroup,
  gather,
  getBackend,
  getLocalRank,
  getRank,
  getWorldSize,
  type InitOptions,
  initProcessGroup,
  isInitialized,
  newGroup,
  recv,
  reduce,
  reduceScatter,
  scatter,
  send,
} from "./library/world.ts";
export { recommendedConfig } from "./train/recommended.ts";
