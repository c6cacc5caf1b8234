"""Previews of a thread's files. Each `path` is like `mnt/user-data/outputs/report.docx`."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from sika.api import framed_pages
from sika.api.authentication import public_origin
from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.downloads import user_data_path
from sika.api.routing import new_router
from sika.config.section import MIB

router = new_router("previews", "/threads/{thread_id}/previews")

_MAX_CHARS = 2 * MIB


class DocumentText(BaseModel):
    markdown: str
    is_cut: bool


class SheetRow(BaseModel):
    number: int
    cells: list[str] = Field(description="From column A on.")


class SheetOut(BaseModel):
    name: str
    is_hidden: bool
    rows: list[SheetRow] = Field(description="The first 500 that are not empty, with at most 100 columns.")
    is_cut: bool
    remarks: list[str] = Field(description="Charts, pictures and text boxes.")


class PageCount(BaseModel):
    count: int = Field(description="0 if drawing the pages takes LibreOffice, and the sandbox has none.")


class FrameOut(BaseModel):
    url: str = Field(description="Works for two hours, with no other credential.")


@router.get("/text/{path:path}")
async def get_text(thread_id: ThreadId, path: str, caller: Caller, sika: Sika) -> DocumentText:
    markdown = await sika.previews.text(caller, thread_id, user_data_path(path))
    return DocumentText(markdown=markdown[:_MAX_CHARS], is_cut=len(markdown) > _MAX_CHARS)


@router.get("/sheets/{path:path}", response_model=list[SheetOut])
async def get_sheets(thread_id: ThreadId, path: str, caller: Caller, sika: Sika) -> Response:
    """For XLSX, XLSM and XLS."""
    sheets = await sika.previews.sheets(caller, thread_id, user_data_path(path))
    return Response(sheets, media_type="application/json")


@router.get("/pages/{path:path}")
async def count_pages(thread_id: ThreadId, path: str, caller: Caller, sika: Sika) -> PageCount:
    return PageCount(count=await sika.previews.page_count(caller, thread_id, user_data_path(path)))


@router.get("/page/{path:path}")
async def get_page(
    thread_id: ThreadId,
    path: str,
    caller: Caller,
    sika: Sika,
    number: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    """Draws one page as a PNG."""
    image = await sika.previews.page(caller, thread_id, user_data_path(path), number)
    return Response(image, media_type="image/png")


@router.post("/frame/{path:path}")
async def make_frame(
    thread_id: ThreadId, path: str, request: Request, caller: Caller, sika: Sika
) -> FrameOut:
    """Gives the address at which a sandboxed frame can show an HTML page, with its scripts, or a PDF."""
    page, origin = user_data_path(path), request.headers.get("origin") or public_origin(request)
    token = await sika.previews.grant(caller, thread_id, page, framed_pages.checked(origin))
    return FrameOut(url=framed_pages.url_of(token, page))
