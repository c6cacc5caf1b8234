"""The models that Sika offers when the config names none."""

import logging
from collections.abc import Mapping
from importlib.util import find_spec

from sika.config.imports import EXTRAS
from sika.config.settings import ModelSettings
from sika.errors import install_command

HOW_TO_ADD_A_MODEL = (
    "No model is configured. Set OPENAI_API_KEY, ANTHROPIC_API_KEY or DEEPSEEK_API_KEY (a .env file works), "
    "list one under `models:` in config.yaml, or start with `sika serve --local-model`."
)

logger = logging.getLogger(__name__)

_BY_KEY: dict[str, dict[str, object]] = {
    "OPENAI_API_KEY": {"model": "gpt-5.4-mini", "supports_reasoning_effort": True},
    "ANTHROPIC_API_KEY": {
        "use": "langchain_anthropic:ChatAnthropic",
        "model": "claude-sonnet-5-6",
        "supports_reasoning_effort": True,
    },
    "DEEPSEEK_API_KEY": {
        "model": "deepseek-flash",
        "base_url": "https://api.deepseek.com/v1",
        "context_window": 1_000_000,
    },
}


def models_from_keys(environment: Mapping[str, str]) -> list[ModelSettings]:
    """Returns a model for each provider whose API key is set and whose package is installed."""
    models = []
    for variable, entry in _BY_KEY.items():
        if not (key := environment.get(variable, "").strip()):
            continue
        model = ModelSettings.model_validate(
            {"name": entry["model"], "api_key": key, "supports_vision": True, **entry}
        )
        package = model.use.partition(":")[0]
        if find_spec(package):
            models.append(model)
        else:
            logger.warning("To use %s, run: %s", variable, install_command(EXTRAS[package]))
    return models
