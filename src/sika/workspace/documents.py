"""Gives the text of a document or an image wherever it lies, converting it on first use."""

import asyncio
import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

from sika.config.live import LiveConfig
from sika.documents import ocr, pages, text
from sika.documents.converter import DOCUMENT_EXTENSIONS, IMAGE_EXTENSIONS, ConversionError, Converter
from sika.errors import NotFoundError
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import Uploads


def is_document(path: VirtualPath) -> bool:
    return path.extension in DOCUMENT_EXTENSIONS


def is_image(path: VirtualPath) -> bool:
    return path.extension in IMAGE_EXTENSIONS


class Documents:
    """Reads documents as Markdown. Each method raises `ConversionError` for one that cannot be read.

    An upload's own copy is used where there is one. Other results, failures too, are cached beside the
    thread's folders, where no command can reach them, until the file or the limits change.
    """

    def __init__(self, config: LiveConfig, converter: Converter, uploads: Uploads) -> None:
        self._config = config
        self._converter = converter
        self._uploads = uploads

    async def markdown(self, files: ThreadFiles, path: VirtualPath, page: int | None = None) -> str:
        """Return the whole document. With `page`, that page has its mark, and is read even as a scan."""
        content = await self._copy_of_upload(files, path)
        if page is None:
            return content or await self._converted(files, path, None)
        # The copies that version 0.1.0 made have no marks.
        if not (content and "<!-- page " in content):
            content = await self._converted(files, path, None)
        lines = text.lines(content)
        if path.extension != ".pdf" or page not in pages.unread(lines):
            return content
        scan = text.lines(await self._converted(files, path, page))
        place = pages.line_ranges(lines)[page]
        lines[place.start : place.stop] = [*scan[pages.line_ranges(scan)[page].start :], ""]
        return "\n".join(lines)

    async def page_image(self, files: ThreadFiles, path: VirtualPath, page: int) -> bytes:
        """Draw a page of a PDF as a PNG."""
        limits = self._config.settings.middleware.uploads
        async with self._converter.slot(files.owner_id):
            data = await asyncio.to_thread(files.read, path, limits.max_file_size)
            return await self._converter.to_image(data, page, limits)

    async def _copy_of_upload(self, files: ThreadFiles, path: VirtualPath) -> str | None:
        if path.is_inside(paths.UPLOADS):
            for upload in await self._uploads.of(files, converted=True):
                if upload.path == path and upload.markdown:
                    with suppress(NotFoundError):
                        return (await asyncio.to_thread(_read_whole, files, upload.markdown)).decode()
        return None

    async def _converted(self, files: ThreadFiles, path: VirtualPath, page: int | None) -> str:
        limits = self._config.settings.middleware.uploads
        conditions = (limits.convert_timeout_seconds, limits.convert_memory_bytes, limits.max_file_size)
        entry = await asyncio.to_thread(_CacheEntry, files, path, page, conditions)
        if (content := await asyncio.to_thread(entry.load)) is not None:
            return content
        async with self._converter.slot(files.owner_id):
            data = await asyncio.to_thread(files.read, path, limits.max_file_size)
            try:
                markdown = await self._converter.to_markdown(data, path.extension, limits, page)
            except ConversionError as error:
                await asyncio.to_thread(entry.save, ".failed", str(error).encode())
                raise
        await asyncio.to_thread(entry.save, ".md", markdown)
        return markdown.decode()


class _CacheEntry:
    """The cached result for one version of a file. Making, loading and saving one all block."""

    def __init__(self, files: ThreadFiles, path: VirtualPath, page: int | None, conditions: object) -> None:
        with files.open(path) as file:
            status = os.fstat(file.fileno())
        self._folder = files.user_data.parent / "documents"
        self._file_key = _digest(str(path))
        version = (status.st_ino, status.st_size, status.st_ctime_ns, ocr.is_installed(), conditions)
        self._version_key = f"{self._file_key}-{_digest(version)}"
        self._page = page or 0

    def load(self) -> str | None:
        with suppress(FileNotFoundError):
            raise ConversionError(self._path(".failed").read_bytes().decode())
        with suppress(FileNotFoundError):
            return self._path(".md").read_bytes().decode()
        return None

    def save(self, suffix: str, content: bytes) -> None:
        """Store a result in place of those for older versions. A full disk or a deleted thread is fine."""
        draft = self._folder / f"{self._file_key}-{uuid.uuid4().hex}"
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            for other in self._folder.glob(f"{self._file_key}-*"):
                if not other.name.startswith(self._version_key):
                    other.unlink(missing_ok=True)
            draft.write_bytes(content)
            draft.replace(self._path(suffix))

    def _path(self, suffix: str) -> Path:
        return self._folder / f"{self._version_key}-{self._page}{suffix}"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _read_whole(files: ThreadFiles, path: VirtualPath) -> bytes:
    with files.open(path) as file:
        return file.read()
