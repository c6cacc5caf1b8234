"""Repairs streamed text. JSON lets a character be split between two pieces, as `\\ud83d` and `\\ude00`."""


def repair_surrogates(text: str) -> str:
    """Joins surrogate pairs, and replaces a surrogate that stands alone, which cannot be stored."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class TextBuffer:
    """Gathers pieces, and hands out whole characters only."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self.add = self._pieces.append

    def take(self, *, last: bool = False) -> str:
        """Returns and clears the text. Half a character at its end is kept back, unless this is `last`."""
        text = "".join(self._pieces)
        self._pieces.clear()
        if not last and "\ud800" <= text[-1:] <= "\udbff":
            self._pieces.append(text[-1])
            text = text[:-1]
        return repair_surrogates(text)
