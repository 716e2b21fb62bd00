import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../scripts/setup/shell.js";
import { launchBrowser, serveFiles } from "../support/browser.js";
import { startShoal } from "../support/cli.js";
import { cifarBatch, folderOf } from "../support/files.js";

let browser;
let server;
let address;

beforeAll(async () => {
  server = startShoal("serve --port 0");
  [address] = await server.printed(/http:\S+/);
  browser = await launchBrowser();
});

afterAll(async () => {
  await browser?.close();
  server.child.kill();
});

async function open({ url = address, before } = {}) {
  const context = await browser.createBrowserContext();
  const page = await context.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  onTestFinished(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  page.setDefaultTimeout(280_000);
  if (before) await page.evaluateOnNewDocument(before);
  await page.goto(url);
  await page.waitForSelector("#start");
  return page;
}

const textOf = (page, selector) => page.$eval(selector, ({ textContent }) => textContent);

function shows(page, selector, text) {
  const check = (selector, text) => document.querySelector(selector)?.textContent.includes(text);
  return page.waitForFunction(check, { polling: 200 }, selector, text);
}

async function fill(page, values) {
  await page.click("summary");
  for (const [name, value] of Object.entries(values)) await page.locator(`#${name}`).fill(String(value));
}

test("Run trains ten clients, the accuracy rises, and the stopped run is there after a reload", async () => {
  const page = await open();
  await shows(page, "#adapter", "Adapter: ");
  await page.click("#start");
  await shows(page, "#accuracy", "%");
  const before = Number.parseFloat(await textOf(page, "#accuracy"));
  await page.waitForSelector('.client[data-state="training"]');
  expect(await page.$$(".client")).toHaveLength(10);
  await page.waitForFunction(() => Number.parseFloat(document.querySelector("#accuracy").textContent) > 45, {
    polling: 200,
  });
  expect(before).toBeLessThan(25);
  expect(await page.$$("shoal-chart canvas")).toHaveLength(2);

  await page.click("#stop");
  await shows(page, "#history", "Stopped");
  const accuracy = await textOf(page, "#accuracy");
  await page.reload();
  await page.locator("#history td button").click();
  await shows(page, "#status", "Stopped");
  expect(await textOf(page, "#accuracy")).toBe(accuracy);
});

test("chosen files are trained on, their text stays text, and a failed run can be followed by another", async () => {
  const files = {
    "data_batch_1.bin": cifarBatch([0, 1, 0, 1, 0, 1]),
    "test_batch.bin": cifarBatch([0]),
    "batches.meta.txt": "<img src=x>\ndog",
  };
  const folder = folderOf(files);
  const page = await open();
  await fill(page, { arch: "lenet", clients: 2, workers: 1, rounds: 3, lr: 1e30 });
  await (await page.$("#data")).uploadFile(...Object.keys(files).map((name) => join(folder, name)));
  await page.click("#start");
  await shows(page, "#run", "Lower the learning rate");
  await page.locator("#lr").fill("0.01");
  await page.locator("#start").click();
  await shows(page, "#status", "Finished");
  expect(await textOf(page, ".legend")).toContain("<img src=x>");
});

test("Tune times kernels, and keeps the winners in the browser", async () => {
  const page = await open();
  await fill(page, { arch: "lenet" });
  await page.click("#tune");
  await shows(page, "#tuned", "forward 28x28 1>6");
  await page.click("#stop");
  await shows(page, "#status", "Stopped");
  const [, product, winner] = /^(.*): ([^,]*),/.exec(await textOf(page, "#tuned li"));
  const cached = await page.evaluate(async () => {
    const done = (request) =>
      new Promise((resolve) => request.addEventListener("success", () => resolve(request.result)));
    return done((await done(indexedDB.open("shoal-cache"))).transaction("texts").objectStore("texts").getAll());
  });
  expect(JSON.parse(cached[0]).products[product]).toBe(winner);
});

test("a bad value is explained, and Run waits for a good one", async () => {
  const page = await open();
  await fill(page, { clients: "many" });
  await shows(page, "form .problem", "“Clients” must be a whole number");
  expect(await page.$eval("#start", ({ disabled }) => disabled)).toBe(true);
});

test("a run stored in format 1 opens", async () => {
  const page = await open();
  const record = JSON.parse(readFileSync(join(ROOT, "test/stored/format-1/run.json"), "utf8"));
  await page.evaluate(async (record) => {
    const done = (request) =>
      new Promise((resolve) => request.addEventListener("success", () => resolve(request.result)));
    const database = await done(indexedDB.open("shoal"));
    await done(database.transaction("runs", "readwrite").objectStore("runs").put(record, record.id));
  }, record);
  await page.reload();
  await page.locator("#history td button").click();
  await shows(page, "#status", "Finished");
  expect(await textOf(page, "#accuracy")).toBe(`${(100 * record.events.at(-1).accuracy).toFixed(1)}%`);
  expect(await page.$$(".client")).toHaveLength(record.events[0].options.clients);
});

test("without WebGPU the page says so, and how to get it", async () => {
  const page = await open({ before: () => delete Navigator.prototype.gpu });
  await shows(page, "main .problem", "no WebGPU");
  expect(await textOf(page, "main .problem")).toContain("--enable-unsafe-webgpu");
  expect(await page.$eval("#start", ({ disabled }) => disabled)).toBe(true);
});

test("without isolation the page names the headers that it needs", async () => {
  const site = await serveFiles((path) => readFile(join(ROOT, "dist/page", path)), {});
  onTestFinished(site.close);
  const page = await open({ url: site.url });
  await shows(page, "main .problem", "not cross-origin isolated");
  expect(await textOf(page, "main .problem")).toContain("Cross-Origin-Embedder-Policy");
});
