"""Attachments that have been uploaded, but not yet sent with a message.

They lie beside the thread's folders, where the agent cannot see them, in the same layout as uploads so that
`Uploads` stores and converts them. Each has a name that no other attachment of the thread has ever had, so a
message's file is never replaced by a later one. An empty file in `names` reserves it, also among nodes.
All of these functions block.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sika.errors import ConflictError, InvalidInputError
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.uploads import CONVERTED, free_name, stored_names

_KEPT_SECONDS = 7 * 24 * 3600
_COPIES = CONVERTED.parts[-1]


def drafts_of(files: ThreadFiles) -> ThreadFiles:
    """Return the folders that hold a thread's drafts as their uploads."""
    return ThreadFiles(files.owner_id, files.thread_id, files.user_data.parent / "drafts", files.skills)


def reserve_name(files: ThreadFiles, wanted: str) -> str:
    """Reserve `wanted`, or a numbered form of it if that is taken."""
    files.create()
    _reservations(files).mkdir(parents=True, exist_ok=True)
    taken = {entry.name for entry in files.entries(paths.parse(paths.UPLOADS))}
    while True:
        (name,) = stored_names([free_name(wanted, taken)])
        try:
            _child(_reservations(files), name).touch(exist_ok=False)
        except FileExistsError:
            taken.add(name)
        else:
            return name


def release_name(files: ThreadFiles, name: str) -> None:
    _child(_reservations(files), name).unlink(missing_ok=True)


def is_abandoned(modified: float) -> bool:
    return time.time() - modified > _KEPT_SECONDS


def named_in(graph_input: Any) -> Iterator[str]:
    """Find the files that an input's messages list in `additional_kwargs.files` with `draft: true`."""
    messages = graph_input.get("messages") if isinstance(graph_input, dict) else None
    for message in messages if isinstance(messages, list) else [messages]:
        extra = message.get("additional_kwargs") if isinstance(message, dict) else None
        attached = extra.get("files") if isinstance(extra, dict) else None
        for file in attached if isinstance(attached, list) else ():
            if isinstance(file, dict) and file.get("draft") is True:
                yield str(file.get("filename"))


def unsent(files: ThreadFiles, names: Iterable[str]) -> list[str]:
    """Return the names that are still drafts, and raise if one cannot be sent.

    The others were sent before: a message comes again when it is edited or its answer is regenerated.
    """
    found = []
    for name in dict.fromkeys(names):
        if stored_names([name]) != [name] or not _child(_reservations(files), name).exists():
            problem = f"the attachment {name!r} is no longer there; attach it again"
            raise InvalidInputError("files", problem).coded("attachment_gone", name=name)
        if _child(drafts_of(files).host_folder(paths.UPLOADS), name).exists():
            if os.path.lexists(_child(files.host_folder(paths.UPLOADS), name)):
                raise ConflictError(
                    f"Another file called {name!r} was uploaded meanwhile. Attach yours again."
                ).coded("attachment_name_taken", name=name)
            found.append(name)
    return found


def send(files: ThreadFiles, names: Iterable[str]) -> None:
    """Move drafts into the uploads, each with its Markdown copy if that is ready."""
    source, target = drafts_of(files).host_folder(paths.UPLOADS), files.host_folder(paths.UPLOADS)
    for name in names:
        if _child(source / _COPIES, f"{name}.md").exists():
            (target / _COPIES).mkdir(exist_ok=True)
        for folder, file in ((_COPIES, f"{name}.md"), ("", name)):
            with suppress(FileNotFoundError):
                _child(source / folder, file).replace(_child(target / folder, file))
        _child(source / _COPIES, f"{name}.failed").unlink(missing_ok=True)


def _reservations(files: ThreadFiles) -> Path:
    return drafts_of(files).user_data / "names"


def _child(folder: Path, name: str) -> Path:
    # Names are UTF-8 on disk, whatever the server's locale.
    return folder / os.fsdecode(name.encode())
