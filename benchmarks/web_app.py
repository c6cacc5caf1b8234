"""Opens a short and a long thread in Chromium, and streams one more answer into each.

PYTHONPATH=tests .venv/bin/python benchmarks/web_app.py
"""

import asyncio
import itertools
import statistics
import tempfile
from pathlib import Path

from langgraph_sdk.client import LangGraphClient
from support.chat import Chat
from support.scripted_model import Reply, ScriptedModel
from support.server import Server
from support.web import Tab, launched_chromium

LENGTHS = (4, 500)
ROUNDS = 5
SECTION = (
    "## A heading\n\nSome **bold** text and `code`, in a sentence of an ordinary length. "
    + "More words. " * 15
) + "\n\n- one\n- two\n\n```python\nprint('hello')\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
LONG_ANSWER = SECTION * 12 + "The end."

# The page times itself, since Playwright's own polling would be part of the load.
PROBES = """
window.shown = (text) => new Promise((done) => {
  const frames = [];
  const look = (now) => {
    frames.push(now);
    const answer = [...document.querySelectorAll("article")].at(-1);
    if (answer?.ariaBusy === "false" && answer.textContent.includes(text)) done(frames);
    else requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
});
window.opened = shown("A heading");
"""


async def thread_of(length: int, client: LangGraphClient, model: ScriptedModel) -> str:
    chat = await Chat.open(client)
    for _ in range(length // 2):
        await chat.say(model.script(SECTION))
    return chat.id


async def one_round(tab: Tab, model: ScriptedModel, thread_id: str, received: list[int]) -> dict[str, float]:
    await tab.page.goto(f"/chat/{thread_id}")
    opened = (await tab.page.evaluate("opened"))[-1]
    await asyncio.sleep(1)
    received.clear()
    await tab.send(model.script("Short.").text)
    await tab.answered("Short.")
    await asyncio.sleep(1)
    turn_bytes = sum(received)

    tokens = [LONG_ANSWER[start : start + 4] for start in range(0, len(LONG_ANSWER), 4)]
    await tab.send(model.script(Reply(tokens, gap=0.01)).text)
    frames = await tab.page.evaluate("shown('The end.')")
    gaps = sorted(later - earlier for earlier, later in itertools.pairwise(frames))
    return {
        "ms to open": opened,
        "bytes for a short turn": turn_bytes,
        "frames a second": 1000 / statistics.mean(gaps),
        "longest frame in ms": gaps[-1],
    }


async def main(server: Server, model: ScriptedModel) -> None:
    async with launched_chromium() as chromium, Tab.open(chromium, server) as tab:
        await tab.log_in()
        await tab.page.add_init_script(PROBES)
        client, received = await server.client(tab.account.token), []
        network = await tab.page.context.new_cdp_session(tab.page)
        network.on("Network.dataReceived", lambda event: received.append(event["dataLength"]))
        await network.send("Network.enable")
        threads = {length: await thread_of(length, client, model) for length in LENGTHS}
        # All are made first, so that the sidebar is as long in each round.
        copies = {
            length: [(await client.threads.copy(thread_id))["thread_id"] for _ in range(ROUNDS)]
            for length, thread_id in threads.items()
        }
        for length in LENGTHS:
            rounds = [await one_round(tab, model, copy, received) for copy in copies[length]]
            for name in rounds[0]:
                found = [one[name] for one in rounds]
                spread = f"{min(found):.0f} to {max(found):.0f}"
                print(f"{length} messages, {name}: {statistics.median(found):.0f} ({spread})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scripted = ScriptedModel()
        config = {
            "models": [scripted.entry()],
            "suggestions": {"enabled": False},
            "summarization": {"enabled": False},
        }
        sika = Server(Path(folder), config).start()
        try:
            asyncio.run(main(sika, scripted))
        finally:
            sika.close()
