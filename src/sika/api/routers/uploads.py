"""The files that a user gives a thread."""

from contextlib import AsyncExitStack
from typing import BinaryIO

from fastapi import Request
from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.multipart import MULTIPART_BODY, uploaded_files
from sika.api.routing import new_router
from sika.workspace.paths import artifact_url
from sika.workspace.uploads import Conversion, Upload

router = new_router("uploads", "/threads/{thread_id}/uploads")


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


@router.post("", openapi_extra=MULTIPART_BODY)
async def upload(
    thread_id: ThreadId, request: Request, caller: Caller, sika: Sika, wait: bool = False
) -> Uploaded:
    """Answers once the files are saved, or with `wait` once they are converted. Makes a missing thread."""
    async with AsyncExitStack() as held:

        async def receive() -> list[tuple[str, BinaryIO]]:
            parts = await held.enter_async_context(
                uploaded_files(request, sika.config.settings.middleware.uploads)
            )
            return [(part.filename or "", part.file) for part in parts]

        stored = await sika.files.upload(caller, thread_id, receive, converted=wait)
    shown = [_shown(thread_id, upload, original) for upload, original in stored]
    return Uploaded(files=shown, message=f"Saved {len(shown)} file(s).")


@router.get("/list")
async def list_uploads(thread_id: ThreadId, caller: Caller, sika: Sika) -> UploadList:
    uploads = await sika.files.uploads(caller, thread_id)
    return UploadList(files=[_shown(thread_id, upload) for upload in uploads], count=len(uploads))


@router.get("/limits")
async def upload_limits(thread_id: ThreadId, caller: Caller, sika: Sika) -> dict[str, int]:
    await sika.threads.find(caller, thread_id)
    return sika.config.settings.middleware.uploads.model_dump(
        include={"max_files", "max_file_size", "max_total_size"}
    )


@router.delete("/{filename}")
async def delete_upload(
    thread_id: ThreadId, filename: str, caller: Caller, sika: Sika
) -> dict[str, bool | str]:
    await sika.files.delete_upload(caller, thread_id, filename)
    return {"success": True, "message": f"Deleted {filename}."}
