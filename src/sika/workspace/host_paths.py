"""Keeps the host's own paths out of text that goes to the model or a client."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sika.config.locations import Locations
from sika.workspace import paths
from sika.workspace.files import ThreadFiles

_SOURCE = Path(__file__).parents[1]


def own_folders(locations: Locations) -> list[Path]:
    """Where this server's data, config and code are."""
    checkout = [_SOURCE.parents[1]] if _SOURCE.parent.name == "src" else []
    return [locations.home, locations.cwd, locations.config_folder(), *checkout]


def hide_host_paths(
    text: str, files: ThreadFiles, private: Sequence[Path], aliases: Mapping[str, str] | None = None
) -> str:
    # A short path such as /app or /usr/local tells nothing, and is too likely to be someone's own text.
    telling = (
        str(path) for path in (*private, Path(sys.prefix), Path(sys.base_prefix)) if len(path.parts) > 2
    )
    names = {path: "/host" for path in telling if path != "/usr/local"}
    names |= {
        **(aliases or {}),
        str(files.user_data): paths.USER_DATA,
        str(files.skills.folder): paths.SKILLS,
    }
    names |= {str(folder): "/".join((paths.SKILLS, *place)) for place, folder in files.skills.grafts.items()}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])(?:{longest_first})(?![\w-])", lambda found: names[found[0]], text)
