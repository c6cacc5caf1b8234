"""Measures how often search finds the message that answers a question, on a small Chinese set.

PYTHONPATH=tests python evals/recall.py
"""

import asyncio
import json
import tempfile
from pathlib import Path
from statistics import mean

from support.knowledge import User
from support.server import SIKA, Server

SET = json.loads(Path(__file__).with_name("recall_zh.json").read_text())


async def measure(server: Server) -> str:
    user = await User.new(server)
    for number, said in enumerate(SET["chats"]):
        await user.chat(
            *(
                {"id": f"{number}.{n}", "role": ("user", "ai")[n % 2], "content": text}
                for n, text in enumerate(said)
            )
        )
    await user.indexed(patience=600)
    found = {
        question: [r["message_id"] for r in await user.search(question)] for question in SET["questions"]
    }
    shares = {
        first: mean(len({*found[q][:first]} & {*ids}) / len(ids) for q, ids in SET["questions"].items())
        for first in (3, 10)
    }
    return ", ".join(f"recall at {first}: {share:.2f}" for first, share in shares.items())


if __name__ == "__main__":
    for by_meaning in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            server = Server(Path(folder), {"search": {"by_meaning": by_meaning}})
            server.command = [*SIKA, *server.arguments]
            try:
                print(f"by_meaning: {by_meaning}, {asyncio.run(measure(server.start()))}")
            finally:
                server.stop()
