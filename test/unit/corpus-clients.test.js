import { describe, expect, test } from "vitest";
import { range } from "../../src/core/math.ts";
import { windowAt } from "../../src/data/corpus/padded-windows.ts";
import { readCorpus } from "../../src/data/corpus/read.ts";
import { cutWindows } from "../../src/data/corpus/windows.ts";
import { partitionDataset } from "../../src/data/partition.ts";
import { Characters } from "../../src/data/tokenizer.ts";
import { fileOf, refusal, tar } from "../support/data.js";

/** Returns the text of each client's windows, and of those that are held out. */
async function deal(files, { clients = "natural", context = 100, validation = 0, ...columns } = {}) {
  const [tokenizer, warnings] = [new Characters(), []];
  const warn = (message) => warnings.push(message);
  const source = { name: "corpus", files: Object.entries(files).map(([name, text]) => fileOf(`corpus/${name}`, text)) };
  const corpus = await readCorpus(source, tokenizer, { ...columns, warn, onProgress() {} });
  const { dataset } = cutWindows(corpus, { clients, context, validation, evaluated: 9, warn });
  const shards = partitionDataset(dataset, { clients, partition: clients === "natural" ? clients : "contiguous" });
  const textsOf = (split, samples) => samples.map((sample) => tokenizer.decode([...windowAt(split, sample)]));
  return {
    clients: Object.fromEntries(shards.map((own, at) => [dataset.clients?.[at] ?? at, textsOf(dataset.train, own)])),
    heldOut: textsOf(dataset.test, range(dataset.test.labels.length)),
    warnings: warnings.filter((message) => !message.includes("context shrinks")),
  };
}

/** As LEAF does, with samples of three characters in place of eighty. */
function leaf(speeches) {
  const samplesOf = (texts) => {
    const starts = [texts].flat().flatMap((text) => range(text.length - 3).map((at) => text.slice(at, at + 4)));
    return { x: starts.map((each) => each.slice(0, 3)), y: starts.map((each) => each[3]) };
  };
  const entries = Object.entries(speeches).map(([role, texts]) => [role, samplesOf(texts)]);
  return JSON.stringify({ users: Object.keys(speeches), user_data: Object.fromEntries(entries) });
}

describe("an even split", () => {
  test("predicts each token once, and holds out the end", async () => {
    expect(await deal({ a: "abcdefghijklmnopqrst" }, { clients: 2, context: 4, validation: 0.25 })).toEqual({
      clients: { 0: ["abcde", "efghi"], 1: ["ijklm", "mno"] },
      heldOut: ["pqrst"],
      warnings: [],
    });
  });

  test("holds out a test file beside a training file, and not a book of that name", async () => {
    const settings = { clients: 1, validation: 0.5 };
    expect(await deal({ "test.txt": "xy", "train.txt": "abcd" }, settings)).toEqual({
      clients: { 0: ["abcd"] },
      heldOut: ["xy\n"],
      warnings: [expect.stringMatching(/held out in place of --validation: corpus.test.txt/)],
    });
    expect((await deal({ "a-test.txt": "xy", "b.txt": "abc" }, settings)).heldOut).toEqual(["abc"]);
  });

  test("shrinks the context until every client has a window", async () => {
    expect((await deal({ a: "abcdefg" }, { clients: 3 })).clients).toEqual({ 0: ["abc"], 1: ["cde"], 2: ["efg"] });
    await expect(deal({ a: "abc" }, { clients: 3 })).rejects.toMatchObject(refusal(/too few for 3 clients/));
  });
});

