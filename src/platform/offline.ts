const RELOADED = "shoal reloaded for isolation";

/**
 * Starts the service worker, which keeps the page for use offline and adds the headers of cross-origin isolation. On a
 * host that sends none, the page has to load once more through it, and then this never resolves.
 */
export async function startServiceWorker(): Promise<void> {
  const registered = navigator.serviceWorker?.register("./service-worker.js").catch(() => undefined);
  if (crossOriginIsolated) return sessionStorage.removeItem(RELOADED);
  const registration = await registered;
  if (!registration || sessionStorage.getItem(RELOADED)) return;
  const { installing } = registration;
  const failed = new Promise<false>((resolve) =>
    installing?.addEventListener("statechange", () => installing.state === "redundant" && resolve(false)),
  );
  if (!(await Promise.race([navigator.serviceWorker.ready, failed]))) return;
  sessionStorage.setItem(RELOADED, "1");
  // Chromium can bring this document back from its back-forward cache, in place of the isolated one.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  location.reload();
  await new Promise(() => {});
}
