import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decodeSafetensors } from "../../src/data/safetensors.ts";
import { folderOf } from "../support/files.js";
import {
  answer,
  expectAccessible,
  expectInSight,
  fill,
  press,
  saved,
  shows,
  textOf,
  textsOf,
  usePage,
  valueIn,
} from "../support/page.js";
import { succeed } from "../support/small-runs.js";

const open = usePage();
const SMALL = "arch=lenet&trainLimit=48&testLimit=8&batchSize=8";

test("a strategy's file brings its options to the form and its metrics to a chart, and a mistake names its line", async () => {
  const source = readFileSync("examples/fedntd.js", "utf8").replace(
    "metrics.drift =",
    "if (ntdBeta > 5) null.drift = 0; metrics.tiny = -2e-5; metrics.drift =",
  );
  const folder = folderOf({ "mine.js": source, "clash.js": source.replace("ntdBeta: { d", "lr: { d") });
  const page = await open({ link: `#${SMALL}&clients=2&workers=1&rounds=1` });
  const choose = async (name) => (await page.$("#algorithm-file")).uploadFile(join(folder, name));
  await choose("clash.js");
  await shows(page, "#more", "declares the option lr");
  await choose("mine.js");
  await fill(page, { ntdBeta: -1 });
  await shows(page, "aside", "must be a number of 0 or more");
  await fill(page, { ntdBeta: 6 });
  expect(await textsOf(page, "#vary option[value=ntdTau]")).toEqual(["τ"]);
  expect(page.url()).not.toMatch(/mine|ntd/);
  await press(page, "#start");
  const line = source.split("\n").findIndex((each) => each.includes("null.drift")) + 1;
  await shows(page, "body", `finish() failed at mine.js:${line}: TypeError`);
  await fill(page, { ntdBeta: 2 });
  await press(page, "#start");
  await shows(page, "#status", "Finished");
  await shows(page, ".strategy-metric", "tiny-2.00e-5");
  expect(await textsOf(page, ".strategy-metric h3")).toEqual(["The strategy's tiny", "The strategy's drift"]);
  await fill(page, { algorithm: "moon", moonMu: 2 });
  expect(await page.$("#ntdBeta")).toBeNull();
});

test("a federated run can be stepped and steered, and its command line replays it", async () => {
  const page = await open({ link: "#clients=7" });
  await page.evaluate((link) => location.assign(link), `#${SMALL}&clients=4&partition=iid&workers=1&rounds=3`);
  await shows(page, "#run h2", "4 clients");
  await press(page, "#step");
  await shows(page, "#status", "Compiling");
  await shows(page, "#status", "Paused before round 2");
  await page.goBack();
  await shows(page, ".above", "The form shows the run");
  expect(await valueIn(page, "#clients")).toBe("4");
  for (const [client, button] of [
    [1, "#offline"],
    [2, "#attack-now"],
  ]) {
    await press(page, `.client[title^="Client ${client},"]`);
    await press(page, button);
  }
  await press(page, "#step");
  await shows(page, "#status", "Paused before round 3");
  expect(await textsOf(page, ".client .state")).toEqual(["done", "offline", "attacker", "done"]);
  expect(await textOf(page, ".client .line")).toMatch(/\d+% right/);
  await expectInSight(page, "#run", "shoal-chart", "#inspector", "#stop");
  expect(await page.$$("#drift .update")).toHaveLength(4);
  expect(await page.$$("#drift [data-attacks]")).toHaveLength(1);
  await expectAccessible(page);
  await press(page, "#inspect");
  await page.waitForSelector("#confusion");
  const right = await page.$$eval("#confusion [data-right]", (all) =>
    all.reduce((sum, cell) => sum + Number(cell.textContent), 0),
  );
  expect(right / 8).toBe(Number.parseFloat(await textOf(page, "#accuracy")) / 100);
  // This runs in the page, so that the click cannot come after the end of the last round.
  const lastWords = await page.evaluate(async () => {
    document.querySelector("#start").click();
    while (!document.querySelector("#inspector small").textContent.includes("too late"))
      await new Promise((resolve) => setTimeout(resolve));
    document.querySelector("#offline").click();
    return document.querySelector("#inspector small").textContent;
  });
  expect(lastWords).toContain("this is the last round");
  await shows(page, "#status", "Finished");

  await press(page, "#export summary");
  const { events } = JSON.parse(await saved(page, "#save-record"));
  expect(decodeSafetensors("weights", await saved(page, "#save-weights")).metadata.arch).toBe("lenet");
  expect(
    String(await saved(page, "#save-table"))
      .trim()
      .split("\r\n"),
  ).toHaveLength(5);
  const line = await textOf(page, "#command-line");
  expect(line).toContain("--interventions=2:1:offline,2:2:attack");
  const replay = await succeed(line.replace("shoal ", ""), "--json");
  expect(replay.of("round").map(({ dropped }) => dropped)).toEqual([[], [1], [1]]);
  const [all, three] = replay.of("round").map(({ bytesDown }) => bytesDown);
  expect(three / all).toBe(3 / 4);
  expect(replay.events.at(-1).loss).toBeCloseTo(events.at(-1).loss, 5);
});

