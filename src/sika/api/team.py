"""Tells pages whether the caller has anyone to share with."""

from sika.api.dependencies import Services
from sika.auth.principal import Principal


async def can_share(sika: Services, caller: Principal) -> bool:
    """With authentication off, nobody can log in to the other accounts."""
    return not sika.auth.is_off and await sika.assistants.can_share(caller)
