"""Read-only links to chats. While public links are allowed, reading one takes no credentials."""

import asyncio
from datetime import datetime
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictBool

from sika.api.config_edits import save_config
from sika.api.dependencies import Admin, Caller, Reader, ShareId, Sika, ThreadId
from sika.api.downloads import OpenFileResponse, user_data_path
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown
from sika.api.schemas.threads import ThreadOut
from sika.storage.records import Share, SharedMessage

router = new_router("shares")


class ShareIn(Body):
    public: StrictBool = Field(default=False, description="Whether it also opens without a login.")


class SharingIn(Body):
    allow_public_links: StrictBool


class _ShareBase(BaseModel):
    share_id: str
    title: str | None
    public: bool = Field(description="As it was made. That counts only while public links are allowed.")
    files: list[str] = Field(description="The presented files, and the pictures and other parts they show.")
    created_at: datetime


class ShareOut(_ShareBase):
    thread_id: str


class ShareList(BaseModel):
    shares: list[ShareOut]
    allow_public_links: bool


class SharedChatOut(_ShareBase):
    thread_id: str | None = Field(description="Only for the owner.")
    owner: str | None = Field(description="The owner's email, only for a reader who has an account.")
    messages: list[SharedMessage]


def _fields_of(share: Share) -> dict[str, Any]:
    same = {name: getattr(share, name) for name in ("share_id", "title", "files", "created_at")}
    return same | {"public": share.is_public}


def _shown(share: Share) -> ShareOut:
    return ShareOut(**_fields_of(share), thread_id=share.thread_id)


async def _listed(sika: Sika, caller: Caller, thread_id: str | None) -> ShareList:
    found = await sika.shares.own(caller, thread_id)
    return ShareList(shares=[*map(_shown, found)], allow_public_links=sika.shares.allows_public)


@router.post("/threads/{thread_id}/shares")
async def create_share(thread_id: ThreadId, body: ShareIn, caller: Caller, sika: Sika) -> ShareOut:
    """Makes a link to an idle thread as it stands. The web app shows it at `/share/{share_id}`."""
    return _shown(await sika.shares.create(caller, thread_id, is_public=body.public))


@router.get("/threads/{thread_id}/shares")
async def list_thread_shares(thread_id: ThreadId, caller: Caller, sika: Sika) -> ShareList:
    return await _listed(sika, caller, thread_id)


@router.get("/shares")
async def list_shares(caller: Caller, sika: Sika) -> ShareList:
    """Lists the links to all of the caller's threads, the newest first."""
    return await _listed(sika, caller, None)


@router.get("/shares/{share_id}")
async def get_share(share_id: ShareId, reader: Reader, sika: Sika) -> SharedChatOut:
    chat = await sika.shares.read(reader, share_id)
    is_owner = reader is not None and reader.user_id == chat.share.owner_id
    return SharedChatOut(
        **_fields_of(chat.share),
        thread_id=chat.share.thread_id if is_owner else None,
        owner=chat.owner_email,
        messages=chat.messages,
    )


@router.delete("/shares/{share_id}", status_code=204)
async def revoke_share(share_id: ShareId, caller: Caller, sika: Sika) -> None:
    await sika.shares.revoke(caller, share_id)


@router.post("/shares/{share_id}/copy", response_model=ThreadOut)
async def copy_share(share_id: ShareId, caller: Caller, sika: Sika) -> Response:
    """Makes a thread of the caller's own, with the link's messages and files."""
    thread = await sika.shares.copy(caller, share_id)
    return JsonResponse(shown(thread, ThreadOut, values=await sika.threads.values(caller, thread)))


@router.get("/shares/{share_id}/artifacts/{path:path}")
async def get_shared_file(
    share_id: ShareId,
    path: str,
    reader: Reader,
    sika: Sika,
    download: bool = False,
    message: Annotated[
        str | None, Query(description="For a picture as it was in the reply with this id.")
    ] = None,
) -> Response:
    """`path` is one of the link's `files`, like `mnt/user-data/outputs/report.pdf`."""
    file = await sika.shares.open(reader, share_id, wanted := user_data_path(path), message)
    return await asyncio.to_thread(OpenFileResponse, file, wanted.parts[-1], download)


@router.put("/config/sharing", status_code=204)
async def set_sharing(body: SharingIn, admin: Admin, sika: Sika) -> None:
    """Allows public links, or takes that back for every link at once."""

    def change(tree: dict[str, Any]) -> None:
        tree["sharing"] = tree.get("sharing") or {}
        tree["sharing"].update(body.model_dump())

    await save_config(sika.config, change, "sharing_changed", **body.model_dump(), by=admin.email)
