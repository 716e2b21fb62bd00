import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range, sum } from "../../src/core/math.ts";
import { Random } from "../../src/core/random.ts";
import { SpillStore } from "../../src/core/spill-store.ts";
import { compressedBytes, keepLargest, quantise } from "../../src/federated/client/compression.ts";
import { privacyAccountant } from "../../src/federated/privacy.ts";
import { addMasked, MODULUS, mask, unmask } from "../../src/federated/secure-aggregation.ts";
import { Population } from "../../src/federated/simulation/population.ts";
import { addWeighted, fedAvg, fromFixedPoint } from "../../src/federated/strategies/fedavg.ts";
import { createAlgorithm } from "../../src/federated/strategies/registry.ts";
import { viewUpdate } from "../../src/federated/strategies/strategy.ts";
import { resolveExperiment } from "../../src/options/resolve.ts";
import { difference, relativeError } from "../support/numbers.js";
import { fixture } from "../support/oracle.js";

const optionsOf = (given) => resolveExperiment({ command: "federate", given }).options;

test.each(fixture("strategies"))(
  "$options.algorithm follows Flower for three rounds",
  async ({ options, samples, start, rounds }) => {
    const model = { parameters: { length: start.length }, statistics: { length: 0 } };
    const algorithm = await createAlgorithm(optionsOf(options), model);
    const weights = Float32Array.from(start);
    rounds.forEach((round, index) => {
      const updates = round.updates.map((update) => Float32Array.from(update));
      const total = new Float64Array(start.length);
      for (const [client, update] of updates.entries())
        addWeighted(model, total, update, samples[client], sum(samples));
      const mean = fromFixedPoint(model, total, 1);
      const update = viewUpdate(model, algorithm.combine?.(updates, samples) ?? mean);
      (algorithm.step ?? fedAvg().step)(weights, update, { number: index + 1, share: 1 });
      expect(relativeError(difference(weights, start), difference(round.weights, start))).toBeLessThan(1e-4);
    });
  },
);

test.each(fixture("privacy"))("ε is within 1% of Opacus's at q = $rate, z = $noise, $rounds rounds", (setting) => {
  const { rate, noise, delta, rounds, epsilon } = setting;
  expect(Math.abs(privacyAccountant(rate, noise, delta)(rounds) / epsilon - 1)).toBeLessThan(0.01);
});

describe("secure aggregation", () => {
  test("every byte of a masked upload of zeros is uniform", () => {
    const upload = new Float64Array(25_600);
    mask(upload, 1, { seed: 0, round: 1, clients: [0, 1] });
    for (let unit = 1; unit < MODULUS; unit *= 256) {
      const counts = new Array(256).fill(0);
      for (const value of upload) counts[Math.floor(value / unit) % 256]++;
      // χ² with 255 degrees of freedom passes 350 once in ten thousand.
      expect(sum(counts.map((count) => (count - 100) ** 2 / 100))).toBeLessThan(350);
    }
  });

  test("the masks cancel exactly, whoever drops out", () => {
    const client = fc.record({
      values: fc.array(fc.integer(), { minLength: 3, maxLength: 3 }),
      survives: fc.boolean(),
    });
    const property = fc.property(fc.array(client, { minLength: 2, maxLength: 30, size: "max" }), (clients) => {
      const ring = { seed: 0, round: 1, clients: range(clients.length).reverse() };
      const survivors = ring.clients.filter((index) => clients[index].survives);
      const total = new Float64Array(3);
      for (const index of survivors) {
        const upload = Float64Array.from(clients[index].values);
        mask(upload, index, ring);
        addMasked(total, upload);
      }
      unmask(total, new Set(survivors), ring);
      expect([...total]).toEqual(range(3).map((i) => sum(survivors.map((index) => clients[index].values[i]))));
    });
    fc.assert(property);
  });
});

