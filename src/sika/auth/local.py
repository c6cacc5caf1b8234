"""Password authentication: setting the server up, registering, logging in, and changing a password."""

import asyncio
from weakref import WeakValueDictionary

from sika.auth.accounts import Accounts, new_user, normal_email
from sika.auth.audit import audit
from sika.auth.signing import Signer
from sika.auth.tokens import Login, Logins
from sika.config.live import LiveConfig
from sika.errors import AuthError, ConflictError, InvalidInputError, LimitError
from sika.storage import tokens, users
from sika.storage.database import Database
from sika.storage.records import User

_SETUP = "sika:setup"
_MAX_EMAIL_CHARS = 320


class LocalAuth:
    """Checks passwords, and throttles attempts by account and by the client's `address`."""

    def __init__(
        self, config: LiveConfig, database: Database, signer: Signer, accounts: Accounts, logins: Logins
    ) -> None:
        self._config = config
        self._database = database
        self._signer = signer
        self._accounts = accounts
        self._logins = logins
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def setup_token(self) -> str | None:
        """Returns the token of the /setup link, or None once there is an admin.

        The last admin cannot be removed, so the token works once.
        """
        return None if await self._database.read(users.first_admin) else self._signer.hmac(_SETUP)

    async def set_up(self, token: str, email: str, password: str, address: str) -> User:
        """Creates the first admin, given the setup token."""
        await self._database.read(users.require_no_admin)
        if not self._signer.verify_hmac(token.strip(), _SETUP):
            audit("setup_refused", address=address)
            raise AuthError(
                "setup_token_invalid", "This needs the `token` from the /setup link that the server printed."
            )
        user = new_user(email, is_admin=True)
        password_hash = await self._accounts.passwords.hash(password)
        user = await self._database.write(users.add_first_admin, user, password_hash)
        audit("setup", user=user.email, address=address)
        return user

    async def register(self, email: str, password: str, address: str) -> User:
        if not self._config.settings.auth.local.allow_registration:
            raise AuthError("registration_disabled", "Registration is off. Ask an admin for an account.")
        await self._database.read(users.require_set_up)
        user = new_user(email, is_admin=False)
        await self._count_attempt(f"register {user.email}", address)
        return await self._accounts.add(user, password, by=address)

    async def log_in(self, email: str, password: str, address: str, *, remember: bool = True) -> Login:
        checked = await self._check(email.strip().lower()[:_MAX_EMAIL_CHARS], password, address)
        if checked is None:
            raise AuthError("invalid_credentials", "The email or the password is wrong.")
        return await self._logins.begin(checked[0], address, remember=remember, checked_hash=checked[1])

    async def change_password(
        self, user: User, current: str, new: str, new_email: str | None, address: str
    ) -> User:
        if user.oauth_provider:
            raise ConflictError(
                f"You sign on through {user.oauth_provider}, and have no password here."
            ).coded("account_has_no_password")
        changes = {"email": normal_email(new_email, "new_email")} if new_email else {}
        if await self._check(user.email, current, address) is None:
            raise InvalidInputError("current_password", "this is not your password").coded("wrong_password")
        return await self._accounts.change(user.user_id, by=user.email, password=new, **changes)

    async def _check(self, email: str, password: str, address: str) -> tuple[User, str] | None:
        """Returns the user and the stored hash if the password is right, or else None."""
        # An attempt counts as failed until it is checked, so right passwords sent together must take turns.
        async with self._locks.setdefault((email, address), asyncio.Lock()):
            return await self._check_while_locked(email, password, address)

    async def _check_while_locked(self, email: str, password: str, address: str) -> tuple[User, str] | None:
        user = await self._database.read(users.by_email, email)
        # What was typed for an unknown account may be a password, so it is neither stored nor logged.
        account = user.email if user else self._signer.hmac("sika:account", email)
        await self._count_attempt(account, address)
        stored = await self._database.read(users.password_hash_of, user.user_id) if user else None
        if await self._accounts.passwords.matches(password, stored) and user and stored:
            await self._database.write(tokens.forgive_attempts, account, address)
            return user, await self._accounts.upgrade_hash(user.user_id, password, stored)
        audit("login_failed", user=user and user.email, address=address)
        return None

    async def _count_attempt(self, account: str, address: str) -> None:
        try:
            await self._database.write(tokens.begin_attempt, account, address)
        except LimitError:
            audit("throttled", address=address)
            raise
