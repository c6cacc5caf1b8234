"""Keeps the pictures that a reply shows, so that it still shows them after the files are drawn anew."""

import asyncio
import re
from contextlib import suppress
from posixpath import join
from urllib.parse import unquote

from sika.agent.context import thread_files
from sika.agent.middleware.base import Middleware, ModelHandler, ModelResult, Request
from sika.errors import SikaError
from sika.workspace import images, paths
from sika.workspace.files import ThreadFiles
from sika.workspace.workspaces import Workspaces

_MAX_PICTURES = 30


class KeepPictures(Middleware):
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        response = await handler(request)
        for reply in response.result:
            if reply.id and "![" in reply.text:
                await asyncio.to_thread(_keep, thread_files(self._workspaces), reply.id, reply.text)
        return response


def _keep(files: ThreadFiles, message_id: str, markdown: str) -> None:
    """Reads each picture's address as the web app does. One that is no file of the thread is passed over."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt(options_update={"html": False})
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # It would drop `file://`.
    tokens = (token for block in parser.parse(markdown) for token in block.children or ())
    for source in [str(token.attrs["src"]) for token in tokens if token.type == "image"][:_MAX_PICTURES]:
        with suppress(SikaError, OSError):
            path = paths.parse(join(paths.OUTPUTS, unquote(re.sub("^(sandbox:|file://)", "", source))))
            images.keep_for_message(files, message_id, path)
