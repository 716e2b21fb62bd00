import { hasCode } from "../../core/errors.ts";
import type { Evaluation } from "../../core/events.ts";
import { sum } from "../../core/math.ts";
import { type StateDict, stateDictOf } from "../../data/state-dict.ts";
import type { Totals } from "../../nn/metrics.ts";
import { WEIGHT_ARENAS, type Weights } from "../../nn/model.ts";
import { type CheckpointFile, type NamedArrays, weightArrays } from "../../train/checkpoints/file.ts";
import { requireFiniteWeights } from "../../train/divergence.ts";
import { privacyAccountant } from "../privacy.ts";
import { fedAvg } from "../strategies/fedavg.ts";
import { PersonalTensors } from "../strategies/personal.ts";
import { type Update, viewUpdate } from "../strategies/strategy.ts";
import { aggregate, configureMean, leastUpdatesOf } from "./aggregation.ts";
import { distributedEvaluation, evaluateWith, type OwnTest, type Score } from "./evaluation.ts";
import type { Cohort, Federation, HeldOut } from "./federation.ts";
import { LapseWatch } from "./guarantees.ts";
import { type FitResult, type FitTerms, type Outcome, type Protocol, tooFewUpdates } from "./protocol.ts";

/** The server combines the clients' updates, and moves the global weights by the result. */
export class Averaging implements Protocol {
  /** Old sets of weights are used again, because memory that other threads have seen is freed late. */
  private readonly versions: Weights[];
  private readonly personal: PersonalTensors;
  /** Where clients have personal tensors, they all start from these. */
  private readonly firstPersonal?: Float32Array;
  private readonly epsilonAfter?: (rounds: number) => number;
  private readonly lapses: LapseWatch;

  constructor(
    private readonly federation: Federation,
    public weights: Weights,
  ) {
    const { model, strategy, clients, options } = federation;
    this.versions = [weights];
    this.lapses = new LapseWatch(federation);
    this.personal = new PersonalTensors(model, strategy);
    if (this.personal.length > 0) this.firstPersonal = this.personal.pack(weights);
    if (options.dpClip && options.dpNoise > 0)
      this.epsilonAfter = privacyAccountant(clients.samplingRate, options.dpNoise, options.dpDelta);
  }

  async begin(from?: CheckpointFile): Promise<void> {
    if (from && this.firstPersonal) await from.fill("personal", this.firstPersonal);
  }

  save(): NamedArrays {
    return [...weightArrays("model", this.weights), ["personal", this.firstPersonal ?? new Float32Array()]];
  }

  configureFit(cohort: Cohort): FitTerms[] {
    return configureMean(this.federation, cohort).map((terms) => ({ ...terms, personal: this.firstPersonal }));
  }

  async aggregateFit(cohort: Cohort, results: FitResult[], summed?: Float64Array): Promise<Outcome> {
    const { clients, emit } = this.federation;
    const { round } = cohort;
    const update = aggregate(this.federation, cohort, results, summed);
    const senders = results.map(({ client }) => client);
    const warning = update
      ? this.lapses.warningFor(round, senders)
      : tooFewUpdates(round, results, leastUpdatesOf(this.federation));
    if (warning) emit({ event: "warning", message: warning });
    const evaluation = await this.advance(round, update, results).catch((error) => {
      if (!clients.areReal || !hasCode(error, "diverged")) throw error;
      emit({ event: "warning", message: `${error.message} The round is left out, and the model is unchanged.` });
      return this.advance(round, undefined, []);
    });
    return { ...evaluation, epsilon: this.epsilonAfter?.(round) };
  }

