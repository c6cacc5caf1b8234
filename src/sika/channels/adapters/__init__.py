"""One module for each platform, named like its channel. Each imports an SDK that is an extra."""

from importlib import import_module

from sika.channels.platform import Platform
from sika.config.channels import BotSettings, ChannelName
from sika.config.imports import install_command
from sika.errors import SetupError


def load(name: ChannelName, settings: BotSettings) -> Platform:
    """Blocks, for seconds the first time."""
    if missing := [f"channels.{name}.{key}" for key, value in settings.credentials.items() if not value]:
        raise SetupError(f"Set {' and '.join(missing)}.")
    try:
        module = import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        raise SetupError(f"This channel needs an extra. Run: {install_command(name)}") from error
    platform: Platform = module.Adapter(settings)
    return platform
