"""Tells the model of the thread's folders and its uploads."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AnyMessage

from sika.agent.context import thread_files
from sika.agent.dependencies import AgentDependencies
from sika.agent.middleware.base import (
    ContextSource,
    ModelHandler,
    ModelResult,
    Notice,
    Request,
    updating,
)
from sika.agent.state import ThreadState
from sika.workspace.paths import OUTPUTS, UPLOADS, WORKSPACE
from sika.workspace.uploads import Upload

_INSTRUCTIONS = f"""\
# Files
- {UPLOADS}: the user's uploads, read-only.
- {WORKSPACE}: your scratch space. Relative paths start here.
- {OUTPUTS}: write files for the user here, then call present_files."""
_MAX_LISTED = 50


class ThreadData(ContextSource):
    def instructions(self, tools: Collection[str]) -> str | None:
        return _INSTRUCTIONS if tools else None

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        response = await handler(request)
        if "thread_data" in request.state:
            return response
        folders = {"workspace_path": WORKSPACE, "uploads_path": UPLOADS, "outputs_path": OUTPUTS}
        return updating(response, {"thread_data": folders})


class UploadNotice(ContextSource):
    """Tells the model of each uploaded file once, with the message that it came with."""

    def __init__(self, deps: AgentDependencies) -> None:
        self._deps = deps

    async def notice(self, state: ThreadState, newest: AnyMessage) -> Notice | None:
        uploads, known = await self._uploads(), state.get("uploaded_files", [])
        if not (uploads or known):
            return None
        # A notice goes with its message, which a client may have removed.
        present = {message.id for message in state["messages"]}
        first_seen = {
            (f["filename"], f["modified"]): f["message_id"] for f in known if f["message_id"] in present
        }
        listed = [
            {
                "filename": u.name,
                "modified": u.modified,
                "message_id": first_seen.get((u.name, u.modified), newest.id),
            }
            for u in uploads
        ]
        attached = _attached(newest.additional_kwargs.get("files"))
        new = [u for u in uploads if (u.name, u.modified) not in first_seen or u.name in attached]
        # A thread from a release that stored no notices has to hear of its files once more.
        earlier = [] if "request_context" in state else [u for u in uploads if u not in new]
        removed = sorted({file["filename"] for file in known} - {u.name for u in uploads})
        lines = [
            *(_line(upload, "new with this message") for upload in new),
            *(_line(upload, "from earlier") for upload in earlier),
            *(f"- {_quoted(f'{UPLOADS}/{name}')} has been deleted" for name in removed),
        ]
        return Notice(_listing(lines), {"uploaded_files": listed}) if lines else None

    async def recap(self, state: ThreadState, summarized: Sequence[AnyMessage]) -> str | None:
        lines = [_line(upload, "from earlier") for upload in await self._uploads()]
        return _listing(lines) if lines else None

    async def _uploads(self) -> Sequence[Upload]:
        return await self._deps.uploads.of(thread_files(self._deps.workspaces), converted=True)


def _attached(files: Any) -> set[str]:
    return (
        {str(file.get("filename")) for file in files if isinstance(file, dict)}
        if isinstance(files, list)
        else set()
    )


def _line(upload: Upload, age: str) -> str:
    line = f"- {_quoted(upload.path)} ({upload.size} bytes, {age})"
    if upload.conversion == "done":
        line += f". Read it as Markdown at {_quoted(upload.markdown)}"
    elif upload.conversion == "failed":
        line += f". It could not be converted to text: {upload.problem}. Tell the user if you need it"
    else:
        line += ". You can open it with read_file or code"
    return line


def _listing(lines: list[str]) -> str:
    more = [f"- and {len(lines) - _MAX_LISTED} more in {UPLOADS}"] if lines[_MAX_LISTED:] else []
    return "\n".join(["<uploaded_files>", *lines[:_MAX_LISTED], *more, "</uploaded_files>"])


def _quoted(path: object) -> str:
    return json.dumps(str(path), ensure_ascii=False)
