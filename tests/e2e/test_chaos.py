"""After any mix of sends, uploads, edits, stops, kills and restarts, every thread is as its runs say."""

import os
from collections import Counter

import psutil
import pytest
from support.chaos import STRAY, Chaos, label_of
from support.chat import AGENT, contents
from support.scripted_model import history_fault
from support.server import eventually

from sika.config.settings import MAX_ATTEMPTS

RUNS, KILLS, RESTARTS, SEED = (
    int(os.environ.get(f"CHAOS_{name}", short))
    for name, short in (("RUNS", 100), ("KILLS", 3), ("RESTARTS", 2), ("SEED", 1))
)
EXPECTED = (
    "success", "interrupted", "rolled back", "taken up again",
    "uploads", "edits", "bash", "python", "remember",
)  # fmt: skip


@pytest.mark.both_backends
@pytest.mark.timeout(180 + 2 * RUNS + 20 * (KILLS + RESTARTS))
async def test_nothing_is_lost_doubled_stuck_or_left_behind(own_server, backend, model, bubblewrap):
    settings = {
        # A run that meets many kills is not to give up, which would be an excuse for a missing answer.
        "runs": {"max_attempts": min(KILLS + 1, MAX_ATTEMPTS), "drain_seconds": 0, "sweep_seconds": 2},
        "database": {"stall_seconds": 5},
        "memory": {"max_facts": RUNS},
    }
    nodes = [own_server(**settings).start() for _ in range(2 if backend == "cluster" else 1)]
    server, chaos = nodes[0], Chaos(nodes, model, seed=SEED, runs=RUNS, kills=KILLS, restarts=RESTARTS)
    await chaos.play()

    for thread_ids in chaos.users:
        finished = set()
        for thread_id in thread_ids:
            finished |= await check_thread(chaos, thread_id, model)
        chaos.tally.update(tool for tool, _ in finished)
        check_effects(finished, await effects_of(chaos, server, thread_ids))

    await eventually(lambda: not [*server.home.glob("users/**/.sika-*")])
    await eventually(lambda: not any(map(is_alive, chaos.orphans | strays())), patience=10)
    if not server.backend:
        for file in ("sika.db", "checkpoints.db"):
            assert server.sql("PRAGMA integrity_check", file) == [("ok",)]
    for node in nodes:
        assert "Traceback" not in node.log, node.log
    print(dict(chaos.tally), f"{len(chaos.orphans)} processes alive when a server ended")
    assert [each for each in EXPECTED if not chaos.tally[each]] == []


async def check_thread(chaos, thread_id, model):
    """Returns the tool and the message's label of each call that a transcript shows as done."""
    http = chaos.http(thread_id)
    await eventually(lambda: is_at_rest(http, thread_id), patience=60)
    runs = await all_runs(http, thread_id)
    sends = {send.script.text: send for send in chaos.sends if send.thread_id == thread_id}
    check_runs(sends, runs)
    transcripts = [messages async for messages in all_transcripts(http, thread_id)]
    if thread_id in chaos.branching:
        check_branches(sends, runs, transcripts)
    else:
        (messages,) = transcripts
        check_transcript(sends, runs, messages)
    await check_uploads(
        http, thread_id, [each for each in chaos.uploads if each.thread_id == thread_id], runs
    )
    await check_it_takes_another_turn(http, thread_id, model)
    chaos.tally.update(map(ending_of, runs))
    chaos.tally["taken up again"] += sum(run["attempt"] > 1 for run in runs)
    return {call for messages in transcripts for call in finished_calls(sends, messages)}


def ending_of(run):
    known = {"RunRolledBack": "rolled back", "ThreadPaused": "skipped"}
    return known.get((run["error"] or {}).get("error"), run["status"])


def follows_a_question(run, sends, runs):
    earlier = [other for other in runs if other["attempt"] and other["created_at"] <= run["created_at"]]
    return any(
        "ask_clarification" in str(sends[other["metadata"]["text"]].script.replies) for other in earlier
    )


def check_runs(sends, runs):
    by_text = {run["metadata"]["text"]: run for run in runs}
    assert len(by_text) == len(runs)
    for text, send in sends.items():
        run = by_text.get(text)
        if send.run_id:
            assert run["run_id"] == send.run_id
        assert not (send.is_refused and run)
        if run and ending_of(run) == "skipped":  # It was queued before the question, so it is no answer.
            assert follows_a_question(run, sends, runs), run
            assert run["attempt"] == 0, run
            assert not send.streamed, run
            continue
        assert not run or ending_of(run) in ("success", "interrupted", "rolled back"), run["error"]
        assert "rollback" not in send.stops or ending_of(run) == "rolled back", run
        assert send.streamed is None or (send.streamed, run["status"]) == (send.reply or "", "success")


