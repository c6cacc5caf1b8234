"""A thread's uploads, and their Markdown copies.

The files are the only record. A document is being converted until its copy, or a note of why it has none,
appears in `.converted`, so a conversion that a restart cut short simply begins again.
"""

import asyncio
import itertools
import os
import posixpath
import shutil
from collections.abc import Container, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from sika.config.live import LiveConfig
from sika.documents.converter import DOCUMENT_EXTENSIONS, ConversionError, Converter
from sika.errors import DiskFullError, InvalidInputError, NotFoundError
from sika.storage.space import require_space
from sika.workspace import paths, scratch
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.quota import DiskQuota

_MAX_NAME_BYTES = 240

_UPLOADS = paths.parse(paths.UPLOADS)
CONVERTED = _UPLOADS / ".converted"

Conversion = Literal["pending", "done", "failed"]


@dataclass(frozen=True)
class Upload:
    """An uploaded file. `conversion` is None if it gets no Markdown copy; `problem` says why one failed."""

    name: str
    size: int
    modified: float
    conversion: Conversion | None
    problem: ConversionError | None = None

    @property
    def path(self) -> VirtualPath:
        return _UPLOADS / self.name

    @property
    def extension(self) -> str:
        return self.path.extension

    @property
    def markdown(self) -> VirtualPath | None:
        return markdown_of(self.name) if self.conversion in ("pending", "done") else None


def stored_names(given: Sequence[str]) -> list[str]:
    """Return the name to store each file of a request under: without folders, and numbered if repeated."""
    names: list[str] = []
    for original in given:
        name = original.replace("\\", "/").rpartition("/")[2]
        reserved = name in ("", ".", "..", CONVERTED.parts[-1]) or name.startswith(scratch.PREFIX)
        if reserved or any(character < " " for character in name):
            problem = f"{original!r} cannot be used as a file name"
            raise InvalidInputError("files", problem).coded("file_name_invalid")
        name = free_name(name, names)
        # With its number, since a stored name has to pass again when the file is deleted.
        if len(name.encode()) > _MAX_NAME_BYTES:
            problem = f"a file name may have at most {_MAX_NAME_BYTES} bytes: {name!r}"
            raise InvalidInputError("files", problem).coded("file_name_too_long")
        names.append(name)
    return names


