// The page's service worker. The build puts VERSION and FILES before this text.

const CACHE = `shoal ${registration.scope} ${VERSION}`;

addEventListener("install", (event) => {
  const requests = FILES.map((file) => new Request(file, { cache: "no-cache" }));
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(requests)));
});

addEventListener("activate", (event) => {
  const isOld = (name) => name.startsWith(`shoal ${registration.scope} `) && name !== CACHE;
  event.waitUntil(caches.keys().then((names) => Promise.all(names.filter(isOld).map((name) => caches.delete(name)))));
});

/** The network comes first, so that a new build shows at once. */
async function answer(request) {
  const fresh = await fetch(request).catch(() => undefined);
  const kept = fresh?.ok
    ? undefined
    : await (await caches.open(CACHE)).match(request, { ignoreSearch: true, ignoreVary: true });
  const response = kept ?? fresh ?? Response.error();
  // A redirect or a failure has no headers to add to.
  if (response.status === 0) return response;
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, headers });
}

addEventListener("fetch", (event) => {
  if (event.request.method === "GET" && event.request.url.startsWith(registration.scope))
    event.respondWith(answer(event.request));
});
