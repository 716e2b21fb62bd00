import { messageOf } from "../core/errors.ts";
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

/** Lets the command line run this page, if it was the command line that opened it. */
export function offerDriver(controller: RunController): void {
  const driven: Window & Partial<DrivenWindow> = window;
  const report = driven.shoalReport;
  if (!report) return;
  const file = ({ path, url }: RemoteFile) => fetchedFile(path, url);
  driven.shoalDriver = {
    run: ({ experiment, data, init }) =>
      answer(async () => {
        const inputs = { data: data && { name: data.name, files: data.files.map(file) }, init: init && file(init) };
        return (await controller.start(experiment, inputs, browserPlatform("chromium"), report)).done;
      }),
    stop: () => controller.stop(),
    postWeights: (url) =>
      answer(async () => {
        await fetch(url, { method: "POST", body: new Blob([(await controller.outcome?.safetensors()) ?? ""]) });
      }),
    describeAdapters: () => answer(describeAdapters),
  };
}
