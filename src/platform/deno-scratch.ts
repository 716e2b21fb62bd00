import { join } from "node:path";
import { messageOf, RunError } from "../core/errors.ts";
import { bytesOf } from "../core/math.ts";
import type { Scratch } from "../core/platform.ts";

function failed(error: unknown): never {
  throw new RunError(
    `Cannot keep the clients' state in the temporary folder (${messageOf(error)}). Free some space, set TMPDIR, or raise --state-budget.`,
  );
}

export async function openDiskScratch(): Promise<Scratch> {
  const folder = await Deno.makeTempDir({ prefix: "shoal-" }).catch(failed);
  return {
    read: async (key) => (await Deno.readFile(join(folder, key)).catch(failed)).buffer,
    write: (key, values) => Deno.writeFile(join(folder, key), bytesOf(values)).catch(failed),
    close: () => Deno.remove(folder, { recursive: true }),
  };
}
