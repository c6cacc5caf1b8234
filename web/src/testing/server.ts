import { vi } from "vitest";
import type { Entry } from "~/chat/messages";

interface Received {
  route: string;
  query: URLSearchParams;
  headers: Headers;
  body: unknown;
}

/** Stands in for `fetch`. A route is like "GET /api/models", and answers with a Response or with JSON. */
export function serve(routes: Record<string, (request: Received) => unknown>) {
  const received: Received[] = [];
  vi.stubGlobal("fetch", async (address: string | URL, init: RequestInit = {}) => {
    const url = new URL(address, location.origin);
    const request = {
      route: `${init.method ?? "GET"} ${url.pathname}`,
      query: url.searchParams,
      headers: new Headers(init.headers),
      body: typeof init.body === "string" ? JSON.parse(init.body) : init.body,
    };
    received.push(request);
    const route = routes[request.route];
    if (!route) return Response.json({ detail: `No route for ${request.route}` }, { status: 404 });
    const answer = await route(request);
    return answer instanceof Response ? answer : Response.json(answer);
  });
  return received;
}

/** Pages of a transcript as the server cuts them: those after `after_seq`, or else the latest. */
export function pagesOf(entries: Entry[]) {
  return ({ query }: Received) => {
    const limit = Number(query.get("limit"));
    const [after, before] = [Number(query.get("after_seq")), Number(query.get("before_seq") ?? Infinity)];
    const within = entries.filter(({ seq = 0 }) => seq > after && seq < before);
    const data = query.has("after_seq") ? within.slice(0, limit) : within.slice(-limit);
    return { data, has_more: within.length > limit };
  };
}