test("a sweep is compared with a band for its seeds, and names stay text in the page and the CSV", async () => {
  const page = await open({
    link: "#arch=lenet&trainLimit=4&testLimit=2&batchSize=2&clients=1&workers=1&rounds=1",
  });
  const name = "=1+1<img src=x onerror=alert(1)>";
  await fill(page, { values: "a,b,c,d,e,f,g,h", seeds: "0,1,2,3,4,5,6,7" });
  await page.select("#vary", "spid");
  await press(page, "#sweep");
  await shows(page, "shoal-sweep-form .problem", "this one has 64");
  await fill(page, { values: name, seeds: "0, 1" });
  await press(page, "#sweep");
  await shows(page, "#comparison .u-legend", `${name} (2 runs)`);
  expect(await textsOf(page, "#differences th")).toEqual(["Run", "Seed", "Accuracy"]);
  expect(await page.$('img[src="x"]')).toBeNull();
  await page.select("#axis", "mebibytes");
  await shows(page, "#comparison .u-legend", "MiB sent");
  expect(String(await saved(page, "#save-csv"))).toContain(`\r\n"'${name}",`);
  expect((await saved(page, "#save-image")).subarray(1, 4).toString()).toBe("PNG");
  await page.$$eval("aside details", (all) => {
    for (const details of all) details.open = false;
  });
  await expectAccessible(page);
});

test("the ranks' allreduce can be stepped through, and an elastic run outlives a rank that is killed", async () => {
  const page = await open({ link: `#preset=ring&${SMALL}&ranks=3&epochs=100000&commitEvery=1` });
  await page.locator("#start").click({ count: 2 });
  await page.waitForSelector("#timeline .exchange i");
  expect((await textOf(page, "#start")).trim()).toBe("Pause");
  await page.focus("#allreduce-step");
  for (const key of ["End", "Home", "ArrowRight", "ArrowRight"]) await page.keyboard.press(key);
  expect(await textOf(page, "#allreduce-caption")).toBe("Step 2 of 4: reduce-scatter");
  expect((await textsOf(page, ".chunks span")).sort().join(" ")).toBe("1/3 1/3 1/3 2/3 2/3 2/3 3/3 3/3 3/3");
  const before = await textOf(page, "#simulated");
  await page.focus("#link-speed");
  await page.keyboard.press("Home");
  expect(await textOf(page, "#simulated")).not.toBe(before);

  await page.locator('[aria-label="Kill rank 1"]').click({ count: 2, delay: 150 });
  await shows(page, "#run .notice", "Rank 1 is lost");
  await page.waitForFunction('document.querySelectorAll(".rank").length === 2');
  expect(await textsOf(page, ".rank b, .gone-rank")).toEqual(["Rank 0", "Rank 1 is gone", "Rank 2"]);
  expect(await textOf(page, "#rollback")).toMatch(/rolled back to step \d+/);
  await press(page, "#start");
  await expectAccessible(page);
  const paused = await textOf(page, "#timeline h3");
  await press(page, "#step");
  await page.waitForFunction((text) => document.querySelector("#timeline h3").textContent !== text, {}, paused);
  await press(page, "#stop");
  await shows(page, "#status", "Stopped");
  await shows(page, "#inspect", "Look inside");
  const asked = answer(page, false);
  await press(page, '#history [aria-label^="Delete"]');
  expect(await asked).toContain("its checkpoint goes too");
});

