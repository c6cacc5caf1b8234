"""Users who send, upload, edit, stop and hang up at random, while servers are killed and restarted.

The seed fixes what each user does and after which sends the faults come. Timing decides the rest.
"""

import asyncio
import os
import random
import signal
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import psutil

from support.chat import AGENT, sse, streamed_text
from support.scripted_model import Reply, Script
from support.server import eventually

USERS, THREADS_EACH = 6, 4
# Each command and each piece of Python code adds a word of its own to this file.
RAN = "/mnt/user-data/workspace/ran"
# In the command line of a process that a `bash` call leaves running in the background.
STRAY = f"987.{os.getpid()}"


@dataclass
class Send:
    thread_id: str
    script: Script
    reply: str | None  # None if the model asks a question instead
    run_id: str | None = None  # once the server has said that it has the message
    attached: list = field(default_factory=list)
    is_refused: bool = False
    stops: set = field(default_factory=set)  # those that the server agreed to
    streamed: str | None = None  # if one connection carried the run to its success


@dataclass
class Upload:
    thread_id: str
    name: str
    content: bytes
    is_draft: bool
    is_stored: bool = False  # once the server has said so
    sent_with: Send | None = None


def label_of(script):
    """Stands for a message in files and facts, where its cue would mislead the model."""
    return script.text.removeprefix("cue-")


