"""Branches: whichever client forks a thread, all that was said stays within reach."""

import random
import uuid
from collections import defaultdict
from contextlib import contextmanager

import pytest
from support.chat import Chat, contents
from support.scripted_model import Reply, in_turn, words

pytestmark = pytest.mark.both_backends

GATED = {"approval": {"tools": ["add"]}}
ADDING = Reply(calls=[("add", {"a": 1, "b": 2})])
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


class Window(Chat):
    """Does what the web app does, from what it read last."""

    seen = forks = ()

    async def get(self, path):
        return (await self.client.http.client.get(f"/threads/{self.id}/{path}")).raise_for_status().json()

    async def reload(self):
        self.seen, self.forks = await self.get("messages?limit=200"), await self.get("branches")
        return [row["content"]["content"] for row in self.seen]

    @property
    def questions(self):
        return [row["content"]["id"] for row in self.seen if row["content"]["type"] == "human"]

    async def send(self, script, replacing=None):
        """Returns the ids of the message and of its run."""
        message = {"type": "human", "id": str(uuid.uuid4()), "content": script.text}
        run = await self.client.runs.create(
            self.id,
            "lead_agent",
            input={"messages": [message]},
            metadata={"message_id": message["id"]},
            checkpoint_id=replacing and await self.origin(replacing),
        )
        return message["id"], run["run_id"]

    async def ask(self, script, replacing=None):
        message_id, run_id = await self.send(script, replacing)
        await self.follow(run_id)
        await self.reload()
        return message_id

    async def origin(self, message_id):
        wanted = {"source": "input", "message_id": message_id}
        (found,) = await self.client.threads.get_history(self.id, metadata=wanted, limit=1)
        return (found["parent_checkpoint"] or found["checkpoint"])["checkpoint_id"]

    async def switch(self, message_id):
        path = f"/threads/{self.id}/branches/switch"
        response = await self.client.http.client.post(path, json={"message_id": message_id})
        await self.reload()
        return response.status_code


class Tree:
    """The model: each question has a parent, and each parent has one chosen child."""

    def __init__(self):
        self.parent, self.children, self.chosen, self.turns = {}, defaultdict(list), {}, {}

    @property
    def path(self):
        path = [None]
        while path[-1] in self.chosen:
            path.append(self.chosen[path[-1]])
        return path

    def add(self, question, parent):
        self.parent[question] = parent
        self.children[parent].append(question)
        while question:
            self.chosen[self.parent[question]], question = question, self.parent[question]


def turns_of(rows):
    turns = {}
    for row in rows:
        if row["content"]["type"] == "human":
            turn = turns[row["content"]["id"]] = []
        turn.append((row["content"]["id"], row["content"]["content"], row["run_id"], row["error"]))
    return turns


