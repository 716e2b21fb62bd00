// The events that only finetune and generate have.

export interface CorpusEvent {
  event: "corpus";
  name: string;
  tokens: number;
  /** The last so many of those are held out. */
  validationTokens: number;
  vocabulary: number;
  /** Tokens that are predicted in a window. */
  context: number;
}

/** Comes for every step. It is not stored, and `--json` leaves it out. */
export interface LossEvent {
  event: "loss";
  step: number;
  loss: number;
  seconds: number;
}

/** On the validation split. */
export interface EvaluationEvent {
  event: "evaluation";
  step: number;
  loss: number;
}

export interface SampleEvent {
  event: "sample";
  /** From finetune. */
  step?: number;
  /** From 0. */
  index: number;
  text: string;
}

export type LanguageEvent = CorpusEvent | LossEvent | EvaluationEvent | SampleEvent;
