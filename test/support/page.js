import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchBrowser } from "./browser.js";
import { startShoal } from "./cli.js";

/** Serves the built page for a file's tests. Returns what opens it, at a link's fragment or at another address. */
export function usePage() {
  let [browser, server, address] = [];
  beforeAll(async () => {
    server = startShoal("serve --port 0");
    [address] = await server.printed(/http:\S+/);
    browser = await launchBrowser();
  });
  afterAll(async () => {
    await browser?.close();
    server.child.kill();
  });
  return async ({ url = address, link = "", before } = {}) => {
    const context = await browser.createBrowserContext();
    const page = await context.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    page.setDefaultTimeout(120_000);
    await page.setViewport({ width: 1280, height: 900 });
    if (before) await page.evaluateOnNewDocument(before);
    await page.goto(url + link);
    await page.waitForSelector("#start");
    return page;
  };
}

export const textOf = (page, selector) => page.$eval(selector, ({ textContent }) => textContent);

export function shows(page, selector, text) {
  const check = (selector, text) => document.querySelector(selector)?.textContent.includes(text);
  return page.waitForFunction(check, { polling: 200 }, selector, text);
}

/** It waits until the element is there and enabled. */
export const press = (page, selector) => page.locator(selector).click();

export async function fill(page, values) {
  await page.$$eval("aside details", (all) => {
    for (const details of all) details.open = true;
  });
  for (const [name, value] of Object.entries(values)) await page.locator(`#${name}`).fill(String(value));
}

/** The bytes of the file that pressing `selector` saves. */
export async function saved(page, selector) {
  await page.evaluate(() => {
    globalThis.savedUrl = undefined;
    HTMLAnchorElement.prototype.click = function () {
      globalThis.savedUrl = this.href;
    };
  });
  await press(page, selector);
  await page.waitForFunction("savedUrl");
  return Buffer.from(
    await page.evaluate(async () => new Uint8Array(await (await fetch(savedUrl)).arrayBuffer()).toBase64()),
    "base64",
  );
}

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** In light on a laptop, and in dark on a phone: no serious violation, and nothing wider than the screen. */
export async function expectAccessible(page) {
  const ids = await page.$$eval("[id]", (all) => all.map(({ id }) => id));
  expect(ids.filter((id, index) => ids.indexOf(id) !== index)).toEqual([]);
  await page.evaluate(AXE);
  for (const [scheme, width] of [
    ["dark", 390],
    ["light", 1280],
  ]) {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    await page.setViewport({ width, height: 900 });
    const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)).toEqual([]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
  }
}

/** Drops a file or a folder on the page. */
export async function drop(page, path) {
  const session = await page.createCDPSession();
  const data = { items: [], files: [resolve(path)], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"])
    await session.send("Input.dispatchDragEvent", { type, x: 600, y: 300, data });
}