describe("a natural split", () => {
  test("has a client for each file, and holds out the end of each", async () => {
    const files = { "bo.txt": "ABCDEFGH", "al.txt": "abcdefg" };
    const expected = { clients: { al: ["abcd", "def"], bo: ["ABCD", "DEF"] }, heldOut: ["g\nGH"], warnings: [] };
    const settings = { context: 3, validation: 0.25 };
    expect(await deal(files, settings)).toEqual(expected);
    const inArchive = { "al.txt": Buffer.from(files["al.txt"]), "bo.txt": Buffer.from(files["bo.txt"]) };
    expect(await deal({ "all.tar": await tar(inArchive) }, settings)).toEqual(expected);
  });

  test("has a client for each folder, whose test files it does not train on", async () => {
    expect(await deal({ "al/1.txt": "ab", "al/2.txt": "cd", "al/test.txt": "xyz", "bo/1.txt": "ef" })).toEqual({
      clients: { al: ["ab\ncd\n"], bo: ["ef"] },
      heldOut: ["xyz\n"],
      warnings: [expect.stringMatching(/held out in place of --validation: corpus.al.test.txt/)],
    });
  });

  test("has a client for each value of a column, wherever its rows are", async () => {
    const clients = { al: ["one, two\nfour\n"], bo: ["three\n"] };
    const table = 'Who,line\nal,"one, two"\nbo,three\n al ,four\nbo,\n';
    expect(await deal({ "a.csv": table }, { clientColumn: "who" })).toEqual({ clients, heldOut: [], warnings: [] });
    const wide = "n;who;line\n1;al;one, two\n2;bo;three\n3;al;four\n";
    expect((await deal({ "a.csv": wide }, { clientColumn: "who", textColumn: "line" })).clients).toEqual(clients);
  });

  test("does not train on a table of test rows, or on a README", async () => {
    const files = { "README.md": "About", "test.csv": "who,line\nal,two\n", "train.csv": "who,line\nal,one\n" };
    expect(await deal(files, { clientColumn: "who" })).toEqual({
      clients: { al: ["one\n"] },
      heldOut: ["two\n"],
      warnings: [expect.stringMatching(/left out: corpus.README.md/), expect.stringMatching(/held out.*test.csv/)],
    });
  });

  test.each([
    ["a.csv", 'line, who\n"one, two", "al"\nthree, 7\n'],
    ["a.csv", 'who, line\nal, "one, two"\n7,  three\n'],
    ["a.jsonl", '{"who":"al","line":"one, two"}\n\n{"who":"bo","line":null}\n{"line":"three","who":7}'],
  ])("reads the rows of %s: %j", async (name, table) => {
    const clients = { al: ["one, two\n"], 7: ["three\n"] };
    expect(await deal({ [name]: table }, { clientColumn: "who" })).toEqual({ clients, heldOut: [], warnings: [] });
  });

  test("warns of JSON Lines that are read as plain text", async () => {
    const { warnings, clients } = await deal({ "al.jsonl": '{"line":"one"}', "bo.jsonl": '{"line":"two"}' });
    expect(Object.keys(clients)).toEqual(["al", "bo"]);
    expect(warnings).toEqual([expect.stringMatching(/braces and keys: corpus.al.jsonl/)]);
  });

  test("warns of clients whose names differ only in case or punctuation", async () => {
    const { warnings } = await deal({ "a.csv": "who,line\nAl,one\nal.,two\n" }, { clientColumn: "who" });
    expect(warnings).toEqual([expect.stringMatching(/different clients: "al." and "Al"|"Al" and "al."/)]);
  });

  test("has a client for each of LEAF's roles, and takes its test split once", async () => {
    const train = leaf({ HAMLET: ["To be, or not", "to be"], GHOST: ["   Mark me\n", "   Adieu"] });
    const files = { "all_data/a.json": train, "test/a_test_9.json": leaf({ HAMLET: "Alas!" }), "train/a.json": train };
    expect(await deal({ ...files, "raw_data/plays.txt": "Alas! Adieu" }, { validation: 0.5 })).toEqual({
      clients: { GHOST: ["Mark me\nAdieu\n"], HAMLET: ["To be, or not\nto be\n"] },
      heldOut: ["Alas!"],
      warnings: [
        expect.stringMatching(/left out: corpus.raw_data.plays.txt/),
        expect.stringMatching(/neither for training nor for testing/),
        expect.stringMatching(/test split is held out/),
      ],
    });
  });

  test.each([
    ["all_data/a.json", leaf({ LEAR: "Never" })],
    ["meta/seed.txt", "1"],
  ])("takes LEAF's own files beside %s, though the plays reach --dataset-size", async (name, text) => {
    const files = { [name]: text, "raw_data/plays.txt": "Zounds! ".repeat(9), "train/a.json": leaf({ LEAR: "Howl!" }) };
    expect((await deal(files, { datasetSize: 32 / 2 ** 20 })).clients).toEqual({ LEAR: ["Howl!"] });
  });

  const shuffled = { x: ["cde", "abc", "def", "bcd"], y: ["f", "d", "g", "e"] };

  test("leaves out a role that LEAF has shuffled, whose test samples repeat its training text", async () => {
    const withFool = (json, FOOL) => JSON.stringify({ user_data: { ...JSON.parse(json).user_data, FOOL } });
    const files = {
      "train/a.json": withFool(leaf({ LEAR: "Never" }), shuffled),
      "test/a.json": withFool(leaf({ LEAR: "Howl" }), { x: ["efg"], y: ["h"] }),
    };
    expect(await deal(files)).toEqual({
      clients: { LEAR: ["Never\n"] },
      heldOut: ["Howl"],
      warnings: [expect.stringMatching(/test split is held out/), expect.stringMatching(/left out: FOOL/)],
    });
  });

  const tweets = JSON.stringify({ users: ["a"], user_data: { a: { x: [["1", "Mon", "hello"]], y: [1] } } });
  test.each([
    [{ "a.txt": "one file" }, {}, /says whose each part is/],
    [{ "a.json": '{"users": ["al", "bo"]}' }, {}, /says whose each part is/],
    [{ "a.txt": "no table" }, { clientColumn: "who" }, /has no .csv/],
    [{ "a.csv": "who,line\nal,one\n", "b.txt": "stray" }, { clientColumn: "who" }, /have none: corpus.b.txt/],
    [{ "a.csv": "who,line\nal,one\n" }, { clientColumn: "user" }, /no such column. It has who, line/],
    [{ "a.csv": "n,who,line\n1,al,one\n" }, { clientColumn: "who" }, /Say with --text-column/],
    [{ "a.csv": "line,who\none,al\ntwo, three,bo\n" }, { clientColumn: "who" }, /Line 3 .* more cells/],
    [{ "a.csv": "line,who\none,al\ntwo,\n" }, { clientColumn: "who" }, /Line 3 .* no client/],
    [{ "a.json": JSON.stringify({ user_data: { 0: shuffled } }) }, {}, /shuffled, as LEAF's "-s iid"/],
    [{ "a.jsonl": '{"who":"al","line":"one"}\n{"who":' }, { clientColumn: "who" }, /Line 2 .* not a JSON object/],
    [{ "a.jsonl": '{"who":"al","line":["one"]}' }, { clientColumn: "who" }, /Line 1 .* no string in "line"/],
    [{ "a.jsonl": '{"who":"al","line":"one"}\n{"line":"two"}' }, { clientColumn: "who" }, /Line 2 .* no client/],
    [{ "a.json": tweets }, {}, /no other text of LEAF's/],
  ])("refuses %j with %j", async (files, settings, cause) => {
    await expect(deal(files, settings)).rejects.toMatchObject(refusal(cause));
  });
});
