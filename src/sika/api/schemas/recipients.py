"""Whom an agent or a skill is shared with, on the wire."""

from typing import Annotated, Self

from pydantic import BaseModel, Field

from sika.api.schemas.common import Body
from sika.services.recipients import Recipients

_Name = Annotated[str, Field(max_length=320, pattern=r"^[^\x00]*$")]


class RecipientsIn(Body):
    """Takes the place of all recipients so far."""

    emails: list[_Name] = Field(default=[], max_length=500)
    group_ids: list[_Name] = Field(default=[], max_length=500)


class RecipientsOut(BaseModel):
    emails: list[str]
    group_ids: list[str]

    @classmethod
    def of(cls, recipients: Recipients) -> Self:
        return cls(
            emails=[user.email for user in recipients.users],
            group_ids=[group.group_id for group in recipients.groups],
        )
