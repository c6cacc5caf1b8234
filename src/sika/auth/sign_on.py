"""Single sign-on: turns a provider's claims about someone into one of our users."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from sika.auth.accounts import new_user, normal_email
from sika.auth.audit import audit
from sika.auth.signing import Signer
from sika.config.live import LiveConfig
from sika.config.settings import ProviderSettings
from sika.errors import AuthError, InvalidInputError, NotFoundError
from sika.storage import groups, users
from sika.storage.database import Database
from sika.storage.records import Json, User, now

if TYPE_CHECKING:
    from sika.auth.oidc_client import OidcClient

FLOW_SECONDS = 600


class SignOn:
    """Runs the OIDC flow. The browser keeps the flow's state, signed, so that any server can finish it."""

    def __init__(self, config: LiveConfig, database: Database, signer: Signer) -> None:
        self._config = config
        self._database = database
        self._signer = signer
        self._clients: dict[str, OidcClient] = {}

    async def begin(self, provider: str, callback: str, next_path: str) -> tuple[str, str]:
        """Returns the URL to send the browser to, and the signed flow for it to keep."""
        redirect_uri = self._settings(provider).redirect_uri or callback
        await self._database.read(users.require_set_up)
        flow = await self._call_provider(provider, lambda client: client.begin(redirect_uri))
        url, expires_at = flow.pop("url"), now() + timedelta(seconds=FLOW_SECONDS)
        return url, self._signer.sign(f"sika:sso:{provider}", flow | {"next": next_path}, expires_at)

    async def finish(self, provider: str, kept: str, state: str, code: str, refusal: str) -> tuple[User, str]:
        """Returns the user, and the page that they were on their way to.

        `kept` is the signed flow from `begin`. A provider that refuses sends `refusal` in place of `code`.
        """
        settings = self._settings(provider)
        try:
            flow = self._signer.read(f"sika:sso:{provider}", kept)
        except AuthError:
            problem = "It took too long, or began in another browser or under another host name."
            raise AuthError("sso_failed", problem) from None
        if not code:
            raise AuthError("sso_failed", f"The provider refused, or the user declined. {refusal}".strip())
        if not hmac.compare_digest(state.encode(), flow["state"].encode()):
            raise AuthError("sso_failed", "The state is not the one that this browser was given.")
        claims = await self._call_provider(provider, lambda client: client.claims(flow, code))
        identity, email = f"{claims['iss']} {claims['sub']}", _allowed_email(claims, settings)
        values = _claimed_groups(claims, settings.groups_claim) if settings.groups_claim else None
        before, user = await self._database.write(_find_or_add_user, provider, settings, identity, email)
        if before is None:
            audit("user_added", user=user.email, admin=user.is_admin, by=provider)
        elif user.is_admin != before.is_admin:
            audit("user_changed", user=user.email, is_admin=user.is_admin, by=provider)
        if values is not None and await self._database.write(groups.follow_claim, user.user_id, values):
            audit("groups_changed", user=user.email, claimed=values, by=provider)
        return user, flow["next"]

    def _settings(self, provider: str) -> ProviderSettings:
        if settings := self._config.settings.auth.oidc.offered.get(provider):
            return settings
        raise NotFoundError("Provider", provider)

    async def _call_provider(self, provider: str, step: Callable[["OidcClient"], Awaitable[Json]]) -> Json:
        settings, client = self._settings(provider), self._clients.get(provider)
        if client is None or client.settings != settings:
            client = self._clients[provider] = await asyncio.to_thread(_new_client, settings)
        from sika.auth.oidc_client import FAILURES

        try:
            return await step(client)
        except FAILURES as error:
            raise AuthError("sso_failed", f"{type(error).__name__}: {error}") from error


def _new_client(settings: ProviderSettings) -> "OidcClient":
    from sika.auth.oidc_client import OidcClient

    return OidcClient(settings)


def _allowed_email(claims: Json, settings: ProviderSettings) -> str:
    try:
        email = normal_email(str(claims.get("email")))
    except InvalidInputError:
        raise AuthError("sso_not_allowed", "The provider gave no email address.") from None
    if settings.require_verified_email and claims.get("email_verified") not in (True, "true"):
        hint = " In Entra ID, add the optional claim `xms_edov`." if "tid" in claims else ""
        raise AuthError("sso_not_allowed", f"The provider has not verified {email}.{hint}")
    if settings.allowed_email_domains and email.partition("@")[2] not in settings.allowed_email_domains:
        raise AuthError("sso_not_allowed", f"{email} is not in allowed_email_domains.")
    return email


def _claimed_groups(claims: Json, name: str) -> list[str]:
    """Reads a claim by its name or else by a path, such as Keycloak's `realm_access.roles`."""
    if name in claims.get("_claim_names", ()):
        # Entra ID sends this in place of over 200 groups. With none, the user would escape their limits.
        raise AuthError(
            "sso_not_allowed", f"The provider left out `{name}`. Have it send only the app's groups."
        )
    found: Any = claims
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return [str(value) for value in (found if isinstance(found, list) else [found]) if value is not None]


def _find_or_add_user(
    db: Connection, provider: str, settings: ProviderSettings, identity: str, email: str
) -> tuple[User | None, User]:
    """Links or creates the identity's user. Returns the user before (None if new) and after."""
    is_admin = email in settings.admin_emails
    if user := users.by_outside_identity(db, identity) or users.awaiting_sign_on(db, email, provider):
        is_admin = user.is_admin or is_admin
        return user, users.update(db, user.user_id, outside_identity=identity, is_admin=is_admin)
    if users.by_email(db, email):
        raise AuthError("sso_account_exists", f"{email} belongs to an account that logs in another way.")
    if not settings.auto_create_users:
        raise AuthError("sso_not_allowed", f"{email} has no account, and auto_create_users is off.")
    return None, users.add(db, new_user(email, is_admin=is_admin, oauth_provider=provider), None, identity)
