// Turns a corpus into one sequence of tokens, with the end-of-text token between files.

import { InputError } from "../../core/errors.ts";
import {
  contentsOf,
  type OpenFile,
  peek,
  type Source,
  type SourceFile,
  sortedByPath,
  startsWith,
} from "../../core/files.ts";
import { formatList } from "../../core/format.ts";
import { MIB } from "../../core/math.ts";
import { flag, valueName } from "../../core/option.ts";
import { breather } from "../../core/time.ts";
import { buffered, walk } from "../../io/archives.ts";
import { isText, NOT_TEXT, SAVE_AS_UTF8, streamText } from "../../io/text.ts";
import { ReadLog } from "../read-log.ts";
import { leafSplitsOf, userDataIn } from "../readers/leaf.ts";
import { readNpy } from "../readers/npy.ts";
import { Characters, END_OF_TEXT, lastWordBoundary, type Tokenizer } from "../tokenizer.ts";
import { type Tokens, TokenWriter } from "../tokens.ts";
import { isTable, namesColumn, type TextColumns, textRows } from "./csv.ts";
import { isJsonLines, jsonRows } from "./json-lines.ts";
import { hasUserData, isJson, mayBeLeaf, speechOf } from "./leaf.ts";

/** The tokens from `start` to `end` are of one file, and of one client where the file names them. */
export interface Passage {
  start: number;
  end: number;
  path: string;
  client?: string;
  /** It is of LEAF's test split. Those passages come last. */
  isHeldOut?: boolean;
}

export const pathsOf = (passages: readonly Passage[]): string[] => [...new Set(passages.map(({ path }) => path))];

export interface Corpus extends Tokens {
  name: string;
  passages: Passage[];
}

export interface CorpusSettings extends TextColumns {
  /** How many MiB of text to read, measured as UTF-8 after unpacking and with "\n" for line ends. */
  datasetSize?: number;
  warn(message: string): void;
  /** This callback may throw to stop the reading. */
  onProgress(tokens: number): void;
}

/** Text with no white space is cut after this many characters. */
const LONGEST_WORD = 4 * MIB;

