// The commands that report, and keep nothing: inspect and devices.

import { InputError } from "../core/errors.ts";
import type { StartEvent } from "../core/events.ts";
import { formatAdapter, formatCount, formatShape } from "../core/format.ts";
import { product, sum } from "../core/math.ts";
import { VERSION } from "../core/version.ts";
import { inMemory } from "../data/archives.ts";
import { describeDataset } from "../data/dataset.ts";
import type { KnownDataset } from "../data/known.ts";
import { loadDataset } from "../data/load.ts";
import { decodeSafetensors, isSafetensors } from "../data/safetensors.ts";
import { flagOf } from "../experiment/options.ts";
import { type AdapterDetails, describeAdapters } from "../gpu/adapter.ts";
import { diskSource } from "../platform/deno-files.ts";
import { Chromium } from "./chromium.ts";
import { print } from "./output.ts";
import type { Invocation } from "./parse.ts";
import { TextReporter } from "./reporters.ts";
import { type Bench, validate, validationLines } from "./validate.ts";

function printEvents({ command, argument, flags, given }: Invocation, events: object[], first?: AdapterDetails): void {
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

function inspectWeights(invocation: Invocation, path: string, bytes: Uint8Array): void {
  const { tensors: stored, metadata } = decodeSafetensors(path, bytes);
  const tensors = [...stored].map(([name, { dtype, shape }]) => ({ name, dtype, shape }));
  const values = sum(tensors.map(({ shape }) => product(shape)));
  if (invocation.flags.json) {
    printEvents(invocation, [{ event: "checkpoint", values, metadata, tensors }]);
    return;
  }
  print(
    `${path}: ${tensors.length} tensors, ${formatCount(values)} values${metadata.arch ? `, of ${metadata.arch}` : ""}`,
  );
  const width = Math.max(0, ...tensors.map(({ name }) => name.length));
  for (const { name, dtype, shape } of tensors)
    print(`  ${name.padEnd(width)}  ${dtype.padEnd(4)}  ${formatShape(shape)}`);
}

export async function inspect(invocation: Invocation): Promise<void> {
  const source = await diskSource(invocation.argument ?? "");
  if (source.files.length === 1) {
    const [{ path }, bytes] = [source.files[0], await source.files[0].read()];
    const weights = isSafetensors(bytes) || path.endsWith(".safetensors");
    if (weights && !invocation.given.dataset) return inspectWeights(invocation, path, bytes);
    source.files = [inMemory(path, bytes)];
  }
  const event = describeDataset(await loadDataset(source, invocation.given.dataset as KnownDataset | undefined));
  if (invocation.flags.json) return printEvents(invocation, [event]);
  new TextReporter().report(event);
  print(`Sum of the training pixels: ${formatCount(event.pixelSum)}`);
}

function adapterLines(adapter: AdapterDetails): string[] {
  return [
    formatAdapter(adapter),
    `  chosen by --adapter ${adapter.choices.join(", ")}`,
    `  features: ${adapter.features.join(", ") || "none"}`,
    ...Object.entries(adapter.limits).map(([name, value]) => `  ${name}: ${formatCount(value)}`),
  ];
}

export async function devices(invocation: Invocation): Promise<void> {
  const { flags, given } = invocation;
  const [idle] = Object.keys(given);
  if (idle && !flags.validate) throw new InputError(`devices takes ${flagOf(idle)} only with --validate.`);
  const bench: Bench = { chromium: flags.runtime === "chromium" ? new Chromium() : undefined, events: [] };
  try {
    await bench.chromium?.open((event) => bench.events.push(event));
    const adapters = await (bench.chromium?.describeAdapters() ?? describeAdapters());
    const events: object[] = [];
    for (const adapter of adapters) {
      if (!flags.json) print(adapterLines(adapter).join("\n"));
      const validation = flags.validate ? await validate(adapter, given, bench) : undefined;
      if (validation && !flags.json) print(validationLines(validation).join("\n"));
      events.push({ event: "adapter", ...adapter }, ...(validation ? [validation] : []));
    }
    if (flags.json) printEvents(invocation, events, adapters[0]);
  } finally {
    await bench.chromium?.close();
  }
}
