"""How a backup or a restore tells of its progress."""

import io
import os
from typing import IO, Protocol


class Report(Protocol):
    def progress(self, stage: str, done: int, total: int | None = None) -> None:
        """In bytes."""

    def remark(self, text: str) -> None: ...


class Reported(io.RawIOBase):
    """A file or a pipe that reports how much of it has been read."""

    def __init__(self, source: IO[bytes], stage: str, report: Report) -> None:
        self._source = source
        self._stage = stage
        self._report = report
        self._done, self._total = 0, os.fstat(source.fileno()).st_size or None

    def read(self, size: int = -1) -> bytes:
        piece = self._source.read(size)
        self._done += len(piece)
        self._report.progress(self._stage, self._done, self._total)
        return piece