class CorpusReader {
  readonly tokens: TokenWriter;
  readonly skipped: string[] = [];
  /** Which of LEAF's files count depends on the others, so they are read last. */
  readonly leafFiles: SourceFile[] = [];
  /** Once one of those is found, no other file is tokenized. */
  readonly besideLeaf: string[] = [];
  hasTable = false;
  bytesLeft: number;
  private readonly starts: Omit<Passage, "end">[] = [];
  /** The passage that begins with the next token. */
  private next?: Omit<Passage, "start" | "end">;
  private pending = "";
  private separates = false;
  private readonly breathe: () => Promise<void> | undefined;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly settings: CorpusSettings,
  ) {
    this.tokens = new TokenWriter(tokenizer.size);
    this.bytesLeft = Math.floor((settings.datasetSize ?? Number.POSITIVE_INFINITY) * MIB);
    this.breathe = breather(() => settings.onProgress(this.tokens.length));
  }

  get passages(): Passage[] {
    const { starts, tokens } = this;
    return starts.map((passage, index) => ({ ...passage, end: starts[index + 1]?.start ?? tokens.length }));
  }

  async read(file: OpenFile): Promise<void> {
    if (mayBeLeaf(file)) return this.readJson(await buffered(file));
    if (this.leafFiles.length > 0) return this.skip(file, isText(file.head) ? this.besideLeaf : this.skipped);
    if (this.bytesLeft <= 0) return;
    if (startsWith(file.head, "\x93NUMPY")) await this.readTokens(file);
    else if (!isText(file.head)) await this.skip(file, this.skipped);
    else if (isTable(file.path)) await this.readRows(file, textRows);
    else if (isJsonLines(file.path) && namesColumn(this.settings)) await this.readRows(file, jsonRows);
    else await this.readText({ path: file.path }, streamText(file, this.settings.warn));
  }

  async readLeaf(name: string, files: SourceFile[]): Promise<void> {
    const log = new ReadLog("");
    const [train, test] = leafSplitsOf(name, files, log);
    if (test.length > 0) log.warn(`LEAF's test split is held out, in place of ${flag("validation")}.`);
    log.notes.forEach(this.settings.warn);
    const shuffled = new Set<string>();
    for (const file of [...train, ...test]) {
      if (this.bytesLeft <= 0) break;
      const { path } = file;
      for (const [client, samples] of await userDataIn(file)) {
        const speech = speechOf(path, client, samples);
        if (speech === undefined) shuffled.add(client);
        else if (!shuffled.has(client)) await this.readText({ path, client, isHeldOut: test.includes(file) }, [speech]);
      }
      if (shuffled.size > 0 && this.tokens.length === 0 && file === train.at(-1))
        throw new InputError(
          `The samples of ${name} are shuffled, as LEAF's "-s iid" leaves them, so their text cannot be joined up again. Make them with "-s niid", and give ${flag("partition")} ${valueName("partition", "iid")}.`,
        );
    }
    if (shuffled.size > 0)
      this.settings.warn(
        `LEAF shuffles the samples of the last role that it draws, and their text cannot be joined up again. These are left out: ${formatList([...shuffled])}.`,
      );
  }

  private async skip({ path, chunks }: OpenFile, list: string[]): Promise<void> {
    list.push(path);
    for await (const _ of chunks) await this.breathe();
  }

  private async readJson(file: SourceFile): Promise<void> {
    const { path } = file;
    const open = () => peek(path, contentsOf(file));
    if (await hasUserData(await open())) this.leafFiles.push(file);
    else await this.readText({ path }, streamText(await open(), this.settings.warn));
  }

  private async readText(passage: CorpusReader["next"], pieces: AsyncIterable<string> | string[]): Promise<void> {
    this.next = passage;
    for await (const piece of pieces) {
      await this.add(piece);
      if (this.bytesLeft <= 0) break;
    }
    this.flush();
    this.separates = this.tokens.length > 0;
  }

  private async readRows(file: OpenFile, rowsOf: typeof textRows): Promise<void> {
    const { path } = file;
    const marks = this.tokenizer.endOfText === undefined ? ["", "\n"] : ["<|startoftext|>", `${END_OF_TEXT}\n`];
    this.hasTable = true;
    for await (const { text, client } of rowsOf(path, streamText(file, this.settings.warn), this.settings)) {
      const last = this.starts.at(-1);
      if (last?.path !== path || last.client !== client) {
        this.flush();
        this.next = { path, client };
      }
      await this.add(marks.join(text));
      if (this.bytesLeft <= 0) break;
    }
    this.flush();
    this.separates = false;
  }

  private async add(piece: string): Promise<void> {
    let text = piece;
    if (Number.isFinite(this.bytesLeft)) {
      const { read, written } = new TextEncoder().encodeInto(
        piece,
        new Uint8Array(Math.min(this.bytesLeft, 3 * piece.length)),
      );
      [text, this.bytesLeft] = [piece.slice(0, read), read < piece.length ? 0 : this.bytesLeft - written];
    }
    if (text !== "") this.begin();
    // The text is encoded in small pieces, so that the page stays responsive.
    for (let at = 0; at < text.length; at += MIB / 16) {
      const next = text.slice(at, at + MIB / 16);
      const cut =
        lastWordBoundary(next) || (this.pending.length > LONGEST_WORD && next.isWellFormed() ? next.length : 0);
      if (cut > 0) this.tokenizer.encode(this.pending + next.slice(0, cut), this.tokens);
      this.pending = (cut > 0 ? "" : this.pending) + next.slice(cut);
      await this.breathe();
    }
  }

  /** The token between two files belongs to the first. */
  private begin(): void {
    const { endOfText } = this.tokenizer;
    if (this.separates && endOfText !== undefined) this.tokens.push(endOfText);
    else if (this.separates) this.tokenizer.encode("\n", this.tokens);
    if (this.next) this.starts.push({ ...this.next, start: this.tokens.length });
    [this.separates, this.next] = [false, undefined];
  }

  private flush(): void {
    this.tokenizer.encode(this.pending, this.tokens);
    this.pending = "";
  }

  private async readTokens(file: OpenFile): Promise<void> {
    const { size } = this.tokenizer;
    if (this.tokenizer instanceof Characters)
      throw new InputError(`${file.path} holds tokens, and a model of characters needs text.`);
    const { values } = await readNpy(await buffered(file));
    this.next = { path: file.path };
    this.begin();
    // Each token counts as two bytes towards --dataset-size.
    for (let i = 0; i < values.length && this.bytesLeft > 0; i++, this.bytesLeft -= 2) {
      if (!Number.isInteger(values[i]) || values[i] < 0 || values[i] >= size)
        throw new InputError(
          `${file.path} has the token ${values[i]}, and the model's are whole numbers below ${size}.`,
        );
      this.tokens.push(values[i]);
    }
    this.separates = this.tokens.length > 0;
  }
}

