"""Finds the scratch files that ended processes have left anywhere in a home. Everything here blocks.

Walking every thread's files takes long. So each process that writes them leaves a locked file in `writers`,
and a sweep walks only when it finds one of those unlocked.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sika.config.section import MIB
from sika.workspace import scratch
from sika.workspace.paths import MAX_DEPTH

WRITERS = "writers"
_NEARLY_FULL_BYTES = 16 * MIB
# A virtual path begins a few folders below those that are searched.
_SEARCHED_DEPTH = MAX_DEPTH + 8


@contextmanager
def writing_to(home: Path) -> Iterator[None]:
    """Have the home swept once the block is over, however it ends.

    That goes for a clean stop too, which does not wait for an upload that is being stored.
    """
    with suppress(FileExistsError):
        (home / WRITERS).mkdir()
        _ask_for_sweep(home)  # An earlier release may have used this home.
    with scratch.new_file(home / WRITERS):
        try:
            yield
        finally:
            with suppress(OSError):
                _ask_for_sweep(home)


def sweep(home: Path) -> None:
    """Remove what was abandoned at the top of the home and, if a writer has ended, everywhere in it."""
    scratch.sweep(home)
    if ended := [path for path in home.glob(f"{WRITERS}/{scratch.PREFIX}*") if scratch.is_abandoned(path)]:
        # Each by itself, since an operator may have linked any of these to another disk.
        for folder in [*home.glob("skills"), *home.glob("users/*/*")]:
            sweep_tree(folder)
        for path in ended:
            path.unlink(missing_ok=True)


def sweep_if_full(home: Path) -> None:
    """Sweep before a start, which what a killed server left could prevent."""
    if shutil.disk_usage(home).free < _NEARLY_FULL_BYTES:
        sweep(home)


def sweep_tree(folder: Path) -> None:
    """Remove what was abandoned at any depth. `find` follows no link inside, and leaves the GIL alone."""
    wanted = ("-maxdepth", str(_SEARCHED_DEPTH), "-name", f"{scratch.PREFIX}*", "-prune", "-print0")
    found = subprocess.run(["find", "-H", folder, *wanted], capture_output=True, check=False).stdout
    for path in filter(None, found.split(b"\0")):
        scratch.remove_if_abandoned(Path(os.fsdecode(path)))


def _ask_for_sweep(home: Path) -> None:
    (home / WRITERS / scratch.new_name()).touch()
