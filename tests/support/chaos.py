"""Users who send, cancel, roll back and hang up at random, while their server is killed again and again.

The seed fixes what each user does and after which sends the kills come. Timing decides the rest.
"""

import asyncio
import os
import random
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import psutil

from support.chat import AGENT, sse, streamed_text
from support.scripted_model import Reply, Script

USERS, THREADS_EACH = 6, 3
# In the command line of a process that a `bash` call leaves running in the background.
STRAY = f"987.{os.getpid()}"


@dataclass
class Send:
    thread_id: str
    script: Script
    reply: str | None  # None if the model asks a question instead
    run_id: str | None = None  # once the server has said that it has the message
    is_refused: bool = False
    stops: set = field(default_factory=set)  # those that the server agreed to
    streamed: str | None = None  # if one connection carried the run to its success


class Chaos:
    def __init__(self, server, model, *, seed, runs, kills):
        self.sends = []
        self.tally = Counter()
        self.owners = {}  # the HTTP client of each thread
        self.orphans = set()  # what the server had started when it was killed
        self._server, self._model, self._seed, self._runs = server, model, seed, runs
        self._kills_after = sorted(random.Random(seed).sample(range(USERS, runs - USERS), kills))
        self._is_up, self._is_accepted = asyncio.Event(), asyncio.Event()

    async def play(self):
        self._is_up.set()
        users = [await self._new_user() for _ in range(USERS)]
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_killing())
            for number, thread_ids in enumerate(users):
                group.create_task(self._keep_sending(thread_ids, random.Random(f"{self._seed} {number}")))

    async def _new_user(self):
        http = await self._server.http(await self._server.new_token())
        thread_ids = [(await http.post("/threads", json={})).json()["thread_id"] for _ in range(THREADS_EACH)]
        self.owners |= dict.fromkeys(thread_ids, http)
        return thread_ids

    async def _keep_killing(self):
        for accepted in self._kills_after:
            while self.tally["accepted"] < accepted:
                self._is_accepted.clear()
                await self._is_accepted.wait()
            # The kill lands anywhere in the runs that are going.
            await asyncio.sleep(random.Random(accepted).uniform(0, 0.2))
            self._is_up.clear()
            self.orphans |= set(psutil.Process(self._server.process.pid).children(recursive=True))
            await asyncio.to_thread(self._server.restart, signal.SIGKILL)
            self.tally["kills"] += 1
            self._is_up.set()

    async def _keep_sending(self, thread_ids, dice):
        while self.tally["accepted"] < self._runs:
            await self._is_up.wait()
            self.sends.append(send := self._new_send(dice.choice(thread_ids), dice))
            strategy = dice.choice(["enqueue"] * 5 + ["reject", "interrupt", "rollback"])
            manner = dice.choice(["background", "stream", "stream", "wait", "hang up", "hang up and cancel"])
            stop = dice.choice([None] * 6 + ["interrupt", "rollback"])
            patience, pause = dice.uniform(0, 0.15), dice.uniform(0, 0.15)
            with suppress(httpx.TransportError):
                await self._send(send, strategy, "background" if stop else manner, patience)
                await asyncio.sleep(pause)  # A stop, or the next message, lands anywhere in the run.
                if stop and send.run_id:
                    await self._stop(send, stop)

    def _new_send(self, thread_id, dice):
        script = self._model.script()
        pieces = [f"{script.text}/{index} " for index in range(dice.randint(1, 12))]
        answer = Reply(pieces, gap=dice.choice([0, 0.005, 0.02]))
        nap = ("nap", {"seconds": dice.uniform(0, 0.1)})
        command = f"echo {script.text} >> /mnt/user-data/workspace/ran; sleep {STRAY} & sleep 0.1"
        question = ("ask_clarification", {"question": "Which?", "clarification_type": "missing_info"})
        calls = dice.choice([[]] * 4 + [[nap], [("bash", {"command": command}), nap], [question]])
        script.replies = (Reply(calls=calls), answer) if calls else (answer,)
        return Send(thread_id, script, None if question in calls else "".join(pieces))

    async def _send(self, send, strategy, manner, patience):
        route = {"background": "runs", "wait": "runs/wait"}.get(manner, "runs/stream")
        body = {
            "assistant_id": AGENT,
            "input": send.script.input,
            "metadata": {"text": send.script.text},
            "multitask_strategy": strategy,
            "stream_mode": "messages-tuple",
        } | ({"on_disconnect": "cancel"} if manner == "hang up and cancel" else {})
        http = self.owners[send.thread_id]
        async with http.stream("POST", f"/threads/{send.thread_id}/{route}", json=body) as response:
            if strategy == "reject" and response.status_code == 409:
                send.is_refused = True
                return
            assert response.status_code == 200, await response.aread()
            send.run_id = response.headers["Content-Location"].rpartition("/")[2]
            self.tally.update(["accepted", manner])
            self._is_accepted.set()
            if manner == "stream":
                events = [event async for event in sse(response)]
                send.streamed = streamed_text(events) if events[-1].data["status"] == "success" else None
            elif manner.startswith("hang up"):
                await asyncio.sleep(patience)  # The user hangs up anywhere in the run.
            else:
                await response.aread()

    async def _stop(self, send, action):
        path = f"/threads/{send.thread_id}/runs/{send.run_id}/cancel"
        response = await self.owners[send.thread_id].post(path, params={"action": action})
        assert response.is_success or response.status_code == 409, response.text
        if response.is_success:
            send.stops.add(action)
