// ε covers only the noised updates of a run's own rounds. These warnings name what else bears on its model.

import { flag } from "../core/option.ts";
import type { Dataset } from "../data/dataset.ts";
import type { Options } from "../options/table.ts";

export function outsideBudget(cause: string): string {
  return `${cause}, outside the budget of ${flag("dpClip")}.`;
}

/** `option` names the weights that the run starts from. */
export function earlierTraining(option: string): string {
  return `ε counts only this run's rounds, and not what the weights of ${flag(option)} have already learned from the same clients.`;
}

function measuredImages({ normalize, mean, std }: Options): string | undefined {
  if (!normalize || (mean && std)) return undefined;
  const cause = outsideBudget(`${flag("normalize")} measures the whole training split`);
  return `${cause} Give public figures with ${flag("mean")} and ${flag("std")}.`;
}

function measuredTable({ normalize }: Options, dataset: Dataset, hasOwnColumns: boolean): string | undefined {
  const { table, train, standardisation } = dataset;
  const isBrought = standardisation && (!train.targets || standardisation.target);
  const measured = [
    normalize && !isBrought && "standardisation",
    hasOwnColumns && table?.columns.some(({ categories }) => categories) && "categories",
  ].filter((part) => typeof part === "string");
  if (measured.length === 0) return undefined;
  const cause = outsideBudget(`The model takes its ${measured.join(" and ")} from the whole table`);
  return `${cause} Give a model of public rows as ${flag("pretrained")}, or turn ${flag("normalize")} off and give numbers that you have scaled.`;
}

/** A table has its own columns unless a model that the run starts from has brought them. */
export function privacyWarnings(options: Options, dataset: Dataset, hasOwnColumns: boolean): string[] {
  if (options.dpClip === undefined) return [];
  return [
    dataset.table ? measuredTable(options, dataset, hasOwnColumns) : measuredImages(options),
    options.init !== undefined && options.dpNoise > 0 && earlierTraining("init"),
  ].filter((warning) => typeof warning === "string");
}

/** Says where a server of real clients may spend more than the ε that it reports. */
export function serverPrivacyWarnings({ dpClip, dpNoise, secureAggregation, checkpointEvery = 1 }: Options): string[] {
  if (dpClip === undefined || dpNoise === 0) return [];
  return [
    secureAggregation &&
      `Under ${flag("secureAggregation")}, a round with too few clients loses all its updates, so one client can change a sum by more than ${flag("dpClip")}. ε does not count that, and holds only where such rounds are very unlikely.`,
    checkpointEvery > 1 &&
      `With ${flag("checkpointEvery")} ${checkpointEvery}, a server that fails redoes rounds whose models its clients have seen, and ε counts them once.`,
  ].filter((warning) => typeof warning === "string");
}
