"""A run's log keeps an unbroken tail of its events, and knows what it has dropped."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sika.config.settings import StreamBridgeSettings
from sika.runtime.streaming.events import Event
from sika.runtime.streaming.log import MemoryBridge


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
    bridge, written, ended = MemoryBridge(StreamBridgeSettings(max_bytes=budget)), {}, set()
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
    log, cursor = MemoryBridge(StreamBridgeSettings()).open("run"), 0
    for start, first, length in batches:
        log.merge(start, [Event.of("custom", n, n) for n in range(start + first, start + first + length)])
        assert log.last_id == max(cursor, start + first + length - 1)
        cursor = log.last_id
        held = [event.data for event in everything_after(log, log.dropped_through)]
        assert held == [*range(log.dropped_through + 1, log.last_id + 1)]
        assert log.start <= log.dropped_through < log.last_id
