"""The `messages` stream mode, where each event repeats its message so far. The log holds only the pieces."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence

from langchain_core.messages import AIMessageChunk, message_chunk_to_message

from sika.runtime.bridge import Event


async def with_whole_messages(
    batches: AsyncIterator[list[Event]],
    earlier: Callable[[], Awaitable[Sequence[Event]]],
    *,
    keep_chunks: bool,
) -> AsyncIterator[list[Event]]:
    """`earlier` gives the events that a reader who rejoins has had."""
    so_far: dict[str, AIMessageChunk] = {}

    def shown(event: Event) -> Iterator[Event]:
        (message, metadata), namespace = event.data, event.namespace
        if message["id"] not in so_far:
            yield Event.of("messages/metadata", {message["id"]: {"metadata": metadata}}, 0, namespace)
        if message["type"] != "AIMessageChunk":
            yield Event.of("messages/complete", [message], event.event_id, namespace)
            return
        chunk = AIMessageChunk(**message)
        whole = so_far[message["id"]] = so_far[message["id"]] + chunk if message["id"] in so_far else chunk
        yield Event.of("messages/partial", [message_chunk_to_message(whole)], event.event_id, namespace)

    for event in await earlier():
        if event.mode == "messages":
            list(shown(event))
    async for batch in batches:
        yield [
            made
            for event in batch
            for made in ([*[event] * keep_chunks, *shown(event)] if event.mode == "messages" else [event])
        ]
