"""Responses that carry a thread's files."""

import mimetypes
import os
from typing import BinaryIO

from starlette.responses import FileResponse
from starlette.types import Receive, Scope, Send

from sika.documents import text
from sika.errors import InvalidInputError
from sika.workspace import paths
from sika.workspace.paths import VirtualPath

_SAMPLE_BYTES = 64 * 1024
_MISSING_TYPES = {
    ".md": "text/markdown",
    ".mjs": "text/javascript",
    ".webp": "image/webp",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}
_INERT = ("text/", "image/", "audio/", "video/", "application/pdf", "application/json")


def user_data_path(path: str) -> VirtualPath:
    """Reads a route's `path`, which is like `mnt/user-data/outputs/report.pdf`."""
    if not any(map((wanted := paths.parse(f"/{path}")).is_inside, (paths.USER_DATA, paths.PROJECT))):
        raise InvalidInputError("path", f"expected a file in {paths.USER_DATA}")
    return wanted


class OpenFileResponse(FileResponse):
    """Serves an open file, wherever its path leads by now. A model may have written it, so it never runs."""

    def __init__(self, file: BinaryIO, name: str, download: bool) -> None:
        self._file = file
        media_type = _media_type(name, file.read(_SAMPLE_BYTES))
        is_inert = media_type.startswith(_INERT) and not any(
            word in media_type for word in ("html", "xml", "xsl")
        )
        headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, no-cache"}
        if media_type != "application/pdf":  # Browsers will not show a sandboxed PDF.
            headers["Content-Security-Policy"] = (
                "sandbox; default-src 'none'; media-src 'self'; style-src 'unsafe-inline'"
            )
        file.seek(0)
        super().__init__(
            f"/dev/fd/{file.fileno()}",
            headers=headers,
            media_type=media_type,
            filename=name,
            stat_result=os.fstat(file.fileno()),
            content_disposition_type="inline" if is_inert and not download else "attachment",
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


def named_type(name: str) -> str | None:
    """The media type that a file's name tells."""
    extension = os.path.splitext(name)[1].lower()  # noqa: PTH122
    return _MISSING_TYPES.get(extension) or mimetypes.types_map.get(extension)


def _media_type(name: str, sample: bytes) -> str:
    known = named_type(name)
    if known and not known.startswith("text/"):
        return known
    encoding = text.encoding_of(sample)
    if "\0" in sample.decode(encoding, errors="replace"):
        return known or "application/octet-stream"
    charset = "utf-8" if encoding.lower() in ("ascii", "utf-8-sig") else encoding.lower()
    return f"{known or 'text/plain'}; charset={charset}"
