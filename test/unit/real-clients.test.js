// The protocol between a server and real clients, with scripts in place of devices.

import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { range } from "../../src/core/math.ts";
import { Random } from "../../src/core/random.ts";
import { findClass } from "../../src/data/classes.ts";
import { keepLargest, quantise } from "../../src/federated/client/compression.ts";
import { encodeMessage } from "../../src/federated/transports/codec.ts";
import { compress, decompress } from "../../src/federated/transports/http/compressed-update.ts";
import { parseLink } from "../../src/federated/transports/http/link.ts";
import { fitToServer } from "../../src/run/client/own-data.ts";
import { disclosureOf, termsOf } from "../../src/run/client/terms.ts";
import { serverPrivacyWarnings } from "../../src/run/privacy-warnings.ts";
import { newToken, scriptedServer } from "../support/scripted-clients.js";

async function serve(...settings) {
  const server = await scriptedServer(...settings);
  onTestFinished(server.close);
  return server;
}

const never = () => new Promise(() => {});
const all = (value) => range(51).map(() => value);
const joining = (more) => ({ secret: newToken(), session: newToken(), own: { samples: 5, testSamples: 0 }, ...more });
const until = (condition) => vi.waitFor(() => expect(condition()).toBeTruthy(), { timeout: 20_000, interval: 10 });
const complaint = async (response) => [(await response).status, (await (await response).json()).error];

