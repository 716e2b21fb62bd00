import { printError } from "./output.ts";

/** mpirun ends its ranks on SIGINT, and passes SIGUSR2 on to them. */
const EXIT_CODES = { SIGINT: 130, SIGTERM: 143, SIGUSR2: 130 } as const;
/** One Ctrl-C arrives up to three times: from the terminal, from npm and from the launcher. */
const SAME_INTERRUPT_MS = 1000;

/** A signal that aborts on Ctrl-C or SIGTERM, with the exit code as its reason. A second one ends the process. */
export function watchInterrupts(notice?: string): AbortSignal {
  const controller = new AbortController();
  let firstMs = 0;
  for (const name of ["SIGINT", "SIGTERM", "SIGUSR2"] as const) {
    if (name !== "SIGINT" && Deno.build.os === "windows") continue;
    Deno.addSignalListener(name, () => {
      if (controller.signal.aborted) {
        if (performance.now() - firstMs > SAME_INTERRUPT_MS) Deno.exit(EXIT_CODES[name]);
        return;
      }
      firstMs = performance.now();
      if (notice) printError(notice);
      controller.abort(EXIT_CODES[name]);
    });
  }
  return controller.signal;
}