test("the model view agrees with the run's own evaluation, and looks at a picture of the viewer's", async () => {
  const page = await open({
    link: "#preset=central&arch=lenet&normalize=1&optimizer=adam&steps=10&batchSize=8&trainLimit=80&testLimit=50",
  });
  const total = async (selector) =>
    (await textsOf(page, selector)).reduce((sum, text) => sum + Number(text.replaceAll(",", "")), 0);
  await press(page, "#start");
  await press(page, "#inspect");
  await page.waitForSelector("#layers .bar");
  const accuracy = Number.parseFloat(await textOf(page, "#accuracy"));
  expect(await total("#confusion button")).toBe(50);
  expect(await total("#confusion [data-right]")).toBe(accuracy / 2);
  expect(await total("#layers td:nth-child(4)")).toBe(44_426);
  expect(await total("#layers tr:nth-child(2) .bar")).toBeGreaterThan(0);

  await press(page, "#layers tr:nth-child(2) button");
  await page.waitForFunction('document.querySelectorAll("#maps img").length === 16');
  expect((await textsOf(page, ".kernel summary")).join()).toMatch(/(12x12 6>16.*){3}/);
  expect(await textOf(page, ".kernel pre")).toContain("@compute");

  // A test image that comes back as a file must get the answer that it got in the matrix.
  const [, predicted] = /taken for (.*): /.exec(await textOf(page, "h4:has(+ #behind)"));
  const png = Buffer.from((await page.$eval("#behind img", ({ src }) => src)).split(",")[1], "base64");
  const folder = folderOf({ "own.png": png, "notes.png": "no picture" });
  const before = await textOf(page, "#answers");
  await (await page.$("#own-picture")).uploadFile(join(folder, "own.png"));
  await page.waitForFunction((text) => document.querySelector("#answers").textContent !== text, {}, before);
  expect(await textOf(page, "#answers span")).toBe(predicted);
  await (await page.$("#own-picture")).uploadFile(join(folder, "notes.png"));
  await shows(page, "shoal-model .problem", "notes.png is no picture");
  await expectAccessible(page);
  expect(await textOf(page, "shoal-model h2")).toContain("LeNet on 1 rank");
  await page.select("#preset", "quick");
  await page.waitForSelector("shoal-model", { hidden: true });
});

test("the laptop check tests the adapter, its benchmark can be cancelled and copied, and each lesson keeps its own runs, with the student's value", async () => {
  const page = await open({ link: "#v=1&lesson=drift&rounds=1&trainLimit=20&testLimit=8&workers=1&alpha=3" });
  await press(page, "#check");
  await shows(page, "#verdict", "ready to train");
  expect(await textOf(page, "shoal-laptop")).toMatch(/arithmetic is right in all 4 checks.*images a second/s);

  await page.evaluate(() => {
    navigator.clipboard.writeText = async (text) => Object.assign(globalThis, { copied: text });
  });
  await press(page, "#benchmark");
  await press(page, "#cancel-benchmark");
  await shows(page, "#benchmark-table", "Skipped: the benchmark was stopped");
  await press(page, "#copy-report");
  await shows(page, "#benchmark-hint", "Copied");
  expect(await page.evaluate("copied")).toContain(`- **Adapter:** ${await textOf(page, "#benchmark-facts dd")}\n`);

  await press(page, "#find-out");
  // The pause keeps the runs from ending before the other lesson is open.
  await shows(page, "#start", "Pause");
  await press(page, "#start");
  await shows(page, "#run h2", "Dirichlet 100");
  await page.select("#lessons", "privacy");
  await shows(page, "#lesson", "hide each client in noise");
  expect(await textsOf(page, "aside label")).toEqual(["Dirichlet α"]);
  await page.waitForFunction(
    () => {
      const button = document.querySelector("#start");
      if (button.textContent.includes("Resume")) button.click();
      return button.textContent.includes("Pause");
    },
    { polling: 200 },
  );
  await page.waitForFunction('document.querySelectorAll("#history tbody tr").length === 2', { polling: 200 });
  await page.waitForSelector("#dpNoise");
  expect(await page.$("#findings, #status")).toBeNull();
  await page.select("#lessons", "drift");
  await page.waitForSelector("#follow-up");
  expect(await textsOf(page, "#findings td:first-child")).toEqual(["100", "3"]);
  await press(page, "#history td button");
  expect(await textOf(page, "#findings tbody tr:last-child")).toBe(`3${await textOf(page, "#accuracy")}`);
});

test("a pause leaves the simulated time on the links as it is", async () => {
  const flags = { arch: "lenet", trainLimit: 16, testLimit: 4, batchSize: 4, ranks: 2, steps: 2, linkLatency: 10 };
  const page = await open({ link: `#preset=ddp&${new URLSearchParams(flags)}` });
  await press(page, "#step");
  await page.waitForSelector("#timeline");
  await shows(page, "#status", "Paused");
  await new Promise((resolve) => setTimeout(resolve, 500));
  await press(page, "#start");
  await press(page, "#export summary");
  const { communication } = JSON.parse(await saved(page, "#save-record")).events.at(-1);
  const unpaused = await succeed((await textOf(page, "#command-line")).replace("shoal ", ""), "--json");
  expect(communication.simulatedSeconds).toBeCloseTo(unpaused.events.at(-1).communication.simulatedSeconds, 9);
});
