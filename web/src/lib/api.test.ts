import { describe, expect, test, vi } from "vitest";
import { serve } from "~/testing/server";
import { api, request } from "./api";

describe("a request", () => {
  test("sends JSON with the CSRF token, and reads JSON", async () => {
    vi.spyOn(document, "cookie", "get").mockReturnValue("other_csrf_token=no; csrf_token=abc; theme=dark");
    const received = serve({ "POST /api/agents": () => ({ assistant_id: "a1" }) });
    expect(await api.post("/agents", { name: "analyst" })).toEqual({ assistant_id: "a1" });
    expect(received[0]?.body).toEqual({ name: "analyst" });
    expect(received[0]?.headers.get("Content-Type")).toBe("application/json");
    expect(received[0]?.headers.get("X-CSRF-Token")).toBe("abc");
  });

  test.each([new FormData(), new URLSearchParams()])(
    "leaves the type of a form to the browser",
    async (form) => {
      const received = serve({ "POST /api/skills/upload": () => ({}) });
      await api.post("/skills/upload", form);
      expect(received[0]?.body).toBe(form);
      expect(received[0]?.headers.has("Content-Type")).toBe(false);
    },
  );

  test("takes an answer with no body", async () => {
    serve({ "DELETE /api/threads/t1": () => new Response(null, { status: 204 }) });
    await expect(api.delete("/threads/t1")).resolves.toBeUndefined();
  });
});

describe("a failure", () => {
  function failureOf(answer: () => unknown) {
    serve({ "GET /api/models": answer });
    return expect(api.get("/models")).rejects;
  }
  const refused = (status: number, code: string, params = {}) =>
    failureOf(() => Response.json({ detail: "In the server's words.", code, params }, { status }));
  const cutOff = (status: number) => () =>
    Object.assign(new Response("", { status }), {
      text: () => Promise.reject(new TypeError("network error")),
    });

  test("has the app's own words for a code that it knows, and is not worth another try", async () => {
    await refused(422, "string_too_long", { field: "name", max_length: 5 }).toMatchObject({
      message: "Use at most 5 characters.",
      field: "name",
      details: undefined,
      isPassing: false,
    });
  });

  test("has the server's words too for any other code", async () => {
    await refused(409, "new_code").toMatchObject({
      message: "This cannot be done as things stand.",
      details: "In the server's words.",
    });
  });

  test.each([
    [401, "token_expired", true],
    [401, "account_disabled", true],
    [401, "invalid_credentials", false],
    [403, "csrf_failed", false],
  ])("with %i and %s means being logged out: %s", async (status, code, isLoggedOut) => {
    await refused(status, code).toMatchObject({ code, isLoggedOut });
  });

  test.each(["<html>Bad Gateway</html>", "", '{"error": "no upstream"}'])(
    "from a proxy that says %j is told by its status",
    async (body) => {
      await failureOf(() => new Response(body, { status: 502 })).toMatchObject({
        message: "The server answered with error 502. Try again.",
        isPassing: true,
      });
    },
  );

  test("to reach the server may pass", async () => {
    await failureOf(() => Promise.reject(new TypeError("Failed to fetch"))).toMatchObject({
      status: 0,
      message: expect.stringContaining("cannot be reached"),
      isPassing: true,
    });
  });

  test("in the middle of an answer may pass", async () => {
    await failureOf(cutOff(200)).toMatchObject({ status: 0, isPassing: true });
  });

  test("in the middle of an error's body keeps the status", async () => {
    await failureOf(cutOff(503)).toMatchObject({ status: 503, isPassing: true });
  });

  test("that the caller asked for is not blamed on the server", async () => {
    const signal = AbortSignal.abort();
    serve({ "GET /api/models": () => Promise.reject(signal.reason) });
    await expect(request("/api/models", { signal })).rejects.toBe(signal.reason);
  });
});
