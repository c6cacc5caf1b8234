"""Gives the text or the pages of a document wherever it lies, converting it on first use."""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from sika.config.live import LiveConfig
from sika.config.middleware import UploadSettings
from sika.documents import ocr, pages, text
from sika.documents.converter import DOCUMENT_EXTENSIONS, IMAGE_EXTENSIONS, ConversionError, Converter
from sika.errors import NotFoundError
from sika.workspace import paths, scratch
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import Uploads, markdown_of

_Conversion = Callable[[bytes], Awaitable[bytes]]
_WITH_FORMULAS = (".xlsx", ".xlsm")
# The start of a cell, in Markdown or in JSON, that shows a formula in place of a result.
_FORMULA = re.compile(r'(^|\| |")=', re.MULTILINE)


def is_document(path: VirtualPath) -> bool:
    return path.extension in DOCUMENT_EXTENSIONS


def is_image(path: VirtualPath) -> bool:
    return path.extension in IMAGE_EXTENSIONS


class Office(Protocol):
    """LibreOffice, which the sandbox may have."""

    @property
    def has_office(self) -> bool: ...

    async def to_pdf(self, data: bytes, extension: str, limits: UploadSettings) -> bytes: ...

    async def recalculated(self, workbook: bytes, limits: UploadSettings) -> bytes: ...


class Documents:
    """Reads documents as Markdown, sheets or pages. One that cannot be read raises `ConversionError`.

    An upload's own copy is used where there is one. Other results, failures too, are cached beside the
    thread's folders, where no command can reach them, until the file or the limits change.
    """

    def __init__(self, config: LiveConfig, converter: Converter, uploads: Uploads, office: Office) -> None:
        self._config = config
        self._converter = converter
        self._uploads = uploads
        self._office = office
        self._converting: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    @property
    def _limits(self) -> UploadSettings:
        return self._config.settings.middleware.uploads

    async def markdown(self, files: ThreadFiles, path: VirtualPath, page: int | None = None) -> str:
        """Return the whole document. With `page`, that page has its mark, and is read even as a scan."""
        files, path = files.resolve(path)
        content = await self._copy_of_upload(files, path)
        # The copies that version 0.1.0 made have no marks.
        if not content or (page and "<!-- page " not in content) or self._can_calculate(path, content):
            content = await self._markdown(files, path, None)
        if page is None or path.extension != ".pdf" or page not in pages.unread(lines := text.lines(content)):
            return content
        scan = text.lines(await self._markdown(files, path, page))
        place = pages.line_ranges(lines)[page]
        lines[place.start : place.stop] = [*scan[pages.line_ranges(scan)[page].start :], ""]
        return "\n".join(lines)

    async def sheets(self, files: ThreadFiles, path: VirtualPath) -> bytes:
        """Return the top left part of each of a workbook's sheets, as JSON."""
        convert = partial(self._converter.to_sheets, extension=path.extension, limits=self._limits)
        return await self._cached(files, path, "sheets", partial(self._with_results, path, convert))

    def has_pages(self, path: VirtualPath) -> bool:
        """Say whether a file's pages can be drawn here."""
        return path.extension == ".pdf" or (
            is_document(path) and path.extension != ".epub" and self._office.has_office
        )

    async def page_count(self, files: ThreadFiles, path: VirtualPath) -> int:
        async with self._as_pdf(files, path) as pdf:
            return await self._converter.count_pages(pdf, self._limits)

    async def page_image(self, files: ThreadFiles, path: VirtualPath, page: int) -> bytes:
        """Draw a page as a PNG."""
        async with self._as_pdf(files, path) as pdf:
            return await self._converter.to_image(pdf, page, self._limits)

    @asynccontextmanager
    async def _as_pdf(self, files: ThreadFiles, path: VirtualPath) -> AsyncIterator[bytes]:
        """Give a document as a PDF, and hold one of the converter's slots."""
        if not self.has_pages(path):
            raise ConversionError("that takes LibreOffice, and the sandbox has none")

        async def convert(data: bytes) -> bytes:
            if path.extension in _WITH_FORMULAS:
                data = await self._office.recalculated(data, self._limits)
            return await self._office.to_pdf(data, path.extension, self._limits)

        pdf = None if path.extension == ".pdf" else await self._cached(files, path, "pdf", convert)
        async with self._converter.slot(files.owner_id):
            yield pdf or await asyncio.to_thread(files.read, path, self._limits.max_file_size)

    async def _copy_of_upload(self, files: ThreadFiles, path: VirtualPath) -> str | None:
        if str(path.parent) == paths.UPLOADS:
            # Listing a large project takes long, and waits for all of its conversions.
            with suppress(NotFoundError):
                return (await asyncio.to_thread(_read_whole, files, markdown_of(path.parts[-1]))).decode()
            for upload in await self._uploads.of(files, converted=True):
                if upload.path == path and upload.markdown:
                    with suppress(NotFoundError):
                        return (await asyncio.to_thread(_read_whole, files, upload.markdown)).decode()
        return None

    async def _markdown(self, files: ThreadFiles, path: VirtualPath, page: int | None) -> str:
        convert = partial(
            self._converter.to_markdown, extension=path.extension, limits=self._limits, page=page
        )
        name = f"{page or 0}.md"
        return (await self._cached(files, path, name, partial(self._with_results, path, convert))).decode()

    def _can_calculate(self, path: VirtualPath, converted: str) -> bool:
        return (
            path.extension in _WITH_FORMULAS and self._office.has_office and bool(_FORMULA.search(converted))
        )

    async def _with_results(self, path: VirtualPath, convert: _Conversion, data: bytes) -> bytes:
        """Convert a file. If that shows formulas with no result yet, calculate them and convert again."""
        if self._can_calculate(path, (converted := await convert(data)).decode()):
            with suppress(ConversionError):
                return await convert(await self._office.recalculated(data, self._limits))
        return converted

    async def _cached(self, files: ThreadFiles, path: VirtualPath, name: str, convert: _Conversion) -> bytes:
        limits, (files, path) = self._limits, files.resolve(path)
        conditions = (limits.convert_timeout_seconds, limits.convert_memory_bytes, limits.max_file_size)
        entry = await asyncio.to_thread(_CacheEntry, files, path, name, (conditions, self._office.has_office))
        # Parallel calls for several pages wait for one conversion.
        async with self._converting.setdefault(entry.path, asyncio.Lock()):
            if (result := await asyncio.to_thread(entry.load)) is not None:
                return result
            async with self._converter.slot(files.owner_id):
                data = await asyncio.to_thread(files.read, path, limits.max_file_size)
                try:
                    result = await convert(data)
                except ConversionError as error:
                    await asyncio.to_thread(entry.save, error.note.encode(), has_failed=True)
                    raise
            await asyncio.to_thread(entry.save, result)
        return result


