"""Runs the recipes in the docs."""

import asyncio
import re
import sys

from support.server import TESTS, clean_environment


async def run_recipe(page, heading, url, token):
    """Runs the first Python block under a heading, and gives what it printed."""
    section = (TESTS.parent / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    code = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    environment = clean_environment(SIKA_URL=url, SIKA_TOKEN=token)
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, env=environment, **pipes)
    printed, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    return printed.decode()
