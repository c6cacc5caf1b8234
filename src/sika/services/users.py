"""What concerns a user as a whole: disabling or deleting them with what they have."""

from dataclasses import dataclass

from sika.auth.accounts import Accounts
from sika.auth.principal import Principal
from sika.runtime.threads.maintenance import ThreadMaintenance
from sika.services.authorization import Authorizer
from sika.services.projects import ProjectService
from sika.services.runs import RunService
from sika.storage import threads
from sika.storage.database import Database
from sika.storage.records import User


@dataclass(frozen=True)
class UserService:
    _authorizer: Authorizer
    _database: Database
    _accounts: Accounts
    _runs: RunService
    _maintenance: ThreadMaintenance
    _projects: ProjectService

    async def change(
        self, admin: Principal, user_id: str, password: str | None = None, **changes: bool
    ) -> User:
        """Changes an account. Disabling it cancels the runs that it started, on whichever threads."""
        await self._authorizer.authorize(admin, "server", "administer")
        user = await self._accounts.change(user_id, by=admin.email, password=password, **changes)
        if user.is_disabled:
            await self._runs.cancel_started_by(admin, user_id)
        return user

    async def delete(self, admin: Principal, user_id: str) -> None:
        user = await self.change(admin, user_id, is_disabled=True)
        await self._maintenance.delete(*await self._database.read(threads.of_owner, user_id))
        await self._projects.delete_all_of(admin, user_id)
        await self._accounts.delete(user, by=admin.email)
