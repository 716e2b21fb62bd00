import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../core/errors.ts";
import { isTransient, type RunEvent } from "../core/events.ts";
import { newRunRecord } from "../experiment/run-record.ts";
import { requireWritable, writeAtomically } from "../platform/deno-files.ts";
import { CLI_FLAGS } from "./flags.ts";

const FILES = { record: "run.json", log: "events.jsonl", weights: "model.safetensors" };

/** What `--out` writes: a log that grows as the run goes, and at its end the whole record and the weights. */
export class RunFolder {
  private readonly record = newRunRecord();
  private started = false;

  /** With `clear`, a run that Shoal wrote there is removed, but not before the new one has been accepted. */
  static async claim(folder: string, clear = false): Promise<RunFolder> {
    const log = clear ? await Deno.readTextFile(join(folder, FILES.log)).catch(() => "") : "";
    if (log.startsWith('{"event":"start","version"')) return new RunFolder(folder, true);
    const taken = await RunFolder.reserve(folder);
    if (taken)
      throw new InputError(
        `${folder} already holds a run (${taken}). Choose another folder for --out, or remove that one.`,
      );
    return new RunFolder(folder);
  }

  /** A launch line is often run again, or several times at once, so a name that is taken gets a number. */
  static async claimNamed(name = "run", parent: string = CLI_FLAGS.modelDir.default): Promise<RunFolder> {
    const plain = name.replace(/[^\p{L}\p{N}_.+-]|^[.-]/gu, "_").slice(0, 80);
    for (let number = 1; ; number++) {
      const folder = join(parent, number > 1 ? `${plain}-${number}` : plain);
      if (!(await RunFolder.reserve(folder))) return new RunFolder(folder);
    }
  }

  /** Returns the file that is in the way, if any. Only one process can create the log, so no two share a folder. */
  private static async reserve(folder: string): Promise<string | undefined> {
    await requireWritable(join(folder, FILES.record));
    for (const name of Object.values(FILES))
      if (await Deno.lstat(join(folder, name)).catch(() => undefined)) return name;
    const log = join(folder, FILES.log);
    if (
      !(await Deno.writeTextFile(log, "", { createNew: true }).then(
        () => true,
        () => false,
      ))
    )
      return FILES.log;
    // A run that is refused leaves the folder free for the next try.
    addEventListener("unload", () => statSync(log, { throwIfNoEntry: false })?.size === 0 && rmSync(log));
    return undefined;
  }

  private constructor(
    readonly folder: string,
    private readonly replaces = false,
  ) {}

  get weightsPath(): string {
    return join(this.folder, FILES.weights);
  }

  get paths(): string[] {
    return Object.values(FILES).map((name) => join(this.folder, name));
  }

  /** Nothing is written until the model is ready. */
  add(event: RunEvent): void {
    if (isTransient(event)) return;
    this.record.events.push(event);
    if (!this.started && event.event !== "model" && event.event !== "done") return;
    const lines = (this.started ? [event] : this.record.events).map((each) => `${JSON.stringify(each)}\n`);
    const obsolete = this.replaces && !this.started ? this.paths : [];
    this.started = true;
    try {
      for (const path of obsolete) rmSync(path, { force: true });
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
