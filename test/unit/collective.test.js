import fc from "fast-check";
import { expect, test } from "vitest";
import { abortGroup, createGroupMemory, SharedMemoryGroup } from "../../src/collective/shared-memory.ts";
import { range, sum } from "../../src/core/math.ts";

/** Ranks wait without blocking, so one thread can play them all. Slots of 64 bytes make arrays go in chunks. */
function groupOf(size, timeoutSeconds = 30) {
  const memory = createGroupMemory(size, 64);
  return { memory, ranks: range(size).map((rank) => new SharedMemoryGroup(memory, rank, timeoutSeconds)) };
}

test("allReduce and broadcast agree with plain sums and copies, call after call", async () => {
  const calls = fc.array(fc.record({ length: fc.nat(70), root: fc.option(fc.nat()), wide: fc.boolean() }), {
    maxLength: 5,
  });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 5 }), calls, async (size, calls) => {
    const given = (rank, index) => (rank + 1) * 100 + index;
    const play = async (group) => {
      for (const { length, root, wide } of calls) {
        const values = (wide ? Float64Array : Float32Array).from(range(length), (index) => given(group.rank, index));
        await (root === null ? group.allReduce(values) : group.broadcast(values, root % size));
        const sources = root === null ? range(size) : [root % size];
        expect([...values]).toEqual(range(length).map((index) => sum(sources.map((rank) => given(rank, index)))));
      }
    };
    await Promise.all(groupOf(size).ranks.map(play));
  });
  await fc.assert(property);
});

test("a barrier holds every rank until the last one comes", async () => {
  const { ranks } = groupOf(3);
  const passed = [];
  const early = ranks.slice(1).map((group) => group.barrier().then(() => passed.push(group.rank)));
  await new Promise((resolve) => setTimeout(resolve, 30));
  expect(passed).toEqual([]);
  await Promise.all([ranks[0].barrier(), ...early]);
  expect(passed.sort()).toEqual([1, 2]);
});

test("a wait ends at its deadline, and names the rank that is missing", async () => {
  await expect(groupOf(2, 0.05).ranks[0].allReduce(new Float32Array(3))).rejects.toThrow(
    /allReduce of 3 .* for rank 1/,
  );
});

test("an abort ends a wait", async () => {
  const { memory, ranks } = groupOf(2);
  const waiting = ranks[0].barrier();
  abortGroup(memory);
  await expect(waiting).rejects.toMatchObject({ name: "AbortedError" });
});

test("ranks that make different calls are told so", async () => {
  const { ranks } = groupOf(2);
  const outcomes = await Promise.allSettled([ranks[0].allReduce(new Float32Array(3)), ranks[1].barrier()]);
  expect(outcomes[0].reason.message).toBe("Rank 0 called allReduce of 3 f32 values, but rank 1 called barrier.");
  expect(outcomes[1].status).toBe("rejected");
});
