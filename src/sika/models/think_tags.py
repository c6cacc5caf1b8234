"""Some models put their reasoning at the start of the answer, between think tags."""

from typing import Literal

OPEN, CLOSE = "<think>", "</think>"


class ThinkTagSplitter:
    """Separates the two as text arrives, wherever the pieces happen to be cut."""

    def __init__(self) -> None:
        self._stage: Literal["start", "thinking", "after", "answer"] = "start"
        self._held = ""

    def split(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """Returns reasoning and answer. Text that may be half a tag is held for the next call."""
        text, self._held, reasoning = self._held + text, "", ""
        if self._stage == "start":
            opening = text.lstrip()
            if opening.startswith(OPEN):
                self._stage, text = "thinking", opening.removeprefix(OPEN)
            elif OPEN.startswith(opening) and not last:
                self._held, text = text, ""
            else:
                self._stage = "answer"
        if self._stage == "thinking":
            reasoning, closed, text = text.partition(CLOSE)
            if closed:
                self._stage = "after"
            elif not last and (cut := reasoning.rfind("<")) >= 0 and CLOSE.startswith(reasoning[cut:]):
                reasoning, self._held = reasoning[:cut], reasoning[cut:]
        if self._stage == "after" and (text := text.lstrip()):
            self._stage = "answer"
        return reasoning, text
