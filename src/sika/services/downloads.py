"""Links that open one of a thread's files with no login, for apps that show a reply elsewhere."""

from dataclasses import dataclass
from datetime import timedelta
from typing import BinaryIO

from sika.auth.principal import Principal
from sika.auth.signing import Signer
from sika.errors import AuthError, NotFoundError
from sika.services.files import FileService
from sika.storage.database import Database
from sika.storage.records import now
from sika.workspace import paths
from sika.workspace.paths import VirtualPath

_PURPOSE = "sika:download"
_LIFETIME = timedelta(days=7)


@dataclass(frozen=True)
class DownloadService:
    _signer: Signer
    _database: Database
    _files: FileService

    def token_for(self, principal: Principal, thread_id: str, path: VirtualPath) -> str | None:
        """A guest gets none, since what an authenticator said of them holds for one request."""
        claims = {"user": principal.user_id, "thread": thread_id, "path": str(path)}
        return self._signer.sign(_PURPOSE, claims, now() + _LIFETIME) if principal.claims is None else None

    async def open(self, token: str, name: str) -> BinaryIO:
        """Opens the file as the user that the link was made for, so that it ends with their right to it."""
        missing = NotFoundError("Download", name)
        try:
            claims = self._signer.read(_PURPOSE, token)
        except AuthError:
            raise missing from None
        principal, path = (
            await self._database.read(Principal.load, claims["user"]),
            paths.parse(claims["path"]),
        )
        if principal.account.is_disabled or name != path.parts[-1]:
            raise missing
        return await self._files.open(principal, claims["thread"], path)
