import fc from "fast-check";
import { expect, test } from "vitest";
import { range, sum } from "../../src/core/math.ts";
import { Random } from "../../src/core/random.ts";
import { labelCounts, PARTITIONS } from "../../src/data/partition.ts";

test.each(Object.keys(PARTITIONS))("%s gives every sample to exactly one client, the same way each time", (name) => {
  const options = fc.record({
    clients: fc.integer({ min: 1, max: 60 }),
    alpha: fc.constantFrom(1e-6, 0.01, 0.5, 1e6),
    seed: fc.nat(),
  });
  const property = fc.property(
    fc.uint32Array({ min: 0, max: 12, minLength: 1, maxLength: 200 }),
    options,
    (labels, given) => {
      const shards = PARTITIONS[name](labels, given);
      expect(shards).toHaveLength(given.clients);
      expect(shards.flat().sort((a, b) => a - b)).toEqual(range(labels.length));
      expect(PARTITIONS[name](labels, given)).toEqual(shards);
    },
  );
  fc.assert(property);
});

test("a smaller alpha gives each client fewer classes", () => {
  const labels = Uint32Array.from(range(6000), (index) => index % 10);
  const largestShare = (alpha) => {
    const shards = PARTITIONS.dirichlet(labels, { clients: 10, alpha, seed: 0 });
    return sum(shards.map((shard) => Math.max(...labelCounts(shard, labels, 10)))) / labels.length;
  };
  expect(largestShare(0.01)).toBeGreaterThan(0.8);
  expect(largestShare(1000)).toBeLessThan(0.13);
});

test.each([0.1, 0.5, 5])("Dirichlet(%f) draws have the variance of the distribution", (alpha) => {
  const random = new Random(0, "test");
  const squares = range(20_000).map(() => (random.dirichlet(alpha, 4)[0] - 1 / 4) ** 2);
  expect(sum(squares) / squares.length / (3 / 16 / (4 * alpha + 1))).toBeCloseTo(1, 1);
});
