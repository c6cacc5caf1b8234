"""The copies of a thread's files that its links hold. Everything here blocks.

Each link has a folder beside the thread's own, where no command can reach it. It has the layout of a thread's
folder, so that files are served and previewed from it in the same way.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path
from posixpath import join
from typing import BinaryIO
from urllib.parse import unquote

from sika.config.section import MIB
from sika.documents import text
from sika.errors import DiskFullError, InvalidInputError, NotFoundError, means_disk_full
from sika.storage.records import SharedMessage
from sika.storage.space import require_space
from sika.workspace import images, paths, scratch
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.quota import RoomCheck
from sika.workspace.workspaces import SHARES

_Period = tuple[datetime, datetime]

_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg", ".bmp")
_MAX_SEARCHED_BYTES = 8 * MIB


def files_of(thread: ThreadFiles, share_id: str) -> ThreadFiles:
    user_data = _folder(thread) / share_id / thread.user_data.name
    return ThreadFiles(thread.owner_id, thread.thread_id, user_data, thread.skills)


def remove(thread: ThreadFiles, share_id: str) -> None:
    shutil.rmtree(_folder(thread) / share_id, ignore_errors=True)


def stored_ids(thread: ThreadFiles) -> set[str]:
    """Return the ids that have a folder. A crash may have left one without a link."""
    return {folder.name for folder in _folder(thread).glob("[!.]*")}


def snapshot(
    thread: ThreadFiles,
    share_id: str,
    messages: Sequence[SharedMessage],
    require_room: RoomCheck,
    other_branches: Sequence[_Period],
) -> list[str]:
    """Make a link's folder with `copy_shown`. It appears whole or not at all."""
    if not thread.user_data.parent.exists():
        return []
    _folder(thread).mkdir(exist_ok=True)
    with scratch.new_folder(_folder(thread)) as draft:
        target = replace(files_of(thread, share_id), user_data=draft / share_id / thread.user_data.name)
        if copied := copy_shown(thread, target, messages, require_room, other_branches):
            (draft / share_id).rename(_folder(thread) / share_id)
    return copied


def copy_all(source: ThreadFiles, target: ThreadFiles) -> None:
    """Give another thread the files of all of a thread's links."""
    if _folder(source).exists():
        shutil.copytree(_folder(source), _folder(target))


def copy_shown(
    source: ThreadFiles,
    target: ThreadFiles,
    messages: Sequence[SharedMessage],
    require_room: RoomCheck,
    other_branches: Sequence[_Period] = (),
) -> list[str]:
    """Copy the files that messages show, and return their paths. One that is gone is passed over.

    They are the pictures in replies, the presented files, and what a presented report or page embeds. A
    thread's branches all write to one folder, so a file that was last written while another ran is left out.
    """
    copier = _Copier(source, target, require_room, other_branches)
    try:
        for message in messages:
            if message.role == "assistant":
                for path in _embedded(_pictures_in(message.text), paths.OUTPUTS):
                    copier.copy_picture(message.id, path)
        presented = dict.fromkeys(paths.parse(path) for message in messages for path in message.files)
        embedded = (inner for path in presented for inner in _embedded_in(source, path))
        for path in presented | dict.fromkeys(embedded):
            copier.copy(path)
    except OSError as error:
        if means_disk_full(error):
            raise DiskFullError from None
        raise
    return sorted(copier.copied)


class _Copier:
    def __init__(
        self, source: ThreadFiles, target: ThreadFiles, require_room: RoomCheck, left_out: Sequence[_Period]
    ) -> None:
        self._source = source
        self._target = target
        self._require_room = require_room
        self._left_out = left_out
        self._bytes = 0
        self.copied: set[str] = set()

    def copy(self, path: VirtualPath) -> None:
        with suppress(InvalidInputError, NotFoundError), self._source.open(path) as file:
            written = os.fstat(file.fileno()).st_mtime
            if not any(start.timestamp() <= written <= end.timestamp() for start, end in self._left_out):
                self._store(path, file)

    def copy_picture(self, message_id: str, path: VirtualPath) -> None:
        """Copy a picture as that message showed it, which a later one of its name does not replace."""
        with suppress(InvalidInputError, NotFoundError):
            with images.open_for_message(self._source, message_id, path) as file:
                self._store(path, file)
            images.keep_for_message(self._target, message_id, path)

    def _store(self, path: VirtualPath, file: BinaryIO) -> None:
        self._bytes += (size := os.fstat(file.fileno()).st_size)
        self._require_room(self._bytes)
        require_space(self._target.user_data, size)
        self._target.create()
        with self._target.atomic_writer(path) as stored:
            shutil.copyfileobj(file, stored)
        self.copied.add(str(path))


def _folder(thread: ThreadFiles) -> Path:
    return thread.user_data.parent / SHARES


def _embedded_in(files: ThreadFiles, path: VirtualPath) -> Iterator[VirtualPath]:
    find = {".md": _pictures_in, ".markdown": _pictures_in, ".html": _loaded_by, ".htm": _loaded_by}
    if path.extension in find:
        with suppress(InvalidInputError, NotFoundError), files.open(path) as file:
            content = text.decode(file.read(_MAX_SEARCHED_BYTES))
            yield from _embedded(find[path.extension](content), str(path.parent))


def _embedded(addresses: Sequence[str], folder: str) -> Iterator[VirtualPath]:
    """Yield the files that addresses name, if the agent made them: never an upload or a project's file."""
    for address in addresses:
        local = re.sub(r"^(sandbox:|file://)|[?#].*", "", address)
        with suppress(InvalidInputError):
            path = paths.parse(join(folder, unquote(local)))
            is_hidden = any(part.startswith(".") for part in path.parts)
            folders = paths.WRITABLE if path.extension in _PICTURES else [paths.OUTPUTS]
            if ":" not in local and not is_hidden and any(map(path.is_inside, folders)):
                yield path


def _pictures_in(markdown: str) -> list[str]:
    if "![" not in markdown:
        return []
    from markdown_it import MarkdownIt

    parser = MarkdownIt(options_update={"html": False}).enable("table")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # It would drop `file://`.
    tokens = (token for block in parser.parse(markdown) for token in block.children or ())
    addresses = (str(token.attrs["src"]) for token in tokens if token.type == "image")
    return [address for address in addresses if address.lower().endswith(_PICTURES)]


def _loaded_by(page: str) -> list[str]:
    """Find the addresses of a page's pictures, scripts and style sheets, but not of its links."""
    addresses: list[str] = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if address := dict(attrs).get("href" if tag == "link" else "src"):
                addresses.append(address)

    with suppress(AssertionError):  # which is how older parsers refuse a malformed declaration
        Parser().feed(page)
    return addresses