describe("a round", () => {
  test("takes the mean by samples, and tells its clients when the run is over", async () => {
    const server = await serve({ clients: 2, rounds: 2 });
    const clients = await server.join({ samples: 10, update: () => 1 }, { samples: 30, update: () => 5, name: "Ada" });
    await server.run();
    await server.hub.end("completed");
    expect(server.weights()).toEqual(all(8));
    expect(
      server
        .of("client")
        .filter(({ round }) => round === 1)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(["Ada", undefined]);
    expect(await Promise.all(clients.map(({ ended }) => ended))).toEqual(["completed", "completed"]);
  });

  test("ends at its deadline, and a late update counts in no round and leaves no state", async () => {
    const server = await serve({ clients: 2, rounds: 3 }, { roundTimeout: 1 });
    const slow = ({ config }) =>
      config.round === 2 ? until(() => server.of("round").length === 2).then(() => 1000) : 3;
    const [, { states }] = await server.join({}, { update: slow });
    await server.run();
    expect(server.of("round").map(({ updates, late }) => [updates, late])).toEqual([
      [2, []],
      [1, [1]],
      [2, []],
    ]);
    expect(server.weights()).toEqual(all(2 + 1 + 2));
    expect(states.map((state) => state.round?.[0])).toEqual([undefined, 1, 1]);
  });

  test("counts an update once, however often it is posted", async () => {
    const server = await serve({ clients: 2, rounds: 2 });
    const [statuses, uploads] = [[], []];
    async function fetch(url, init) {
      if (init.method !== "POST" || !url.includes("/task/")) return server.fetch(url, init);
      uploads.push(url, url);
      const responses = await Promise.all(uploads.map((each) => server.fetch(each, { ...init, signal: undefined })));
      statuses.push(responses.map(({ status }) => status).sort());
      return responses.find(({ ok }) => ok);
    }
    await server.join({ fetch, update: () => 4 }, { update: () => 0 });
    await server.run();
    await until(() => statuses.length === 2);
    expect(statuses.map((each) => each.filter((status) => status === 200).length)).toEqual([1, 1]);
    expect(server.weights()).toEqual(all(4));
  });

  test("with no samples keeps the model, and a latecomer joins the next", async () => {
    const server = await serve({ clients: 1, rounds: 2 });
    const [first] = await server.join({ update: () => first.connection.leave().then(first.vanish).then(never) });
    const running = server.run();
    await until(() => server.of("round").length === 1);
    expect(server.weights()).toEqual(all(0));
    await server.join({ update: () => 2 });
    await running;
    expect(server.of("round")).toMatchObject([{ updates: 0, dropped: [0] }, { updates: 1 }]);
    expect(server.weights()).toEqual(all(2));
  });

  test("gives a client that has reloaded its number and its task again", async () => {
    const server = await serve({ clients: 1 });
    const [first] = await server.join({ update: never });
    const running = server.run();
    await until(() => first.states.length === 1);
    const [second] = await server.join({ secret: first.secret, update: () => 7 });
    await running;
    expect([second.client, server.of("roster").length]).toEqual([0, 1]);
    expect(server.weights()).toEqual(all(7));
    await expect(first.ended).rejects.toThrow("joined again from another tab or process");
  });

  test("draws a reloaded client that has answered, though its last poll said that it was preparing", async () => {
    const server = await serve({ clients: 2, rounds: 2 });
    const [first] = await server.join({ update: never }, {});
    const running = server.run();
    await until(() => first.states.length === 1);
    const preparing = (body) => JSON.stringify({ ...JSON.parse(body), ready: false });
    const fetch = (url, init) =>
      server.fetch(url, url.endsWith("poll") ? { ...init, body: preparing(init.body) } : init);
    await server.join({ secret: first.secret, fetch });
    await running;
    expect(server.of("round")).toMatchObject([{ updates: 2 }, { updates: 2 }]);
  });

  const changed = (changes) => (_, res) => ({ ...res, ...changes });
  test.each([
    ["has the wrong length: 50 values, and not 51", changed({ update: new Float32Array(50) })],
    ["is too long", changed({ update: new Float32Array(5000) })],
    ["has NaN or infinity", changed({ update: new Float32Array(51).fill(Number.NaN, 7, 8) })],
    ["has a value beyond", changed({ update: new Float32Array(51).fill(1e30) })],
    ["claims 999,999 samples, and joined with 10", changed({ numExamples: 999_999 })],
    ["is no valid FitRes", changed({ steps: "many" })],
    ["metrics do not fit", (_, res) => ({ ...res, metrics: [{ ...res.metrics[0], correct: 11 }] })],
  ])("rejects and names a client whose answer %s", async (cause, tamper) => {
    const server = await serve({ clients: 2 });
    await server.join({ update: () => 2 }, { name: "Eve", tamper });
    await server.run();
    expect(server.of("round")).toMatchObject([{ updates: 1, rejected: [1] }]);
    expect(server.warnings()).toEqual([
      expect.stringMatching(`^Round 1 leaves out client 1 \\(Eve\\), because .*${cause}`),
    ]);
    expect(server.weights()).toEqual(all(2));
  });

  test("does not take its clients to be away because the server itself was busy", async () => {
    const server = await serve({ clients: 2 });
    const { roster } = server.hub.session;
    await server.join({}, {});
    await until(() => roster.ready.length === 2);
    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 60_000);
    const { length } = roster.ready;
    clock.mockRestore();
    expect(length).toBe(2);
  });

  test("under differential privacy does not tell a client how many steps the last round's clients took", async () => {
    const server = await serve({ clients: 1, rounds: 2, dpClip: 1 });
    const counts = [];
    await server.join({ update: ({ weights }) => counts.push(weights.batchesTracked) });
    await server.run();
    expect(counts).toEqual([0, 0]);
  });

  test("under a robust rule gives the rule every update", async () => {
    const server = await serve({ clients: 3, algorithm: "fedmedian" });
    await server.join(...[1, 1000, 2].map((value) => ({ update: () => value })));
    await server.run();
    expect(server.weights()).toEqual(all(2));
  });

  test.each([
    [{ algorithm: "multikrum" }, [expect.stringMatching(/--byzantine 0 withstands no attacker among 3/)]],
    [{ algorithm: "fedmedian" }, []],
  ])("under %o warns once if the rule withstands no attacker", async (options, warnings) => {
    const server = await serve({ clients: 3, rounds: 2, ...options });
    await server.join({}, {}, {});
    await server.run();
    expect(server.warnings()).toEqual(warnings);
  });

  test("under FedBuff ends when the buffer is full, and discounts a stale update", async () => {
    const server = await serve({ clients: 2, rounds: 4, algorithm: "fedbuff", bufferSize: 1 });
    const fast = ({ config }) => (config.round <= 3 ? 1 : never());
    await server.join({ update: fast }, { update: () => until(() => server.of("round").length === 3).then(() => 10) });
    await server.run();
    expect(server.of("client").map(({ client }) => client)).toEqual([0, 0, 0, 1]);
    expect(server.weights()).toEqual(all(3 + 10 / Math.sqrt(1 + 3)));
  });

  test("with no test split on the server reports the clients' weighted metrics", async () => {
    const server = await serve({ clients: 2 }, { hasTest: false });
    await server.join({ testSamples: 2, correct: 2 }, { testSamples: 8, correct: 4 });
    await server.run();
    expect(server.of("round")).toMatchObject([{ accuracy: 0.6, loss: 0.5, clientAccuracy: [1, 0.5] }]);
  });
});

