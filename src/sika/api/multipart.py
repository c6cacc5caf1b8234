"""Reads uploaded files, and stops reading as soon as a limit is passed."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from sika.api.routing import limited_body
from sika.config.middleware import UploadSettings
from sika.errors import InvalidInputError, TooLargeError

# Room for each part's headers and boundary.
_PART_OVERHEAD = 4096
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "properties": {"files": _FILES}, "required": ["files"]}

# For the OpenAPI document, since these routes read the body themselves.
MULTIPART_BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}


class _Limit(NamedTuple):
    most: int
    source: str


class _LimitedParser(MultiPartParser):
    def __init__(self, request: Request, files: _Limit, each: _Limit, total: _Limit) -> None:
        body_limit = total.most + _PART_OVERHEAD * (files.most + 1)
        super().__init__(request.headers, limited_body(request, body_limit, total.source), max_fields=10)
        self._files, self._each, self._total = files, each, total
        self._parts = self._part_size = self._total_size = 0
        self.complete = False

    def on_part_begin(self) -> None:
        super().on_part_begin()
        self._parts, self._part_size = self._parts + 1, 0
        if self._parts > self._files.most:
            raise TooLargeError(f"files: at most {self._files.most} in one request ({self._files.source})")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._part_size += end - start
        self._total_size += end - start
        if self._part_size > self._each.most:
            self.on_part_end()  # Only a part that has ended is among the items.
            name = getattr(self.items[-1][1], "filename", "")
            raise TooLargeError(
                f"files: {name!r} is larger than {self._each.most} bytes ({self._each.source})"
            ).coded("file_too_large", name=name, limit=self._each.most)
        if self._total_size > self._total.most:
            raise TooLargeError(
                f"files: together larger than {self._total.most} bytes ({self._total.source})"
            )
        super().on_part_data(data, start, end)

    def on_end(self) -> None:
        self.complete = True


def uploaded_files(request: Request, limits: UploadSettings) -> AbstractAsyncContextManager[list[UploadFile]]:
    return _parts(
        request,
        _Limit(limits.max_files, "uploads.max_files"),
        _Limit(limits.max_file_size, "uploads.max_file_size"),
        _Limit(limits.max_total_size, "uploads.max_total_size"),
    )


@asynccontextmanager
async def uploaded_file(request: Request, max_bytes: int, setting: str) -> AsyncIterator[UploadFile]:
    size = _Limit(max_bytes, setting)
    async with _parts(request, _Limit(1, "send them one by one"), size, size) as (file,):
        yield file


@asynccontextmanager
async def _parts(
    request: Request, count: _Limit, each: _Limit, total: _Limit
) -> AsyncIterator[list[UploadFile]]:
    """The parts named `files`, held in temporary files until the block ends."""
    expected = "send multipart/form-data, with each file in a part named `files`"
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInputError("files", expected)
    parser = _LimitedParser(request, count, each, total)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InvalidInputError("files", error.message) from None
    try:
        files = [part for part in form.getlist("files") if isinstance(part, UploadFile)]
        if not parser.complete:
            raise InvalidInputError("files", "the multipart body is cut off")
        if not files or len(files) != len(form.multi_items()):
            raise InvalidInputError("files", expected)
        yield files
    finally:
        await form.close()
