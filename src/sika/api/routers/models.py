"""The configured models, and for admins connecting them in config.yaml. A key goes in and never comes out."""

import asyncio
import re
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, AnyHttpUrl, BaseModel, Field

from sika.api.config_edits import Text, save_config
from sika.api.dependencies import Admin, Caller, Services, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown, without_nulls
from sika.auth.principal import Principal
from sika.config import model_list
from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.editing import Change
from sika.config.settings import ModelSettings
from sika.errors import InvalidInputError, NotFoundError
from sika.models import connections
from sika.models.connections import NO_KEY, PRESETS, ProviderId, TrialWarning, try_out
from sika.models.failures import ModelCallError
from sika.models.merged_stream import HttpPool
from sika.models.providers import base_url_of
from sika.storage.records import Json

router = new_router("models")

_SETUP = "/config/models"


class ModelOut(BaseModel):
    name: str
    model: str
    display_name: str | None
    description: str | None
    supports_tools: bool
    supports_vision: bool
    supports_thinking: bool
    supports_reasoning_effort: bool


class ModelList(BaseModel):
    models: list[ModelOut]
    token_usage: dict[str, bool] = {"enabled": True}
    notice: str | None


def _address(text: str) -> str:
    AnyHttpUrl(text)
    return text.removesuffix("/").removesuffix("/chat/completions")


class Endpoint(Body):
    provider: ProviderId
    base_url: Annotated[Text, AfterValidator(_address)] | None = None
    api_key: Text | None = Field(default=None, description="Left out of a change, the stored one stays.")


class ModelIn(Endpoint):
    model: Text
    display_name: Text | None = None
    supports_tools: bool = Field(default=True, description="Left out of a change, it stays as it is.")
    supports_vision: bool = False
    clear_base_url: bool = Field(default=False, description="In a change: use the provider's own address.")

    def described(self) -> Json:
        """What it says of the model, apart from how to reach it."""
        optional = self.model_fields_set & {"supports_tools"}
        return self.model_dump(include={"model", "display_name", "supports_vision", *optional})


class Trial(ModelIn):
    name: str | None = Field(default=None, description="The stored model that this would change.")


class TrialResult(BaseModel):
    ok: bool
    error: str | None = None
    code: str | None = None
    details: str | None = None
    warnings: list[str] = []
    coded_warnings: list[TrialWarning] = Field(default=[], description="The same, each with a code.")


class ConnectedModel(BaseModel):
    name: str
    provider: ProviderId
    model: str
    display_name: str | None
    base_url: str | None
    has_key: bool
    supports_tools: bool
    supports_vision: bool


class ProviderOut(BaseModel):
    id: ProviderId
    base_url: str | None
    needs_key: bool
    model: str | None


class Connections(BaseModel):
    models: list[ConnectedModel]
    providers: list[ProviderOut]


def _model_named(sika: Services, name: str) -> ModelSettings:
    for model in sika.config.settings.models:
        if model.name == name:
            return model
    raise NotFoundError("Model", name)


def _shown(model: ModelSettings) -> ConnectedModel:
    return ConnectedModel(
        **shown(
            model,
            ConnectedModel,
            provider=connections.preset_of(model),
            base_url=base_url_of(model),
            has_key=bool(connections.key_names(model)),
        )
    )


def _connection(body: Endpoint) -> tuple[str | None, str]:
    provider = PRESETS[body.provider]
    if body.provider == "compatible" and not body.base_url:
        raise InvalidInputError(
            "base_url", "give the address of the endpoint, which often ends in /v1"
        ).coded("missing")
    if provider.key_variable and not body.api_key:
        raise InvalidInputError("api_key", "this provider needs a key").coded("missing")
    return body.base_url or provider.base_url, body.api_key or NO_KEY


async def _new(sika: Services, body: ModelIn) -> ModelSettings:
    provider, (base_url, api_key) = PRESETS[body.provider], _connection(body)
    taken = {model.name for model in sika.config.settings.models}
    names = (body.model, *(f"{body.model}-{number}" for number in range(2, len(taken) + 2)))
    usual = await asyncio.to_thread(provider.usual_model)
    known = usual.model_dump(exclude_defaults=True) if usual and usual.model == body.model else {}
    name = next(name for name in names if name not in taken)
    own = {"name": name, "use": provider.use, "base_url": base_url, "api_key": api_key}
    return ModelSettings.model_validate(known | without_nulls(body.described() | own))


def _changes(stored: ModelSettings, body: ModelIn) -> Json:
    """Works out what differs, so that the rest stays as it was written, `$VARIABLES` included."""
    was = _shown(stored)
    if body.provider != was.provider:
        raise InvalidInputError("provider", "it cannot be changed; add another model instead").coded(
            "model_provider_fixed"
        )
    described = body.described() | {"display_name": _display_name(stored, body)}
    changes = {key: value for key, value in described.items() if value != getattr(was, key)}
    present = was.base_url and was.base_url.removesuffix("/")
    address = body.base_url or (PRESETS[body.provider].base_url if body.clear_base_url else present)
    if address != present:
        _require_own_key(stored, body, address)
        changes |= {"base_url": address, "api_base": None, "openai_api_base": None}
    if address != present or body.api_key:
        changes |= dict.fromkeys(connections.key_names(stored)) | {"api_key": body.api_key or NO_KEY}
    return changes