describe("the server", () => {
  test("tells strangers, guests and the teacher apart by their tokens alone", async () => {
    const { ask } = await serve();
    const local = { "X-Forwarded-For": "127.0.0.1" };
    for (const route of ["description", "status", "data/test"])
      expect((await ask(route, newToken(), undefined, local)).status).toBe(401);
    expect((await ask("join", "", joining())).status).toBe(401);
    expect((await ask("control", "join", { action: "start" })).status).toBe(404);
    expect(await (await ask("status", "join")).json()).not.toHaveProperty("clients");
    expect(await (await ask("status", "teacher")).json()).toHaveProperty("clients", []);
    const join = joining();
    await ask("join", "join", join);
    expect((await ask("data/test", join.session)).status).toBe(404);
    expect((await ask("control", join.session, { action: "start" })).status).toBe(404);
  });

  test("answers a malformed request with a 4xx", async () => {
    const { ask } = await serve();
    const join = joining();
    await ask("join", "join", join);
    const requests = [
      ["join", "join", "{", 400],
      ["join", "join", "null", 400],
      ["join", "join", new Uint8Array([255, 254]), 400],
      ["join", "join", joining({ own: { samples: -1, testSamples: 0 } }), 400],
      ["join", "join", joining({ name: "x".repeat(10_000) }), 413],
      ["join", "join", joining({ own: { samples: 5, testSamples: 0, labelCounts: [1, 1, 1] } }), 422],
      ["control", "teacher", { action: "remove", client: 9 }, 404],
      ["poll", join.session, { ready: "yes" }, 400],
      [`task/${newToken()}`, join.session, encodeMessage("Empty", {}), 410],
      ["task", join.session, undefined, 410],
      ["data/constructor", join.session, undefined, 404],
      ["nothing/%00/..%2f", join.session, undefined, 404],
    ];
    for (const [route, token, body, status] of requests)
      expect((await ask(route, token, body)).status, route).toBe(status);
  });

  test("enforces its limits on clients, samples and requests", async () => {
    const { ask, of } = await serve({ clients: 1 }, { maxClients: 1 });
    const large = joining({ own: { samples: 1001, testSamples: 0 } });
    expect(await complaint(ask("join", "join", large))).toEqual([422, expect.stringContaining("allows 1,000")]);
    const [first, second] = [joining(), joining()];
    expect((await ask("join", "join", first)).status).toBe(200);
    expect(await complaint(ask("join", "join", second))).toEqual([403, expect.stringContaining("is full")]);
    await ask("leave", first.session, {});
    expect((await ask("join", "join", second)).status).toBe(200);
    expect(await complaint(ask("join", "join", first))).toEqual([403, expect.stringContaining("is full")]);
    await ask("leave", second.session, {});
    await ask("join", "join", first);
    expect(
      of("roster")
        .map(({ change, client }) => `${client} ${change}`)
        .join(),
    ).toBe("0 joined,0 left,1 joined,1 left,0 joined");
    const flood = await Promise.all(range(300).map(() => ask("status", "guess")));
    expect(flood.some(({ status }) => status === 429)).toBe(true);
    expect((await ask("status", "join")).status).toBe(200);
  });

  test("gives each shard to one client, under the shard's number", async () => {
    const { ask } = await serve(
      { clients: 2 },
      {
        shards: [
          [1, 0, 0],
          [0, 2, 0],
        ],
      },
    );
    const take = (shard) => ask("join", "join", joining({ own: undefined, shard }));
    expect(await (await take(1)).json()).toEqual({ client: 1, shard: 1 });
    expect(await (await take()).json()).toEqual({ client: 0, shard: 0 });
    expect(await complaint(take())).toEqual([409, expect.stringContaining("shards are taken")]);
    expect(await complaint(take(2))).toEqual([422, expect.stringContaining("no shard 2")]);
  });

  test("keeps a name to one short line", async () => {
    const server = await serve();
    await server.join({ name: ` <b>A\n\u001b[2J\u202eB</b>${"c".repeat(100)}` });
    expect(server.of("roster")[0].name).toBe(`<b>A [2J B</b>${"c".repeat(26)}`);
  });

  test("lets the teacher start early, pause, remove a client and lock the door", async () => {
    const server = await serve({ clients: 5, rounds: 2 }, { paused: true });
    const control = (action, more) => server.ask("control", "teacher", { action, ...more });
    const [, removed] = await server.join(
      { update: ({ config }) => (config.round === 1 ? control("pause").then(() => 1) : 1) },
      {},
    );
    const running = server.run();
    await until(() => server.hub.activity.startsWith("2 of 5"));
    await control("start");
    await until(() => server.hub.activity === "Paused before round 2");
    await control("remove", { client: 1 });
    await expect(removed.ended).rejects.toThrow("has been removed");
    await control("lock");
    await expect(server.join({})).rejects.toThrow("no new clients");
    await control("start");
    await running;
    expect(server.of("round").map(({ updates }) => updates)).toEqual([2, 1]);
  });
});