describe("compression", () => {
  test("top-k sends exactly k values, ties too, and later sends what it held back", () => {
    const [values, residual] = [Float32Array.of(1, -3, 3, 3, 2), new Float32Array(5)];
    expect(compressedBytes(values, { compression: "top-k", topK: 0.4 })).toBe(16);
    keepLargest(values, residual, 0.4);
    expect([...values]).toEqual([0, -3, 3, 0, 0]);
    keepLargest(values.fill(0), residual, 0.4);
    expect([...values]).toEqual([0, 0, 0, 3, 2]);
    expect([...residual]).toEqual([1, 0, 0, 0, 0]);
  });

  test("int8 gives each tensor 255 levels, and is right on average", () => {
    const values = Float32Array.from([127, ...new Array(9999).fill(0.25), 0, 0]);
    const tensors = [
      { offset: 0, length: 10_000 },
      { offset: 10_000, length: 2 },
    ];
    expect(compressedBytes({ slices: tensors }, { compression: "int8" })).toBe(10_010);
    quantise(values, tensors, new Random(0));
    expect(new Set(values)).toEqual(new Set([127, 1, 0]));
    expect(sum(values.subarray(1)) / 9999).toBeCloseTo(0.25, 1);
  });
});

describe("the population", () => {
  const populationOf = (sizes, given) => new Population(sizes.map(range), optionsOf(given));
  const clientsOf = ({ arrivals }) => arrivals.map(({ client }) => client);

  test("a round draws --num-selected clients that have samples, and under privacy that many on average", () => {
    const sizes = [0, ...new Array(20).fill(1)];
    const draws = (given) => range(500).map((round) => clientsOf(populationOf(sizes, given).synchronous(round)));
    const [fixed, poisson] = [draws({ numSelected: 5 }), draws({ numSelected: 5, dpClip: 1 })];
    expect(new Set(fixed.map((clients) => new Set(clients).size))).toEqual(new Set([5]));
    expect(new Set(fixed.flat())).toEqual(new Set(range(21).slice(1)));
    expect(new Set(poisson.map(({ length }) => length)).size).toBeGreaterThan(5);
    expect(poisson.flat().length / 500).toBeCloseTo(5, 0);
  });

  test("a round lasts as long as its straggler, or until the deadline", () => {
    const [patient, strict] = range(2).map(() => populationOf([100, 100, 100, 100], { stragglers: 0.25 }));
    expect(patient.synchronous(1, {}).late).toEqual([]);
    expect(patient.simulatedSeconds).toBe(10);
    expect(strict.synchronous(1, {}, 3).late).toEqual([...strict.stragglers]);
    expect(strict.simulatedSeconds).toBe(3);
  });

  test("asynchronously, a slow client arrives late with the weights that it started from", () => {
    const population = populationOf([100, 250], { algorithm: "fedbuff", bufferSize: 1 });
    const arrivals = [1, 2, 3].map((round) => population.asynchronous(round, `weights ${round}`).arrivals[0]);
    expect(arrivals).toMatchObject([
      { client: 0, start: "weights 1", staleness: 0 },
      { client: 0, start: "weights 2", staleness: 0 },
      { client: 1, start: "weights 1", staleness: 2 },
    ]);
    expect(population.simulatedSeconds).toBe(2.5);
  });
});

test("clients' state comes back whole, and only what is over the budget goes to storage", async () => {
  const files = new Map();
  const scratch = {
    read: async (key) => files.get(key),
    write: async (key, { buffer }) => files.set(key, buffer),
    close: () => files.clear(),
  };
  const store = new SpillStore({ openScratch: async () => scratch }, 20, Float32Array);
  const stateOf = (client) => ({ a: Float32Array.of(client), b: Float32Array.of(-client) });
  for (const client of [1, 2, 3, 1, 3]) await store.set(client, stateOf(client));
  expect(await Promise.all([1, 2, 3, 4].map((client) => store.get(client)))).toEqual([...[1, 2, 3].map(stateOf), {}]);
  expect(files.size).toBe(2);
  await store.close();
  expect(files.size).toBe(0);
});

test.each([
  [1, 0.2, 5],
  [1, 0.3, 4],
  [21, 0.35, 60],
  [29, 0.29, 101],
  [1, 0, Number.POSITIVE_INFINITY],
])("to cut %i attackers, a trim of %d needs %d updates", async (byzantine, trim, needed) => {
  const strategy = await createAlgorithm(optionsOf({ algorithm: "fedtrimmedavg", byzantine, trim }), {});
  expect(strategy.safeUpdates).toBe(needed);
});
