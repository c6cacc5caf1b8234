"""Keeps every branch of a thread within reach.

A thread shows one transcript. A run or an edit that starts from an earlier checkpoint leaves its end behind,
and so does a switch to another branch. That end is then stored as a `Branch`, whichever client caused it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from sika.errors import ConflictError
from sika.storage import branches, messages
from sika.storage.records import Branch, Json, Thread


@dataclass(frozen=True)
class Departure:
    """Where a thread stood before a run, an update or a switch."""

    checkpoint_id: str
    title: str | None
    is_fork: bool  # whether that went on from another checkpoint

    def may_leave_a_branch(self, thread: Thread) -> bool:
        """True of a fork, and of whatever follows one that a crash cut short once it had moved the head."""
        return self.is_fork or (thread.indexed_checkpoint_id or self.checkpoint_id) != self.checkpoint_id


@dataclass(frozen=True)
class Fork:
    """A place in the transcript from which it went on in several ways."""

    seq: int
    message_ids: list[str]  # the first of each branch, oldest branch first
    current: str | None  # None if the transcript ends before this place


def forks_of(db: Connection, thread_id: str) -> list[Fork]:
    """Lists the forks along the current transcript."""
    children: dict[str, list[str]] = {}
    for parent_id, message_id in branches.starts(db, thread_id):
        children.setdefault(parent_id, []).append(message_id)
    ids = [message["id"] for message in messages.outline(db, thread_id)] if children else []
    return [
        Fork(seq, [*dict.fromkeys([*children[parent_id], *filter(None, [current])])], current)
        for seq, (parent_id, current) in enumerate(zip(["", *ids], [*ids, None], strict=True), start=1)
        if parent_id in children
    ]


def reachable(db: Connection, thread_id: str, message_id: str) -> Branch | None:
    """Finds a branch at one of the forks along the current transcript. None if the thread is on it."""
    ids = [message["id"] for message in messages.outline(db, thread_id)]
    if message_id in ids:
        return None
    for parent_id, first_id in branches.starts(db, thread_id):
        if first_id == message_id and (not parent_id or parent_id in ids):
            return branches.find(db, thread_id, parent_id, message_id)
    raise ConflictError(f"message_id: no branch of the current transcript begins with '{message_id}'.").coded(
        "branch_out_of_reach"
    )


def leave(db: Connection, thread: Thread, departure: Departure, new_ids: Sequence[str]) -> list[Json]:
    """Stores what the indexed transcript has and `new_ids` lacks. Returns the outline of branches entered.

    The new transcript may enter a stored branch and part from it further on, so that is stored too.
    """
    indexed = thread.indexed_checkpoint_id or departure.checkpoint_id
    left = Branch(thread.thread_id, "", "", indexed, [], departure.title, thread.title_source)
    rest, place = messages.outline(db, thread.thread_id), 0
    entered: list[Json] = []
    while True:
        shared = messages.common_prefix_length([each["id"] for each in rest], new_ids[place:])
        rest, place = rest[shared:], place + shared
        parent_id = new_ids[place - 1] if place else ""
        if rest:
            branches.save(db, replace(left, parent_id=parent_id, message_id=rest[0]["id"], messages=rest))
        found = branches.find(db, thread.thread_id, parent_id, new_ids[place]) if new_ids[place:] else None
        if not (found and found.messages):
            return entered
        left, rest = found, found.messages
        entered += rest
