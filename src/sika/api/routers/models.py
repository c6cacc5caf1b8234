"""The configured models. Only the fields named here leave the server."""

from pydantic import BaseModel

from sika.api.dependencies import Services, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import shown
from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.settings import ModelSettings
from sika.errors import NotFoundError

router = new_router("models", "/models")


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


def model_named(sika: Services, name: str) -> ModelSettings:
    for model in sika.config.settings.models:
        if model.name == name:
            return model
    raise NotFoundError("Model", name)


@router.get("")
async def list_models(sika: Sika) -> ModelList:
    """The first is the default."""
    models = [ModelOut(**shown(model, ModelOut)) for model in sika.config.settings.models]
    return ModelList(models=models, notice=None if models else HOW_TO_ADD_A_MODEL)


@router.get("/{name:path}")
async def get_model(name: str, sika: Sika) -> ModelOut:
    return ModelOut(**shown(model_named(sika, name), ModelOut))
