"""Wherever a reader breaks off, the rest follows in order and once."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.chat import AGENT, new_thread, sse, streamed_text
from support.scripted_model import Reply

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


@pytest.mark.slow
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
