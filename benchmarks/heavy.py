"""What one user's heavy work costs the server, and another user's first token."""

import asyncio
import resource
import time
from collections.abc import Awaitable
from statistics import median

import psutil
from client import Client
from model import Order

Figures = dict[str, float]

_STEPS = 300
_STALLED_READERS = 100
_IDLE_STREAMS = 1000
_IDLE_SECONDS = 65  # Long enough for each stream's rarest timer.
_SHORT = Order(20)


async def heavy(client: Client) -> Figures:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    async with Client.open(client.server.as_another_user()) as other:
        figures = await _beside(other, "nothing", asyncio.sleep(5))
        working = asyncio.ensure_future(client.work(Order(20, steps=_STEPS), "values"))
        figures |= await _beside(other, "a long run", working)
        thread = working.result()
        figures |= await _beside(
            other, "its history", client.drain("POST", f"{thread}/history", json={"limit": 1000})
        )
        figures |= await _beside(other, "stalled readers", _stall(client, thread))
        return figures | await _idle(client, other)


async def _beside(other: Client, name: str, work: Awaitable[object]) -> Figures:
    """Has the other user ask five times a second, and watches the memory of the server's own process."""
    process, first_tokens = psutil.Process(other.server.pids[0]), []
    before = peak = process.memory_info().rss
    doing = asyncio.ensure_future(work)
    while not doing.done():
        first_tokens.append((await other.ask(_SHORT)).first_token)
        peak = max(peak, process.memory_info().rss)
        await asyncio.wait([doing], timeout=0.2)
    doing.result()
    return {
        f"first token beside {name}, ms": median(first_tokens) * 1e3,
        f"memory added by {name}, MB": (peak - before) / 1e6,
    }


async def _stall(client: Client, thread: str) -> None:
    """They stop at the run's last events, which are its largest."""
    (run,) = await client.request("GET", f"{thread}/runs")
    path = f"{thread}/runs/{run['run_id']}/stream"
    async with await client.open_stream("GET", path, headers={"Last-Event-ID": "-1"}) as response:
        first_id = int((await response.content.readuntil(b"\n\n")).rpartition(b"id: ")[2])
    late = {"Last-Event-ID": str(first_id + 2 * _STEPS - 20)}
    readers = [await client.open_stream("GET", path, headers=late) for _ in range(_STALLED_READERS)]
    await asyncio.sleep(5)
    for reader in readers:
        reader.close()


async def _idle(client: Client, other: Client) -> Figures:
    threads = [await client.new_thread() for _ in range(_IDLE_STREAMS)]
    streams = [await client.open_stream("GET", f"/threads/{each}/stream") for each in threads]
    await asyncio.sleep(5)
    cpu, began = client.server.cpu_seconds(), time.perf_counter()
    await asyncio.sleep(_IDLE_SECONDS)
    share = (client.server.cpu_seconds() - cpu) / (time.perf_counter() - began)
    figures = await _beside(other, "idle streams", asyncio.sleep(5))
    for stream in streams:
        stream.close()
    return figures | {f"CPU of {_IDLE_STREAMS:,} idle streams, % of a core": share * 100}
