"""Types for the values that are read from DeerFlow's rows and files."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any
from uuid import UUID, uuid5

from pydantic import AfterValidator, BeforeValidator, ValidationError, WrapValidator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from sika.storage.records import Json

_ID_NAMESPACE = UUID("0d3f6c52-8a41-4f0b-b7e9-51c2a9d47e16")


def derived_id(*parts: str) -> str:
    """Makes an id that is the same in every import, so that one item can name another that comes later."""
    return str(uuid5(_ID_NAMESPACE, ascii(parts)))


def is_uuid(text: str) -> bool:
    try:
        return str(UUID(text)) == text
    except ValueError:
        return False


def storable(text: str) -> str:
    """Removes what a database's text column refuses: NUL, and half a surrogate pair."""
    return text.replace("\0", "").encode(errors="replace").decode()


def _in_utc(value: Any, parse: ValidatorFunctionWrapHandler) -> datetime | None:
    try:
        time: datetime | None = parse(value)
        return time and (time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValidationError, OverflowError):
        return None


def _parsed(value: Any) -> Any:
    return (json.loads(value) if value and isinstance(value, str | bytes) else value) or {}


Text = Annotated[str, AfterValidator(storable)]
# None if it is blank or unreadable, which is no reason to lose the item.
Time = Annotated[datetime | None, WrapValidator(_in_utc)]
JsonColumn = Annotated[Json, BeforeValidator(_parsed)]
