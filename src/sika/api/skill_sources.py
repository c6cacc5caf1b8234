"""The ways in which a request brings a skill, be it for the server or for a user."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import BinaryIO

from fastapi import Request
from pydantic import Field

from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.multipart import uploaded_file
from sika.api.schemas.common import Body
from sika.config.settings import SkillSettings
from sika.errors import TooLargeError
from sika.workspace import paths


class SkillContent(Body):
    content: str = Field(description="The whole SKILL.md.")


class Install(Body):
    thread_id: str = Field(pattern=THREAD_ID_PATTERN)
    path: str = Field(description="Of a .skill or .zip file among the thread's files.")

    def parsed_path(self) -> paths.VirtualPath:
        return paths.parse(f"/{self.path}" if self.path.startswith("mnt/") else self.path)


@asynccontextmanager
async def uploaded_archive(request: Request, limits: SkillSettings) -> AsyncIterator[BinaryIO]:
    """Gives the request's one file. An archive that is too large, also in the block, gets a skill's code."""
    try:
        async with uploaded_file(request, limits.max_archive_bytes, "skills.max_archive_bytes") as archive:
            yield archive.file
    except TooLargeError as error:
        if error.code != "disk_quota":
            error.coded("skill_archive_too_large")
        raise
