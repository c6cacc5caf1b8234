"""An OpenAI-compatible endpoint that gives the replies a test wrote, and is as strict as a provider."""

import asyncio
import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from support import embeddings

_CUE = re.compile(r"cue-[0-9a-f]{12}")


@dataclass
class Reply:
    text: str | list[str] = ""
    calls: list = field(default_factory=list)  # (name, arguments), or a raw tool-call delta
    deltas: list = field(default_factory=list)  # raw deltas, sent before the text
    gap: float = 0
    pause_after: int | None = None  # after this many pieces, wait for `resume`
    resume: threading.Event = field(default_factory=threading.Event)
    keep_alive: bytes | None = None  # sent over and over during that wait
    cut_after: int | None = None  # after this many pieces, drop the connection
    status: int = 200
    raw: bytes | None = None
    finish: str | None = None
    usage: bool = True


@dataclass
class Script:
    """`text` goes into a user message. Reply N answers the Nth call after it, and the last one repeats.

    A reply may be a function of the request body.
    """

    replies: tuple
    text: str
    requests: list = field(default_factory=list)

    def system(self, request=0):
        return text_of(self.requests[request]["messages"][0])

    def tools(self, request=0):
        return [tool["function"]["name"] for tool in self.requests[request].get("tools", [])]

    @property
    def input(self):
        return {"messages": [{"role": "user", "content": self.text}]}


def in_turn(*replies):
    """A reply that differs each time that it is asked for. The last one repeats."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def words(count):
    return [f"w{index} " for index in range(count)]


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _is_well_formed(call):
    try:
        json.loads(call["function"]["arguments"])
    except (TypeError, ValueError):
        return False
    return call["id"] and re.fullmatch(r"[\w-]+", call["function"]["name"] or "")


def history_fault(messages):
    waiting, seen = [], set()
    for index, message in enumerate(messages):
        role, calls = message["role"], message.get("tool_calls") or []
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                return f"message {index} answers no tool call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        elif role == "system" and index:
            return "a system message must come first"
        elif role == "assistant" and not (calls or text_of(message).strip()):
            return f"message {index} is empty"
        elif role == "user" and index and messages[index - 1]["role"] == "user":
            return f"message {index} is a second user message in a row"
        for call in calls:
            if call["id"] in seen or not _is_well_formed(call):
                return f"message {index} has a bad tool call"
            waiting.append(call["id"])
            seen.add(call["id"])
    return f"tool calls without results: {waiting}" if waiting else None


class ScriptedModel:
    def __init__(self):
        self._scripts = {}
        # Replies for a model name, whatever it is asked: for titles, summaries and the like.
        self.by_model = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def script(self, *replies, text=""):
        cue = f"cue-{uuid.uuid4().hex[:12]}"
        self._scripts[cue] = Script(replies or ("Hello.",), f"{text} {cue}".strip())
        return self._scripts[cue]

    def entry(self, name="scripted", **more):
        return {"name": name, "model": name, "base_url": self.url, "api_key": "sk-test-secret", **more}

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _listen(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/embeddings", embeddings.respond)
        app.router.add_post("/v1/resume", self._resume)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _resume(self, request):
        """For tests in another process. The body is a script's text."""
        self._scripts[_CUE.findall(await request.text())[-1]].replies[-1].resume.set()
        return web.Response()

    def _reply_to(self, body):
        reply, answered = self.by_model.get(body["model"]), 0
        for message in reversed(body["messages"] if reply is None else []):
            if message["role"] == "user" and (cues := _CUE.findall(text_of(message))):
                script = self._scripts[cues[-1]]
                script.requests.append(body)
                reply = script.replies[min(answered, len(script.replies) - 1)]
                break
            answered += message["role"] == "assistant"
        reply = reply(body) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply or "Hello.")

    async def _complete(self, request):
        body = await request.json()
        reply = self._reply_to(body)
        if fault := history_fault(body["messages"]):
            reply = Reply(fault, status=400)
        if reply.raw is not None:
            return web.Response(body=reply.raw, content_type="text/event-stream")
        if reply.status != 200:
            return web.json_response({"error": {"message": reply.text or "failed"}}, status=reply.status)
        pieces = [reply.text] if isinstance(reply.text, str) else reply.text
        calls = [_call_delta(index, call) for index, call in enumerate(reply.calls)]
        ending = {"finish_reason": reply.finish or ("tool_calls" if calls else "stop"), "index": 0}
        envelope = {"id": "reply", "model": body["model"], "created": 0}
        usage = (
            {"usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}} if reply.usage else {}
        )
        if not body.get("stream"):
            await wait_at(reply, 0)
            message = {"role": "assistant", "content": "".join(pieces), "tool_calls": calls or None}
            for delta in reply.deltas:
                message |= delta
            return web.json_response({**envelope, "choices": [{"message": message, **ending}], **usage})
        with suppress(ConnectionResetError):  # The server has stopped the run, or was killed.
            return await self._stream(request, reply, envelope, pieces, calls, ending, usage)
        return web.Response()

    async def _stream(self, request, reply, envelope, pieces, calls, ending, usage):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(**event):
            await response.write(f"data: {json.dumps(envelope | event)}\n\n".encode())

        for delta in [{"role": "assistant", "content": ""}, *reply.deltas]:
            await send(choices=[{"delta": delta}])
        for index, piece in enumerate(pieces):
            await wait_at(reply, index, response)
            if index == reply.cut_after:
                await cut_off(request)
                return response
            await send(choices=[{"delta": {"content": piece}}])
        for call in calls:
            await send(choices=[{"delta": {"tool_calls": [call]}}])
        await send(choices=[{"delta": {}, **ending}])
        await send(choices=[], **usage)
        await response.write(b"data: [DONE]\n\n")
        return response


async def wait_at(reply, index, response=None):
    while index == reply.pause_after and not reply.resume.is_set():
        await asyncio.sleep(0.01)
        if reply.keep_alive and response:
            await response.write(reply.keep_alive)
    if reply.gap:
        await asyncio.sleep(reply.gap)  # The model's pace.


async def cut_off(request):
    # A silence comes first: a client that learns of the break along with the last pieces drops them.
    await asyncio.sleep(0.1)
    request.transport.abort()


def _call_delta(index, call):
    if isinstance(call, dict):
        return {"index": index, "type": "function", **call}
    function = {"name": call[0], "arguments": json.dumps(call[1])}
    return {"index": index, "id": f"call_{uuid.uuid4().hex[:10]}", "type": "function", "function": function}
