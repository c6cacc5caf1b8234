"""Reads uploaded files, and stops reading as soon as a limit is passed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from sika.api.routing import limited_body
from sika.config.middleware import UploadSettings
from sika.errors import InvalidInputError, TooLargeError

# Room for each part's headers and boundary.
_PART_OVERHEAD = 4096


class _LimitedParser(MultiPartParser):
    def __init__(self, request: Request, limits: UploadSettings) -> None:
        body_limit = limits.max_total_size + _PART_OVERHEAD * (limits.max_files + 1)
        super().__init__(
            request.headers, limited_body(request, body_limit, "uploads.max_total_size"), max_fields=10
        )
        self._limits = limits
        self._parts = self._part_size = self._total_size = 0
        self.complete = False

    def on_part_begin(self) -> None:
        super().on_part_begin()
        self._parts, self._part_size = self._parts + 1, 0
        if self._parts > self._limits.max_files:
            raise TooLargeError(f"files: at most {self._limits.max_files} in one request (uploads.max_files)")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._part_size += end - start
        self._total_size += end - start
        if self._part_size > self._limits.max_file_size:
            name = getattr(self._current_part.file, "filename", "")
            raise TooLargeError(
                f"files: {name!r} is larger than {self._limits.max_file_size} bytes (uploads.max_file_size)"
            )
        if self._total_size > self._limits.max_total_size:
            raise TooLargeError(
                f"files: together larger than {self._limits.max_total_size} bytes (uploads.max_total_size)"
            )
        super().on_part_data(data, start, end)

    def on_end(self) -> None:
        self.complete = True


@asynccontextmanager
async def uploaded_files(request: Request, limits: UploadSettings) -> AsyncIterator[list[UploadFile]]:
    """The parts named `files`, held in temporary files until the block ends."""
    expected = "send multipart/form-data, with each file in a part named `files`"
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInputError("files", expected)
    parser = _LimitedParser(request, limits)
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
