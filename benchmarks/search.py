"""Measures indexing and search at two sizes, on both back ends.

    PYTHONPATH=tests python benchmarks/search.py

Vectors come from a stand-in endpoint that answers at once, so the model's time, which is the same at any
size, does not hide the index's.
"""

import asyncio
import random
import tempfile
import time
import zlib
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from itertools import accumulate
from pathlib import Path
from statistics import median

import numpy as np
import orjson
from aiohttp import web
from support.knowledge import User
from support.server import SIKA, Server, free_port
from support.services import Postgres

WORDS = [f"w{number}" for number in range(50_000)]
WEIGHTS = [*accumulate(1 / rank for rank in range(1, len(WORDS) + 1))]  # Zipf's law
VECTORS = np.random.default_rng(1).standard_normal((4096, 384), np.float32)


def sentence(chance: random.Random, length: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=length)) + "."


async def embed(request: web.Request) -> web.Response:
    vectors = [
        VECTORS[[zlib.crc32(word.encode()) % len(VECTORS) for word in set(text.split())]].sum(axis=0)
        for text in (await request.json())["input"]
    ]
    data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return web.json_response(body=orjson.dumps({"data": data}, option=orjson.OPT_SERIALIZE_NUMPY))


async def add_messages(user: User, chance: random.Random, count: int) -> None:
    for _ in range(count // 500):
        await user.chat(*(sentence(chance, 25) for _ in range(500)))


async def add_documents(user: User, chance: random.Random, count: int) -> None:
    route = f"/projects/{await user.project()}/uploads"
    for first in range(0, count, 10):
        texts = ["\n".join(sentence(chance, 25) for _ in range(100)) for _ in range(10)]
        await user.call(
            "POST", route, files=[("files", (f"{first + n}.txt", text)) for n, text in enumerate(texts)]
        )


async def measure(servers: list[Server], add: Callable[..., Awaitable[None]], sizes: tuple[int, int]) -> str:
    chance, users, indexing = random.Random(1), [await User.new(server) for server in servers], []
    for user, size in zip(users, sizes, strict=True):
        began = time.perf_counter()
        await add(user, chance, size)
        while (await user.call("GET", "/search/status"))["pending"]:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        indexing.append(time.perf_counter() - began)
    times: list[list[float]] = [[], []]
    for _ in range(50):
        query = sentence(chance, 6)
        for user, own in zip(users, times, strict=True):
            began = time.perf_counter()
            assert await user.search(query)
            own.append(1000 * (time.perf_counter() - began))
    small, large = map(median, times)
    return (
        f"{sizes}: search {small:.0f} and {large:.0f} ms ({large / small:.1f}), "
        f"storing and indexing {indexing[0]:.0f} and {indexing[1]:.0f} s ({indexing[1] / indexing[0]:.1f})"
    )


def start(ending: ExitStack, endpoint: str, postgres: Postgres | None) -> Server:
    """Each size gets a server and a database of its own."""
    url = postgres and postgres.new_database()["postgres_url"]
    backend = {"database": {"backend": "postgres", "postgres_url": url}} if url else None
    folder = Path(ending.enter_context(tempfile.TemporaryDirectory()))
    server = Server(folder, {"search": {"base_url": endpoint}}, backend=backend)
    server.command = [*SIKA, *server.arguments]
    ending.callback(server.stop)
    return server.start()


async def main() -> None:
    (app := web.Application()).router.add_post("/embeddings", embed)
    await (endpoint := web.AppRunner(app)).setup()
    await web.TCPSite(endpoint, "127.0.0.1", port := free_port()).start()
    with closing(Postgres().start()) as postgres:
        for name, database in (("SQLite", None), ("PostgreSQL", postgres)):
            for add, sizes in ((add_messages, (10_000, 100_000)), (add_documents, (100, 1000))):
                with ExitStack() as ending:
                    servers = [start(ending, f"http://127.0.0.1:{port}", database) for _ in sizes]
                    print(name, await measure(servers, add, sizes), flush=True)
    await endpoint.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
