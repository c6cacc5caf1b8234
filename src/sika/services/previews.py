"""A thread's, a project's or a link's files in the forms that a browser can show."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import BinaryIO, Literal

from sika.auth.principal import Principal
from sika.auth.signing import Signer
from sika.documents.converter import ConversionError
from sika.errors import AuthError, InvalidInputError, NotFoundError
from sika.services.projects import ProjectService
from sika.services.shares import ShareService
from sika.storage.database import Database
from sika.storage.records import Json, now
from sika.workspace.documents import Documents, is_document, is_image
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.workspaces import Workspaces

Holder = Literal["thread", "project", "share"]

_PURPOSE = "sika:frame"
_TOKEN_LIFETIME = timedelta(hours=2)


@dataclass(frozen=True)
class PreviewService:
    """It trusts the `files` that it is given, since only an authorized call to another service gives them."""

    _documents: Documents
    _workspaces: Workspaces
    _signer: Signer
    _database: Database
    _projects: ProjectService
    _shares: ShareService

    async def text(self, files: ThreadFiles, path: VirtualPath) -> str:
        with _reading(path):
            return await self._documents.markdown(files, path)

    async def sheets(self, files: ThreadFiles, path: VirtualPath) -> bytes:
        with _reading(path):
            return await self._documents.sheets(files, path)

    async def page_count(self, files: ThreadFiles, path: VirtualPath) -> int:
        """Counts the pages that can be drawn, which for an office file without LibreOffice is none."""
        with _reading(path):
            return await self._documents.page_count(files, path) if self._documents.has_pages(path) else 0

    async def page(self, files: ThreadFiles, path: VirtualPath, number: int) -> bytes:
        with _reading(path):
            return await self._documents.page_image(files, path, number)

    def grant(
        self,
        reader: Principal | None,
        holder: Holder,
        holder_id: str,
        files: ThreadFiles,
        path: VirtualPath,
        origin: str,
    ) -> tuple[str, VirtualPath]:
        """Makes a token with which a page loads its files, and gives the page's path under that token.

        Its frame has no cookies. The token opens the one of the three folders that holds the page, and the
        images in the others.
        """
        _, path = files.resolve(path)
        claims: Json = {"holder": holder, "id": holder_id, "folder": path.parts[0], "origin": origin}
        if holder == "thread":
            claims["owner"] = files.owner_id
        elif reader and reader.claims is None:  # A guest reads a public link as anyone does.
            claims["reader"] = reader.user_id
        return self._signer.sign(_PURPOSE, claims, now() + _TOKEN_LIFETIME), path

    async def open_granted(self, token: str, path: VirtualPath) -> tuple[BinaryIO, str]:
        """Opens a file by a token of `grant`. Also returns the origin that the token was made for."""
        try:
            claims = self._signer.read(_PURPOSE, token)
        except AuthError:
            raise NotFoundError("Preview", str(path)) from None
        if path.parts[0] != claims["folder"] and not (is_image(path) or path.extension == ".svg"):
            raise NotFoundError("File", str(path))
        files = await self._granted_files(claims)
        return await asyncio.to_thread(files.open, path), claims["origin"]

    async def _granted_files(self, claims: Json) -> ThreadFiles:
        """Asks again for what was shared, so that a token ends with the right that it was given for."""
        if claims["holder"] == "thread":
            return self._workspaces.of(claims["owner"], claims["id"])
        reader = await self._database.read(Principal.load, claims["reader"]) if "reader" in claims else None
        if reader and claims["holder"] == "project":
            return await self._projects.files_of(reader, claims["id"])
        return await self._shares.files_of(reader, claims["id"])


@contextmanager
def _reading(path: VirtualPath) -> Iterator[None]:
    if not is_document(path):
        raise InvalidInputError("path", "expected a PDF or an office file")
    try:
        yield
    except ConversionError as error:
        raise InvalidInputError(path.parts[-1], f"it cannot be shown: {error}").coded(error.code) from None
