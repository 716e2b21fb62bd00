/** The options or the input cannot work. The command line exits with 2. */
export class InputError extends Error {
  override name = "InputError";
}

/** A run that was set up well and then failed. The command line exits with 1. */
export class RunError extends Error {
  override name = "RunError";
}

/** Work was cut short because the run is ending; the cause is reported elsewhere. */
export class AbortedError extends Error {
  override name = "AbortedError";

  constructor() {
    super("The run was stopped.");
  }
}

/** Compares names, because an error that crosses a worker boundary keeps its name and loses its class. */
export function isError(error: unknown, name: "InputError" | "RunError" | "AbortedError"): error is Error {
  return error instanceof Error && error.name === name;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
