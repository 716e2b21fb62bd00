import type { Random } from "../core/random.ts";
import type { Split } from "../data/dataset.ts";
import type { FederatedOptions } from "./options.ts";

interface Attack {
  /** Changes what the attacker trains on. */
  poison?(split: Split, classes: number): Split;
  /** Changes each value of its update's parameters. */
  tamper(value: number, scale: number, random: Random): number;
}

export const ATTACKS: Record<FederatedOptions["attack"], Attack> = {
  "label-flip": {
    poison: ({ images, labels }, classes) => ({ images, labels: labels.map((label) => classes - 1 - label) }),
    tamper: (value, scale) => scale * value,
  },
  "sign-flip": { tamper: (value, scale) => -scale * value },
  noise: { tamper: (value, scale, random) => value + scale * random.normal() },
  nan: { tamper: () => Number.NaN },
};
