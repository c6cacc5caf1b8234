"""Wherever a reader breaks off, the rest follows in order and once, or the reader is told of the gap."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.chat import AGENT, new_thread, sse, streamed_text
from support.scripted_model import Reply

from sika.config.settings import StreamBridgeSettings
from sika.runtime.streaming.log import Event, StreamBridge

MODES = ["values", "updates", "custom", "checkpoints", "tasks", "debug"]
# Text that looks like the framing around it.
PIECES = st.sampled_from(["word ", "\n\n", "\r", "data: x\n", "\nid: 7\n", "event: end\n\n", "é漢🙂", '"\\'])


async def read(http, path, last_id=None, count=None):
    events = []
    async with http.stream("GET", path, headers={"Last-Event-ID": last_id or "-1"}) as response:
        async for event in sse(response):
            events.append(event)
            if len(events) == count:
                break
    return events


@pytest.mark.both_backends
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    pieces=st.lists(PIECES, max_size=12),
    calls=st.lists(st.sampled_from([("announce", {"note": "n"}), ("nested", {"count": 1})]), max_size=2),
    modes=st.lists(st.sampled_from(MODES), unique=True),
    cuts=st.lists(st.integers(1, 6), max_size=8),
)
async def test_the_parts_of_a_stream_make_up_the_whole(client, http, model, pieces, calls, modes, cuts):
    script = model.script(*([Reply(calls=calls)] if calls else []), Reply(["So: ", *pieces], gap=0.005))
    thread_id = await new_thread(client)
    run = await client.runs.create(
        thread_id, AGENT, input=script.input, stream_mode=["messages-tuple", *modes], stream_subgraphs=True
    )
    path, parts = f"/threads/{thread_id}/runs/{run['run_id']}/stream", []
    for count in [*cuts, None]:
        if not parts or parts[-1].event != "end":
            parts += await read(http, path, parts[-1].id if parts else None, count)

    assert parts == await read(http, path)
    assert streamed_text(parts) == "".join(["So: ", *pieces])
    ids = [int(event.id) for event in parts]
    assert ids == sorted(set(ids))
    assert [event.event for event in parts if event.event in ("metadata", "gap", "end")] == [
        "metadata",
        "end",
    ]


def everything_after(log, cursor):
    events = []
    while batch := log.after(events[-1].event_id if events else cursor):
        events += batch
    return events


@settings(max_examples=50)
@given(
    budget=st.integers(500, 100_000),
    steps=st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from([0, 1, 2, 5, 300]), st.integers(0, 2000)),
        max_size=6,
    ),
)
async def test_logs_share_a_budget_and_each_keeps_an_unbroken_tail(budget, steps):
    """A step adds some events of a size to a run's log. None at all ends the run."""
    bridge, written, ended = StreamBridge(StreamBridgeSettings(max_bytes=budget)), {}, set()
    for run_id, count, size in steps:
        if not count:
            bridge.close(run_id)
            ended.add(run_id)
        for _ in range(0 if run_id in ended else count):
            log, events = bridge.open(run_id), written.setdefault(run_id, [])
            events.append(Event.of("custom", "x" * size, len(events) + 1))
            log.append("custom", "x" * size)

        logs = [log for log in map(bridge.get, written) if log]
        assert {log.run_id for log in logs} >= written.keys() - ended
        assert bridge.size == sum(event.size for log in logs for event in everything_after(log, 0))
        assert bridge.size <= budget + sum(written[log.run_id][-1].size for log in logs)
        for log in logs:
            assert log.dropped_through < log.last_id == len(written[log.run_id])
            for cursor in (log.dropped_through, (log.dropped_through + log.last_id) // 2, log.last_id):
                assert everything_after(log, cursor) == written[log.run_id][cursor:]


@given(st.lists(st.tuples(st.sampled_from([100, 200]), st.integers(1, 20), st.integers(1, 10)), min_size=1))
async def test_a_copy_of_a_log_takes_repeats_and_late_batches_and_never_hides_a_hole(batches):
    """A batch is the start of its attempt's ids, its first event and its length."""
    log, cursor = StreamBridge(StreamBridgeSettings()).open("run"), 0
    for start, first, length in batches:
        log.take(start, [Event.of("custom", n, n) for n in range(start + first, start + first + length)])
        assert log.last_id == max(cursor, start + first + length - 1)
        cursor = log.last_id
        held = [event.data for event in everything_after(log, log.dropped_through)]
        assert held == [*range(log.dropped_through + 1, log.last_id + 1)]
        assert log.start <= log.dropped_through < log.last_id
