import { createStore, get, set } from "idb-keyval";
import { RunError } from "../core/errors.ts";
import type { Platform, SourceFile } from "../core/platform.ts";
import { openBrowserScratch } from "./browser-scratch.ts";

export function fetchedFile(path: string, url: string): SourceFile {
  return {
    path,
    async read() {
      const response = await fetch(url).catch(() => undefined);
      if (!response?.ok) throw new RunError(`Could not fetch ${path}. Check that the server is still running.`);
      return new Uint8Array(await response.arrayBuffer());
    },
  };
}

export function chosenFile(file: File): SourceFile {
  return { path: file.name, read: async () => new Uint8Array(await file.arrayBuffer()) };
}

export function browserPlatform(): Platform {
  const store = createStore("shoal-cache", "texts");
  return {
    runtime: "browser",
    cache: { read: (name) => get(name, store), write: (name, text) => set(name, text, store) },
    openScratch: openBrowserScratch,
    startWorker: () => new Worker(new URL("../worker.ts", import.meta.url), { type: "module" }),
    releaseWorker: (worker) => worker.terminate(),
    staticFile: (path) => fetchedFile(path, new URL(path, document.baseURI).href),
  };
}
