"""What `sika doctor` finds out about the sandbox."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sika.agent.tools.toolbox import python_would_pass_guards, wants_sandbox, wants_tool
from sika.cli.findings import Finding
from sika.concurrency import in_thread
from sika.config.live import LiveConfig
from sika.config.settings import Settings
from sika.errors import SikaError
from sika.sandbox.inventory import LIBRARIES
from sika.sandbox.sandbox import Sandbox, scratch_files

_ISOLATE = (
    "Install bubblewrap 0.8 or newer, and let it make user namespaces. Where there is none, as on macOS, "
    "set middleware.sandbox.backend to container."
)
_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# What bubblewrap says when AppArmor lets it make a user namespace, but gives it no rights in there.
_RESTRICTED = ("setting up uid map: Permission denied", "Failed RTM_NEWADDR: Operation not permitted")
_APPARMOR = """\
AppArmor restricts user namespaces, as it does on Ubuntu 24.04 and later. Allow them for bubblewrap,
on the host if Sika runs in a container:
echo 'abi <abi/4.0>, profile bwrap {program} flags=(unconfined) {{ userns, }}' | \\
  sudo tee /etc/apparmor.d/bwrap
sudo apparmor_parser --replace /etc/apparmor.d/bwrap"""


async def check_sandbox(config: LiveConfig) -> list[Finding]:
    if not wants_sandbox(config.settings):
        return [Finding("ok", "sandbox", "`bash` is switched off")]
    try:
        sandbox = await asyncio.to_thread(Sandbox, config.settings.middleware.sandbox, config.locations)
        if sandbox.problem:
            remedy = await asyncio.to_thread(_remedy, sandbox)
            return [Finding("FAIL", "sandbox", f"{sandbox.problem}, so the agent cannot run code", remedy)]
        async with in_thread(scratch_files()) as files:
            finished = await sandbox.run(files, "python -c 'import sqlite3'")
    except SikaError as error:
        return [Finding("FAIL", "sandbox", str(error))]
    if finished.exit_code or finished.stopped_because:
        detail = f"Python does not run in it: {finished.stopped_because or finished.output.strip()}"
        return [Finding("FAIL", "sandbox", detail, "Check `python` and the limits under middleware.sandbox.")]
    if sandbox.kind == "host":
        remedy = await asyncio.to_thread(_remedy, sandbox)
        isolation = Finding("warn", "sandbox", "commands run on the host, with no isolation", remedy)
    else:
        isolation = Finding("ok", "sandbox", f"Python runs in {sandbox.kind}")
    return [isolation, *_check_equipment(sandbox, config.settings)]


def _remedy(sandbox: Sandbox) -> str:
    if sandbox.kind == "container":
        engine, image = sandbox.settings.container_engine, sandbox.settings.container_image
        return f"Start the engine. Pull the image, or run `{engine} build --tag {image} .` in Sika's source."
    is_restricted = any(words in (sandbox.problem or "") for words in _RESTRICTED)
    with suppress(OSError):
        is_restricted = is_restricted or _RESTRICTION.read_text().strip() == "1"
    if is_restricted and (program := shutil.which("bwrap")):
        return _APPARMOR.format(program=Path(program).resolve())
    return f"{_ISOLATE} To run no code at all, set middleware.sandbox.enabled to false."


def _check_equipment(sandbox: Sandbox, settings: Settings) -> Iterator[Finding]:
    inventory, subject = sandbox.inventory, "sandbox tools"
    install = "Install Sika's `sandbox` extra, or these packages, into the sandbox's Python."
    if missing := [name for name in LIBRARIES if name not in inventory.modules]:
        yield Finding("warn", subject, f"Python lacks {', '.join(missing)}", install)
    if "IPython" not in inventory.modules and sandbox.settings.python_tool is not False:
        yield Finding("warn", subject, "the `python` tool is withheld, since Python lacks IPython", install)
    elif python_would_pass_guards(settings) and not wants_tool(settings, "python"):
        remedy = "Have it guard `python` as it does `bash`, and set middleware.sandbox.python_tool to true."
        yield Finding(
            "warn", subject, "the `python` tool is withheld, since there is custom middleware", remedy
        )
    if inventory.has_office:
        yield Finding("ok", subject, "LibreOffice calculates formulas and draws pages")
    else:
        yield Finding("ok", subject, "there is no LibreOffice, which would calculate formulas and draw pages")
