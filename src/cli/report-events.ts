import type { StartEvent } from "../core/events.ts";
import { VERSION } from "../core/version.ts";
import type { AdapterDetails } from "../gpu/adapter.ts";
import { print } from "./output.ts";
import type { Invocation } from "./parse.ts";

/** The JSON lines of a command that only reports. */
export function printEvents(
  { command, argument, flags, given }: Invocation,
  events: object[],
  first?: AdapterDetails,
): void {
  const adapter = first ? { name: first.name, software: first.software } : null;
  const options = { path: argument, ...given };
  const start: StartEvent = {
    event: "start",
    version: VERSION,
    command,
    runtime: flags.runtime ?? "deno",
    adapter,
    options,
  };
  for (const event of [start, ...events, { event: "done", reason: "completed" }]) print(JSON.stringify(event));
}
