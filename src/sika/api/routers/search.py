"""Search over messages and files."""

from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.knowledge.search import Result

router = new_router("search", "/search")


class SearchRequest(Body):
    query: str = Field(description="Any text. Its first 1,000 characters count.")
    limit: int = Field(default=10, ge=1, le=100)
    project_id: str | None = Field(default=None, description="To search only this project's files.")


class SearchResults(BaseModel):
    results: list[Result]


class UnreadableFile(BaseModel):
    thread_id: str | None
    project_id: str | None
    path: str
    problem: str | None


class SearchStatus(BaseModel):
    pending: int = Field(description="Changed threads and projects, and passages that have no vector yet.")
    by_meaning: bool = Field(description="False if the embedding model is off or failing.")
    unreadable: list[UnreadableFile] = Field(description="Files that are found only by their names.")


@router.post("")
async def search(body: SearchRequest, caller: Caller, sika: Sika) -> SearchResults:
    return SearchResults(results=await sika.search.search(caller, body.query, body.limit, body.project_id))


@router.get("/status")
async def search_status(caller: Caller, sika: Sika) -> SearchStatus:
    return SearchStatus.model_validate(await sika.search.status(caller), from_attributes=True)


@router.post("/rebuild", status_code=204)
async def rebuild_index(caller: Caller, sika: Sika) -> None:
    """Indexes the caller's threads and own projects anew."""
    await sika.search.rebuild(caller)
