import { isError, RunError } from "../core/errors.ts";
import type { Evaluation } from "../core/events.ts";
import { formatList } from "../core/format.ts";
import { sharedArray, sum } from "../core/math.ts";
import { WEIGHT_ARENAS, type Weights } from "../nn/model.ts";
import { learningRateAt } from "../nn/schedules.ts";
import { diverged, requireFiniteWeights } from "../train/divergence.ts";
import { ProgressMeter } from "../train/progress.ts";
import { Aggregator, type Collection } from "./aggregation.ts";
import type { Update } from "./algorithm.ts";
import { fedAvg } from "./algorithms/fedavg.ts";
import type { Finished } from "./client-host.ts";
import { Evaluator } from "./evaluator.ts";
import type { Federation } from "./federation.ts";
import { PersonalTensors } from "./personal.ts";
import type { Cohort } from "./population.ts";
import { privacyAccountant } from "./privacy.ts";

/** What the server remembers of a client's turn. */
type Report = Omit<Finished, "sent"> & { client: number; sent?: { bytes: number; batches: number; steps: number } };

/** The length that at least one of the intervals covers. */
function coveredBy(intervals: [number, number][]): number {
  let [covered, reached] = [0, Number.NEGATIVE_INFINITY];
  for (const [start, end] of intervals.toSorted(([a], [b]) => a - b)) {
    covered += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return covered;
}

/** Runs the rounds. If it is cut short, `weights` and `round` are those of the last round that was evaluated. */
export class Server {
  round = 0;
  /** Every set of weights made so far. Workers free shared memory late, so they are used again. */
  private readonly versions: Weights[];
  /** When workers were training or evaluating in this round. */
  private busy: [number, number][] = [];
  private readonly meter: ProgressMeter;
  private readonly aggregator: Aggregator;
  private readonly evaluator: Evaluator;
  private readonly broadcast: Float32Array;
  private readonly personal: PersonalTensors;
  /** What a client starts from, where it keeps tensors of its own. */
  private readonly firstState: { personal?: Float32Array };
  private readonly bytesDown: number;
  private readonly epsilonAfter?: (rounds: number) => number;

  constructor(
    private readonly federation: Federation,
    public weights: Weights,
  ) {
    const { model, dataset, validation, algorithm, population, store, options, emit } = federation;
    const rate = population.cohortSize / population.active.length;
    const share = algorithm.asynchronous ? options.bufferSize / population.active.length : rate * (1 - options.dropout);
    this.personal = new PersonalTensors(model, algorithm);
    const personal = this.personal.pack(weights);
    const models = personal.length > 0 ? population.active.length : 1;
    this.meter = new ProgressMeter(emit, {
      trained: options.rounds * options.localEpochs * share * population.samples,
      evaluated: (options.rounds + 1) * models * (dataset.test.labels.length + (validation?.labels.length ?? 0)),
    });
    this.versions = [weights];
    this.aggregator = new Aggregator(federation);
    this.firstState = personal.length > 0 ? { personal } : {};
    this.evaluator = new Evaluator(federation, {
      counters: this.meter.counters,
      personalOf: personal.length > 0 ? async (client) => (await store.get(client)).personal ?? personal : undefined,
      onFinished: ({ busy }) => this.busy.push(busy),
    });
    this.broadcast = sharedArray(Float32Array, algorithm.broadcast?.length ?? 0);
    this.bytesDown = 4 * (model.parameters.length + model.statistics.length - personal.length + this.broadcast.length);
    if (options.dpClip && options.dpNoise > 0)
      this.epsilonAfter = privacyAccountant(rate, options.dpNoise, options.dpDelta);
  }

  async run(): Promise<void> {
    const { options, emit } = this.federation;
    try {
      emit({ event: "baseline", ...(await this.evaluate(this.weights, "before round 1")) });
      while (this.round < options.rounds) await this.runRound(this.round + 1);
    } catch (error) {
      if (options.attackers === 0 || !isError(error, "RunError") || !error.message.includes("diverged")) throw error;
      throw new RunError(
        `${error.message} Or the attack has succeeded: lower --attack-scale, or use a robust algorithm.`,
      );
    } finally {
      this.meter.close();
    }
  }

  /** The weights to keep. Where clients have tensors of their own, those are the mean of theirs. */
  async finalWeights(): Promise<Weights> {
    const { population, store } = this.federation;
    const first = this.firstState.personal;
    if (!first) return this.weights;
    const mean = new Float64Array(first.length);
    for (const client of population.active) {
      const own = (await store.get(client)).personal ?? first;
      for (let i = 0; i < mean.length; i++) mean[i] += (own[i] * population.shards[client].length) / population.samples;
    }
    return this.personal.overlay(this.weights, Float32Array.from(mean));
  }

  private async runRound(round: number): Promise<void> {
    const { algorithm, population, options, emit } = this.federation;
    const began = performance.now();
    this.busy = [];
    const cohort = population[algorithm.asynchronous ? "asynchronous" : "synchronous"](round, this.weights);
    const collection = this.aggregator.collect(round, cohort);
    const reports = await this.trainClients(round, cohort, collection);
    const accepted = reports.filter(({ sent }) => sent).sort((a, b) => a.client - b.client);
    const rejected = this.rejectedAmong(reports, round);
    const update = await collection.combine(accepted.map(({ client }) => client));
    if (!update)
      emit({
        event: "warning",
        message: `Round ${round} got too few updates (${accepted.length}), so the model is unchanged.`,
      });
    const next = update ? this.stepped(round, update, accepted) : this.weights;
    const evaluation = await this.evaluate(next, `after round ${round}`);
    [this.weights, this.round] = [next, round];

    const totalOf = (field: "loss" | "samples" | "skippedSteps"): number =>
      sum(accepted.map((report) => report[field]));
    if (accepted.some(({ skippedSteps, sent }) => skippedSteps === sent?.steps)) {
      emit({
        event: "warning",
        message: `In round ${round}, every step of a client overflowed f16 and was skipped. If it goes on, drop --amp.`,
      });
    }
    const seconds = (performance.now() - began) / 1000;
    this.meter.report();
    emit({
      event: "round",
      round,
      ...evaluation,
      trainLoss: accepted.length > 0 ? totalOf("loss") / totalOf("samples") : undefined,
      bytesUp: algorithm.pooled ? 0 : sum(accepted.map(({ sent }) => sent?.bytes ?? 0)),
      bytesDown: algorithm.pooled ? 0 : (reports.length + cohort.dropped.length + cohort.late.length) * this.bytesDown,
      updates: accepted.length,
      dropped: cohort.dropped,
      late: cohort.late,
      rejected,
      epsilon: this.epsilonAfter?.(round),
      skippedSteps: options.amp ? totalOf("skippedSteps") : undefined,
      simulatedSeconds: population.simulatedSeconds,
      seconds,
      overheadSeconds: Math.max(0, seconds - coveredBy(this.busy) / 1000),
    });
  }

  /** The clients whose updates were not finite. If that is every honest one, the fault is the recipe's. */
  private rejectedAmong(reports: Report[], round: number): number[] {
    const { population, emit } = this.federation;
    const honest = reports.filter(({ client }) => !population.attackers.has(client));
    if (honest.length > 0 && honest.every(({ sent }) => !sent))
      throw diverged("the loss or the weights", `on every client in round ${round}`);
    const rejected = reports.flatMap(({ client, sent }) => (sent ? [] : [client])).sort((a, b) => a - b);
    if (rejected.length > 0) {
      emit({
        event: "warning",
        message: `Round ${round} leaves out NaN or infinity from client ${formatList(rejected.map(String))}.`,
      });
    }
    return rejected;
  }

  private stepped(round: number, update: Update, accepted: Report[]): Weights {
    const { model, algorithm, population } = this.federation;
    const next =
      this.versions.find((version) => version !== this.weights && !population.holds(version)) ?? model.emptyWeights();
    if (!this.versions.includes(next)) this.versions.push(next);
    for (const name of WEIGHT_ARENAS) next[name].set(this.weights[name]);

    const sizes = accepted.map(({ client }) => population.shards[client].length);
    const share = sum(sizes) / population.samples;
    (algorithm.step ?? fedAvg().step).call(algorithm, next.parameters, update, { number: round, share });
    // Statistics are no parameters: a server's optimizer would push a variance below zero.
    for (let i = 0; i < next.statistics.length; i++) next.statistics[i] += update.statistics[i];
    for (const { offset, length } of model.statistics.slices.filter(({ name }) => name.endsWith("running_var"))) {
      for (let i = offset; i < offset + length; i++) next.statistics[i] = Math.max(0, next.statistics[i]);
    }
    requireFiniteWeights(next, `on the server in round ${round}`);
    const batches = sum(accepted.map(({ sent }, index) => (sent?.batches ?? 0) * sizes[index])) / (sum(sizes) || 1);
    next.batchesTracked = this.weights.batchesTracked + Math.round(batches);
    return next;
  }

  private trainClients(round: number, { arrivals }: Cohort, collection: Collection): Promise<Report[]> {
    const { pool, algorithm, population, store, options, emit } = this.federation;
    const { shards, attackers } = population;
    const clientProgress = sharedArray(Int32Array, shards.length);
    const training = new Set<number>();
    const doneBy = (client: number): number => clientProgress[client] / (shards[client].length * options.localEpochs);
    this.meter.describe = () => ({
      activity: `Round ${round} of ${options.rounds}`,
      clients: Object.fromEntries([...training].map((client) => [client, doneBy(client)])),
    });
    const { broadcast, meter } = this;
    broadcast.set(algorithm.broadcast ?? []);
    const learningRate = learningRateAt(options, (round - 1) / options.rounds);
    const receive = async (client: number, { sent, ...totals }: Finished): Promise<Report> => {
      training.delete(client);
      this.busy.push(totals.busy);
      if (!sent) return { ...totals, client };
      await store.set(client, sent.state);
      const [trainLoss, trainAccuracy] = [totals.loss / totals.samples, totals.correct / totals.samples];
      const bytes = algorithm.pooled
        ? { bytesUp: 0, bytesDown: 0 }
        : { bytesUp: sent.bytes, bytesDown: this.bytesDown };
      emit({ event: "client", round, client, samples: shards[client].length, trainLoss, trainAccuracy, ...bytes });
      return { ...totals, client, sent: { bytes: sent.bytes, batches: sent.batches, steps: sent.steps } };
    };

    // Largest first, so that the workers finish close together.
    const queue = arrivals.toSorted((a, b) => shards[b.client].length - shards[a.client].length);
    return pool.map(queue, async (worker, { client, start, staleness }) => {
      training.add(client);
      const state = { ...this.firstState, ...(await store.get(client)) };
      const ticket = await worker.startClient({
        turn: { round, client, learningRate, start, staleness, broadcast, state },
        samples: shards[client],
        attacks: attackers.has(client),
        ...collection.routeOf(client),
        counters: meter.counters,
        clientProgress,
      });
      return { result: worker.finish(ticket).then((finished) => receive(client, finished)) };
    });
  }

  private evaluate(weights: Weights, when: string): Promise<Evaluation> {
    this.meter.describe = () => ({ activity: `Evaluating ${when}` });
    return this.evaluator.evaluate(weights, when);
  }
}