function noTable(option: keyof TextColumns, name: string): InputError {
  return new InputError(`${flag(option)} names a column, and ${name} has no .csv, .tsv or .jsonl file.`, { option });
}

/** A character tokenizer with an empty vocabulary takes its vocabulary from the corpus. */
export async function readCorpus(
  { name, files }: Source,
  tokenizer: Tokenizer,
  settings: CorpusSettings,
): Promise<Corpus> {
  let reader = new CorpusReader(tokenizer, settings);
  for (const file of sortedByPath(files)) {
    // The search for LEAF's files goes on past the limit, which must not decide what kind of corpus this is.
    if (reader.bytesLeft <= 0 && !isJson(file.path)) continue;
    for await (const inner of walk(file)) {
      await reader.read(inner);
      if (reader.bytesLeft <= 0 && reader.leafFiles.length === 0) break;
    }
  }
  const { leafFiles } = reader;
  if (leafFiles.length > 0) {
    // LEAF keeps the plays in "raw_data", beside the samples that it cut from them for training and for testing.
    const others = [...pathsOf(reader.passages), ...reader.besideLeaf];
    if (others.length > 0) settings.warn(`Text beside LEAF's JSON is left out: ${formatList(others)}.`);
    reader = new CorpusReader(tokenizer, settings);
    await reader.readLeaf(name, leafFiles);
  }
  if (settings.textColumn !== undefined && !reader.hasTable) throw noTable("textColumn", name);
  if (settings.clientColumn !== undefined && !reader.hasTable) throw noTable("clientColumn", name);
  const { passages } = reader;
  const asText = namesColumn(settings) ? [] : pathsOf(passages).filter(isJsonLines);
  if (asText.length > 0)
    settings.warn(
      `These are read as plain text, with their braces and keys: ${formatList(asText)}. ${flag("textColumn")} chooses one key.`,
    );
  const { blocks, length } = reader.tokens;
  const skipped =
    reader.skipped.length > 0 && `These have NUL bytes, so they are ${NOT_TEXT}: ${formatList(reader.skipped)}.`;
  if (length < 2)
    throw new InputError(`${name} holds too little text to learn from.${skipped ? ` ${skipped} ${SAVE_AS_UTF8}` : ""}`);
  if (skipped) settings.warn(`${skipped} They are left out. ${SAVE_AS_UTF8}`);
  if (tokenizer instanceof Characters) {
    const renumbered = tokenizer.finishVocabulary();
    for (const block of blocks) for (let i = 0; i < block.length; i++) block[i] = renumbered[block[i]];
  }
  return { name, blocks, length, passages };
}
