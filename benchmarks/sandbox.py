"""Times the sandbox beside another version of Sika, in one run.

PYTHONPATH=tests python benchmarks/sandbox.py /path/to/the/other/sika
"""

import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import psutil
from support.chat import Chat
from support.scripted_model import Reply, ScriptedModel
from support.server import SIKA, Server

ROUNDS = 3
LOAD = """
import numpy as np, pandas as pd, matplotlib.pyplot as plt
rng = np.random.default_rng(1)
sales = pd.DataFrame({"month": rng.integers(1, 13, 50_000), "amount": rng.random(50_000)})
sales.to_csv("sales.csv")
sales.amount.plot.hist(); plt.savefig("first.png")
"""
RELOAD = "import pandas as pd, matplotlib.pyplot as plt; sales = pd.read_csv('sales.csv')\n"
DRAW = "sales.groupby('month').amount.sum().plot.bar(); plt.savefig('second.png'); print('drawn')"


async def second_step(chat: Chat, model: ScriptedModel, has_python: bool) -> float:
    """Seconds for a whole turn that draws a chart from data which an earlier turn has loaded."""

    async def run(code: str) -> str:
        if has_python:
            return await chat.call(model, "python", code=code)
        return await chat.call(model, "bash", command=f"python - <<'END'\n{code}\nEND")

    await run(LOAD)
    began = time.perf_counter()
    assert await run(DRAW if has_python else RELOAD + DRAW) == "drawn"
    return time.perf_counter() - began


async def watching(server: Server, chat: Chat, model: ScriptedModel) -> float:
    """The server's CPU seconds, with its helpers', for a turn with `sleep 10`, less `true` and 10 idle s."""

    def cpu() -> float:
        return sum(psutil.Process(server.process.pid).cpu_times()[:4])

    empty = await Chat.open(chat.client)
    start = cpu()
    await empty.call(model, "bash", command="true")
    await asyncio.sleep(10)
    middle = cpu()
    await chat.call(model, "bash", command="sleep 10")
    return (cpu() - middle) - (middle - start)


async def beside_a_crowd(server: Server, model: ScriptedModel) -> float:
    """Seconds for one user's `echo` while another has 24 commands under way."""
    busy, other = [await Chat.open(await server.client(await server.new_token())) for _ in range(2)]
    calls = [("bash", {"command": f"sleep 10; echo {n}"}) for n in range(24)]
    run_id = await busy.start(model.script(Reply(calls=calls)))
    await asyncio.sleep(1)
    began = time.perf_counter()
    await other.call(model, "bash", command="echo")
    seconds = time.perf_counter() - began
    await busy.cancel(run_id)
    return seconds


def start(folder: Path, model: ScriptedModel, program: list[str], *arguments: str) -> Server:
    folder.mkdir()
    server = Server(folder, {"models": [model.entry()], "title": False}, arguments=arguments)
    server.command = [*program, *server.arguments]
    return server.start()


async def measure(server: Server, model: ScriptedModel, has_python: bool) -> dict[str, float]:
    client = await server.client("none")
    figures = {"second step, s": await second_step(await Chat.open(client), model, has_python)}
    await (chat := await Chat.open(client)).call(model, "bash", command="true")
    figures["watching a sleep, CPU s"] = await watching(server, chat, model)
    await chat.call(model, "bash", command="seq 30000 | xargs touch")
    return figures | {"the same with 30,000 files": await watching(server, chat, model)}


async def main(folder: Path, other: str) -> None:
    model, servers = ScriptedModel(), []
    try:
        servers.append(start(folder / "this", model, SIKA, "--no-auth"))
        servers.append(start(folder / "other", model, [other], "--no-auth"))
        figures = defaultdict(lambda: ([], []))
        for side in [0, 1] * ROUNDS:
            for name, value in (await measure(servers[side], model, has_python=side == 0)).items():
                figures[name][side].append(value)
        for name, (ours, theirs) in figures.items():
            print(f"{name}: {median(ours):.2f} to {median(theirs):.2f}, {median(ours) / median(theirs):.3f}")
        servers.append(start(folder / "shared", model, SIKA))
        print(f"another user's echo beside 24 commands, s: {await beside_a_crowd(servers[-1], model):.2f}")
    finally:
        for server in servers:
            server.stop()
        model.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), sys.argv[1]))
