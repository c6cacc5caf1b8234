"""The work that every server is given. Each returns figures by name."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import pairwise
from statistics import median, quantiles

from client import Answer, Client
from heavy import Figures, heavy
from model import Order
from pages import PAGE_BYTES

SHORT = Order(20)


async def idle(client: Client) -> Figures:
    """After a few turns, so that what is loaded on first use counts."""
    for _ in range(3):
        await client.ask(SHORT)
    return {"idle memory, MB": client.server.resident_bytes() / 1e6}


async def turns(client: Client, clients: int = 8, each: int = 12) -> Figures:
    alone = [await client.ask(SHORT) for _ in range(20)]

    async def keep_asking() -> None:
        for _ in range(each):
            await client.ask(SHORT)

    cpu, began = client.server.cpu_seconds(), time.perf_counter()
    await asyncio.gather(*(keep_asking() for _ in range(clients)))
    return {
        "first token, ms": first_token_ms(alone),
        "turns a second": clients * each / (time.perf_counter() - began),
        "CPU a turn, ms": (client.server.cpu_seconds() - cpu) * 1e3 / (clients * each),
    }


async def flood(client: Client, replies: int = 3, tokens: int = 4000) -> Figures:
    cpu = client.server.cpu_seconds()
    for seed in range(replies):
        await client.ask(Order(tokens, seed))
    return {"CPU a token, µs": (client.server.cpu_seconds() - cpu) * 1e6 / (replies * tokens)}


async def crowd(client: Client, chats: int) -> Figures:
    """They begin within 4 seconds, and each is sent 40 tokens a second for 10 seconds."""

    async def chat(number: int) -> Answer:
        await asyncio.sleep(4 * number / chats)
        return await client.ask(Order(400, pace=0.025))

    delays = [delay for answer in await asyncio.gather(*map(chat, range(chats))) for delay in answer.delays]
    return {f"{chats} chats: p99 token delay, ms": quantiles(delays, n=100)[-1] * 1e3}


async def long_thread(client: Client, length: int) -> Figures:
    """Each reply is 1 kB."""
    thread_id, before = await client.new_thread(), client.server.stored_bytes()
    answers = [await client.ask(Order(200, seed), thread_id) for seed in range(length)]
    # At once, since the machine's speed drifts. They add a hundredth to what is stored, at any length.
    firsts = [await client.ask(Order(200, seed)) for seed in range(length // 100)]
    await client.settle()
    stored = client.server.stored_bytes() - before
    return {
        f"stored for {length:,} turns, kB": stored / 1e3,
        f"first token at turn {length:,}, ms": first_token_ms(answers[-10:]),
        f"first token at turn 1, right after turn {length:,}, ms": first_token_ms(firsts),
    }


async def steps(client: Client, count: int) -> Figures:
    """One run that calls a tool `count` times, in each of the two usual stream modes."""
    figures = {f"content of {count} steps, kB": count * PAGE_BYTES / 1e3}
    for mode in ("messages-tuple", "values"):
        cpu, stored = client.server.cpu_seconds(), client.server.stored_bytes()
        await client.work(Order(20, steps=count), mode)
        figures[f"CPU a step of {count}, {mode}, ms"] = (client.server.cpu_seconds() - cpu) * 1e3 / count
        figures[f"stored for {count} steps, kB"] = (client.server.stored_bytes() - stored) / 1e3
    return figures


async def many_threads(client: Client, clients: int = 8) -> Figures:
    """Each gets one run. The reads are Sika's own routes, which the web app uses."""
    paged = await client.new_thread()
    for _ in range(100):
        await client.ask(SHORT, paged)
    newest = {"limit": 50, "sort_by": "updated_at", "select": ["thread_id", "title", "updated_at"]}
    reads = {
        "list 50": partial(client.request, "POST", "/threads/search", json=newest),
        "search titles": partial(
            client.request, "POST", "/threads/search", json=newest | {"query": "absent"}
        ),
        "the SDK's search": partial(client.request, "POST", "/threads/search", json={}),
        "page 50 messages": partial(client.request, "GET", f"/threads/{paged}/messages/page?before_seq=100"),
    }

    async def keep_asking(to_do: Iterator[int]) -> None:
        for _ in to_do:
            await client.ask(SHORT)

    figures = {}
    for done, count in pairwise((0, 100, 5_000, 10_000, 15_000, 20_000)):
        to_do = iter(range(done, count))
        await asyncio.gather(*(keep_asking(to_do) for _ in range(clients)))
        figures[f"memory after {count:,} runs, MB"] = client.server.resident_bytes() / 1e6
        for name, read in reads.items() if count in (100, 10_000) else ():
            figures[f"{name} among {count:,} threads, ms"] = median([await _ms(read) for _ in range(20)])
    return figures


async def _ms(call: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await call()
    return (time.perf_counter() - began) * 1e3


def first_token_ms(answers: list[Answer]) -> float:
    return median(answer.first_token for answer in answers) * 1e3


WORKLOADS: dict[str, Callable[[Client], Awaitable[Figures]]] = {
    "idle": idle,
    "turns": turns,
    "flood": flood,
    **{f"crowd-{chats}": partial(crowd, chats=chats) for chats in (25, 100, 200)},
    **{f"long-{length}": partial(long_thread, length=length) for length in (100, 1000)},
    **{f"steps-{count}": partial(steps, count=count) for count in (30, 300)},
    "heavy": heavy,
    "many-threads": many_threads,
}