def check_transcript(sends, runs, messages):
    """A run that had its turn and was not rolled back has its message there once, in its place."""
    kept = [run for run in runs if run["attempt"] and ending_of(run) != "rolled back"]
    turns = []
    for message in messages:
        if message["type"] == "human":
            turns.append((message["content"], []))
        elif message["type"] == "ai" and message["content"]:
            turns[-1][1].append(message["content"])
    assert [text for text, _ in turns] == [run["metadata"]["text"] for run in kept]
    for run, (text, replies) in zip(kept, turns, strict=True):
        whole = sends[text].reply or ""
        assert len(replies) <= 1, run
        assert whole.startswith("".join(replies)), run
        assert run["status"] != "success" or "".join(replies) == whole, run


def check_branches(sends, runs, transcripts):
    """Each run's turn is whole, and follows the same turn on every branch that has it."""
    by_text, follows = {run["metadata"]["text"]: run for run in runs}, {}
    assert {run["status"] for run in runs} <= {"success"}
    for messages in transcripts:
        texts = [message["content"] for message in messages if message["type"] == "human"]
        check_transcript(sends, [by_text[text] for text in texts], messages)
        for text, earlier in zip(texts, [None, *texts], strict=False):
            assert follows.setdefault(text, earlier) == earlier, "a message is there twice"
    assert follows.keys() == by_text.keys(), "a message is on no branch"


async def check_uploads(http, thread_id, uploads, runs):
    """A file that was stored is there once, and whole. Any other is whole, or is not there."""
    route, texts = f"/threads/{thread_id}", {run["metadata"]["text"] for run in runs}
    sent, drafts = [
        {file["filename"] for file in (await http.get(f"{route}/uploads/list?draft={draft}")).json()["files"]}
        for draft in (False, True)
    ]
    assert sent | drafts <= {upload.name for upload in uploads}
    assert not sent & drafts
    for upload in uploads:
        is_due = upload.sent_with.script.text in texts if upload.sent_with else not upload.is_draft
        assert not upload.is_stored or upload.name in (sent if is_due else sent | drafts), upload.name
        if upload.name in sent:
            stored = await http.get(f"{route}/artifacts/mnt/user-data/uploads/{upload.name}")
            assert stored.content == upload.content, upload.name


def finished_calls(sends, messages):
    label = None
    for message in messages:
        if message["type"] == "human":
            label = label_of(sends[message["content"]].script)
        elif message["type"] == "tool" and message["name"] in ("bash", "python", "remember"):
            assert "remembered already" not in message["content"], "a fact was saved twice"
            if message["status"] == "success" and not message["response_metadata"].get("outcome"):
                yield message["name"], label


async def effects_of(chaos, server, thread_ids):
    """Counts what one user's tool calls have left in files and in memory."""
    logs = [log for each in thread_ids for log in server.home.glob(f"users/*/threads/{each}/**/ran")]
    effects = Counter(tuple(word.split("-")) for log in logs for word in log.read_text().split())
    facts = (await chaos.http(thread_ids[0]).get("/memory")).json()["facts"]
    return effects + Counter(("remember", fact["content"]) for fact in facts)


def check_effects(finished, effects):
    assert set(effects.values()) <= {1}, "a call was made twice"
    assert finished <= effects.keys(), "what a call did is lost"


async def check_it_takes_another_turn(http, thread_id, model):
    script = model.script("Still here.")
    body = {"assistant_id": AGENT, "input": script.input, "multitask_strategy": "reject"}
    values = (await http.post(f"/threads/{thread_id}/runs/wait", json=body)).json()
    assert contents(values)[-2:] == [script.text, "Still here."]
    assert not history_fault(script.requests[0]["messages"])


async def is_at_rest(http, thread_id):
    return (await http.get(f"/threads/{thread_id}")).json()["status"] != "busy"


async def all_runs(http, thread_id):
    """Oldest first."""
    runs = []
    while page := (await http.get(f"/threads/{thread_id}/runs?limit=100&offset={len(runs)}")).json():
        runs += page
    return runs[::-1]


async def all_transcripts(http, thread_id, after=0):
    """Yields the messages of each branch that begins after a place, by switching to it."""
    route = f"/threads/{thread_id}"
    messages = (await http.get(f"{route}/state")).json()["values"].get("messages", [])
    assert [row["content"]["id"] for row in await all_rows(http, thread_id)] == [m["id"] for m in messages]
    yield messages
    # The last fork first, since a switch puts the later ones out of reach.
    for fork in reversed((await http.get(f"{route}/branches")).json()):
        for message_id in fork["message_ids"] if fork["seq"] > after else ():
            if message_id != fork["current"]:
                switched = await http.post(f"{route}/branches/switch", json={"message_id": message_id})
                assert switched.is_success, switched.text
                async for messages in all_transcripts(http, thread_id, fork["seq"]):
                    yield messages


async def all_rows(http, thread_id):
    rows = []
    while page := (await http.get(f"/threads/{thread_id}/messages?after_seq={len(rows)}")).json():
        rows += page
    return rows


def strays():
    return {each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", STRAY]}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
