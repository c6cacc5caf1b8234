"""An OpenAI-compatible endpoint that sends what the last message orders: `python model.py PORT`."""

import asyncio
import random
import sys
import time
from dataclasses import asdict, dataclass, replace
from typing import Any
from uuid import uuid4

import orjson
from aiohttp import web


@dataclass(frozen=True)
class Order:
    tokens: int
    seed: int = 0
    pace: float = 0  # Seconds between tokens. A paced token is the time at which it was sent.
    steps: int = 0  # calls of the tool that come first

    @property
    def text(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    def words(self) -> list[str]:
        """Random, so that a compressor gains no more than it would on prose."""
        return random.Random(self.seed).randbytes(2 * self.tokens).hex(" ", 2).split()


_SUMMARY = Order(400)


async def complete(request: web.Request) -> web.StreamResponse:
    asked = orjson.loads(await request.read())
    last = asked["messages"][-1]["content"]
    order = Order(**orjson.loads(last.partition("\n")[0])) if last.startswith("{") else _SUMMARY
    envelope = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": asked["model"]}
    calls, words = _calls(order), [] if order.steps else order.words()
    reason = "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": 1, "completion_tokens": order.tokens, "total_tokens": order.tokens + 1}
    if not asked.get("stream"):
        message = {"role": "assistant", "content": " ".join(words), "tool_calls": calls or None}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return web.json_response(envelope | {"object": "chat.completion", "choices": choices, "usage": usage})
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    envelope["object"] = "chat.completion.chunk"

    async def send(delta: dict[str, Any], finish_reason: str | None = None, **more: Any) -> None:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        await response.write(b"data: %b\n\n" % orjson.dumps(envelope | {"choices": choices} | more))

    await send({"role": "assistant", "content": ""} | ({"tool_calls": calls} if calls else {}))
    for word in words:
        await send({"content": f"{time.time():.4f} " if order.pace else f"{word} "})
        if order.pace:
            await asyncio.sleep(order.pace)
    await send({}, reason, usage=usage)
    await response.write(b"data: [DONE]\n\n")
    return response


def _calls(order: Order) -> list[dict[str, Any]]:
    """The tool puts the order at the top of its result, so each request tells what is left to do."""
    if not order.steps:
        return []
    arguments = orjson.dumps({"order": replace(order, steps=order.steps - 1).text}).decode()
    return [
        {
            "index": 0,
            "id": uuid4().hex,
            "type": "function",
            "function": {"name": "read_page", "arguments": arguments},
        }
    ]


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=2048, access_log=None, print=None)
