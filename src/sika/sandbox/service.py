"""What of the sandbox outlives a version of the config, and Sika's own use of it for office files."""

import asyncio

from sika.concurrency import FairSlots, in_thread
from sika.config.middleware import UploadSettings
from sika.config.section import MIB
from sika.documents.converter import ConversionError
from sika.errors import NotFoundError
from sika.sandbox.interpreters import Interpreters
from sika.sandbox.inventory import Inventory
from sika.sandbox.sandbox import Sandbox, scratch_files
from sika.workspace import paths

_MAX_RESULT_BYTES = 200 * MIB
_SLIDES = (".pptx", ".ppt", ".odp")
# So that a page has the number that `read_file` gives its slide.
_WITH_HIDDEN_SLIDES = 'pdf:impress_pdf_Export:{"ExportHiddenSlides":{"type":"boolean","value":"true"}}'


class Sandboxes:
    """Holds the sandbox in force, the slots that users share, and the idle interpreters."""

    def __init__(self) -> None:
        self._current: Sandbox | None = None
        self.slots = FairSlots(1)
        self.interpreters = Interpreters()

    def use(self, sandbox: Sandbox | None) -> None:
        self._current = sandbox
        if sandbox:
            self.slots.size = sandbox.settings.max_concurrent

    @property
    def inventory(self) -> Inventory:
        return self._current.inventory if self._current else Inventory()

    @property
    def has_office(self) -> bool:
        return self.inventory.has_office

    async def to_pdf(self, data: bytes, extension: str, limits: UploadSettings) -> bytes:
        name, kind = f"file{extension}", _WITH_HIDDEN_SLIDES if extension in _SLIDES else "pdf"
        return await self._convert(
            data, name, f"soffice --headless --convert-to '{kind}' {name}", "file.pdf", limits
        )

    async def recalculated(self, workbook: bytes, limits: UploadSettings) -> bytes:
        return await self._convert(workbook, "file.xlsx", "recalculate file.xlsx", "file.xlsx", limits)

    async def _convert(
        self, data: bytes, name: str, command: str, result: str, limits: UploadSettings
    ) -> bytes:
        """Run a command where it finds one file and no network, since a document can name others to load."""
        if self._current is None:
            raise ConversionError("there is no sandbox")
        async with in_thread(scratch_files()) as files:
            await asyncio.to_thread(files.write, paths.parse(name), data)
            try:
                async with asyncio.timeout(limits.convert_timeout_seconds):
                    finished = await self._current.run(files, command, offline=True)
                if finished.stopped_because:
                    raise ConversionError(finished.stopped_because)
                return await asyncio.to_thread(files.read, paths.parse(result), _MAX_RESULT_BYTES)
            except TimeoutError:
                raise ConversionError(
                    f"it took longer than {limits.convert_timeout_seconds:g} seconds"
                ) from None
            except NotFoundError:
                raise ConversionError("LibreOffice could not open it") from None
