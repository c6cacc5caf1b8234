"""A cheap test of whether some files need to be read again."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

# File clocks are coarse. Until a file is this old, a second save could leave it with the same stamp.
_SETTLED_SECONDS = 2

_Stamp = tuple[float, int, int]


class FileWatch:
    """Notices changes to files by polling their change time, size and inode."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = [str(path) for path in paths]
        self._settled: list[_Stamp | None] | None = None

    def may_have_changed(self) -> bool:
        """Whether a file may have changed since the last call. It errs towards true."""
        stamps = [_stamp(path) for path in self._paths]
        if stamps == self._settled:
            return False
        recent = time.time() - _SETTLED_SECONDS
        self._settled = None if any(stamp and stamp[0] > recent for stamp in stamps) else stamps
        return True


def _stamp(path: str) -> _Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_ctime, status.st_size, status.st_ino
