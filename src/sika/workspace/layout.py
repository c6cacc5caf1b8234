"""Where a thread's files lie in the home folder."""

import shutil
from pathlib import Path


def thread_folder(home: Path, owner_id: str, thread_id: str) -> Path:
    return home / "users" / owner_id / "threads" / thread_id


def remove_thread_files(home: Path, owner_id: str, thread_id: str) -> None:
    folder = thread_folder(home, owner_id, thread_id)
    if folder.exists():
        shutil.rmtree(folder)
