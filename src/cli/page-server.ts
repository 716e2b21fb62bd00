import { extname, relative } from "node:path";
import { InputError, messageOf } from "../core/errors.ts";
import { PAGE_FOLDER } from "../platform/deno.ts";
import { diskSource } from "../platform/deno-files.ts";

/** Cross-origin isolation, which SharedArrayBuffer needs. */
const HEADERS = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
  "X-Content-Type-Options": "nosniff",
  "Cache-Control": "no-cache",
};

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".css": "text/css",
  ".svg": "image/svg+xml",
  ".txt": "text/plain; charset=utf-8",
};

export interface ServerOptions {
  host: string;
  /** Tried in order. */
  ports: number[];
  /** Gets the first look at each request. */
  intercept?(request: Request): Promise<Response | undefined>;
}

/** Serves the built page. A path is looked up in a list of the page's files, so that none can reach outside it. */
async function pageFile(request: Request): Promise<Response> {
  if (request.method !== "GET" && request.method !== "HEAD") return new Response("Method not allowed", { status: 405 });
  const wanted = new URL(request.url).pathname.slice(1) || "index.html";
  const { files } = await diskSource(PAGE_FOLDER);
  const file = files.find(({ path }) => relative(PAGE_FOLDER, path).replaceAll("\\", "/") === wanted);
  if (!file) return new Response("Not found", { status: 404 });
  const type = TYPES[extname(wanted)] ?? "application/octet-stream";
  return new Response(await file.read(), { headers: { ...HEADERS, "Content-Type": type } });
}

export function servePage({ host, ports, intercept }: ServerOptions): { url: string; server: Deno.HttpServer } {
  for (const port of ports) {
    try {
      const server = Deno.serve(
        { hostname: host, port, onListen() {} },
        async (request) => (await intercept?.(request)) ?? pageFile(request),
      );
      return { url: `http://${host.includes(":") ? `[${host}]` : host}:${server.addr.port}/`, server };
    } catch (error) {
      if (error instanceof Deno.errors.AddrInUse) continue;
      throw new InputError(`Cannot listen on ${host}, port ${port}: ${messageOf(error)}`);
    }
  }
  throw new InputError(`Port ${ports[0]} is in use. Choose another with --port, or any free one with --port 0.`);
}