async def play_turn(window, model, rng, replacing):
    kind = rng.choice(["plain", "steps", "paused", "failed", "stopped", "stopped at once"])
    steps = [Reply(calls=[("nap", {"seconds": index / 1e6})]) for index in range(3)]
    replies = {"plain": ["Yes."], "steps": [*steps, "Done."], "paused": [ADDING, "Added."]}
    other = Reply(status=401) if kind == "failed" else Reply(words(9), pause_after=2)
    message_id, run_id = await window.send(model.script(*replies.get(kind, [other])), replacing)
    if kind == "stopped":
        await window.follow(run_id, until="w1")
    await (window.cancel if "stopped" in kind else window.follow)(run_id)
    return message_id


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.slow
async def test_every_message_that_was_sent_can_be_reached_in_its_order(server, chat, model, seed):
    server.configure(middleware=GATED)
    rng, tree, statuses = random.Random(seed), Tree(), {}
    *windows, referee = (Window(chat.client, chat.id) for _ in range(3))

    async def check(*, has_run=False):
        await referee.reload()
        assert referee.questions == tree.path[1:]
        forked = [tree.children[parent] for parent in tree.path if len(tree.children[parent]) > 1]
        assert [fork["message_ids"] for fork in referee.forks] == forked
        turns, last = turns_of(referee.seen), tree.path[-1]
        assert [m["id"] for m in await chat.messages()] == [row["content"]["id"] for row in referee.seen]
        if has_run:
            tree.turns[last], statuses[last] = turns[last], await chat.status()
        assert turns == {question: tree.turns[question] for question in turns}
        assert await chat.status() == statuses[last]

    for _ in range(40):
        window, action = rng.choice(windows), rng.choice(["send", "edit", "switch", "switch", "reload"])
        if action == "reload":
            await window.reload()
        elif action == "switch" and window.forks:
            wanted = rng.choice(rng.choice(window.forks)["message_ids"])
            is_reachable = tree.parent[wanted] in tree.path
            assert await window.switch(wanted) == (204 if is_reachable else 409)
            tree.chosen |= {tree.parent[wanted]: wanted} if is_reachable else {}
            await check()
        elif action == "send" and await chat.status() == "interrupted" and rng.random() < 0.7:
            assert contents(await chat.say(command=APPROVE))[-2:] == ["3", "Added."]
            await check(has_run=True)
        else:
            # An edit and a regeneration differ only in their text.
            replaced = rng.choice(window.questions) if action != "send" and window.questions else None
            parent = tree.parent[replaced] if replaced else tree.path[-1]
            tree.add(await play_turn(window, model, rng, replaced), parent)
            await window.reload()
            await check(has_run=True)

    async def visit(parent):
        for question in tree.children[parent]:
            assert await referee.switch(question) == 204
            tree.chosen[parent] = question
            await check()
            yield question
            async for later in visit(question):
                yield later

    assert {question async for question in visit(None)} == tree.parent.keys()


@pytest.fixture
def window(chat):
    return Window(chat.client, chat.id)


async def test_a_sub_agents_approval_outlasts_a_switch_a_rollback_and_a_prune(server, window, model):
    server.configure(middleware=GATED)
    inner = model.script(Reply(calls=[("nap", {"seconds": 0})]), ADDING, "It is 3.")
    paused = await window.ask(model.script(Reply(calls=[("task", {"prompt": inner.text})]), "Reported."))
    asked = (await window.state())["interrupts"]
    await window.ask(model.script("Other."), paused)
    await window.switch(paused)
    _, run_id = await window.send(model.script(Reply(words(9), pause_after=2)))
    await window.follow(run_id, until="w1")
    await window.cancel(run_id, "rollback")
    assert (await window.state())["interrupts"] == asked

    copy = Window(window.client, (await window.client.threads.copy(window.id))["thread_id"])
    await window.client.threads.prune([window.id], strategy="keep_latest")
    for each, forks in ((window, 0), (copy, 1)):
        assert contents(await each.say(command=APPROVE))[-2:] == ["It is 3.", "Reported."]
        assert len(await each.get("branches")) == forks
    assert len(inner.requests) == 4  # Its first two steps were not made again.


async def test_a_failure_a_rating_and_a_title_come_back_with_their_branch(window, http, model):
    failing = model.script(in_turn(Reply(status=401), "Mended."))
    first = await window.ask(opening := model.script("One."))
    rated = f"/threads/{window.id}/runs/{window.seen[0]['run_id']}/feedback"
    await http.put(rated, json={"rating": 1})
    await window.ask(failing)
    await window.ask(other := model.script("Other."), first)
    assert (await window.client.threads.get(window.id))["title"] == other.text

    await window.switch(first)
    thread, (_, answer, question) = await window.client.threads.get(window.id), window.seen
    assert (thread["title"], thread["status"]) == (opening.text, "error")
    assert (answer["feedback"]["rating"], question["error"]["code"]) == (1, "model_auth")
    assert contents(await window.say()) == [opening.text, "One.", failing.text, "Mended."]


