"""Uploads to a thread, and downloads of its files."""

import asyncio
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response
from starlette.responses import StreamingResponse

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.downloads import OpenFileResponse, user_data_path
from sika.api.multipart import MULTIPART_BODY
from sika.api.routing import new_router
from sika.api.uploads import Uploaded, UploadList, limits_of, listed, received
from sika.workspace.outputs import Outputs

router = new_router("files", "/threads/{thread_id}")

Draft = Annotated[bool, Query(description="For files that the agent sees only once a message names them.")]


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
    store = partial(sika.files.upload, caller, thread_id, converted=wait, as_drafts=draft)
    return await received(request, f"threads/{thread_id}", store)


@router.get("/uploads/list")
async def list_uploads(thread_id: ThreadId, caller: Caller, sika: Sika, draft: Draft = False) -> UploadList:
    return listed(f"threads/{thread_id}", await sika.files.uploads(caller, thread_id, as_drafts=draft))


@router.get("/uploads/limits")
async def upload_limits(thread_id: ThreadId, request: Request, caller: Caller, sika: Sika) -> dict[str, int]:
    await sika.threads.find(caller, thread_id)
    return limits_of(request)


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
