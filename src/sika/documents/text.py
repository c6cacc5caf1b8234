"""Turns a file's bytes into text."""

import chardet

# Rare encodings that also fit a short file would otherwise win now and then.
_COMMON_ENCODINGS = [
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32",
    "gb18030", "big5", "cp932", "euc-jp", "cp949", "cp874", "koi8-r", "mac-roman",
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257",
]  # fmt: skip


def encoding_of(data: bytes) -> str:
    guess = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_COMMON_ENCODINGS)
    # Read as UTF-16, a file with one stray NUL would turn into nonsense without a word.
    has_stray_nul = 0 < data.count(0) < len(data) / 25 and guess["encoding"] in ("utf-16-le", "utf-16-be")
    return "utf-8" if has_stray_nul else guess["encoding"] or "utf-8"


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), errors="replace")


def lines(content: str) -> list[str]:
    """Split at line breaks only. `str.splitlines` would also split at a form feed."""
    return content.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
