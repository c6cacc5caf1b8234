// What test_js_clients.py hands over: a server, a token, and the texts that cue the scripted model.
import "global-jsdom/register";
import { renderHook, waitFor } from "@testing-library/react";
import WebSocket from "ws";

export const { apiUrl, apiKey, modelUrl, cues, long } = JSON.parse(process.env.GIVEN);

export const saying = (content) => ({ messages: [{ type: "human", content }] });
export const texts = (messages) => messages.map((message) => message.content);
export const resumeModel = (cue) => fetch(`${modelUrl}/resume`, { method: "POST", body: cue });

// The SDK gives a socket no header, so the token has to go through the factory.
export const overWebSocket = {
  apiKey: null,
  transport: "websocket",
  webSocketFactory: (url) => new WebSocket(url, { headers: { "x-api-key": apiKey } }),
};

/** Renders a `useStream` hook as an app does, which keeps the thread's id. */
export function mount(t, useStream, options = {}) {
  globalThis.IS_REACT_ACT_ENVIRONMENT = false;
  const view = { threadId: options.threadId ?? null };
  const hook = renderHook(() =>
    useStream({
      apiUrl,
      apiKey,
      assistantId: "lead_agent",
      ...options,
      threadId: view.threadId,
      onThreadId: (id) => (view.threadId = id),
    }),
  );
  t.after(hook.unmount);
  return Object.defineProperties(view, {
    stream: { get: () => hook.result.current },
    unmount: { value: hook.unmount },
  });
}

export const until = (check) => waitFor(check, { timeout: 20_000, interval: 20 });
