"""Makes what a model, a tool or a server wrote safe to print."""

import json
import re
from typing import Any

# Control characters but tab and newline, those that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTROL_PICTURES = 0x2400


def printable(text: str) -> str:
    """Puts a visible sign in place of each character that a terminal would obey, so nothing is hidden."""
    return _UNSAFE.sub(
        lambda found: chr(_CONTROL_PICTURES + ord(found[0])) if found[0] < " " else "\ufffd",
        text.replace("\r\n", "\n"),
    )


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def as_text(value: Any, indent: int | None = None) -> str:
    """Gives a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def encodable(text: str) -> str:
    """Replaces the bytes of a terminal or an argument that were not valid text. JSON cannot carry them."""
    return text.encode(errors="replace").decode()
