import { messageOf, RunError } from "../core/errors.ts";
import type { Cache } from "../core/platform.ts";
import type { Answer, DrivenWindow, RemoteFile } from "../experiment/driver.ts";
import { describeAdapters } from "../gpu/adapter.ts";
import { browserPlatform, fetchedFile } from "../platform/browser.ts";
import type { RunController } from "./run-controller.ts";

async function answer<T>(work: () => Promise<T>): Promise<Answer<T>> {
  try {
    return { value: await work() };
  } catch (error) {
    const { name, stack } = error instanceof Error ? error : new Error();
    return { error: { name, message: messageOf(error), stack } };
  }
}

function remoteCache(url: string): Cache {
  const ask = async (name: string, request?: RequestInit): Promise<string | undefined> => {
    const { text, error } = await (await fetch(`${url}?${new URLSearchParams({ name })}`, request)).json();
    if (error) throw new RunError(error);
    return text;
  };
  return { read: ask, write: async (name, body) => void (await ask(name, { method: "PUT", body })) };
}

export function isDriven(): boolean {
  return "shoalReport" in window;
}

/** Lets the command line run this page, if it was the command line that opened it. */
export function offerDriver(controller: RunController): void {
  const driven: Window & Partial<DrivenWindow> = window;
  const report = driven.shoalReport;
  if (!report) return;
  const file = ({ path, url }: RemoteFile) => fetchedFile(path, url);
  driven.shoalDriver = {
    run: ({ experiment, data, files, algorithmUrl, cacheUrl }) =>
      answer(async () => {
        const others = Object.fromEntries(Object.entries(files).map(([name, remote]) => [name, file(remote)]));
        const inputs = { ...others, algorithmUrl, data: data && { name: data.name, files: data.files.map(file) } };
        const platform = { ...browserPlatform(), runtime: "chromium", cache: remoteCache(cacheUrl) };
        const { done, partition } = await controller.start(experiment, inputs, platform, report);
        return { done, partition };
      }),
    stop: () => controller.stop(),
    postWeights: (url) =>
      answer(async () => {
        await fetch(url, { method: "POST", body: new Blob([(await controller.outcome?.safetensors()) ?? ""]) });
      }),
    describeAdapters: () => answer(describeAdapters),
  };
}
