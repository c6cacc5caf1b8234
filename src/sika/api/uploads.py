"""What the upload routes of threads and of projects have in common."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import BinaryIO

from fastapi import Request
from pydantic import BaseModel, Field

from sika.api.dependencies import services_of
from sika.api.multipart import uploaded_files
from sika.workspace import paths
from sika.workspace.paths import artifact_url
from sika.workspace.uploads import Conversion, Upload

Receive = Callable[[], Awaitable[Sequence[tuple[str, BinaryIO]]]]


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
    conversion_error_code: str | None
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


def _shown(owner: str, upload: Upload, original_name: str | None = None) -> FileOut:
    markdown, path = upload.markdown, upload.path
    if owner.startswith("projects/"):
        path = paths.parse(paths.PROJECT) / upload.name
    return FileOut(
        filename=upload.name,
        original_filename=original_name,
        size=upload.size,
        extension=upload.extension,
        modified=upload.modified,
        path=str(path),
        virtual_path=str(path),
        artifact_url=artifact_url(owner, path),
        conversion=upload.conversion,
        conversion_error=str(upload.problem) if upload.problem else None,
        conversion_error_code=upload.problem.code if upload.problem else None,
        markdown_file=markdown.parts[-1] if markdown else None,
        markdown_path=str(markdown) if markdown else None,
        markdown_virtual_path=str(markdown) if markdown else None,
        markdown_artifact_url=artifact_url(owner, markdown) if markdown else None,
    )


def listed(owner: str, uploads: Sequence[Upload]) -> UploadList:
    """`owner` is `threads/ID` or `projects/ID`."""
    return UploadList(files=[_shown(owner, upload) for upload in uploads], count=len(uploads))


def limits_of(request: Request) -> dict[str, int]:
    limits = services_of(request.scope).config.settings.middleware.uploads
    return limits.model_dump(include={"max_files", "max_file_size", "max_total_size"})


async def received(
    request: Request, owner: str, store: Callable[[Receive], Awaitable[list[tuple[Upload, str]]]]
) -> Uploaded:
    """Has `store` take a request's files. They are read only when it asks, after it has authorized."""
    async with AsyncExitStack() as held:
        stored = await store(partial(_receive, request, held))
    shown = [_shown(owner, upload, original) for upload, original in stored]
    return Uploaded(files=shown, message=f"Saved {len(shown)} file(s).")


async def _receive(request: Request, held: AsyncExitStack) -> list[tuple[str, BinaryIO]]:
    limits = services_of(request.scope).config.settings.middleware.uploads
    parts = await held.enter_async_context(uploaded_files(request, limits))
    # Browsers write a quotation mark in a file's name as %22.
    return [((part.filename or "").replace("%22", '"'), part.file) for part in parts]
