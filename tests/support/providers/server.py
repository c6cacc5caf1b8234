"""All the stand-ins, each under a path of its own on one loopback port."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from support.providers import chat_completions as chat
from support.providers.anthropic import Anthropic
from support.providers.common import Piece, RefusalError
from support.providers.gemini import Gemini
from support.providers.ollama import Ollama, OllamaCompatible, OllamaServer
from support.providers.responses import Responses
from support.scripted_model import Reply, cut_off, wait_at
from support.server import eventually

# By its name in the config: each model as its provider's docs tell one to set it up, and the path to it.
MODELS = {
    "openai": ("/openai/v1", {"model": "gpt-5.4-mini", "supports_reasoning_effort": True}),
    "openai-responses": ("/openai/v1", {"model": "gpt-5.6", "supports_reasoning_effort": True}),
    "anthropic": (
        "/anthropic",
        {
            "use": "langchain_anthropic:ChatAnthropic",
            "model": "claude-sonnet-5-6",
            "supports_reasoning_effort": True,
            "supports_thinking": True,
            "thinking": {"type": "adaptive"},
        },
    ),
    "deepseek": ("/deepseek/v1", {"model": "deepseek-flash"}),
    "gemini": (
        "/gemini",
        {"use": "langchain_google_genai:ChatGoogleGenerativeAI", "model": "gemini-3.5-flash"},
    ),
    "gemini-compatible": ("/gemini/v1beta/openai", {"model": "gemini-3.5-flash"}),
    "gemini-gateway": ("/gateway/v1", {"model": "gemini-3.5-flash"}),
    "mistral": ("/mistral/v1", {"model": "magistral-medium-latest"}),
    "ollama": ("", {"use": "langchain_ollama:ChatOllama", "model": "qwen3:8b"}),
    "ollama-compatible": ("/v1", {"model": "qwen3:8b"}),
}
SUMMARY = "So far the user has asked about some files."


@dataclass(frozen=True)
class Request:
    path: str
    body: dict
    parts: list

    @property
    def is_summary(self):
        return "replaced by your summary" in str(self.parts)

    def extends(self, earlier):
        return self.parts[: len(earlier.parts)] == earlier.parts and len(self.parts) > len(earlier.parts)


class StandIns:
    """Whichever is called gives the next of the replies that a test has queued with `will`."""

    def __init__(self):
        self.ollama = OllamaServer()
        self.reset()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def reset(self):
        self.replies, self.requests, self.refusals = deque(), [], []
        self.ollama.__init__()

    def will(self, *replies):
        self.replies += [reply if isinstance(reply, Reply) else Reply(reply) for reply in replies]

    def entry(self, name, **more):
        path, settings = MODELS[name]
        key = {} if name == "ollama" else {"api_key": "sk-test-secret"}
        return {"name": name, "base_url": self.url + path, "supports_vision": True, **key, **settings, **more}

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _listen(self):
        app = web.Application(client_max_size=32 << 20)
        for path, protocol in {
            "/openai/v1/chat/completions": chat.OpenAi(),
            "/openai/v1/responses": Responses(),
            "/anthropic/v1/messages": Anthropic(),
            "/deepseek/v1/chat/completions": chat.DeepSeek(),
            "/gemini/v1beta/models/{model}:streamGenerateContent": Gemini(),
            "/gemini/v1beta/openai/chat/completions": chat.GeminiCompatible(),
            "/gateway/v1/chat/completions": chat.GeminiGateway(),
            "/mistral/v1/chat/completions": chat.Mistral(),
            "/api/chat": Ollama(self.ollama),
            "/v1/chat/completions": OllamaCompatible(self.ollama),
        }.items():
            app.router.add_post(path, partial(self._answer, protocol))
        app.router.add_get("/api/ps", self._loaded_models)
        app.router.add_post("/api/generate", self._load_model)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _loaded_models(self, _):
        loaded = self.ollama.loaded.items()
        return web.json_response(
            {"models": [{"name": name, "context_length": size} for name, size in loaded]}
        )

    async def _load_model(self, request):
        await eventually(lambda: not self.ollama.is_stuck, patience=None)
        self.ollama.load((await request.json())["model"])
        return web.json_response({"done": True, "done_reason": "load"})

    async def _answer(self, protocol, request):
        key = request.headers.get("x-api-key") or request.headers.get("authorization")
        body = await request.json() | dict(request.match_info) | {"key": key}
        try:
            protocol.check(body)
        except RefusalError as refusal:
            self.refusals.append(f"{request.path}: {refusal}")
            return web.json_response(protocol.refusal(str(refusal), 400), status=400)
        self.requests.append(received := Request(request.path, body, protocol.parts(body)))
        reply = Reply(SUMMARY) if received.is_summary else self.replies.popleft()
        if reply.status != 200:
            return web.json_response(protocol.refusal(reply.text, reply.status), status=reply.status)
        if reply.raw is not None:
            return web.Response(body=reply.raw, content_type=protocol.content_type)
        response = web.StreamResponse(headers={"Content-Type": protocol.content_type})
        with suppress(ConnectionResetError):  # The run was stopped.
            await response.prepare(request)
            await _send(request, response, protocol.stream(body, reply), reply)
        return response


async def _send(request, response, stream, reply):
    pieces = 0
    for data in stream:
        if isinstance(data, Piece):
            await wait_at(reply, pieces, response)
            if pieces == reply.cut_after:
                await cut_off(request)
                return
            data, pieces = data.data, pieces + 1
        await response.write(data.encode())