class _CacheEntry:
    """One cached result for one version of a file. Making, loading and saving one all block."""

    def __init__(self, files: ThreadFiles, path: VirtualPath, name: str, conditions: object) -> None:
        with files.open(path) as file:
            status = os.fstat(file.fileno())
        self._file_key = _digest(str(path))
        version = (status.st_ino, status.st_size, status.st_ctime_ns, ocr.is_installed(), conditions)
        self._version_key = f"{self._file_key}-{_digest(version)}"
        self.path = files.user_data.parent / "documents" / f"{self._version_key}-{name}"
        self._failure = self.path.with_name(f"{self.path.name}.failed")

    def load(self) -> bytes | None:
        with suppress(FileNotFoundError):
            raise ConversionError.from_note(self._failure.read_bytes().decode())
        with suppress(FileNotFoundError):
            return self.path.read_bytes()
        return None

    def save(self, content: bytes, *, has_failed: bool = False) -> None:
        """Store a result in place of those for older versions. A full disk or a deleted thread is fine."""
        with suppress(OSError):
            self.path.parent.mkdir(exist_ok=True)
            for other in self.path.parent.glob(f"{self._file_key}-*"):
                if not other.name.startswith(self._version_key):
                    other.unlink(missing_ok=True)
            scratch.write(self._failure if has_failed else self.path, content)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _read_whole(files: ThreadFiles, path: VirtualPath) -> bytes:
    with files.open(path) as file:
        return file.read()