class Chaos:
    """With several nodes, users go on at those that are up. With one, they wait for it."""

    def __init__(self, nodes, model, *, seed, runs, kills, restarts):
        self.sends, self.uploads = [], []
        self.tally = Counter()
        self.users = []  # the ids of each one's threads
        self.branching = set()  # the threads on which messages are edited, and no run is stopped
        self.orphans = set()  # what a server had started when it ended
        self._nodes, self._model, self._seed, self._runs = nodes, model, seed, runs
        moments = random.Random(seed).sample(range(USERS, runs - USERS), kills + restarts)
        self._faults = sorted(zip(moments, ["kills"] * kills + ["rolling restarts"] * restarts, strict=True))
        self._clients = {}  # for each thread, its owner's client of each node
        self._rests = defaultdict(list)  # the checkpoints at which a branching thread was seen idle
        self._up = [*nodes]
        self._is_up, self._is_accepted = asyncio.Event(), asyncio.Event()

    def http(self, thread_id):
        return self._clients[thread_id][random.choice(self._up or self._nodes)]

    async def play(self):
        self._is_up.set()
        self.users = [await self._new_user() for _ in range(USERS)]
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_failing())
            for number, thread_ids in enumerate(self.users):
                group.create_task(self._keep_sending(thread_ids, random.Random(f"{self._seed} {number}")))

    async def _new_user(self):
        token = await self._nodes[0].new_token()
        clients = {node: await node.http(token) for node in self._nodes}
        http = clients[self._nodes[0]]
        thread_ids = [(await http.post("/threads", json={})).json()["thread_id"] for _ in range(THREADS_EACH)]
        self._clients |= dict.fromkeys(thread_ids, clients)
        self.branching.add(thread_ids[-1])
        return thread_ids

    async def _keep_failing(self):
        for accepted, fault in self._faults:
            while self.tally["accepted"] < accepted:
                self._is_accepted.clear()
                await self._is_accepted.wait()
            dice = random.Random(accepted)
            await asyncio.sleep(dice.uniform(0, 0.2))  # The fault lands anywhere in the runs that are going.
            for node in [dice.choice(self._nodes)] if fault == "kills" else self._nodes:
                await self._restart(node, signal.SIGKILL if fault == "kills" else signal.SIGTERM)
            self.tally[fault] += 1

    async def _restart(self, node, how):
        self._up.remove(node)
        if not self._up:
            self._is_up.clear()
        self.orphans |= set(psutil.Process(node.process.pid).children(recursive=True))
        await asyncio.to_thread(node.restart, how)
        self._up.append(node)
        self._is_up.set()

    def _is_ahead_of_the_faults(self):
        """While a node restarts, the others would otherwise play all the runs that later faults are for."""
        done = self.tally["kills"] + self.tally["rolling restarts"]
        return any(self.tally["accepted"] > accepted + USERS for accepted, _ in self._faults[done + 1 :][:1])

    async def _keep_sending(self, thread_ids, dice):
        while self.tally["accepted"] < self._runs:
            await eventually(lambda: not self._is_ahead_of_the_faults(), patience=None)
            await self._is_up.wait()
            self.sends.append(send := self._new_send(dice.choice(thread_ids), dice))
            with suppress(httpx.TransportError):
                if dice.random() < 0.2:
                    await self._upload(send, dice)
                if send.thread_id in self.branching:
                    await self._send_on_a_branch(send, dice)
                else:
                    await self._send_carelessly(send, dice)

    async def _send_carelessly(self, send, dice):
        strategy = dice.choice(["enqueue"] * 5 + ["reject", "interrupt", "rollback"])
        manner = dice.choice(["background", "stream", "stream", "wait", "hang up", "hang up and cancel"])
        stop = dice.choice([None] * 6 + ["interrupt", "rollback"])
        patience, pause = dice.uniform(0, 0.15), dice.uniform(0, 0.15)
        await self._send(send, strategy, "background" if stop else manner, patience)
        await asyncio.sleep(pause)  # A stop, or the next message, lands anywhere in the run.
        if stop and send.run_id:
            await self._stop(send, stop)

    async def _send_on_a_branch(self, send, dice):
        """Sends after a switch to another branch, from an earlier checkpoint as an edit does, or plainly."""
        http, thread = self.http(send.thread_id), f"/threads/{send.thread_id}"
        action, choice = dice.choice(["send", "edit", "edit", "switch"]), random.Random(dice.random())
        rests, start = self._rests[send.thread_id], {}
        if (await http.get(thread)).json()["status"] == "idle":
            forks = (await http.get(f"{thread}/branches")).json()
            if action == "switch" and forks:
                await self._switch(send.thread_id, choice.choice(choice.choice(forks)["message_ids"]))
            elif action == "edit" and rests:
                start = {"checkpoint_id": choice.choice(rests[-5:])}
                self.tally["edits"] += 1
        if await self._send(send, "enqueue", "wait", **start):
            rests.append((await http.get(f"{thread}/state")).json()["checkpoint"]["checkpoint_id"])

    async def _switch(self, thread_id, message_id):
        body = {"message_id": message_id}
        response = await self.http(thread_id).post(f"/threads/{thread_id}/branches/switch", json=body)
        assert response.is_success, response.text
        self.tally["switches"] += 1

    async def _upload(self, send, dice):
        """Uploads a file by itself, or as a draft that the message then names."""
        name, content = f"{label_of(send.script)}.bin", dice.randbytes(dice.choice([10, 300_000]))
        self.uploads.append(upload := Upload(send.thread_id, name, content, is_draft=dice.random() < 0.5))
        response = await self.http(send.thread_id).post(
            f"/threads/{send.thread_id}/uploads",
            files=[("files", (name, content))],
            params={"draft": upload.is_draft},
        )
        assert response.is_success, response.text
        self.tally["uploads"] += 1
        upload.is_stored = True
        if upload.is_draft:
            upload.sent_with, send.attached = send, [{"filename": name, "draft": True}]

    def _new_send(self, thread_id, dice):
        script = self._model.script()
        script.requests = deque(maxlen=0)  # Thousands of long transcripts would fill the memory.
        pieces = [f"{script.text}/{index} " for index in range(dice.randint(1, 12))]
        answer, label = Reply(pieces, gap=dice.choice([0, 0.005, 0.02])), label_of(script)
        nap = ("nap", {"seconds": dice.uniform(0, 0.1)})
        bash = ("bash", {"command": f"echo bash-{label} >> {RAN}; sleep {STRAY} & sleep 0.1"})
        python = ("python", {"code": f"with open('{RAN}', 'a') as log: log.write('python-{label}\\n')"})
        remember = ("remember", {"fact": label})
        question = ("ask_clarification", {"question": "Which?", "clarification_type": "missing_info"})
        kinds = [[]] * 4 + [[nap], [bash, nap], [python], [remember]]
        calls = dice.choice(kinds if thread_id in self.branching else [*kinds, [question]])
        script.replies = (Reply(calls=calls), answer) if calls else (answer,)
        return Send(thread_id, script, None if question in calls else "".join(pieces))

    async def _send(self, send, strategy, manner, patience=0, **options):
        """Returns whether the server took the message."""
        (message,) = send.script.input["messages"]
        message |= {"additional_kwargs": {"files": send.attached}} if send.attached else {}
        route = {"background": "runs", "wait": "runs/wait"}.get(manner, "runs/stream")
        body = {
            "assistant_id": AGENT,
            "input": {"messages": [message]},
            "metadata": {"text": send.script.text},
            "multitask_strategy": strategy,
            "stream_mode": "messages-tuple",
            **options,
        } | ({"on_disconnect": "cancel"} if manner == "hang up and cancel" else {})
        http = self.http(send.thread_id)
        async with http.stream("POST", f"/threads/{send.thread_id}/{route}", json=body) as response:
            is_draining = response.status_code == 503 and b"shutting down" in await response.aread()
            if is_draining or (strategy == "reject" and response.status_code == 409):
                send.is_refused = True
                return False
            assert response.status_code == 200, await response.aread()
            send.run_id = response.headers["Content-Location"].rpartition("/")[2]
            self.tally.update(["accepted", manner])
            self._is_accepted.set()
            if manner == "stream":
                events = [event async for event in sse(response)]
                # After a gap, another node has begun the step again.
                if events[-1].data["status"] == "success" and all(event.event != "gap" for event in events):
                    send.streamed = streamed_text(events)
            elif manner.startswith("hang up"):
                await asyncio.sleep(patience)  # The user hangs up anywhere in the run.
            else:
                await response.aread()
        return True

    async def _stop(self, send, action):
        path = f"/threads/{send.thread_id}/runs/{send.run_id}/cancel"
        response = await self.http(send.thread_id).post(path, params={"action": action})
        assert response.is_success or response.status_code == 409, response.text
        if response.is_success:
            send.stops.add(action)
