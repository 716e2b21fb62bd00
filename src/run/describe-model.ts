// What a run's weights file says of its model.

import type { Dataset } from "../data/dataset.ts";
import {
  type ModelDescription,
  type Preprocessing,
  preprocessingOf,
  tablePreprocessingOf,
} from "../data/model-description.ts";
import { normalizationOf } from "../data/normalization.ts";
import { tableStatistics } from "../data/tables/standardisation.ts";
import { wholeGraphOf } from "../federated/strategies/fedgkt/pair.ts";
import type { Options } from "../options/table.ts";
import { evaluationBatchFor } from "../train/tasks/classification.ts";
import type { Models } from "./model-factory.ts";

export function preprocessingFor(options: Options, dataset: Dataset): Preprocessing {
  if (dataset.table) return tablePreprocessingOf(dataset.table, tableStatistics(dataset, options.normalize));
  return preprocessingOf(dataset.shape[2], normalizationOf(options, dataset), dataset.bitDepth);
}

/** The edges of a regression's ranges are the targets of single rows, which a private model must not give away. */
function withoutEdges(preprocessing?: Preprocessing): Preprocessing | undefined {
  return preprocessing?.table?.edges
    ? { ...preprocessing, table: { ...preprocessing.table, edges: [] } }
    : preprocessing;
}

export function describeModel(
  {
    arch,
    task = "classification",
    amp,
    tta,
    ensembledAfterSoftmax,
    maxEnsemble,
    batchSize,
    accumulate,
    labelColumn,
    dpClip,
  }: Options,
  { model, server }: Models,
  data: Pick<ModelDescription, "classes" | "preprocessing">,
): ModelDescription {
  return {
    arch,
    task,
    graph: server ? wholeGraphOf({ client: model, server }) : model.graph,
    ...data,
    ...(dpClip !== undefined && { preprocessing: withoutEdges(data.preprocessing) }),
    ...(task === "regression" && { classes: undefined }),
    evaluation: {
      amp,
      tta,
      ensembledAfterSoftmax,
      maxEnsemble,
      batchSize: accumulate > 1 ? batchSize : evaluationBatchFor(batchSize),
      labelColumn,
    },
  };
}
