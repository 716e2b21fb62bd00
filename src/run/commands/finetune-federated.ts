// `finetune --clients`: prepares a corpus and a language model as a run of `federate`, or of `server`, which then runs it.

import { InputError } from "../../core/errors.ts";
import { formatCount } from "../../core/format.ts";
import { flag, type LanguageCommand } from "../../core/option.ts";
import { cutWindows, noWindows, type Windows } from "../../data/corpus/windows.ts";
import { fingerprintOf } from "../../data/dataset.ts";
import { baseFingerprintOf, encodeAdapter } from "../../data/pretrained/peft.ts";
import { firstTokenOf } from "../../data/tokenizer.ts";
import { targetOf } from "../../graph/target.ts";
import type { Gpt2 } from "../../models/gpt2.ts";
import { listedName } from "../../models/language-models.ts";
import type { Weights } from "../../nn/model.ts";
import { FEDERATION_OPTIONS } from "../../options/language-federation.ts";
import type { LanguageOptions } from "../../options/language-options.ts";
import { type Experiment, mergeOptions } from "../../options/resolve.ts";
import { OPTIONS, type Options } from "../../options/table.ts";
import { exportedArrays } from "../../train/checkpoints/language.ts";
import { learningRateAfter, sampleJobOf } from "../finetuning-loop.ts";
import {
  corpusOf,
  factsOf,
  finetuningPlanOf,
  idleEvaluationWarnings,
  type LanguageEnvironment,
  modelOf,
  requireSaved,
} from "../finetuning-setup.ts";
import { TuningCache } from "../kernel-choices.ts";
import { type BaseModel, contextOf, findBaseModel, languageSettingsOf } from "../language-model.ts";
import { fitClassifier, stepSettingsOf } from "../model-factory.ts";
import type { LanguageRun } from "../prepare.ts";
import { earlierTraining, outsideBudget } from "../privacy-warnings.ts";
import type { Attempt } from "../worker-group.ts";
import { federate } from "./federate.ts";

/** These options of finetune mean the same to federate. */
// biome-ignore format: they are grouped by subject
const SHARED = [
  "optimizer", "lr", "weightDecay", "seed", "amp",
  "adapter", "requireGpu", "kernels", "memoryBudget", "machineBytes", "timeout", "declared",
];

function federateOptionsOf(options: LanguageOptions, context: number): Options {
  const names = [...SHARED, ...Object.keys({ ...FEDERATION_OPTIONS, ...options.declared })];
  const { batchSize, momentum, nesterov } = languageSettingsOf(options, context, 1);
  const { algorithm, beta2, clip } = options;
  return {
    ...mergeOptions({ command: "federate", given: {} }, { algorithm }),
    ...Object.fromEntries(Object.entries(options).filter(([name]) => names.includes(name))),
    // Without an attacker this has no effect, and it is the only attack that `local` allows.
    ...(algorithm === "local" && { attack: "label-flip" }),
    clients: options.clients ?? OPTIONS.clients.default,
    arch: options.modelName,
    batchSize,
    momentum,
    nesterov,
    languageRecipe: { context, localSteps: options.localSteps, maxMicroBatch: options.batchSize, beta2, clip },
  };
}

async function readWindows(options: LanguageOptions, base: BaseModel, environment: LanguageEnvironment) {
  const context = contextOf(options, base.config);
  // A server may leave all the text to its real clients.
  if (!environment.inputs.corpus && environment.inputs.hub) {
    if (!base.isNew) return { ...noWindows(context), tokens: 0 };
    throw new InputError(`${options.modelName} takes its characters from the text, so its server needs some.`, {
      option: "dataset",
    });
  }
  const corpus = await corpusOf(options, base.tokenizer, environment);
  const warn = (message: string): void => environment.emit({ event: "warning", message });
  const windows: Windows = cutWindows(corpus, {
    context,
    validation: options.validation,
    evaluated: options.evalBatches * options.batchSize,
    clients: options.partition === "natural" ? "natural" : (options.clients ?? 1),
    warn,
  });
  // Real clients evaluate on their own text.
  if (!environment.inputs.hub) idleEvaluationWarnings(options, windows.validationTokens, ["evalBatches"]).forEach(warn);
  return { ...windows, tokens: corpus.length };
}

function warningsAbout(options: LanguageOptions, { lora, isNew }: BaseModel, done?: number): string[] {
  const { algorithm, dpClip, dpNoise, restoreFrom, rounds } = options;
  return [
    lora &&
      !lora.freezesA &&
      algorithm !== "central" &&
      `The server combines the clients' A and B apart, and the mean of A and the mean of B do not give the mean of BA. With ${flag("loraFreezeA")} they do.`,
    dpClip !== undefined && isNew && outsideBudget("The model's characters are taken from all the clients' text"),
    dpClip !== undefined && dpNoise > 0 && !["latest", "fresh"].includes(restoreFrom) && earlierTraining("restoreFrom"),
    done !== undefined && done >= rounds && `The run is at round ${done} already. Raise ${flag("rounds")} to go on.`,
  ].filter((warning) => typeof warning === "string");
}

