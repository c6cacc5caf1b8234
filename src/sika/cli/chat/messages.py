"""Messages as they come over the wire, from the lead agent or from any hosted graph."""

from dataclasses import dataclass
from typing import Any, Self

from sika.cli.chat.server import Json

_ROLES = {"AIMessageChunk": "ai", "assistant": "ai", "user": "human"}


@dataclass(frozen=True)
class Message:
    id: str
    role: str
    text: str
    raw: Json

    @classmethod
    def of(cls, raw: Json, fallback_id: str = "") -> Self:
        role, content = str(raw.get("type") or raw.get("role")), raw.get("content")
        text = "".join(map(_text_of, content if isinstance(content, list) else [content]))
        return cls(raw.get("id") or fallback_id, _ROLES.get(role, role), text, raw)

    @property
    def calls(self) -> list[Json]:
        return self.raw.get("tool_calls") or []

    @property
    def is_hidden(self) -> bool:
        return bool((self.raw.get("additional_kwargs") or {}).get("hide_from_ui"))


def messages_in(state: Any) -> list[Message]:
    """Finds the messages of a state, or of an update to one. One without an id is known by its place."""
    found = state.get("messages") if isinstance(state, dict) else None
    listed = found if isinstance(found, list) else [found]
    return [Message.of(raw, f"#{index}") for index, raw in enumerate(listed) if isinstance(raw, dict)]


def _text_of(block: Any) -> str:
    if isinstance(block, dict) and block.get("type") == "text":
        return str(block.get("text", ""))
    return block if isinstance(block, str) else ""