def free_name(name: str, taken: Container[str]) -> str:
    """Return `name`, or if it is taken, the first free one of `a (2).txt`, `a (3).txt` and so on."""
    stem, extension = posixpath.splitext(name)
    numbered = (f"{stem} ({number}){extension}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)


class Uploads:
    """Stores, lists and deletes uploads, and converts documents in the background."""

    def __init__(self, config: LiveConfig, converter: Converter) -> None:
        self.quota = DiskQuota(config)
        self._config = config
        self._converter = converter
        self._converting: dict[tuple[Path, str], asyncio.Task[None]] = {}

    async def save(self, files: ThreadFiles, name: str, content: BinaryIO) -> None:
        def store() -> None:
            files.create()
            with files.atomic_writer(_UPLOADS / name) as stored:
                shutil.copyfileobj(content, stored)
                _remove_copies(files, name)

        await asyncio.to_thread(store)
        # A conversion of the file that this one replaced may still be under way.
        await self._stop_converting(files, name)
        await asyncio.to_thread(_remove_copies, files, name)

    async def require_room(self, owner_id: str, received: Sequence[tuple[str, BinaryIO]]) -> None:
        """Raises if `save_all` would, for a caller that has something else to store before it."""
        await self.quota.require_room(owner_id, await asyncio.to_thread(_size_of, received))

    async def save_all(
        self,
        files: ThreadFiles,
        names: Sequence[str],
        received: Sequence[tuple[str, BinaryIO]],
        *,
        converted: bool,
    ) -> list[tuple[Upload, str]]:
        """Store files under `names`, and return each with the name that it was sent under."""
        size = await asyncio.to_thread(_size_of, received)
        async with self.quota.room_for(files.owner_id, size):
            await asyncio.to_thread(require_space, files.user_data, size)
            for name, (_, content) in zip(names, received, strict=True):
                await self.save(files, name, content)
        stored = {upload.name: upload for upload in await self.of(files, converted=converted)}
        return [
            (stored[name], sent) for name, (sent, _) in zip(names, received, strict=True) if name in stored
        ]

    async def delete(self, files: ThreadFiles, name: str) -> None:
        if stored_names([name]) != [name]:
            raise NotFoundError("File", name)
        await asyncio.to_thread(files.remove, _UPLOADS / name)
        await self._stop_converting(files, name)
        await asyncio.to_thread(_remove_copies, files, name)

    async def of(self, files: ThreadFiles, *, converted: bool = False) -> list[Upload]:
        """List a thread's uploads, and start the conversions that are due. With `converted`, await them."""
        uploads = await asyncio.to_thread(self._list, files)
        tasks = [self._conversion_task(files, upload) for upload in uploads if upload.conversion == "pending"]
        if not (tasks and converted):
            return uploads
        await asyncio.wait(tasks)
        return await asyncio.to_thread(self._list, files)

    async def close(self) -> None:
        for task in self._converting.values():
            task.cancel()
        await asyncio.gather(*self._converting.values(), return_exceptions=True)

    def _list(self, files: ThreadFiles) -> list[Upload]:
        entries: list[FileInfo] = []
        results: set[VirtualPath] = set()
        with suppress(NotFoundError):
            entries = files.entries(_UPLOADS)
            results = {entry.path for entry in files.entries(CONVERTED)}
        converts = self._config.settings.middleware.uploads.auto_convert_documents
        uploads = []
        for entry in filter(lambda entry: entry.is_file, entries):
            conversion: Conversion | None = None
            problem = None
            if markdown_of(entry.name) in results:
                conversion = "done"
            elif _failure_note_of(entry.name) in results:
                note = files.read(_failure_note_of(entry.name), 4096).decode()
                conversion, problem = "failed", ConversionError.from_note(note)
            elif converts and entry.path.extension in DOCUMENT_EXTENSIONS:
                conversion = "pending"
            uploads.append(
                Upload(entry.name, entry.status.st_size, entry.status.st_mtime, conversion, problem)
            )
        return uploads

    def _conversion_task(self, files: ThreadFiles, upload: Upload) -> asyncio.Task[None]:
        key = (files.user_data, upload.name)
        if key not in self._converting:
            self._converting[key] = asyncio.create_task(self._convert(files, upload), context=Context())
            self._converting[key].add_done_callback(lambda _: self._converting.pop(key))
        return self._converting[key]

    async def _stop_converting(self, files: ThreadFiles, name: str) -> None:
        if task := self._converting.get((files.user_data, name)):
            task.cancel()
            await asyncio.wait([task])

    async def _convert(self, files: ThreadFiles, upload: Upload) -> None:
        # The file, or its whole thread, may be deleted at any point. On a full disk it stays pending.
        with suppress(NotFoundError, DiskFullError):
            while not await self._convert_once(files, upload):
                pass

    async def _convert_once(self, files: ThreadFiles, upload: Upload) -> bool:
        """Convert the file and store the result. Return False if the file was replaced meanwhile.

        Another node that replaces it cannot stop this conversion.
        """
        limits = self._config.settings.middleware.uploads
        async with self._converter.slot(files.owner_id):
            version = await asyncio.to_thread(_version_of, files, upload.name)
            try:
                data = await asyncio.to_thread(files.read, upload.path, limits.max_file_size)
                result = await self._converter.to_markdown(data, upload.extension, limits)
                path = markdown_of(upload.name)
            except (ConversionError, InvalidInputError) as error:
                path = _failure_note_of(upload.name)
                result = ConversionError(str(error), error.code).note.encode()

        def store_result() -> bool:
            if _version_of(files, upload.name) != version:
                return False
            files.write(path, result)
            if not (is_current := _version_of(files, upload.name) == version):
                _remove_copies(files, upload.name)
            return is_current

        writing = asyncio.ensure_future(asyncio.to_thread(store_result))
        try:
            return await asyncio.shield(writing)
        finally:
            # Whoever cancels goes on to remove the result, so it must not appear after that.
            await asyncio.wait([writing])


def _size_of(received: Sequence[tuple[str, BinaryIO]]) -> int:
    size = 0
    for _, content in received:
        start = content.tell()
        size += content.seek(0, os.SEEK_END) - start
        content.seek(start)
    return size


def _version_of(files: ThreadFiles, name: str) -> tuple[int, int, int] | None:
    found = next((entry.status for entry in files.entries(_UPLOADS) if entry.name == name), None)
    return (found.st_ino, found.st_size, found.st_mtime_ns) if found else None


def markdown_of(name: str) -> VirtualPath:
    """Return the path of an upload's Markdown copy, whether or not it exists."""
    return CONVERTED / f"{name}.md"


def original_of(path: VirtualPath) -> VirtualPath:
    """Return the upload that `path` is the Markdown copy of, or else `path`."""
    is_copy = path.parent == CONVERTED and path.parts[-1].endswith(".md")
    return _UPLOADS / path.parts[-1].removesuffix(".md") if is_copy else path


def _failure_note_of(name: str) -> VirtualPath:
    return CONVERTED / f"{name}.failed"


def _remove_copies(files: ThreadFiles, name: str) -> None:
    for path in (markdown_of(name), _failure_note_of(name)):
        with suppress(NotFoundError):
            files.remove(path)
