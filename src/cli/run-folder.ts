import { join } from "node:path";
import { InputError } from "../core/errors.ts";
import { isTransient, type RunEvent } from "../core/events.ts";
import { newRunRecord } from "../experiment/run-record.ts";
import { requireWritable, writeAtomically } from "../platform/deno-files.ts";
import { CLI_FLAGS } from "./flags.ts";

const FILES = { record: "run.json", log: "events.jsonl", weights: "model.safetensors" };

/** A folder for a run of that name. A launch line is often run again, so a name that is taken gets a number. */
export async function namedFolder(name?: string, parent?: string): Promise<string | undefined> {
  if (name === undefined && parent === undefined) return undefined;
  const plain = (name ?? "run").replace(/[^\p{L}\p{N}_.+-]|^[.-]/gu, "_").slice(0, 80);
  for (let number = 1; ; number++) {
    const folder = join(parent ?? CLI_FLAGS.modelDir.default, number > 1 ? `${plain}-${number}` : plain);
    const entries = await Array.fromAsync(Deno.readDir(folder)).catch(() => []);
    if (entries.length === 0) return folder;
  }
}

/** What `--out` writes: a log that grows as the run goes, and at its end the whole record and the weights. */
export class RunFolder {
  private readonly record = newRunRecord();
  private started = false;

  /** With `clear`, a run that Shoal wrote there is removed. */
  static async claim(folder: string, clear = false): Promise<RunFolder> {
    await requireWritable(join(folder, FILES.record));
    const log = clear ? await Deno.readTextFile(join(folder, FILES.log)).catch(() => "") : "";
    if (log.startsWith('{"event":"start","version"')) {
      for (const name of Object.values(FILES)) await Deno.remove(join(folder, name)).catch(() => {});
    }
    for (const name of Object.values(FILES)) {
      if (await Deno.lstat(join(folder, name)).catch(() => undefined)) {
        throw new InputError(
          `${folder} already holds a run (${name}). Choose another folder for --out, or remove that one.`,
        );
      }
    }
    return new RunFolder(folder);
  }

  private constructor(private readonly folder: string) {}

  get weightsPath(): string {
    return join(this.folder, FILES.weights);
  }

  get paths(): string[] {
    return Object.values(FILES).map((name) => join(this.folder, name));
  }

  /** Nothing is written until the model is ready, so a run that is refused leaves the folder free for the next try. */
  add(event: RunEvent): void {
    if (isTransient(event)) return;
    this.record.events.push(event);
    if (!this.started && event.event !== "model" && event.event !== "done") return;
    const lines = (this.started ? [event] : this.record.events).map((each) => `${JSON.stringify(each)}\n`);
    this.started = true;
    try {
      Deno.writeTextFileSync(join(this.folder, FILES.log), lines.join(""), { append: true });
    } catch {
      // The run is worth more than its log, and `finish` reports a disk that is still full.
    }
  }

  async finish(last: RunEvent): Promise<void> {
    this.add(last);
    if (!this.started) return;
    await writeAtomically(
      join(this.folder, FILES.record),
      new TextEncoder().encode(`${JSON.stringify(this.record)}\n`),
    );
  }
}
