import { range, share } from "../core/math.ts";
import { Random } from "../core/random.ts";

export interface PartitionOptions {
  clients: number;
  alpha: number;
  seed: number;
}

/** Gives each client a list of sample indices. Every sample goes to exactly one client. */
type Partitioner = (labels: Uint32Array, options: PartitionOptions) => number[][];

function deal(samples: number[], clients: number): number[][] {
  return range(clients).map((client) => samples.slice(...share(samples.length, client, clients)));
}

/**
 * Label skew as in NIID-Bench (Li, Diao, Chen and He, 2022): each class is shared out in Dirichlet proportions, among
 * the clients that do not have their even share of the data yet. NIID-Bench redraws until every client has ten samples,
 * which may never happen; here a client may be left with none, and then sits out.
 */
const dirichlet: Partitioner = (labels, { clients, alpha, seed }) => {
  const random = new Random(seed, "partition");
  const byClass: number[][] = [];
  labels.forEach((label, sample) => {
    byClass[label] ??= [];
    byClass[label].push(sample);
  });
  const shards = range(clients).map((): number[] => []);
  for (const samples of byClass.filter(Boolean)) {
    random.shuffle(samples);
    const open = shards.filter((shard) => shard.length < labels.length / clients);
    let given = 0;
    let cumulative = 0;
    random.dirichlet(alpha, open.length).forEach((proportion, index) => {
      cumulative += proportion;
      const end = index === open.length - 1 ? samples.length : Math.round(cumulative * samples.length);
      while (given < end) open[index].push(samples[given++]);
    });
  }
  return shards.map((shard) => random.shuffle(shard));
};

export const PARTITIONS = {
  iid: (labels, { clients, seed }) => deal(new Random(seed, "partition").shuffle(range(labels.length)), clients),
  dirichlet,
  contiguous: (labels, { clients }) => deal(range(labels.length), clients),
} satisfies Record<string, Partitioner>;

export function labelCounts(shard: readonly number[], labels: Uint32Array, classes: number): number[] {
  const counts = new Array<number>(classes).fill(0);
  for (const sample of shard) counts[labels[sample]]++;
  return counts;
}