describe("a client", () => {
  test("finds a server that was away, and joins again by itself", async () => {
    const server = await serve({ clients: 1 });
    let isAway = false;
    const fetch = (...args) => (isAway ? Promise.reject(new TypeError("refused")) : server.fetch(...args));
    await server.join({ fetch });
    const [proxy] = server.hub.session.roster.all;
    await until(() => proxy.ready);
    isAway = true;
    proxy.leave();
    await sleep(300);
    isAway = false;
    await server.run();
    expect(server.of("round")).toMatchObject([{ updates: 1 }]);
  });

  test.each([
    ["features under FedAvg", {}, "evaluate", { split: "test", samples: [0, 1], upload: true }],
    ["metrics of its training samples", {}, "evaluate", { split: "train", samples: [0, 1] }],
    ["metrics of one test sample", {}, "evaluate", { split: "test", samples: [1] }],
    ["metrics under privacy", { secureAggregation: true }, "evaluate", { split: "test", samples: [0, 1] }],
    ["a plain update under secure aggregation", { secureAggregation: true }, "fit", {}],
  ])("refuses a server that asks for %s", async (_, options, kind, ins) => {
    const server = await serve(options, { hasTest: false });
    const [{ responder }] = await server.join({ testSamples: 2 });
    await expect(responder.answer(kind, ins, { client: 0 })).rejects.toThrow("more than this client agreed to send");
  });

  test("takes no code from a server", async () => {
    const server = await serve();
    const { description } = server;
    expect(() => termsOf({ ...description, options: { algorithm: "evil.js" } })).toThrow("runs none of a server's");
    expect(termsOf({ ...description, options: { data: "/etc", init: "/x" } }).options).toMatchObject({
      data: undefined,
      init: undefined,
    });
    const [node] = description.graph.nodes;
    const graph = {
      ...description.graph,
      nodes: [{ ...node, attributes: { ...node.attributes, outputs: "3u; }" } }],
    };
    expect(() => termsOf({ ...description, graph })).toThrow('has a wrong "outputs"');
  });

  test("is told what it will send", async () => {
    const sends = async (...settings) => disclosureOf(termsOf((await serve(...settings)).description)).join(" ");
    expect(await sends()).toMatch(/of each class.*changed the model's weights.*training loss/);
    expect(await sends({ algorithm: "fedgkt" })).toContain("every training image's label and features");
    expect(await sends({ secureAggregation: true })).not.toMatch(/of each class|training loss/);
    expect(await sends({ dpClip: 1 })).toContain("far its training has come");
    expect(await sends({ algorithm: "local" })).not.toContain("changed the model's weights");
  });

  test.each([
    ["127.0.0.1:8080", "no join link"],
    ["http://127.0.0.1:8080/", "not whole"],
    [`https://example.org/#join=${"a".repeat(32)}&sha256=12`, "not whole"],
    [`http://192.0.2.1/#join=${"a".repeat(32)}`, "only HTTPS"],
  ])("refuses the link %s", (link, message) => expect(() => parseLink(link)).toThrow(message));

  test("matches classes by name, and brings images to the server's shape", () => {
    const split = { images: Uint8Array.from([255, 0, 0, 0, 255, 0]), labels: Uint32Array.of(2, 0) };
    const own = {
      name: "mine",
      shape: [1, 1, 3],
      classes: ["t-shirt_top", "unused", "Bag "],
      train: split,
      test: split,
    };
    const { train, notes } = fitToServer(own, ["Bag", "Coat", "T-shirt/top"], [1, 2, 1]);
    // Pillow's convert("L") gives 76 for red and 150 for green.
    expect([[...train.labels], [...train.images], notes.length]).toEqual([[0, 2], [76, 76, 150, 150], 1]);
    expect(() => fitToServer(own, ["Bag", "Coat"], [1, 1, 3])).toThrow(
      'the class "t-shirt_top", which the server does not',
    );
    expect(() => fitToServer(own, ["Bag", "T-shirt/top"], [1, 1, 4])).toThrow(
      "have 3 channels, and the server's have 4",
    );
    expect(["a", "A", "1", "-1", "c"].map((name) => findClass(["A", "a", "-1", "C++"], name))).toEqual([
      1,
      0,
      undefined,
      2,
      undefined,
    ]);
  });

  test.each(["int8", "top-k"])("sends a %s update in fewer bytes, and loses nothing more", async (method) => {
    const { model } = termsOf((await serve()).description);
    const random = new Random(1);
    const update = Float32Array.from(range(53), () => random.normal());
    const parameters = update.subarray(0, 51);
    if (method === "int8") quantise(parameters, model.parameters.slices, random);
    else keepLargest(parameters, new Float32Array(51), 0.1);
    const sent = compress(update, model, method);
    expect(sent.values.byteLength + sent.indices.byteLength + sent.levels.byteLength).toBe(
      8 + (method === "int8" ? 51 + 8 : 6 * 8),
    );
    expect(decompress(sent, model, 53)).toEqual(update);
    expect(decompress(sent, model, 54)).toBeUndefined();
  });
});

test.each([
  [{ secureAggregation: true }, /one client can change a sum by more than --dp-clip/],
  [{ checkpointEvery: 5 }, /--checkpoint-every 5.* redoes rounds/],
])("a private server with %o warns of what ε does not count", (options, warning) => {
  const warningsWith = (more) => serverPrivacyWarnings({ dpNoise: 1, ...more });
  expect(warningsWith({ ...options, dpClip: 1 })).toEqual([expect.stringMatching(warning)]);
  expect([...warningsWith(options), ...warningsWith({ dpClip: 1 })]).toEqual([]);
});
