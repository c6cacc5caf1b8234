"""Lets a vision model look at an image file. The state holds its path, and only requests its bytes."""

import asyncio
import base64
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AnyMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from sika.agent.messages import last_human
from sika.agent.middleware.chain import Request
from sika.agent.middleware.offering import Offering
from sika.agent.scope import run_options, thread_files
from sika.agent.tools.making import as_tool
from sika.errors import SikaError
from sika.models.catalog import ModelCatalog
from sika.workspace import paths
from sika.workspace.images import Image, load_image
from sika.workspace.workspaces import Workspaces

_MAX_IMAGES = 8


class ViewImage(Offering):
    def __init__(self, models: ModelCatalog, workspaces: Workspaces) -> None:
        self._models = models
        self._workspaces = workspaces
        super().__init__(as_tool(self.view_image))

    async def view_image(self, image_path: str, runtime: ToolRuntime[Any, Any]) -> Command[Any]:
        """Look at an image file. You see it for the rest of this turn; view it again if you need it later."""
        path = str(paths.parse(image_path))
        image = await self._load(path)
        shown = ToolMessage(
            f"Opened {path}.", tool_call_id=runtime.tool_call_id, artifact={"image_path": path}
        )
        reference = {"mime_type": image.mime_type, "size": len(image.data)}
        return Command(update={"viewed_images": {path: reference}, "messages": [shown]})

    def is_offered(self) -> bool:
        return self._models.settings_of(self._models.choose(run_options())).supports_vision

    async def prepare(self, request: Request) -> Request:
        # Providers take images from the user alone, so each follows the results of its batch of calls.
        messages: list[AnyMessage] = [*request.messages]
        shown: set[str] = set()
        batch_end = len(messages)
        for index in range(len(messages) - 1, last_human(messages) or 0, -1):
            message = messages[index]
            if not isinstance(message, ToolMessage):
                batch_end = index
            elif (path := _viewed_path(message)) and path not in shown and len(shown) < _MAX_IMAGES:
                shown.add(path)
                messages.insert(batch_end, await self._showing(path))
        return request.override(messages=messages) if shown else request

    async def _showing(self, path: str) -> HumanMessage:
        try:
            image = await self._load(path)
        except SikaError as error:
            return HumanMessage(f"The image can no longer be shown. {error}")
        url = f"data:{image.mime_type};base64,{base64.b64encode(image.data).decode()}"
        return HumanMessage(
            [{"type": "text", "text": f"{path}:"}, {"type": "image_url", "image_url": {"url": url}}]
        )

    async def _load(self, path: str) -> Image:
        return await asyncio.to_thread(load_image, thread_files(self._workspaces), paths.parse(path))


def _viewed_path(result: ToolMessage) -> str | None:
    is_view = result.name == "view_image" and isinstance(result.artifact, dict)
    return str(result.artifact.get("image_path")) if is_view else None
