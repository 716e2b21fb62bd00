import Papa from "papaparse";
import { InputError } from "../../core/errors.ts";
import { MIB } from "../../core/math.ts";

const SEPARATORS = [",", ";", "\t", "|"];
const LONGEST_ROW = 64 * MIB;

/** Cells of prose have all kinds of punctuation, so the header decides. */
function separatorOf(text: string): string {
  const header = text
    .trimStart()
    .split("\n", 1)[0]
    .replace(/"[^"]*"/g, "");
  return SEPARATORS.find((separator) => header.includes(separator)) ?? ",";
}

/** The first cell of each row below the header, as gpt-2-simple takes them. */
export async function* firstCells(
  path: string,
  pieces: AsyncIterable<string>,
  warn: (message: string) => void,
): AsyncGenerator<string> {
  let [text, rows, cut] = ["", 0, 0];
  let header: string[] | undefined;
  let delimiter: string | undefined;
  function* take(last: boolean): Generator<string> {
    delimiter ??= separatorOf(text);
    const { data, errors, meta } = new Papa.Parser({ delimiter, newline: "\n" }).parse(
      text,
      0,
      !last,
    ) as Papa.ParseResult<string[]>;
    const fault = errors.find(({ row = 0 }) => row < data.length);
    if (fault || (data.length === 0 && text.length > LONGEST_ROW))
      throw new InputError(
        `Row ${rows + (fault?.row ?? 0) + 1} of ${path} has a quotation mark that is not closed or not doubled.`,
      );
    [text, rows] = [text.slice(meta.cursor), rows + data.length];
    for (const cells of data.filter((row) => row.some((cell) => cell.trim() !== ""))) {
      if (header && cells.slice(header.length).some(Boolean)) cut++;
      if (header && cells[0] !== "") yield cells[0];
      header ??= cells;
    }
  }
  for await (const piece of pieces) {
    text += piece;
    if (text.length >= MIB) yield* take(false);
  }
  yield* take(true);
  if (header && header.filter(Boolean).length > 1)
    warn(`Of ${path}, only the first column is read: ${JSON.stringify(header[0].slice(0, 40))}.`);
  if (cut > 0)
    warn(
      `${cut} rows of ${path} have more cells than its header, so their text is cut short. Put such text in quotation marks.`,
    );
}
