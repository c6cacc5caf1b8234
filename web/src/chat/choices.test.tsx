import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { act, cleanup, renderHook } from "@testing-library/react";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import type { Run } from "~/lib/langgraph";
import type { Choices } from "./choices";

const MODELS = [
  { name: "fast", supports_thinking: false, supports_reasoning_effort: false },
  { name: "deep", supports_thinking: true, supports_reasoning_effort: true },
];
const AGENTS = [{ name: "analyst", assistant_id: "analyst-id", model: "deep" }];

const runOf = (assistant_id: string, context?: object) => ({ assistant_id, kwargs: { context } }) as Run;

/** The pickers of a chat that has just been opened. */
async function open(lastRun?: Run) {
  const { useChoices } = await import("./choices");
  const client = new QueryClient({ defaultOptions: { queries: { staleTime: Infinity } } });
  client.setQueryData(["models"], MODELS);
  client.setQueryData(["agents"], AGENTS);
  const { result } = renderHook(() => useChoices(lastRun), {
    wrapper: ({ children }) => <QueryClientProvider client={client}>{children}</QueryClientProvider>,
  });
  return {
    options: () => result.current.options,
    pick: (changes: Parameters<Choices["pick"]>[0]) => act(() => result.current.pick(changes)),
  };
}

// The module holds what was picked last.
beforeEach(() => void vi.resetModules());
afterEach(cleanup);

test("a first chat has the lead agent and the first model", async () => {
  expect((await open()).options()).toEqual({ assistantId: "lead_agent", context: { model_name: "fast" } });
});

test("a thread goes on as its last run was set, whatever was picked elsewhere", async () => {
  (await open()).pick({ model: "fast" });
  const context = {
    model_name: "deep",
    reasoning_effort: "high",
    thinking_enabled: false,
    is_plan_mode: true,
  };
  expect((await open(runOf("analyst-id", context))).options()).toEqual({
    assistantId: "analyst-id",
    context,
  });
});

test("an agent and a model that are gone give way to the defaults", async () => {
  const chat = await open(runOf("deleted-id", { model_name: "retired" }));
  expect(chat.options()).toMatchObject({ assistantId: "lead_agent", context: { model_name: "fast" } });
});

test("a model is sent only the options that it supports", async () => {
  const chat = await open();
  chat.pick({ model: "deep", effort: "high", thinks: true });
  chat.pick({ model: "fast" });
  expect(chat.options().context).toEqual({ model_name: "fast" });
  chat.pick({ model: "deep" });
  expect(chat.options().context).toEqual({
    model_name: "deep",
    reasoning_effort: "high",
    thinking_enabled: true,
  });
});

test("an agent brings its own model, which can still be changed", async () => {
  const chat = await open();
  chat.pick({ agent: "analyst-id" });
  expect(chat.options()).toEqual({ assistantId: "analyst-id", context: { model_name: "deep" } });
  chat.pick({ model: "fast" });
  expect(chat.options()).toEqual({ assistantId: "analyst-id", context: { model_name: "fast" } });
});

test("a new chat has the model and effort picked last, but not the agent or planning", async () => {
  const chat = await open();
  for (const changes of [{ model: "deep" }, { effort: "low" }, { agent: "analyst-id" }, { plans: true }])
    chat.pick(changes);
  vi.resetModules();
  expect((await open()).options()).toEqual({
    assistantId: "lead_agent",
    context: { model_name: "deep", reasoning_effort: "low" },
  });
});

test("a run is repeated with its own agent and context", async () => {
  const { optionsOf } = await import("./choices");
  expect(optionsOf(runOf("analyst-id", { model_name: "deep" }))).toEqual({
    assistantId: "analyst-id",
    context: { model_name: "deep" },
  });
  expect(optionsOf(runOf("lead_agent")).context).toEqual({});
});
