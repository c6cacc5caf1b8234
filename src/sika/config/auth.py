"""The keys under `auth:` and `limits:`. docs/accounts.md describes them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, Field, SecretStr, StringConstraints

from sika.config.section import Count, Name, Origin, Section


def _web_address(text: str) -> str:
    AnyHttpUrl(text)
    return text  # As it was written, since providers compare addresses letter by letter.


_Address = Annotated[str, AfterValidator(_web_address)]
_Lowered = Annotated[str, AfterValidator(lambda text: text.strip().lower().removeprefix("@"))]


class ProviderSettings(Section):
    display_name: Name | None = None
    issuer: _Address
    client_id: Name
    client_secret: SecretStr | None = None
    redirect_uri: _Address | None = None
    scopes: list[Name] = ["openid", "email", "profile"]
    token_endpoint_auth_method: Literal["client_secret_post", "client_secret_basic", "none"] = (
        "client_secret_post"
    )
    allowed_email_domains: list[_Lowered] = []
    admin_emails: list[_Lowered] = []
    auto_create_users: bool = True
    require_verified_email: bool = True
    pkce_enabled: bool = True
    nonce_enabled: bool = True
    authorization_endpoint: _Address | None = None
    token_endpoint: _Address | None = None
    userinfo_endpoint: _Address | None = None
    jwks_uri: _Address | None = None


class OidcSettings(Section):
    enabled: bool = True
    frontend_base_url: Origin | None = None
    providers: dict[
        Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")], ProviderSettings
    ] = {}

    @property
    def offered(self) -> dict[str, ProviderSettings]:
        return self.providers if self.enabled else {}


class LocalSettings(Section):
    allow_registration: bool = False


class AuthSettings(Section):
    login_days: float = Field(default=7, gt=0, le=365)
    jwt_secret: SecretStr | None = Field(default=None, min_length=32)
    local: LocalSettings = LocalSettings()
    oidc: OidcSettings = OidcSettings()


class LimitSettings(Section):
    active_runs: Count = 1000
    queued_runs: Count = 1000
    open_streams: Count = 2000
    daily_tokens: Count | None = None
