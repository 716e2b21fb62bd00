// Pictures in a folder for each class, as torchvision's ImageFolder has them, with or without a folder for each split.

import { InputError } from "../../core/errors.ts";
import { formatList } from "../../core/format.ts";
import { groupBy, minBy } from "../../core/math.ts";
import type { SourceFile } from "../../core/platform.ts";
import { makeDataset, sortedClasses } from "../dataset.ts";
import { gatherPictures, type Labelled } from "../pictures/gather.ts";
import { chooseSplits, type Role, roleIn } from "../splits.ts";
import { type Reader, severalDatasets } from "./reader.ts";

interface Placed {
  file: SourceFile;
  /** The folders that lead to it, from the dataset's own. */
  folders: string[];
  role?: Role;
}

/** ImageFolder needs a folder even around pictures that have no labels. */
const NO_CLASS = /^(images?|imgs?|unknown|unlabell?ed|data|all|test|val)$/i;

/** Goes down for as long as there is one way to go. Pictures that are passed on the way have no class. */
function descend(pictures: Placed[]): Placed[] {
  let [inside, depth] = [pictures, 0];
  for (; ; depth++) {
    inside = inside.filter(({ folders }) => folders.length > depth);
    if (inside.length === 0 || inside.some(({ folders }) => folders[depth] !== inside[0].folders[depth])) break;
  }
  return inside.map((picture) => ({ ...picture, folders: picture.folders.slice(depth) }));
}

/** Those that have a class, which is then the first of their folders. */
function place(name: string, files: SourceFile[]): Placed[] {
  const all = files.map((file) => ({ file, folders: file.path.normalize("NFC").split("/").slice(0, -1) }));
  const pictures = descend(all);
  const tops = [...groupBy(pictures, ({ folders }) => folders[0])].map(([top, own]) => ({
    top,
    own,
    role: roleIn(top),
    nested: own.every(({ folders }) => folders.length > 1),
  }));
  // A folder of pictures that is named "train" may be a class. One of folders is a split.
  const splits = tops.filter(
    ({ role, own }) => role && 2 * own.filter(({ folders }) => folders.length > 1).length > own.length,
  );
  if (splits.length > 0) {
    // Of "train" and "train_augmented" the plainer counts, while "train1" and "train2" are parts of one.
    const stemOf = ({ top }: { top: string }): string => top.replace(/\d+/g, "");
    const plainest = (role?: Role): string =>
      minBy(splits.filter((each) => each.role === role).map(stemOf), ({ length }) => length);
    return splits
      .filter((each) => stemOf(each) === plainest(each.role))
      .flatMap(({ role, own }) => {
        const inner = descend(own);
        const classed =
          inner.length > 0 ? inner : own.map((each) => ({ ...each, folders: each.folders.slice(1).slice(-1) }));
        if (role !== "train" && classed.every(({ folders }) => NO_CLASS.test(folders[0] ?? ""))) return [];
        return classed.filter(({ folders }) => folders.length > 0).map((each) => ({ ...each, role }));
      });
  }
  if (tops.length > 0 && tops.every(({ role }) => role)) return [];
  if (pictures.every(({ folders }) => /^[a-z]+$/i.test(folders[1] ?? "") && roleIn(folders[1])))
    return pictures.map((each) => ({ ...each, role: roleIn(each.folders[1]) }));
  if (tops.length > 0 && tops.every(({ nested, own }) => nested && descend(own).length > 0))
    throw severalDatasets(
      name,
      tops.map(({ top }) => top),
    );
  return pictures;
}

/** The classes take turns, so that the first images, which --train-limit keeps, have them all. */
function interleaved(pictures: Placed[], classes: string[]): Labelled[] {
  const byClass = groupBy(pictures, ({ folders }) => folders[0]);
  return classes
    .flatMap((name, label) =>
      (byClass.get(name) ?? []).map(({ file }, index, { length }) => ({ file, label, turn: index / length })),
    )
    .sort((a, b) => a.turn - b.turn);
}

export const readFolders: Reader = async ({ name, files, ...settings }) => {
  const notes: string[] = [];
  const placed = place(name, files);
  const { train, test } = chooseSplits(placed, ({ role }) => role, notes);
  const classes = sortedClasses(train.map(({ folders }) => folders[0]));
  if (classes.length < 2) {
    throw new InputError(
      `${name} has pictures, but not in two or more classes. Give each class a folder, as in cats/1.jpg and dogs/1.jpg.`,
    );
  }
  const strange = sortedClasses(test.map(({ folders }) => folders[0])).filter((each) => !classes.includes(each));
  if (strange.length > 0)
    throw new InputError(`${name} has test images of ${formatList(strange)}, and no training images under that name.`);
  const used = new Set(placed.map(({ file }) => file));
  const strays = files.filter((file) => !used.has(file)).map(({ path }) => path);
  if (strays.length > 0) notes.push(`Left out, as outside the folders of the classes: ${formatList(strays)}.`);
  const splits = [train, test].map((pictures) => interleaved(pictures, classes));
  return makeDataset(name, await gatherPictures(name, splits, settings, notes), { classes, notes });
};