def _display_name(stored: ModelSettings, body: ModelIn) -> str | None:
    """Returns the name to show. One that only repeats the provider's name for the model follows that.

    The model's `name` stays, since agents, schedules and programs know it by that.
    """
    if body.display_name not in (None, stored.display_name):
        return body.display_name
    is_named_after_model = re.fullmatch(rf"{re.escape(stored.model)}(-\d+)?", stored.name)
    if stored.display_name == stored.model or (
        not stored.display_name and is_named_after_model and body.model != stored.model
    ):
        return None if body.model == stored.name else body.model
    return body.display_name


def _require_own_key(stored: ModelSettings, body: ModelIn, address: str | None) -> None:
    """Refuses a move to `address` that would take a stored secret along, or that lacks a key."""
    if others := ", ".join(connections.other_credentials(stored)):
        problem = f"the secret in {others} is not sent to a new address; change both in config.yaml"
        raise InvalidInputError("base_url", problem).coded("model_has_other_secret", keys=others)
    if body.api_key:
        return
    if connections.key_names(stored):
        problem = "the stored key is not sent to a new address; enter it again"
        raise InvalidInputError("api_key", problem).coded("model_key_not_moved")
    if address is None and any(known.use == stored.use for known in PRESETS.values()):
        raise InvalidInputError("api_key", "the provider's own address needs a key").coded("model_needs_key")


def _changed(stored: ModelSettings, changes: Json) -> ModelSettings:
    return ModelSettings.model_validate(without_nulls(stored.model_dump(exclude_defaults=True) | changes))


async def _save(sika: Services, admin: Principal, name: str, change: Change) -> None:
    await save_config(sika.config, change, "models_changed", model=name, by=admin.email)


@router.get("/models")
async def list_models(caller: Caller, sika: Sika) -> ModelList:
    """The configured models that the caller may use. The first is their default."""
    configured, allowed = sika.config.settings.models, await sika.authorizer.permissions(caller)
    models = [
        ModelOut(**shown(model, ModelOut)) for model in configured if allowed.allows("models", model.name)
    ]
    return ModelList(models=models, notice=None if configured else HOW_TO_ADD_A_MODEL)


@router.get("/models/{name:path}")
async def get_model(name: str, caller: Caller, sika: Sika) -> ModelOut:
    if not (await sika.authorizer.permissions(caller)).allows("models", name):
        raise NotFoundError("Model", name)
    return ModelOut(**shown(_model_named(sika, name), ModelOut))


@router.get(_SETUP)
async def list_connections(sika: Sika, _: Admin) -> Connections:
    usual = await asyncio.to_thread(lambda: [provider.usual_model() for provider in PRESETS.values()])
    return Connections(
        models=[_shown(model) for model in sika.config.settings.models],
        providers=[
            ProviderOut(
                id=id_,
                base_url=p.base_url,
                needs_key=bool(p.key_variable),
                model=model.model if model else None,
            )
            for (id_, p), model in zip(PRESETS.items(), usual, strict=True)
        ],
    )


@router.post(_SETUP + "/available")
async def list_available_models(body: Endpoint, _: Admin) -> dict[str, list[str]]:
    """The names that the endpoint lists, if it lists any."""
    return {"models": [] if body.provider == "anthropic" else await connections.models_at(*_connection(body))}


@router.post(_SETUP + "/test")
async def try_model(body: Trial, sika: Sika, _: Admin) -> TrialResult:
    """Has the model call a tool and read its result. Nothing is saved."""
    stored = _model_named(sika, body.name) if body.name else None
    model = _changed(stored, _changes(stored, body)) if stored else await _new(sika, body)
    try:
        async with HttpPool.open() as http_pool:
            warnings = await try_out(await connections.check(model, http_pool), model.name)
    except ModelCallError as error:
        return TrialResult(ok=False, error=str(error), code=error.code, details=error.details)
    return TrialResult(ok=True, warnings=[warning.message for warning in warnings], coded_warnings=warnings)


@router.post(_SETUP, status_code=201)
async def add_model(body: ModelIn, sika: Sika, admin: Admin) -> ConnectedModel:
    model = await _new(sika, body)
    await connections.check(model, HttpPool())
    await _save(sika, admin, model.name, partial(model_list.add, model.model_dump(exclude_defaults=True)))
    return _shown(model)


@router.post(_SETUP + "/{name:path}/default", status_code=204)
async def make_default(name: str, sika: Sika, admin: Admin) -> None:
    await _save(sika, admin, name, partial(model_list.put_first, _model_named(sika, name).name))


@router.put(_SETUP + "/{name:path}")
async def change_model(name: str, body: ModelIn, sika: Sika, admin: Admin) -> ConnectedModel:
    changes = _changes(stored := _model_named(sika, name), body)
    await connections.check(model := _changed(stored, changes), HttpPool())
    await _save(sika, admin, name, partial(model_list.update, name, changes))
    return _shown(model)


@router.delete(_SETUP + "/{name:path}", status_code=204)
async def remove_model(name: str, sika: Sika, admin: Admin) -> None:
    await _save(sika, admin, name, partial(model_list.remove, _model_named(sika, name).name))
