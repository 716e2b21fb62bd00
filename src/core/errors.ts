/** The options or the input cannot work. The command line exits with 2. */
export class InputError extends Error {
  override name = "InputError";
}

/** A run that was set up well and then failed. The command line exits with 1. */
export class RunError extends Error {
  override name = "RunError";
}

/** The loss or the weights are no longer finite. */
export class DivergenceError extends RunError {
  override name = "DivergenceError";
}

/** A device was lost, or a worker crashed. New ones may do better. */
export class FaultError extends RunError {
  override name = "FaultError";
}

/** The ranks of a group cannot go on together. */
export class GroupError extends RunError {
  override name = "GroupError";

  /** `missing` are the ranks that are gone or did not answer. */
  constructor(
    message: string,
    readonly missing: readonly number[] = [],
  ) {
    super(message);
  }
}

/** Work was cut short because the run is ending; the cause is reported elsewhere. */
export class AbortedError extends Error {
  override name = "AbortedError";

  constructor() {
    super("The run was stopped.");
  }
}

type ErrorName = "InputError" | "RunError" | "DivergenceError" | "FaultError" | "GroupError" | "AbortedError";

/** Compares names, because an error that crosses a worker boundary keeps its name and loses its class. */
export function isError(error: unknown, ...names: ErrorName[]): error is Error {
  return error instanceof Error && names.some((name) => name === error.name);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
