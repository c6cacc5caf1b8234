"""Turns documents into Markdown in a separate process, where a bad file can harm nothing."""

import asyncio
import os
import signal
import sys

from sika.config.middleware import UploadSettings
from sika.errors import SikaError

DOCUMENT_EXTENSIONS = (".pdf", ".docx", ".pptx", ".xlsx", ".xlsm", ".xls", ".doc", ".ppt")

_MAX_CONCURRENT = 2
_OLD_FORMATS = (".doc", ".ppt")


class ConversionError(SikaError):
    """A document could not be converted. The message is the reason, as a clause."""


class Converter:
    """Runs conversions. A caller holds one of `slots` from before it reads the document."""

    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(_MAX_CONCURRENT)  # so that a queue of documents takes no memory

    async def to_markdown(self, data: bytes, extension: str, limits: UploadSettings) -> bytes:
        if extension in _OLD_FORMATS:
            raise ConversionError(f"the old {extension} format is not supported; save it as {extension}x")
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "sika.workspace.converter_process"),
            *(extension, str(limits.convert_timeout_seconds), str(limits.convert_memory_bytes)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
        )
        try:
            markdown, stderr = await child.communicate(data)
        finally:
            if child.returncode is None:
                child.kill()
        if child.returncode == -signal.SIGALRM:
            raise ConversionError(f"it took longer than {limits.convert_timeout_seconds:g} seconds")
        if child.returncode == os.EX_DATAERR:
            raise ConversionError(stderr.decode(errors="replace").strip().rpartition("\n")[2])
        if child.returncode:
            raise ConversionError("the converter ran out of memory or crashed")
        if not markdown.strip():
            raise ConversionError("it holds no text; it may be a scan, or empty")
        return markdown