function languageRunOf(
  options: LanguageOptions,
  base: BaseModel,
  model: Gpt2,
  environment: LanguageEnvironment,
): LanguageRun {
  const { checkpoints, inputs, emit } = environment;
  const { tokenizer, lora } = base;
  const { localSteps, sampleEvery, rounds } = options;
  let fingerprint = "";
  return {
    async firstWeights(): Promise<Weights> {
      emit({ event: "progress", activity: "Reading the weights", fraction: 0 });
      const { from } = checkpoints;
      // An adapter's base is in no checkpoint.
      const weights = from && !lora ? model.emptyWeights() : await base.weights(model);
      if (lora) fingerprint = baseFingerprintOf(model, weights);
      return from?.weights("model", weights) ?? weights;
    },
    // The warm-up and the decay count a client's steps, and a round has the rate of its last.
    learningRate: (round) => learningRateAfter(options, round * localSteps - 1),
    exported: (weights, isGlobal) =>
      exportedArrays(isGlobal ? undefined : weights, lora && encodeAdapter(model, weights, fingerprint)),
    async onModel(round, draw) {
      const step = round * localSteps;
      const isDue = round > 0 && Math.floor(step / sampleEvery) > Math.floor((step - localSteps) / sampleEvery);
      if (!isDue && !(inputs.samplesAtEnds && (round === 0 || round === rounds))) return;
      // A prompt from a client's text would be the server's look at it.
      const prompt = [firstTokenOf(tokenizer)];
      const tokens = await draw(sampleJobOf(options, prompt, step));
      emit({ event: "sample", round, step, index: 0, text: tokenizer.decode(tokens) });
    },
    requireSaved: () => requireSaved(environment),
    terms: () => ({
      config: model.config,
      tokenizer: tokenizer.toFile(),
      evaluated: options.evalBatches * options.batchSize,
      lora: lora && {
        rank: lora.rank,
        alpha: lora.alpha,
        targets: lora.targets,
        freezesA: lora.freezesA ?? false,
        // A folder's name would show the server's paths.
        base: listedName(options.modelName),
        fingerprint,
      },
    }),
  };
}

export default async function prepareFederatedFinetuning(
  { options, defaulted }: Experiment<LanguageCommand>,
  environment: LanguageEnvironment,
): Promise<Attempt> {
  const { platform, inputs, emit, adapter, capabilities, checkpoints } = environment;
  const { resumed } = checkpoints;
  const { choices = {} } = finetuningPlanOf(options, environment);
  const target = targetOf(capabilities, choices);
  const requireFit = (model: Gpt2, context = contextOf(options, model.config)): void => {
    const own = federateOptionsOf(options, context);
    fitClassifier(model, stepSettingsOf(own, { batchSize: own.batchSize, evaluates: true }), target);
  };

  const base = await findBaseModel(options, environment, requireFit);
  const windows = await readWindows(options, base, environment);
  const { dataset, context, tokens, validationTokens } = windows;
  const model = modelOf(base);
  const { name, clients, train } = dataset;
  const { vocabulary } = model.config;
  emit({ event: "corpus", name, tokens, validationTokens, vocabulary, context, clients: clients?.length });
  requireFit(model, context);
  // The clients' state belongs to their text, and not to the windows that are evaluated.
  const data = fingerprintOf({ ...dataset, test: train });
  if (resumed && resumed.data !== data)
    throw new InputError(
      `${name} is not the text that the run began with, which had ${formatCount(resumed.tokens ?? 0)} tokens. To go on with another text, give this run's folder as ${flag("restoreFrom")}, with another ${flag("runName")}.`,
      { option: "dataset" },
    );
  for (const message of warningsAbout(options, base, resumed?.round)) emit({ event: "warning", message });
  checkpoints.skipsStart = true;
  checkpoints.describe = () => ({ ...factsOf(options, base, model, environment), tokens, data });

  const run = {
    ...environment,
    command: "federate" as const,
    options: federateOptionsOf(options, context),
    warnings: [],
    defaulted,
    model,
    dataset,
    choices,
    target,
    tuning: new TuningCache(platform, adapter),
    language: languageRunOf(options, base, model, environment),
  };
  const command = inputs.hub ? (await import("./server.ts")).server : federate;
  return (workers) => command(workers, { ...run, stop: workers.stop, emit: workers.emit });
}
