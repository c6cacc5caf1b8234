"""Converts documents in a separate process, where a bad file can harm nothing."""

import asyncio
import os
import signal
import sys
from contextlib import AbstractAsyncContextManager

from sika.concurrency import FairSlots
from sika.config.middleware import UploadSettings
from sika.documents.errors import ConversionError as ConversionError

DOCUMENT_EXTENSIONS = (
    ".pdf", ".doc", ".docx", ".ppt", ".pptx", ".xls", ".xlsx", ".xlsm",
    ".odt", ".ods", ".odp", ".rtf", ".epub",
)  # fmt: skip
IMAGE_EXTENSIONS = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")

_MAX_CONCURRENT = 3
# Libraries start an OS thread for each core, and each one's stack and heap count towards the memory limit.
_FEW_OS_THREADS = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1", "MALLOC_ARENA_MAX": "2"}


class Converter:
    """Runs conversions, and shares the machine among the users who ask for them."""

    def __init__(self) -> None:
        self._slots = FairSlots(_MAX_CONCURRENT)

    def slot(self, user_id: str) -> AbstractAsyncContextManager[None]:
        """Wait for this user's turn. Read the document inside the block, so that a queue takes no memory."""
        return self._slots.slot(user_id)

    async def to_markdown(
        self, data: bytes, extension: str, limits: UploadSettings, page: int | None = None
    ) -> bytes:
        """Convert a document, or an image by OCR. With `page`, a PDF gives only that page."""
        action = "ocr" if extension in IMAGE_EXTENSIONS else "markdown"
        markdown = await _run_child(action, data, extension, page, limits)
        if not markdown.strip():
            raise ConversionError("it holds no text", "document_empty")
        return markdown

    async def to_sheets(self, data: bytes, extension: str, limits: UploadSettings) -> bytes:
        """Give the start of each sheet of an Excel workbook, as the JSON of `worksheets.to_json`."""
        return await _run_child("sheets", data, extension, None, limits)

    async def count_pages(self, pdf: bytes, limits: UploadSettings) -> int:
        return int(await _run_child("count", pdf, ".pdf", None, limits))

    async def to_image(self, pdf: bytes, page: int, limits: UploadSettings) -> bytes:
        """Draw one page of a PDF as a PNG."""
        return await _run_child("draw", pdf, ".pdf", page, limits)


async def _run_child(
    action: str, data: bytes, extension: str, page: int | None, limits: UploadSettings
) -> bytes:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "sika.documents.process", action, extension, str(page or 0)),
        *(str(limits.convert_timeout_seconds), str(limits.convert_memory_bytes)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=_FEW_OS_THREADS | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")},
    )
    try:
        result, stderr = await child.communicate(data)
    finally:
        if child.returncode is None:
            child.kill()
    if child.returncode == -signal.SIGALRM:
        raise ConversionError(
            f"it took longer than {limits.convert_timeout_seconds:g} seconds", "conversion_timeout"
        )
    if child.returncode == os.EX_DATAERR:
        raise ConversionError.from_note(stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if child.returncode:
        raise ConversionError("the converter ran out of memory or crashed", "document_too_complex")
    return result
