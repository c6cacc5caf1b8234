import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { act, cleanup, renderHook } from "@testing-library/react";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { LEAD_AGENT_ID, type Run } from "~/lib/langgraph";
import type { Choices } from "./choices";

const MODELS = [
  { name: "fast", supports_thinking: false, supports_reasoning_effort: false },
  { name: "deep", supports_thinking: true, supports_reasoning_effort: true },
];
const AGENTS = [
  { name: "analyst", assistant_id: "analyst-id", model: "deep" },
  { name: "poet", assistant_id: "poet-id", model: null },
];

const runOf = (assistant_id: string, context?: object) => ({ assistant_id, kwargs: { context } }) as Run;

/** The pickers of a chat that has just been opened. */
async function open(lastRun?: Run, { canListAgents = true, agents = AGENTS, hasBuiltIn = true } = {}) {
  const { useChoices } = await import("./choices");
  const client = new QueryClient({
    defaultOptions: { queries: { staleTime: Infinity, retryOnMount: false } },
  });
  client.setQueryData(["models"], MODELS);
  if (canListAgents) client.setQueryData(["agents"], { agents, built_in_allowed: hasBuiltIn });
  else
    await client.prefetchQuery({ queryKey: ["agents"], queryFn: () => Promise.reject(new Error("refused")) });
  const { result } = renderHook(() => useChoices(lastRun), {
    wrapper: ({ children }) => <QueryClientProvider client={client}>{children}</QueryClientProvider>,
  });
  return {
    options: () => result.current.options,
    answerOptions: () => result.current.answerOptions,
    model: () => result.current.model?.name,
    isBlocked: () => result.current.isBlocked,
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
  expect((await open(runOf(LEAD_AGENT_ID, context))).options()).toEqual({
    assistantId: "lead_agent",
    context,
  });
});

test.each([
  ["agent", runOf("deleted-id"), { agent: "" }],
  ["model", runOf(LEAD_AGENT_ID, { model_name: "retired" }), { model: "fast" }],
])("a thread whose %s is gone waits for another to be picked", async (_, run, choice) => {
  const chat = await open(run);
  expect(chat.isBlocked()).toBe(true);
  expect(chat.options()).not.toMatchObject({ assistantId: "lead_agent", context: { model_name: "fast" } });
  chat.pick(choice);
  expect(chat.isBlocked()).toBe(false);
  expect(chat.options()).toMatchObject({ assistantId: "lead_agent", context: { model_name: "fast" } });
});

test("without the built-in agent, a new chat has the first that is allowed, and an old one waits", async () => {
  const fresh = await open(undefined, { hasBuiltIn: false });
  expect([fresh.options().assistantId, fresh.model(), fresh.isBlocked()]).toEqual([
    "analyst-id",
    "deep",
    false,
  ]);
  const old = await open(runOf(LEAD_AGENT_ID), { hasBuiltIn: false });
  expect(old.isBlocked()).toBe(true);
  old.pick({ agent: "poet-id" });
  expect([old.isBlocked(), old.answerOptions().assistantId]).toEqual([false, "poet-id"]);
  expect((await open(undefined, { hasBuiltIn: false, agents: [] })).isBlocked()).toBe(true);
});

test("a retry names the model that is gone, and so cannot run on the default", async () => {
  const chat = await open(runOf(LEAD_AGENT_ID, { model_name: "retired" }));
  expect(chat.options().context.model_name).toBe("retired");
});

test("a thread keeps its agent and model when the agents cannot be listed", async () => {
  const chat = await open(runOf("analyst-id", { model_name: "deep" }), { canListAgents: false });
  expect(chat.isBlocked()).toBe(false);
  expect(chat.options()).toMatchObject({ assistantId: "analyst-id", context: { model_name: "deep" } });
});

test.each([
  ["analyst-id", "fast", "deep"],
  ["poet-id", "deep", "deep"],
])("after a run that notes no picks, %s has its own model, or else the run's", async (id, used, expected) => {
  expect((await open(runOf(id, { model_name: used }))).model()).toBe(expected);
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

test("an agent brings its own model, which a thread can change and go back to", async () => {
  const chat = await open();
  chat.pick({ model: "fast" });
  chat.pick({ agent: "analyst-id" });
  expect([chat.model(), chat.options().assistantId]).toEqual(["deep", "analyst-id"]);
  chat.pick({ model: "fast" });
  const reopened = await open(runOf("analyst-id", chat.options().context));
  expect(reopened.options().context).toMatchObject({ model_name: "fast", thinking_enabled: null });
  reopened.pick({ model: "deep" });
  expect([reopened.model(), reopened.options().context.model_name]).toEqual(["deep", undefined]);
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

test.each([
  ["analyst-id", "deep", { assistantId: "analyst-id", context: { model_name: "deep" } }],
  ["deleted-id", "deep", { assistantId: "lead_agent", context: { model_name: "fast" } }],
  [LEAD_AGENT_ID, "removed", { assistantId: "lead_agent", context: { model_name: "fast" } }],
])(
  "an answer to %s with the model %s goes to them only if both are there",
  async (id, model_name, expected) => {
    const chat = await open(runOf(id, { model_name }));
    chat.pick({ agent: "", model: "fast" });
    expect(chat.answerOptions()).toMatchObject(expected);
  },
);
