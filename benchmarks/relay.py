"""The floor: passes each token on as an event, with no graph, login or storage. Served by uvicorn."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from uuid import uuid4

import aiohttp
import orjson
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route


async def create_thread(_: Request) -> Response:
    return JSONResponse({"thread_id": str(uuid4())})


async def stream_run(request: Request) -> Response:
    question = {"model": "scripted", "stream": True, **(await request.json())["input"]}

    async def events() -> AsyncIterator[bytes]:
        url = f"{os.environ['MODEL_URL']}/chat/completions"
        async with request.state.http.post(url, json=question) as answer:
            async for line in answer.content:
                if line.startswith(b"data: {"):
                    delta = orjson.loads(line.removeprefix(b"data:"))["choices"][0]["delta"]
                    chunk = {"type": "AIMessageChunk", "content": delta.get("content", "")}
                    yield b"event: messages\ndata: %b\n\n" % orjson.dumps([chunk, {}])

    return StreamingResponse(events(), media_type="text/event-stream")


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[dict[str, aiohttp.ClientSession]]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        yield {"http": http}


app = Starlette(
    routes=[
        Route("/threads", create_thread, methods=["POST"]),
        Route("/threads/{thread_id}/runs/stream", stream_run, methods=["POST"]),
    ],
    lifespan=lifespan,
)
