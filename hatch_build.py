"""Builds the web app into the wheel, so that whoever installs the wheel needs no Node.js."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WebAppHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return  # `make web` builds it in place, and only when its sources have changed.
        build_data["artifacts"].append("/src/sika/static")
        web, npm = Path(self.root, "web"), shutil.which("npm")
        if npm and subprocess.run([npm, "run", "--silent", "has-node"], cwd=web).returncode == 0:
            # With NODE_ENV=production, npm would leave out the tools that build it.
            subprocess.run([npm, "ci", "--include=dev", "--loglevel=error"], cwd=web, check=True)
            subprocess.run([npm, "run", "--silent", "build"], cwd=web, check=True)
        else:
            self.app.display_warning("Node.js 20.19 or newer was not found, so the web app is not built.")
