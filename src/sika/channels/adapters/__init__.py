"""One module for each platform, named like its channel. Each imports an SDK that is an extra."""

from importlib import import_module

from sika.channels.platform import Platform
from sika.config.channels import BotSettings, ChannelName
from sika.errors import SetupError, needing_extra


def load(name: ChannelName, settings: BotSettings) -> Platform:
    """Imports the platform's SDK and builds its adapter. Blocks, for seconds the first time."""
    if missing := [f"channels.{name}.{key}" for key, value in settings.credentials.items() if not value]:
        raise SetupError(f"Set {' and '.join(missing)}.").coded("credentials_missing")
    try:
        with needing_extra(name, f"The {name} channel"):
            module = import_module(f"{__name__}.{name}")
    except SetupError as error:
        error.coded("not_installed")
        raise
    platform: Platform = module.Adapter(settings)
    return platform
