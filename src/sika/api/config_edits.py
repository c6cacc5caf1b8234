"""What the routes that write config.yaml share."""

import asyncio
from typing import Annotated, Any

from pydantic import AfterValidator, StringConstraints
from pydantic_core import PydanticCustomError

from sika.auth.audit import audit
from sika.config.editing import Change, edit_config
from sika.config.live import LiveConfig
from sika.errors import ConflictError


def _literal(text: str) -> str:
    if not text.isprintable():
        raise PydanticCustomError("text_not_printable", "it has a character that cannot be printed")
    if text.startswith("$"):
        raise PydanticCustomError(
            "text_like_variable",
            "config.yaml would take this for a variable; write it there by hand if it is one",
        )
    return text


Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000), AfterValidator(_literal)
]


async def save_config(config: LiveConfig, change: Change, event: str, **details: Any) -> None:
    """Writes the change, audits it as `event`, and puts it in force."""
    await asyncio.to_thread(edit_config, config.locations, change)
    audit(event, **details)
    await config.refresh()
    if config.error:
        raise ConflictError(f"The change is saved, but the config cannot be applied. {config.error}").coded(
            "config_not_applied", problem=config.error
        )