@contextmanager
def cut_short(server, thread_id):
    """As if the server had been killed once it had moved the head, and before it had changed its tables."""
    own, tables = f"WHERE thread_id = '{thread_id}'", ("messages", "branches")
    ((indexed,),) = server.sql(f"SELECT indexed_checkpoint_id FROM threads {own}")
    for table in tables:
        server.sql(f"CREATE TABLE kept_{table} AS SELECT * FROM {table} {own}")
    yield
    server.sql(f"UPDATE threads SET indexed_checkpoint_id = '{indexed}' {own}")
    for table in tables:
        server.sql(f"DELETE FROM {table} {own}")
        server.sql(f"INSERT INTO {table} SELECT * FROM kept_{table}")
        server.sql(f"DROP TABLE kept_{table}")


@pytest.mark.parametrize("then", ["switch", "send", "edit"])
@pytest.mark.parametrize("fork", ["switch", "update"])
async def test_a_fork_that_a_crash_cut_short_loses_no_branch(server, window, model, fork, then):
    await window.ask(model.script("Opened."))
    first = await window.ask(model.script("One."))
    runs = [row["run_id"] for row in window.seen]
    second = await window.ask(model.script("Two."), replacing=first)
    with cut_short(server, window.id):
        if fork == "switch":
            await window.switch(first)
        else:
            edit, origin = {"messages": [{"role": "user", "content": "Edited."}]}, await window.origin(first)
            await window.client.threads.update_state(window.id, edit, checkpoint_id=origin, as_node="model")
    if then != "switch":
        await window.ask(model.script("Three."), replacing=first if then == "edit" else None)
    for message_id, answer in ((first, "One."), (second, "Two."), (first, "One.")):
        await window.switch(message_id)
        assert ((await window.reload())[3], (await window.contents())[3]) == (answer, answer)
    assert [row["run_id"] for row in window.seen[:4]] == runs


async def test_a_fork_by_any_client_is_a_branch(window, model):
    """LangGraph's clients regenerate from the checkpoint after the question, and edit by an update."""
    await window.ask(script := model.script(in_turn("First.", "Second.")))
    history = await window.client.threads.get_history(window.id)
    asked = next(state for state in history if state["next"] == ["model"])["checkpoint"]
    await window.say(checkpoint=asked)
    assert await window.reload() == [script.text, "Second."]
    third = {"messages": [{"type": "ai", "id": "third", "content": "Third."}]}
    await window.client.threads.update_state(window.id, third, as_node="model", checkpoint=asked)
    assert await window.reload() == [script.text, "Third."]
    ((seq, replies, current),) = (fork.values() for fork in window.forks)
    assert (seq, current) == (2, "third")
    for reply, text in zip(replies, ("First.", "Second.", "Third."), strict=True):
        await window.switch(reply)
        assert await window.contents() == [script.text, text]


async def test_a_switch_waits_for_no_run_and_holds_across_snapshots(server, window, model):
    server.configure(middleware={"loop_detection": False})
    steps = [Reply(calls=[("nap", {"seconds": 0})] * 10)] * 11
    long = await window.ask(model.script(*steps, "Long."))
    said, reply = await window.contents(), Reply("Short.", pause_after=0)
    _, run_id = await window.send(model.script(reply), long)
    assert await window.switch(long) == 409
    reply.resume.set()
    await window.join(run_id)
    await window.switch(long)
    assert contents(await window.say(later := model.script("Later."))) == [*said, later.text, "Later."]


async def test_a_migrated_branch_is_entered_though_only_its_checkpoint_is_known(server, window, model):
    first = await window.ask(one := model.script("One."))
    other = await window.ask(two := model.script("Two."), first)
    server.sql(f"UPDATE branches SET messages = '[]', title = NULL WHERE thread_id = '{window.id}'")
    for question, said in ((first, [one.text, "One."]), (other, [two.text, "Two."])) * 2:
        await window.switch(question)
        assert (await window.reload(), window.forks[0]["message_ids"]) == (said, [first, other])
