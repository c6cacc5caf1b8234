"""The sandbox as one version of the config sets it up: its back end, and what a process gets there."""

import asyncio
import logging
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from sika.concurrency import in_thread
from sika.config.imports import as_setting_error
from sika.config.locations import Locations
from sika.config.middleware import SandboxSettings
from sika.sandbox import inventory, proxy
from sika.sandbox.backend import (
    GUEST,
    HOME,
    SHARED_DATA,
    Backend,
    Mount,
    ProcessSpec,
    UnavailableBackendError,
)
from sika.sandbox.bubblewrap import Bubblewrap
from sika.sandbox.container import Container
from sika.sandbox.host import HostShell
from sika.sandbox.inventory import Inventory
from sika.sandbox.process import Process, Result
from sika.sandbox.python import describe_python
from sika.workspace import paths
from sika.workspace.files import SkillTree, ThreadFiles
from sika.workspace.workspaces import hide_host_paths, server_folders

logger = logging.getLogger(__name__)

_GUEST_FOLDER = Path(__file__).with_name("guest")
_FONTS = f"{SHARED_DATA}/fonts"
_PROXY_FOLDER = f"{SHARED_DATA}/proxy"
_ENVIRONMENT = {
    "HOME": HOME,
    # For programs that would look the user up, such as LibreOffice. No account has the sandbox's user id.
    "USER": "sandbox",
    "XDG_CONFIG_HOME": HOME,  # It has to exist.
    "LANG": "C.UTF-8",
    "MPLBACKEND": "Agg",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",  # They go into the thread's home.
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
# matplotlib and fontconfig both look in the first. reportlab can embed only a font such as the second.
_FONT_ENVIRONMENT = {"XDG_DATA_HOME": SHARED_DATA, "CJK_FONT": f"{_FONTS}/wqy/wqy-microhei.ttc"}
# The priority is low so that the watchdog keeps up, and the file size limit is for writers that outrun it.
_START = (
    f'export PATH="$HOME/.local/bin:{GUEST}/bin:$PATH" PYTHONPATH="{GUEST}${{PYTHONPATH:+:$PYTHONPATH}}"; '
    'ulimit -c 0 -f "$1"; shift; exec nice -n 15 "$@"'
)


class Sandbox:
    """Starts processes in the back end that the config chooses. Making one tries that, which blocks.

    `problem` says why nothing can run, and `inventory` what there is to use.
    """

    def __init__(self, settings: SandboxSettings, locations: Locations) -> None:
        self.settings = settings
        self._private = server_folders(locations)
        fonts = find_spec("mpl_font")
        self._fonts = Path(fonts.origin).with_name("fonts") if fonts and fonts.origin else None
        self.inventory = Inventory()
        self.problem = self._try(self._chosen_backend(locations))
        if self.problem and settings.backend == "bubblewrap" and settings.allow_host_bash:
            logger.warning(
                "%s, so `bash` runs on the host with no isolation (allow_host_bash).", self.problem
            )
            self.problem = self._try(HostShell(settings))
        if self.problem:
            logger.warning("The `bash` tool is withheld: %s. `sika doctor` says what to do.", self.problem)

    @property
    def kind(self) -> str:
        return self._backend.name

    async def run(self, files: ThreadFiles, command: str, *, offline: bool = False) -> Result:
        """Run a bash command to its end."""
        async with self.start(files, ["bash", "-c", command], offline=offline) as process:
            return await process.wait()

    @asynccontextmanager
    async def start(
        self, files: ThreadFiles, arguments: list[str], *, reads_input: bool = False, offline: bool = False
    ) -> AsyncIterator[Process]:
        """Start a program on a thread's files. It ends with the block."""
        async with AsyncExitStack() as stack:
            mounts = await asyncio.to_thread(self._mounts, files)
            if self.settings.allowed_hosts and not (offline or self.has_open_network):
                folder = await stack.enter_async_context(proxy.serving(self.settings))
                mounts.append(Mount(folder, _PROXY_FOLDER))
                arguments = [
                    "python",
                    f"{GUEST}/sika_proxy.py",
                    f"{_PROXY_FOLDER}/{proxy.SOCKET}",
                    *arguments,
                ]
            spec = self._spec(arguments, mounts, reads_input=reads_input, offline=offline)
            launch = await stack.enter_async_context(in_thread(self._backend.launch(spec)))
            folders = [mount.source for mount in mounts if mount.is_writable]
            aliases = {launch.root: ""} if launch.root else {}
            hide_paths = partial(hide_host_paths, files=files, private=self._private, aliases=aliases)
            yield await stack.enter_async_context(Process.start(launch, folders, self.settings, hide_paths))

    @property
    def has_open_network(self) -> bool:
        return self.settings.allow_network or isinstance(self._backend, HostShell)

    def _chosen_backend(self, locations: Locations) -> Backend:
        if self.settings.backend == "container":
            return Container(self.settings)
        with as_setting_error(("middleware", "sandbox", "python"), "cannot run this Python"):
            python = describe_python(self.settings.python)
        if self.settings.backend == "host":
            return HostShell(self.settings)
        return Bubblewrap(self.settings, python, [*self._private, *locations.watched_files()])

    def _try(self, backend: Backend) -> str | None:
        """Take a back end into use and look around in it. Return the reason if it does not work."""
        self._backend = backend
        # A container ends when its standard input does, so that is a pipe which stays open.
        reading, writing = os.pipe()
        try:
            with scratch_files() as files, open(reading) as stdin, open(writing, "w"):  # noqa: PTH123
                spec = self._spec(["bash", "-c", inventory.COMMAND], self._mounts(files))
                with backend.launch(spec) as launch:
                    probe = subprocess.run(
                        launch.arguments,
                        stdin=stdin,
                        env=launch.environment,
                        cwd=launch.cwd,
                        pass_fds=launch.pass_fds,
                        capture_output=True,
                        text=True,
                        errors="replace",
                        timeout=30,
                    )
        except UnavailableBackendError as error:
            return str(error)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{backend.name} cannot run here ({type(error).__name__})"
        if probe.returncode:
            return f"{backend.name} cannot run here ({probe.stderr.strip()})"
        hosts = ("*",) if self.has_open_network else tuple(self.settings.allowed_hosts)
        self.inventory = Inventory.parse(probe.stdout, hosts)
        return None

    def _mounts(self, files: ThreadFiles) -> list[Mount]:
        """Make the thread's folders, and list all that a process sees beside the system. Blocks."""
        files.create()
        (home := files.user_data.with_name("home")).mkdir(exist_ok=True)
        return [
            *(Mount(files.host_folder(f), f, is_writable=f in paths.WRITABLE) for f in paths.THREAD_FOLDERS),
            Mount(home, HOME, is_writable=True),
            *(
                Mount(source, "/".join((paths.SKILLS, *place)))
                for place, source in files.skills.bind_mounts()
            ),
            *([Mount(files.project.host_folder(paths.UPLOADS), paths.PROJECT)] if files.project else []),
            Mount(_GUEST_FOLDER, GUEST),
            *([Mount(self._fonts, _FONTS)] if self._fonts else []),
        ]

    def _spec(
        self, arguments: list[str], mounts: list[Mount], *, reads_input: bool = False, offline: bool = False
    ) -> ProcessSpec:
        script = _START if reads_input else f"{_START} </dev/null"
        max_file_blocks = -(-self.settings.max_disk_bytes // 1024)
        return ProcessSpec(
            ["bash", "--norc", "-c", script, "bash", str(max_file_blocks), *arguments],
            _ENVIRONMENT | (_FONT_ENVIRONMENT if self._fonts else {}),
            mounts,
            has_network=self.settings.allow_network and not offline,
        )


@contextmanager
def scratch_files() -> Iterator[ThreadFiles]:
    """Give folders that belong to no thread, and are deleted after the block. Entering and leaving block."""
    with tempfile.TemporaryDirectory(prefix="sika-") as folder:
        files = ThreadFiles(
            "scratch", "scratch", Path(folder, "user-data"), SkillTree(Path(folder, "skills"), {})
        )
        files.create()
        yield files
