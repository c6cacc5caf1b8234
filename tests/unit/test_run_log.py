"""A run's log holds each message once, and hands a reader little at a time."""

from langchain_core.messages import AIMessage

from sika.config.settings import StreamBridgeSettings
from sika.runtime import wire
from sika.runtime.streaming.events import PIECE_BYTES, Event, MessageEncoder, in_pieces
from sika.runtime.streaming.log import MemoryBridge


def log_of(states, *, are_immutable=True, **settings):
    bridge, encoder = (
        MemoryBridge(StreamBridgeSettings(**settings)),
        MessageEncoder(are_immutable=are_immutable),
    )
    (log := bridge.open("run")).begin(0)
    for state in states:
        data, messages = encoder.split(state)
        log.append("values", data, (), messages)
    return bridge, log


def pages(count):
    return [AIMessage(f"{number} \0" * 2000, id=str(number)) for number in range(count)]


async def test_frames_are_those_of_whole_events_and_come_in_pieces():
    messages = pages(60)
    states = [{"title": "\0", "messages": messages[:count], "big": 2**70} for count in (1, 30, 60)]
    _, log = log_of(states)
    pieces = [*in_pieces(log.through(3))]
    assert [event.data for event in log.through(3)] == [wire.plain(state) for state in states]
    assert b"".join(pieces) == b"".join(
        b"event: values\ndata: %b\nid: %d\n\n" % (e.encoded_data, e.event_id) for e in log.through(3)
    )
    assert max(map(len, pieces)) < 1.1 * PIECE_BYTES
    assert [len(log.after(cursor)) for cursor in range(3)] == [2, 1, 1]
    assert max(map(len, in_pieces([Event.of("custom", "a" * 10**6)]))) == PIECE_BYTES


async def test_a_message_counts_until_its_last_event_is_dropped():
    messages = pages(200)
    one = len(wire.encode(messages[-1]))
    bridge, log = log_of({"messages": messages[start : start + 10]} for start in range(190))
    assert 150 * one < bridge.size == log.size < 210 * one
    bridge, log = log_of(
        ({"messages": messages[start : start + 10]} for start in range(190)), max_bytes=20 * one
    )
    assert 10 * one < bridge.size == log.size <= 20 * one


async def test_a_change_in_place_shows_unless_the_graph_makes_none():
    def states():
        yield (state := {"messages": pages(10)})
        state["messages"][0].additional_kwargs["seen"] = True
        yield state

    _, log = log_of(states(), are_immutable=False)
    assert [event.data["messages"][0]["additional_kwargs"] for event in log.through(2)] == [
        {},
        {"seen": True},
    ]
