"""The OpenID Connect exchange with one provider. Importing this module and building a client both block."""

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc.errors import JoseError

from sika.config.settings import ProviderSettings
from sika.storage.records import Json

_MALFORMED_ANSWER = (ValueError, LookupError, TypeError, AttributeError, RuntimeError)
# All that a provider's silence or odd answer can raise.
FAILURES = (AuthlibBaseError, JoseError, httpx2.HTTPError, *_MALFORMED_ANSWER)

_ENDPOINTS = {"authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri"}
_TIMEOUT_SECONDS = 15


class _App(AsyncOAuth2Mixin[httpx2.Response], AsyncOpenIDMixin, BaseApp[httpx2.Response]):  # type: ignore[misc]
    client_cls = AsyncOAuth2Client


class OidcClient:
    def __init__(self, settings: ProviderSettings) -> None:
        self.settings = settings
        secret = settings.client_secret and settings.client_secret.get_secret_value()
        self._app = _App(
            FrameworkIntegration("sika"),
            client_id=settings.client_id,
            client_secret=secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
                "code_challenge_method": "S256" if settings.pkce_enabled else None,
                "token_endpoint_auth_method": settings.token_endpoint_auth_method if secret else "none",
                "verify": httpx2.create_ssl_context(),
                "timeout": _TIMEOUT_SECONDS,
            },
        )
        httpx2.AsyncHTTPTransport()  # Its first use imports the rest of the library.

    async def begin(self, redirect_uri: str) -> Json:
        """Starts a flow. Returns the `url` to send the browser to, and the values that `claims` needs."""
        await self._discover()
        return await self._app.create_authorization_url(redirect_uri) | {"redirect_uri": redirect_uri}

    async def claims(self, flow: Json, code: str) -> Json:
        """Exchanges the authorization code for the user's validated claims."""
        metadata = await self._discover()
        proof = {"code_verifier": flow["code_verifier"]} if "code_verifier" in flow else {}
        token = await self._app.fetch_access_token(flow["redirect_uri"], code=code, **proof)
        # Afresh each time, so that a new key works at once, and a withdrawn one no longer does.
        await self._app.fetch_jwk_set(force=True)
        claims = await self._app.parse_id_token(token, flow["nonce"] if self.settings.nonce_enabled else None)
        if claims is None:
            raise ValueError("the provider sent no ID token")
        found = dict(claims)
        if "xms_edov" in found:  # Entra ID's word for it: the owner of the address's domain is verified.
            found.setdefault("email_verified", found["xms_edov"] in (True, "true", "1"))
        lacks_email = not {"email", "email_verified"} <= found.keys()
        claim = self.settings.groups_claim
        groups_keys = {claim, claim.partition(".")[0]} if claim else set()
        lacks_groups = claim and groups_keys.isdisjoint(found)
        if (lacks_email or lacks_groups) and metadata.get("userinfo_endpoint"):
            more = await self._app.userinfo(token={**token, "userinfo": claims})
            found = {name: more[name] for name in groups_keys if name in more} | found
            # The two come from one source, or a check on one address could vouch for another.
            if lacks_email and more.get("email"):
                found |= {"email": more["email"], "email_verified": more.get("email_verified")}
        return found

    async def _discover(self) -> Json:
        metadata = await self._app.load_server_metadata()
        metadata.update(self.settings.model_dump(include=_ENDPOINTS, exclude_none=True))
        return metadata
