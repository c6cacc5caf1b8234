"""Uploads to a thread, and downloads of its files."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated, BinaryIO
from urllib.parse import quote

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from starlette.responses import StreamingResponse

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.downloads import OpenFileResponse, user_data_path
from sika.api.multipart import MULTIPART_BODY, uploaded_files
from sika.api.routing import new_router
from sika.workspace.outputs import Outputs
from sika.workspace.paths import artifact_url
from sika.workspace.uploads import Conversion, Upload

router = new_router("files", "/threads/{thread_id}")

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


@router.get("/outputs")
async def list_outputs(thread_id: ThreadId, caller: Caller, sika: Sika) -> Outputs:
    """Lists the files in the outputs folder, presented or not, without hidden ones."""
    return await sika.files.outputs(caller, thread_id)


@router.get("/artifacts/{path:path}")
async def get_artifact(
    thread_id: ThreadId,
    path: str,
    caller: Caller,
    sika: Sika,
    download: bool = False,
    message: Annotated[
        str | None, Query(description="For a picture as it was in the reply with this id.")
    ] = None,
) -> Response:
    """`path` is like `mnt/user-data/outputs/report.pdf`. Byte ranges work. HTML and SVG always download."""
    file = await sika.files.open(caller, thread_id, wanted := user_data_path(path), message)
    return await asyncio.to_thread(OpenFileResponse, file, wanted.parts[-1], download)


@router.get("/archives/{path:path}")
async def get_archive(thread_id: ThreadId, path: str, caller: Caller, sika: Sika) -> Response:
    """Gives a folder, such as `mnt/user-data/outputs`, as a zip archive."""
    content = await sika.files.archive(caller, thread_id, folder := user_data_path(path))
    disposition = f"attachment; filename*=utf-8''{quote(folder.parts[-1], safe='')}.zip"
    return StreamingResponse(
        content, media_type="application/zip", headers={"Content-Disposition": disposition}
    )
