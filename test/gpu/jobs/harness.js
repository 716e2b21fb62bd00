import { Gpu } from "../../../src/gpu/gpu.ts";
import { withProgram as compiled } from "../../../src/graph/standalone.ts";
import { targetOf } from "../../../src/graph/target.ts";

const MIB = 2 ** 20;
const LOW_LIMITS = { maxBufferSize: MIB, maxStorageBufferBindingSize: MIB, maxComputeWorkgroupsPerDimension: 100 };
const devices = new Map();

/** WebGPU gives no less than its defaults, so this refuses what a device with LOW_LIMITS would. */
function enforceLowLimits({ device }) {
  const createBuffer = device.createBuffer.bind(device);
  device.createBuffer = (descriptor) => {
    if (descriptor.size > MIB) throw new Error(`A buffer of ${descriptor.size} bytes is over the limit.`);
    return createBuffer(descriptor);
  };
}

/** Devices are kept, so that each shader compiles once. */
export async function openGpu({ lowLimits = false } = {}) {
  if (!devices.has(lowLimits)) {
    const gpu = await Gpu.open("high-performance", lowLimits ? LOW_LIMITS : {});
    if (lowLimits) enforceLowLimits(gpu);
    devices.set(lowLimits, gpu);
  }
  return devices.get(lowLimits);
}

/** Fills every buffer with NaN, so that reading what was never written shows. */
async function poison(gpu, memory) {
  for (const allocation of memory.plan.bufferOf.keys()) {
    const buffer = memory.buffer(allocation);
    const bytes = new Uint8Array(new Float32Array(buffer.size / 4).fill(Number.NaN).buffer);
    await gpu.commands.write({ buffer, offset: 0, bytes });
  }
}

/** `variant` is used for every product that it applies to. */
export function choicesOf({ kernels, sums, variant }) {
  return { schedule: kernels, sums, products: new Proxy({}, { get: () => variant }) };
}

/** Compiles `graph` and gives it to `use`, in memory that is full of NaN. */
export async function withProgram(graph, setting, use) {
  const gpu = await openGpu(setting);
  return compiled(gpu, graph, targetOf(gpu.capabilities, choicesOf(setting)), async (program, memory) => {
    await poison(gpu, memory);
    return use(program, memory);
  });
}

export async function readArena(memory, arena) {
  const values = new Float32Array(arena.length);
  await (await memory.startRead([arena, values])).arrived;
  return values;
}
