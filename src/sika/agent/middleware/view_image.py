"""Lets a vision model look at an image file. The state holds a reference, and only requests the bytes."""

import asyncio
import base64
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from sika.agent.context import run_context, thread_files
from sika.agent.middleware.base import Offering
from sika.agent.tools.definitions import as_tool
from sika.config.section import MIB
from sika.documents.converter import ConversionError
from sika.errors import InvalidInputError
from sika.models.catalog import ModelCatalog
from sika.models.model import Model
from sika.storage.records import Json
from sika.workspace import images, paths
from sika.workspace.documents import Documents, is_document
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.workspaces import Workspaces

# What every provider takes in one request. Base64 adds a third to the bytes.
_MAX_IMAGES = 20
_MAX_BYTES = 12 * MIB


class ViewImage(Offering):
    def __init__(self, models: ModelCatalog, workspaces: Workspaces, documents: Documents) -> None:
        self._models = models
        self._workspaces = workspaces
        self._documents = documents
        super().__init__(as_tool(self.view_image))

    async def view_image(
        self, image_path: str, runtime: ToolRuntime[Any, Any], page: int | None = None
    ) -> Command[Any]:
        """Look at an image or a document's page."""
        files, path = thread_files(self._workspaces), paths.parse(image_path)
        if is_document(path):
            page = max(page or 1, 1)
            data, opened = await self._draw(files, path, page), f"page {page} of {path}"
        else:
            data, opened = await asyncio.to_thread(files.read, path, images.MAX_FILE_BYTES), str(path)
        image = await asyncio.to_thread(images.load_image, data, path)
        copy = await asyncio.to_thread(images.save_copy, files, image.data)
        reference = {"mime_type": image.mime_type, "size": len(image.data)}
        artifact = {"image_path": str(path), "image": reference | {"sha256": copy}}
        shown = ToolMessage(f"Opened {opened}.", tool_call_id=runtime.tool_call_id, artifact=artifact)
        return Command(update={"viewed_images": {str(path): reference}, "messages": [shown]})

    async def _draw(self, files: ThreadFiles, path: VirtualPath, page: int) -> bytes:
        try:
            return await self._documents.page_image(files, path, page)
        except ConversionError as error:
            raise InvalidInputError(str(path), f"page {page} could not be drawn: {error}") from None

    def is_offered(self) -> bool:
        return self._models.settings_of(run_context().options.choose(self._models)).supports_vision

    async def with_media(self, messages: list[AnyMessage], model: Model) -> list[AnyMessage]:
        shown = _still_shown(messages) if model.settings.supports_vision else {}
        if not shown:
            return messages
        return await asyncio.to_thread(_with_images, messages, shown, thread_files(self._workspaces))


def viewed_image(message: AnyMessage) -> Json | None:
    """Reads the reference in a result of `view_image`. A client can write messages too, so it is checked."""
    artifact = getattr(message, "artifact", None) if message.name == "view_image" else None
    image = artifact.get("image") if isinstance(artifact, dict) else None
    return image if isinstance(image, dict) and isinstance(image.get("size"), int) else None


def _still_shown(messages: list[AnyMessage]) -> dict[int, Json]:
    """Chooses the images to send. Past a limit the older half goes at once, which keeps such changes rare."""
    shown: dict[int, Json] = {}
    for index, message in enumerate(messages):
        if image := viewed_image(message):
            shown[index] = image
            if len(shown) > _MAX_IMAGES or sum(image["size"] for image in shown.values()) > _MAX_BYTES:
                shown = dict([*shown.items()][len(shown) // 2 :])
    return shown


def _with_images(messages: list[AnyMessage], shown: dict[int, Json], files: ThreadFiles) -> list[AnyMessage]:
    """Adds each image after the results of its batch of calls. Providers take images from the user alone."""
    sent: list[AnyMessage] = []
    waiting: list[AnyMessage] = []
    for index, message in enumerate(messages):
        if not isinstance(message, ToolMessage):
            sent += waiting
            waiting = []
        elif index in shown:
            waiting.append(_showing(str(message.artifact.get("image_path")), shown[index], files))
        sent.append(message)
    return sent + waiting


def _showing(path: str, image: Json, files: ThreadFiles) -> HumanMessage:
    if (data := images.read_copy(files, str(image.get("sha256")))) is None:
        return HumanMessage(f"The image {path} can no longer be shown.")
    url = f"data:{image.get('mime_type')};base64,{base64.b64encode(data).decode()}"
    return HumanMessage(
        [{"type": "text", "text": f"{path}:"}, {"type": "image_url", "image_url": {"url": url}}]
    )