  /** Tests the global model. Clients with personal tensors test their own instead, and count by their samples. */
  async evaluate(when: string, weights = this.weights): Promise<Evaluation> {
    const { clients, strategy, transport, evaluateGlobal, evaluateMasked } = this.federation;
    if (evaluateMasked) {
      const totals = await evaluateMasked(weights);
      return distributedEvaluation(this.federation, totals ? [totals] : [], when);
    }
    const personal = this.firstPersonal;
    const evaluateOn = async (split: HeldOut, tests: OwnTest[]): Promise<(Totals | undefined)[]> => {
      const requests = tests.map(({ client, samples }) => ({ client, ins: { weights, personal, split, samples } }));
      return (await transport.evaluate(requests)).map((res) => res?.metrics);
    };
    const globalScores = async (split: HeldOut, samples: number[]): Promise<Score[]> =>
      (await evaluateGlobal(weights, split, samples.length)).map((totals) => ({ ...totals, clients: [], weight: 1 }));
    const ownScores = async (split: HeldOut, samples: number[]): Promise<Score[]> => {
      const tests = clients.active.map((client) => ({ client, samples }));
      const answers = (await evaluateOn(split, tests)).flatMap((totals, index) =>
        totals ? { ...totals, clients: [tests[index].client] } : [],
      );
      const total = clients.samplesOf(answers.flatMap((answer) => answer.clients));
      return answers.map((answer) => ({ ...answer, weight: clients.samplesOf(answer.clients) / total }));
    };
    const scoresOn = async (split: HeldOut, samples: number[]): Promise<Score[]> => {
      if (personal) return ownScores(split, samples);
      const scores = await globalScores(split, samples);
      if (!strategy.personalModel || split !== "test") return scores;
      // A personal model gives its client's accuracy, and has no part in the global model's.
      return [...scores, ...(await ownScores(split, samples)).map((score) => ({ ...score, weight: 0 }))];
    };
    return evaluateWith(this.federation, when, scoresOn, (tests) => evaluateOn("test", tests));
  }

  /** Returns the global weights, with each personal tensor as the weighted mean of the clients' own. */
  async savedWeights(): Promise<Weights> {
    const { clients, transport } = this.federation;
    const { firstPersonal, weights } = this;
    if (!firstPersonal || clients.active.length === 0) return weights;
    return this.personal.overlayMean(
      weights,
      clients.active.map((client) => ({ client, samples: clients.samplesOf([client]) })),
      async (client) => (await transport.getParameters(client, {})).personal ?? firstPersonal,
    );
  }

  async finalWeights(): Promise<() => StateDict> {
    const weights = await this.savedWeights();
    return () => stateDictOf(this.federation.model, weights);
  }

  /** Steps by the update, if there is one. The new weights count only once they have been evaluated. */
  private async advance(round: number, update: Float32Array | undefined, results: FitResult[]): Promise<Evaluation> {
    const next = update ? this.step(round, viewUpdate(this.federation.model, update), results) : this.weights;
    const evaluation = await this.evaluate(`after round ${round}`, next);
    this.weights = next;
    return evaluation;
  }

  /** Returns the next global weights, and leaves the present ones as they are. */
  private step(round: number, update: Update, results: FitResult[]): Weights {
    const { model, strategy, clients, options } = this.federation;
    const next =
      this.versions.find((version) => version !== this.weights && !clients.holds(version)) ?? model.emptyWeights();
    if (!this.versions.includes(next)) this.versions.push(next);
    for (const name of WEIGHT_ARENAS) next[name].set(this.weights[name]);

    const samples = sum(results.map(({ numExamples }) => numExamples));
    // A real client may have left since it sent its update.
    const all = new Set([...clients.active, ...results.map(({ client }) => client)]).size;
    // Who took part is private, so a private round has the figures that were expected, as the mean's divisor does.
    const updates = options.dpClip ? clients.cohortSize : results.length;
    const share = options.dpClip ? clients.samplingRate : samples / clients.samples;
    const facts = { number: round, share, updates, clients: all };
    (strategy.step ?? fedAvg().step).call(strategy, next.parameters, update, facts);
    // Batch norm's statistics are only averaged, because a server's optimizer could push a variance below zero.
    for (let i = 0; i < next.statistics.length; i++) next.statistics[i] += update.statistics[i];
    for (const { offset, length } of model.statistics.slices.filter(({ name }) => name.endsWith("running_var"))) {
      for (let i = offset; i < offset + length; i++) next.statistics[i] = Math.max(0, next.statistics[i]);
    }
    requireFiniteWeights(next, `on the server in round ${round}`, "serverLr");
    const batches = sum(results.map((result) => result.batchesTracked * result.numExamples)) / (samples || 1);
    // The count has no noise, so it would tell the next round's clients who had been drawn for this one.
    next.batchesTracked = this.weights.batchesTracked + (options.dpClip ? 0 : Math.round(batches));
    return next;
  }
}
