"""DeerFlow's `authorization`: what the roles `admin` and `user` may use."""

from typing import Any, Literal

from pydantic import ConfigDict, model_validator

from sika.config.section import Name, Section

_BY_ROLE = "RbacAuthorizationProvider"
ENFORCED_KINDS = ("models", "tools", "mcp_servers")


class Policy(Section):
    model_config = ConfigDict(extra="forbid")  # A misspelt key would allow what was to be denied.

    allow: Literal["*"] | bool | list[Name] = "*"
    deny: list[Name] = []

    def allows(self, name: str) -> bool:
        is_listed = name in self.allow if isinstance(self.allow, list) else bool(self.allow)
        return is_listed and name not in self.deny


class _Roles(Section):
    roles: dict[Name, dict[Name, Policy]] = {}


class _Provider(Section):
    use: str = ""
    config: _Roles = _Roles()

    @model_validator(mode="before")
    @classmethod
    def _skip_config_of_other_classes(cls, data: Any) -> Any:
        is_other = isinstance(data, dict) and not str(data.get("use")).endswith(_BY_ROLE)
        return data | {"config": {}} if is_other else data


class AuthorizationSettings(Section):
    enabled: bool = False
    fail_closed: bool = True
    default_role: Name = "user"  # of guests
    provider: _Provider = _Provider()

    def policies_of(self, role: str) -> dict[str, Policy]:
        """Gives a role's policies by kind. With `fail_closed`, one that is not listed may use nothing."""
        if not (self.enabled and self.provider.use.endswith(_BY_ROLE)):
            return {}
        unlisted = dict.fromkeys(ENFORCED_KINDS, Policy(allow=not self.fail_closed))
        return self.provider.config.roles.get(role, unlisted)

    def notices(self) -> list[str]:
        """Warns of what is switched on here and has no effect."""
        limited = {
            kind
            for role in self.provider.config.roles.values()
            for kind, policy in role.items()
            if policy.deny or policy.allow not in ("*", True)
        }
        lost = [f"the policies for `{kind}`" for kind in sorted(limited - {*ENFORCED_KINDS})]
        if not self.provider.use.endswith(_BY_ROLE):
            lost = [f"any provider but {_BY_ROLE}"]
        return [
            f"`authorization` is switched on but NOT ENFORCED for {each}." for each in lost if self.enabled
        ]
