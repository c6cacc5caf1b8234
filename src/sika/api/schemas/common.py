"""Pieces that many requests share."""

from typing import Annotated, Any, Literal

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from sika.runtime.runs.request import RunConfig
from sika.storage.records import Json, Page

MAX_PAGE = 1000
MAX_INT = 2**31 - 1

Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=MAX_INT)]
Minutes = Annotated[float, Field(gt=0, le=10**8)]
SortOrder = Literal["asc", "desc"]


def _listed(value: Any) -> Any:
    """Reads a list that is sent as one string, repeated parameters, JSON text or an empty parameter."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    if len(items) == 1 and isinstance(items[0], str) and items[0].startswith("["):
        return orjson.loads(items[0])
    return [item for item in items if item != ""]


AnyListForm = BeforeValidator(_listed)


def without_nulls(data: Any) -> Any:
    return (
        {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data
    )


def with_storable_keys(options: Json) -> Json:
    """Refuses NUL in a key. LangGraph copies keys into metadata, where PostgreSQL cannot hold one."""
    if any("\0" in key for key in options):
        raise ValueError("a key may not have a NUL character")
    return options


def _with_storable_options(config: RunConfig) -> RunConfig:
    with_storable_keys(config.configurable | config.metadata)
    return config


Options = Annotated[Json, AfterValidator(with_storable_keys)]
Config = Annotated[RunConfig, BeforeValidator(without_nulls), AfterValidator(_with_storable_options)]


class Body(BaseModel):
    """Refuses unknown fields. A null is the same as leaving the field out."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return without_nulls(data)


class Patch(BaseModel):
    """Refuses unknown fields. A field that is left out stays as it is, and a null clears it."""

    model_config = ConfigDict(extra="forbid")


class CheckpointAddress(Body):
    """Clients send checkpoints back whole, in part, or inside `configurable`."""

    model_config = ConfigDict(extra="ignore", frozen=True)

    checkpoint_id: str = ""
    checkpoint_ns: str = ""

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"checkpoint_id": data}
        return without_nulls(data.get("configurable", data)) if isinstance(data, dict) else data

    def given(self) -> Json:
        return self.model_dump(exclude_defaults=True)


class Paging(Body):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: str
    sort_order: SortOrder = "desc"

    def page(self, *, more: int = 0) -> Page:
        return Page(self.sort_by, self.sort_order == "desc", self.limit + more, self.offset)


def selected(item: Json, fields: list[Any] | None) -> Json:
    return {field: item[field] for field in fields} if fields else item


def shown(record: object, model: type[BaseModel], **more: Any) -> Json:
    """The fields of `record` that `model` documents."""
    return {name: more[name] if name in more else getattr(record, name) for name in model.model_fields}
