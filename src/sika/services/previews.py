"""A thread's files in the forms that a browser can show."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import BinaryIO

from sika.auth.principal import Principal
from sika.auth.signing import Signer
from sika.documents.converter import ConversionError
from sika.errors import AuthError, InvalidInputError, NotFoundError
from sika.services.files import FileService
from sika.storage.records import now
from sika.workspace.documents import Documents, is_document, is_image
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.workspaces import Workspaces

_PURPOSE = "sika:preview"
_TOKEN_LIFETIME = timedelta(hours=2)


@dataclass(frozen=True)
class PreviewService:
    _files: FileService
    _documents: Documents
    _workspaces: Workspaces
    _signer: Signer

    async def text(self, principal: Principal, thread_id: str, path: VirtualPath) -> str:
        async with self._reading(principal, thread_id, path) as files:
            return await self._documents.markdown(files, path)

    async def sheets(self, principal: Principal, thread_id: str, path: VirtualPath) -> bytes:
        async with self._reading(principal, thread_id, path) as files:
            return await self._documents.sheets(files, path)

    async def page_count(self, principal: Principal, thread_id: str, path: VirtualPath) -> int:
        """Counts the pages that can be drawn, which for an office file without LibreOffice is none."""
        async with self._reading(principal, thread_id, path) as files:
            return await self._documents.page_count(files, path) if self._documents.has_pages(path) else 0

    async def page(self, principal: Principal, thread_id: str, path: VirtualPath, number: int) -> bytes:
        async with self._reading(principal, thread_id, path) as files:
            return await self._documents.page_image(files, path, number)

    async def grant(self, principal: Principal, thread_id: str, path: VirtualPath, origin: str) -> str:
        """Makes a token with which a page loads its files. Its frame has no cookies to do that with.

        It opens the one of the thread's three folders that holds the page, and the images in the others.
        """
        files = await self._files.files_of(principal, thread_id)
        claims = {"owner": files.owner_id, "thread": thread_id, "folder": path.parts[0], "origin": origin}
        return self._signer.sign(_PURPOSE, claims, now() + _TOKEN_LIFETIME)

    async def open_granted(self, token: str, path: VirtualPath) -> tuple[BinaryIO, str]:
        """Opens a file by a token of `grant`. Also returns the origin that the token was made for."""
        try:
            claims = self._signer.read(_PURPOSE, token)
        except AuthError:
            raise NotFoundError("Preview", str(path)) from None
        if path.parts[0] != claims["folder"] and not (is_image(path) or path.extension == ".svg"):
            raise NotFoundError("File", str(path))
        files = self._workspaces.of(claims["owner"], claims["thread"])
        return await asyncio.to_thread(files.open, path), claims["origin"]

    @asynccontextmanager
    async def _reading(
        self, principal: Principal, thread_id: str, path: VirtualPath
    ) -> AsyncIterator[ThreadFiles]:
        files = await self._files.files_of(principal, thread_id)
        if not is_document(path):
            raise InvalidInputError("path", "expected a PDF or an office file")
        try:
            yield files
        except ConversionError as error:
            raise InvalidInputError(path.parts[-1], f"it cannot be shown: {error}") from None
