"""What concerns a user as a whole: disabling or deleting them with what they have."""

from dataclasses import dataclass

from sika.auth.accounts import Accounts
from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.errors import InvalidInputError
from sika.runtime.threads.maintenance import ThreadMaintenance
from sika.services.authorization import Authorizer
from sika.services.handover import Handover
from sika.services.projects import ProjectService
from sika.services.runs import RunService
from sika.services.skills import SkillService
from sika.storage import threads, users
from sika.storage.database import Database
from sika.storage.records import GUEST_PREFIX, User


@dataclass(frozen=True)
class UserService:
    _authorizer: Authorizer
    _database: Database
    _accounts: Accounts
    _runs: RunService
    _maintenance: ThreadMaintenance
    _projects: ProjectService
    _handover: Handover
    _skills: SkillService

    async def change(
        self, admin: Principal, user_id: str, password: str | None = None, **changes: bool
    ) -> User:
        """Changes an account. Disabling it cancels the runs that it started, on whichever threads."""
        await self._authorizer.authorize(admin, "server", "administer")
        user = await self._accounts.change(user_id, by=admin.email, password=password, **changes)
        if user.is_disabled:
            await self._runs.cancel_started_by(admin, user_id)
        return user

    async def transfer(self, admin: Principal, user_id: str, heir_id: str) -> dict[str, int]:
        """Stops a user's runs and gives their work to another. Memory and credentials stay theirs."""
        await self._authorizer.authorize(admin, "server", "administer")
        user, heir = await self._database.read(users.get, user_id), await self._heir(user_id, heir_id)
        await self._runs.cancel_started_by(admin, user_id)
        return await self._hand_on(admin, user, heir, only_shared=False)

    async def delete(self, admin: Principal, user_id: str, heir_id: str | None = None) -> None:
        """Deletes a user. What they shared goes to the heir, who by default is an admin."""
        await self._authorizer.authorize(admin, "server", "administer")
        heir = await self._heir(user_id, heir_id) if heir_id else None
        user = await self.change(admin, user_id, is_disabled=True)
        if heir := heir or (
            await self._database.read(users.first_admin) if admin.user_id == user_id else admin.account
        ):
            await self._hand_on(admin, user, heir, only_shared=True)
        await self._maintenance.delete(*await self._database.read(threads.of_owner, user_id))
        await self._projects.delete_all_of(admin, user_id)
        await self._skills.delete_all_of(admin, user_id)
        await self._accounts.delete(user, by=admin.email)

    async def _heir(self, user_id: str, heir_id: str) -> User:
        heir = await self._database.read(users.get, heir_id)
        if heir_id == user_id or heir.is_disabled or heir_id.startswith(GUEST_PREFIX):
            raise InvalidInputError("to_user_id", "name another account, which is not disabled").coded(
                "bad_heir"
            )
        return heir

    async def _hand_on(
        self, admin: Principal, user: User, heir: User, *, only_shared: bool
    ) -> dict[str, int]:
        """It is logged before it begins, since it may fail half way."""
        audit("work_transferred", user=user.email, to=heir.email, only_shared=only_shared, by=admin.email)
        return await self._handover.give(user.user_id, heir.user_id, only_shared=only_shared)
