"""Previews of a thread's, a project's or a link's files. A `path` is like `mnt/user-data/outputs/a.docx`."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from sika.api import framed_pages
from sika.api.authentication import public_origin
from sika.api.dependencies import Caller, ProjectId, Reader, ShareId, Sika, ThreadId
from sika.api.downloads import user_data_path
from sika.api.routing import new_router
from sika.config.section import MIB
from sika.services.previews import Holder
from sika.workspace.files import ThreadFiles

router = new_router("previews")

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


async def _of_thread(thread_id: ThreadId, caller: Caller, sika: Sika) -> ThreadFiles:
    return await sika.files.files_of(caller, thread_id)


async def _of_project(project_id: ProjectId, caller: Caller, sika: Sika) -> ThreadFiles:
    return await sika.projects.files_of(caller, project_id)


async def _of_share(share_id: ShareId, reader: Reader, sika: Sika) -> ThreadFiles:
    return await sika.shares.files_of(reader, share_id)


def _add_routes(holder: Holder, find_files: Callable[..., Awaitable[ThreadFiles]]) -> None:
    owner, found = f"/{holder}s/{{{holder}_id}}", Depends(find_files)

    @router.get(f"{owner}/previews/text/{{path:path}}")
    async def get_text(path: str, sika: Sika, files: ThreadFiles = found) -> DocumentText:
        markdown = await sika.previews.text(files, user_data_path(path))
        return DocumentText(markdown=markdown[:_MAX_CHARS], is_cut=len(markdown) > _MAX_CHARS)

    @router.get(f"{owner}/previews/sheets/{{path:path}}", response_model=list[SheetOut])
    async def get_sheets(path: str, sika: Sika, files: ThreadFiles = found) -> Response:
        """For XLSX, XLSM and XLS."""
        return Response(
            await sika.previews.sheets(files, user_data_path(path)), media_type="application/json"
        )

    @router.get(f"{owner}/previews/pages/{{path:path}}")
    async def count_pages(path: str, sika: Sika, files: ThreadFiles = found) -> PageCount:
        return PageCount(count=await sika.previews.page_count(files, user_data_path(path)))

    @router.get(f"{owner}/previews/page/{{path:path}}")
    async def get_page(
        path: str, sika: Sika, number: Annotated[int, Query(ge=1, le=10**6)] = 1, files: ThreadFiles = found
    ) -> Response:
        """Draws one page as a PNG."""
        return Response(await sika.previews.page(files, user_data_path(path), number), media_type="image/png")

    @router.post(f"{owner}/previews/frame/{{path:path}}")
    async def make_frame(
        path: str, request: Request, reader: Reader, sika: Sika, files: ThreadFiles = found
    ) -> FrameOut:
        """Gives the address at which a sandboxed frame can show an HTML page, with its scripts, or a PDF."""
        origin = framed_pages.checked(request.headers.get("origin") or public_origin(request))
        holder_id, wanted = request.path_params[f"{holder}_id"], user_data_path(path)
        token, page = sika.previews.grant(reader, holder, holder_id, files, wanted, origin)
        return FrameOut(url=framed_pages.url_of(token, page))


_add_routes("thread", _of_thread)
_add_routes("project", _of_project)
_add_routes("share", _of_share)
