import { homedir } from "node:os";
import { join } from "node:path";
import type { Cache } from "../core/platform.ts";
import { requireWritable, writeAtomically } from "./deno-files.ts";

function pathOf(name: string): string {
  const caches = Deno.env.get("XDG_CACHE_HOME") || Deno.env.get("LOCALAPPDATA") || join(homedir(), ".cache");
  return join(Deno.env.get("SHOAL_CACHE") || join(caches, "shoal"), `${name.replace(/\W+/g, "-").slice(0, 200)}.json`);
}

export const diskCache: Cache = {
  read: (name) => Deno.readTextFile(pathOf(name)).catch(() => undefined),
  async write(name, text) {
    await requireWritable(pathOf(name));
    await writeAtomically(pathOf(name), new TextEncoder().encode(text));
  },
};
