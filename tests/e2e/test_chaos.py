"""After any mix of sends, stops, hang-ups and kills, every thread is as its runs say."""

import os
from collections import Counter

import psutil
import pytest
from support.chaos import STRAY, Chaos
from support.chat import AGENT, contents
from support.scripted_model import history_fault
from support.server import eventually

RUNS, KILLS, SEED = (
    int(os.environ.get(f"CHAOS_{name}", short)) for name, short in (("RUNS", 80), ("KILLS", 3), ("SEED", 1))
)


@pytest.mark.timeout(120 + RUNS + 10 * KILLS)
async def test_nothing_is_lost_doubled_stuck_or_left_behind(own_server, model, bubblewrap):
    # A run that meets many kills is not to give up, which would be an excuse for a missing answer.
    server = own_server(runs={"max_attempts": KILLS + 1}, database={"stall_seconds": 5}).start()
    chaos = Chaos(server, model, seed=SEED, runs=RUNS, kills=KILLS)
    await chaos.play()

    for thread_id, http in chaos.owners.items():
        await eventually(lambda thread_id=thread_id, http=http: is_at_rest(http, thread_id), patience=60)
        runs = await all_runs(http, thread_id)
        sends = {send.script.text: send for send in chaos.sends if send.thread_id == thread_id}
        messages = (await http.get(f"/threads/{thread_id}/state")).json()["values"].get("messages", [])
        check_runs(sends, runs)
        check_transcript(sends, runs, messages)
        assert [row["content"]["id"] for row in await all_rows(http, thread_id)] == [
            m["id"] for m in messages
        ]
        await check_it_takes_another_turn(http, thread_id, model)
        chaos.tally.update(map(ending_of, runs))
        chaos.tally["taken up again"] += sum(run["attempt"] > 1 for run in runs)

    ran = Counter(word for log in server.home.glob("users/**/ran") for word in log.read_text().split())
    assert set(ran.values()) == {1}, "a command ran twice"
    await eventually(lambda: not any(map(is_alive, chaos.orphans | strays())), patience=10)
    if not server.backend:
        for file in ("sika.db", "checkpoints.db"):
            assert server.sql("PRAGMA integrity_check", file) == [("ok",)]
    assert "Traceback" not in server.log, server.log
    print(dict(chaos.tally), f"{len(ran)} commands, {len(chaos.orphans)} processes alive at a kill")
    assert all(chaos.tally[each] for each in ("success", "interrupted", "rolled back", "taken up again"))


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
