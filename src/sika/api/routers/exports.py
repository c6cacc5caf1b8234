"""All of a user's work as one zip archive."""

from fastapi import Response
from starlette.responses import StreamingResponse

from sika.api.authentication import AUTH_ROUTES
from sika.api.dependencies import Admin, Caller, Sika
from sika.api.routing import new_router

router = new_router("users", AUTH_ROUTES)


async def _download(sika: Sika, caller: Caller, user_id: str) -> Response:
    headers = {"Content-Disposition": "attachment; filename=sika-export.zip", "Cache-Control": "no-store"}
    return StreamingResponse(
        await sika.exports.of(caller, user_id), media_type="application/zip", headers=headers
    )


@router.get("/me/export")
async def export_own_work(caller: Caller, sika: Sika) -> Response:
    """The caller's threads with their files, projects, agents, skills, schedules and memory."""
    return await _download(sika, caller, caller.user_id)


@router.get("/users/{user_id}/export")
async def export_work(user_id: str, admin: Admin, sika: Sika) -> Response:
    """The same for another user, but without their memory."""
    return await _download(sika, admin, user_id)
