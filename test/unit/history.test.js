// What a long run keeps of its past, and what a stopped one goes back to.

import { expect, test } from "vitest";
import { inMemory } from "../../src/core/files.ts";
import { jsonOf, LabelCounts, partitionEvent } from "../../src/core/label-counts.ts";
import { range } from "../../src/core/math.ts";
import { SpillStore } from "../../src/core/spill-store.ts";
import { labelCounts } from "../../src/data/partition.ts";
import { withListener } from "../../src/library/listener.ts";
import { condense, packHistory, recogniserOf } from "../../src/run/history.ts";
import { findEvent } from "../../src/run/recorded-events.ts";
import { RunLog } from "../../src/run/run-record.ts";

function* federation(rounds, clients) {
  for (let round = 1; round <= rounds; round++) {
    for (const client of range(clients)) yield { event: "client", round, client, samples: 1 };
    const clientAccuracy = range(clients).map((client) => 1 / (round + client));
    yield { event: "round", round, accuracy: 1 / round, loss: round, clientAccuracy, dropped: range(clients) };
    yield { event: "saved", round };
  }
}

function historyOf(events) {
  const log = new RunLog(undefined, true);
  for (const event of events) log.add(event);
  return condense(log.record.events);
}

test("a history has every round's scores, and the clients of the last alone", () => {
  const events = [...federation(80, 300)];
  const history = historyOf(events);
  expect(history.slice(0, 79)).toEqual(
    range(79).map((index) => ({ event: "round", round: index + 1, accuracy: 1 / (index + 1), loss: index + 1 })),
  );
  expect(history.slice(79)).toEqual(events.slice(-302));
  const recognises = recogniserOf(history);
  expect(events.every(recognises)).toBe(true);
  expect([...federation(81, 300)].slice(-302).some(recognises)).toBe(false);
});

test("a history has every round's metrics of the strategy's own", () => {
  const rounds = [1, 2].map((round) => ({ event: "round", round, clientAccuracy: [], metrics: { drift: round } }));
  expect(historyOf(rounds).map(({ metrics }) => metrics)).toEqual([{ drift: 1 }, { drift: 2 }]);
});

test("a history has as many steps as a chart can show, evenly spread, and the first and last warnings", () => {
  const steps = range(50_000).map((step) => ({ event: "step", step: 10 * (step + 1), loss: 1 }));
  const kept = historyOf(steps).map(({ step }) => step);
  expect([kept[0], kept.at(-1), kept.length <= 2000]).toEqual([10, 500_000, true]);
  expect(Math.max(...kept.slice(1).map((step, index) => step - kept[index]))).toBeLessThanOrEqual(1000);
  const warnings = range(500).map((message) => ({ event: "warning", message }));
  expect(historyOf(warnings)).toEqual([...warnings.slice(0, 50), ...warnings.slice(-50)]);
});

test("label counts are held without their zeros, and are a table in the event", () => {
  const labels = Uint32Array.from(range(1200), (sample) => (sample * 7) % 1000);
  const shards = range(600).map((client) => (client % 5 ? [client, client + 600, (client * 3) % 1200] : []));
  const table = shards.map((shard) => labelCounts(shard, labels, 1000));
  for (const fields of [{}, { names: ['"a"'], examples: undefined }]) {
    const event = partitionEvent(LabelCounts.ofShards(shards, labels, 1000), fields);
    const pieces = [...jsonOf(event)];
    expect(pieces).toHaveLength(2);
    expect(pieces.join("") === JSON.stringify({ event: "partition", labelCounts: table, ...fields })).toBe(true);
    expect(pieces.join("") === JSON.stringify(structuredClone(event))).toBe(true);
    const { events, arrays } = packHistory([event]);
    expect(events).toEqual([{ event: "partition", ...fields }]);
    expect(arrays[0][1].byteLength).toBeLessThan(15_000);
  }
});

test("an event is found in a record or a log, wherever the chunks end, and not in a user's text", async () => {
  const [plan, done] = ["plan", "done"].map((event) => ({ event, kernels: { products: { a: "b" } } }));
  for (const length of [0, 2 ** 23 - 80]) {
    const events = [{ event: "warning", message: `{"event":"plan"}${"x".repeat(length)}` }, plan, done];
    for (const text of [JSON.stringify({ events }), events.map((event) => JSON.stringify(event)).join("\n")]) {
      const file = inMemory("run", Buffer.from(`${text}\n`));
      expect([await findEvent(file, "plan"), await findEvent(file, "done", file.size - 99)]).toEqual([plan, done]);
      expect(await findEvent(file, "round")).toBeUndefined();
    }
  }
});

test.each([0, 12, 1000])("a store with a budget of %i bytes goes back to its savepoint", async (budget) => {
  const files = new Map();
  const scratch = {
    write: async (key, values) => files.set(key, values.slice().buffer),
    read: (key) => files.get(key),
  };
  const store = new SpillStore({ openScratch: async () => scratch }, budget, Float32Array);
  for (const round of [1, 2, 3, 4]) {
    store.savepoint();
    for (const key of [...range(round), 0]) await store.set(key, { a: Float32Array.of(10 * round + key) });
  }
  const late = store.set(1, { a: Float32Array.of(0) });
  store.rollBack();
  await Promise.all([late, store.set(2, {})]);
  expect(await Promise.all(store.keys.map(async (key) => (await store.get(key)).a[0]))).toEqual([30, 31, 32]);
});

test("a listener that throws or rejects stops the work, whose promise rejects with that value", async () => {
  const work = ({ emit, signal }) => {
    emit({ event: "start" });
    return new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("stopped"))));
  };
  const throwing = () => {
    throw 0;
  };
  await expect(withListener({ onEvent: throwing }, work)).rejects.toBe(0);
  await expect(withListener({ onEvent: async () => throwing() }, work)).rejects.toBe(0);
  const atTheEnd = async ({ emit }) => emit({ event: "done" });
  await expect(withListener({ onEvent: async () => throwing() }, atTheEnd)).rejects.toBe(0);
});
