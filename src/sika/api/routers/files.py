"""Uploads to a thread, and downloads of its files."""

import asyncio
import mimetypes
import os
from contextlib import AsyncExitStack
from typing import Annotated, BinaryIO

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from starlette.responses import FileResponse
from starlette.types import Receive, Scope, Send

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.multipart import MULTIPART_BODY, uploaded_files
from sika.api.routing import new_router
from sika.documents import text
from sika.errors import InvalidInputError
from sika.workspace import paths
from sika.workspace.paths import artifact_url
from sika.workspace.uploads import Conversion, Upload

router = new_router("files", "/threads/{thread_id}")
_SAMPLE_BYTES = 64 * 1024
_MISSING_TYPES = {
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}
_INERT = ("text/", "image/", "audio/", "video/", "application/pdf", "application/json")

Draft = Annotated[bool, Query(description="For files that the agent sees only once a message names them.")]


class FileOut(BaseModel):
    filename: str
    original_filename: str | None = None
    size: int
    extension: str
    modified: float
    path: str
    virtual_path: str
    artifact_url: str
    conversion: Conversion | None = Field(description="Null for a file that is not converted to Markdown.")
    conversion_error: str | None
    markdown_file: str | None
    markdown_path: str | None
    markdown_virtual_path: str | None
    markdown_artifact_url: str | None = Field(description="Reading it waits for a pending conversion.")


class Uploaded(BaseModel):
    success: bool = True
    files: list[FileOut]
    skipped_files: list[str] = []
    message: str


class UploadList(BaseModel):
    files: list[FileOut]
    count: int


def _shown(thread_id: str, upload: Upload, original_name: str | None = None) -> FileOut:
    markdown = upload.markdown
    return FileOut(
        filename=upload.name,
        original_filename=original_name,
        size=upload.size,
        extension=upload.extension,
        modified=upload.modified,
        path=str(upload.path),
        virtual_path=str(upload.path),
        artifact_url=artifact_url(thread_id, upload.path),
        conversion=upload.conversion,
        conversion_error=upload.problem,
        markdown_file=markdown.parts[-1] if markdown else None,
        markdown_path=str(markdown) if markdown else None,
        markdown_virtual_path=str(markdown) if markdown else None,
        markdown_artifact_url=artifact_url(thread_id, markdown) if markdown else None,
    )


@router.post("/uploads", openapi_extra=MULTIPART_BODY)
async def upload(
    thread_id: ThreadId,
    request: Request,
    caller: Caller,
    sika: Sika,
    wait: bool = False,
    draft: Draft = False,
) -> Uploaded:
    """Answers once the files are saved, or with `wait` once they are converted. Makes a missing thread."""
    async with AsyncExitStack() as held:

        async def receive() -> list[tuple[str, BinaryIO]]:
            parts = await held.enter_async_context(
                uploaded_files(request, sika.config.settings.middleware.uploads)
            )
            # Browsers write a quotation mark in a file's name as %22.
            return [((part.filename or "").replace("%22", '"'), part.file) for part in parts]

        stored = await sika.files.upload(caller, thread_id, receive, converted=wait, as_drafts=draft)
    shown = [_shown(thread_id, upload, original) for upload, original in stored]
    return Uploaded(files=shown, message=f"Saved {len(shown)} file(s).")


@router.get("/uploads/list")
async def list_uploads(thread_id: ThreadId, caller: Caller, sika: Sika, draft: Draft = False) -> UploadList:
    uploads = await sika.files.uploads(caller, thread_id, as_drafts=draft)
    return UploadList(files=[_shown(thread_id, upload) for upload in uploads], count=len(uploads))


@router.get("/uploads/limits")
async def upload_limits(thread_id: ThreadId, caller: Caller, sika: Sika) -> dict[str, int]:
    await sika.threads.find(caller, thread_id)
    return sika.config.settings.middleware.uploads.model_dump(
        include={"max_files", "max_file_size", "max_total_size"}
    )


@router.delete("/uploads/{filename}")
async def delete_upload(
    thread_id: ThreadId, filename: str, caller: Caller, sika: Sika, draft: Draft = False
) -> dict[str, bool | str]:
    await sika.files.delete_upload(caller, thread_id, filename, as_draft=draft)
    return {"success": True, "message": f"Deleted {filename}."}


class _OpenFileResponse(FileResponse):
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


def _media_type(name: str, sample: bytes) -> str:
    extension = os.path.splitext(name)[1].lower()  # noqa: PTH122
    known = _MISSING_TYPES.get(extension) or mimetypes.types_map.get(extension)
    if known and not known.startswith("text/"):
        return known
    encoding = text.encoding_of(sample)
    if "\0" in sample.decode(encoding, errors="replace"):
        return known or "application/octet-stream"
    charset = "utf-8" if encoding.lower() in ("ascii", "utf-8-sig") else encoding.lower()
    return f"{known or 'text/plain'}; charset={charset}"


@router.get("/artifacts/{path:path}")
async def get_artifact(
    thread_id: ThreadId, path: str, caller: Caller, sika: Sika, download: bool = False
) -> Response:
    """`path` is like `mnt/user-data/outputs/report.pdf`. Byte ranges work. HTML and SVG always download."""
    if not (wanted := paths.parse(f"/{path}")).is_inside(paths.USER_DATA):
        raise InvalidInputError("path", f"expected a file in {paths.USER_DATA}")
    file = await sika.files.open(caller, thread_id, wanted)
    return await asyncio.to_thread(_OpenFileResponse, file, wanted.parts[-1], download)
