// LEAF's Shakespeare (Caldas et al., 2018). A user is a role in a play. Its samples are every run of 80 characters that it
// speaks, in "x", and the character that follows each, in "y". Shoal cuts windows of its own, so it joins them up again.

import * as v from "valibot";
import { InputError } from "../../core/errors.ts";
import type { OpenFile } from "../../core/files.ts";
import { decodeString, streamText } from "../../io/text.ts";

const Strings = v.array(v.string());
const Samples = v.object({ x: Strings, y: Strings });

export const isJson = (path: string): boolean => /\.json(\.(gz|bz2|xz))?$/i.test(path);

/** The list of users may be far longer than a file's head, so only the first key is looked at. */
export function mayBeLeaf({ path, head }: OpenFile): boolean {
  return isJson(path) && /^\s*\{\s*"(users|user_data|num_samples|hierarchies)"\s*:/.test(decodeString(head));
}

/** Other JSON that begins in the same way is ordinary text. */
export async function hasUserData(file: OpenFile): Promise<boolean> {
  const key = '"user_data"';
  let before = "";
  for await (const piece of streamText(file)) {
    if ((before + piece).includes(key)) return true;
    before = piece.slice(-key.length);
  }
  return false;
}

/**
 * Returns the text that a user's samples were cut from. Where they do not overlap, a new line begins. Shuffled samples give
 * none: end to end they would repeat the text 80 times, and the user's test samples are of the same text.
 */
export function speechOf(path: string, user: string, samples: unknown): string | undefined {
  const isCharacter = (text: string): boolean => [...text].length === 1;
  if (!v.is(Samples, samples) || samples.x.length !== samples.y.length || !samples.y.every(isCharacter))
    throw new InputError(
      `${path} is LEAF's JSON, and its user ${user} does not have texts in "x" and the next character of each in "y", as LEAF's Shakespeare does. Shoal reads no other text of LEAF's.`,
      { path },
    );
  const { x, y } = samples;
  let jumps = 0;
  const pieces = x.map((text, index) => {
    const before = index > 0 ? x[index - 1] + y[index - 1] : "";
    if (before.length > text.length && before.endsWith(text)) return y[index];
    // Early releases of LEAF pad the start of each line with spaces.
    const start = text.replace(/^ +/, "");
    if (before !== "" && start !== "") jumps++;
    return `${before === "" || before.endsWith("\n") ? "" : "\n"}${start}${y[index]}`;
  });
  return 2 * jumps >= Math.max(1, x.length) ? undefined : pieces.join("");
}
