"""Folds the many small events of a chat-completions stream into few large ones."""

from sika.models.think_tags import ThinkTagSplitter
from sika.storage.records import Json

# In a merged event: what to add to the message's `additional_kwargs`.
KEPT = "kept"
THINK_TAGS = "think_tags"

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_ENVELOPE = ("model", "system_fingerprint", "service_tier")


class DeltaMerger:
    """`add` each event; `take` gives one that stands for all those added since the last `take`."""

    def __init__(self) -> None:
        self._think_tags = ThinkTagSplitter()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[int, Json] = {}
        self._call_ids: dict[int, str | None] = {}
        self._slots: dict[int | None, int] = {}
        # Sent once, with the last event: LangChain would add up or join whatever came twice.
        self._ending: Json = {}
        self._finish_reason: str | None = None
        self._refusal = ""
        self._reasoning_field: str | None = None
        self._reasoning_details: list[Json] = []
        self._call_extras: dict[int, Json] = {}

    @property
    def is_finished(self) -> bool:
        return self._finish_reason is not None

    def add(self, event: Json) -> None:
        if usage := event.get("usage"):
            self._ending["usage"] = usage
        if not (choices := event.get("choices")):
            return
        if finish_reason := choices[0].get("finish_reason"):
            self._finish_reason = finish_reason
            self._ending |= {key: event[key] for key in _ENVELOPE if key in event}
        if not (delta := choices[0].get("delta")):
            return
        if text := delta.get("content"):
            self._text.append(text)
        if len(delta) > 1 or not text:
            self._add_rest(delta)

    def take(self, *, last: bool = False) -> Json | None:
        tagged, text = self._think_tags.split("".join(self._text), last=last)
        if tagged:
            self._reasoning_field = self._reasoning_field or THINK_TAGS
        reasoning, calls = "".join(self._reasoning) + tagged, list(self._calls.values())
        self._text, self._reasoning, self._calls = [], [], {}
        if not (text or reasoning or calls or last):
            return None
        delta: Json = {"role": "assistant", "content": text, "tool_calls": calls}
        kept: Json = {"reasoning_content": reasoning} if reasoning else {}
        if not last:
            return {"choices": [{"delta": delta}], KEPT: kept}
        if replay := self._replay():
            kept["replay"] = replay
        choice = {"delta": delta | {"refusal": self._refusal}, "finish_reason": self._finish_reason}
        return {"choices": [choice], KEPT: kept, **self._ending}

    def _replay(self) -> Json:
        """What the provider expects to get back with this message."""
        parts = {
            "reasoning_field": self._reasoning_field,
            "reasoning_details": self._reasoning_details,
            "call_extras": {self._call_ids[slot] or "": extra for slot, extra in self._call_extras.items()},
        }
        return {key: part for key, part in parts.items() if part}

    def _add_rest(self, delta: Json) -> None:
        details = delta.get("reasoning_details") or []
        for detail in details:
            self._add_reasoning_detail(detail)
        if field := next((name for name in _REASONING_FIELDS if delta.get(name)), None):
            self._reasoning_field = field
            self._reasoning.append(delta[field])
        else:
            self._reasoning += [detail["text"] for detail in details if detail.get("text")]
        for call in delta.get("tool_calls") or ():
            self._add_call(call)
        self._refusal += delta.get("refusal") or ""

    def _add_reasoning_detail(self, detail: Json) -> None:
        previous = self._reasoning_details[-1] if self._reasoning_details else None
        if (
            previous is None
            or "data" in detail
            or any(previous.get(k) != detail.get(k) for k in ("type", "index"))
        ):
            self._reasoning_details.append(dict(detail))
            return
        for key, value in detail.items():
            if value and key in ("text", "summary"):
                previous[key] = (previous.get(key) or "") + value
            elif value:
                previous[key] = value

    def _add_call(self, delta: Json) -> None:
        # Some providers give every call the same index, or none, so a new id starts a new call too.
        index, call_id, function = delta.get("index"), delta.get("id") or None, delta.get("function") or {}
        slot = self._slots.get(index)
        if slot is None or (call_id and self._call_ids[slot] not in (None, call_id)):
            slot = self._slots[index] = len(self._call_ids)
            self._call_ids[slot] = None
        call = self._calls.setdefault(slot, {"index": slot, "id": None, "function": {"arguments": ""}})
        repeated = call_id is not None and self._call_ids[slot] == call_id
        if call_id and not repeated:
            call["id"] = self._call_ids[slot] = call_id
        if function.get("name") and not repeated:
            call["function"]["name"] = call["function"].get("name", "") + function["name"]
        call["function"]["arguments"] += function.get("arguments") or ""
        if extra := delta.get("extra_content"):
            self._call_extras[slot] = extra
