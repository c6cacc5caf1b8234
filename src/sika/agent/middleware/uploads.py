"""Tells the model which files the thread has, and which came with the latest message."""

import json
from collections.abc import Sequence
from typing import Any, cast

from sika.agent.host import Host
from sika.agent.messages import joined, last_human, with_content
from sika.agent.middleware.chain import Middleware, ModelHandler, ModelResult, Request, updating
from sika.agent.scope import thread_files
from sika.agent.state import ThreadState
from sika.workspace.paths import UPLOADS
from sika.workspace.uploads import Upload

_MAX_LISTED = 50


class UploadNotice(Middleware):
    def __init__(self, host: Host) -> None:
        self._host = host

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        uploads = await self._host.uploads.of(thread_files(self._host.workspaces), converted=True)
        known = cast(ThreadState, request.state).get("uploaded_files", [])
        if not (uploads or known) or (turn := last_human(request.messages)) is None:
            return await handler(request)

        messages = [*request.messages]
        question = messages[turn]
        first_seen = {(file["filename"], file["modified"]): file["message_id"] for file in known}
        listed = [
            {
                "filename": u.name,
                "modified": u.modified,
                "message_id": first_seen.get((u.name, u.modified), question.id),
            }
            for u in uploads
        ]
        new = {file["filename"] for file in listed if file["message_id"] == question.id}
        if uploads:
            notice = _notice(uploads, new | _attached(question.additional_kwargs.get("files")))
            messages[turn] = with_content(question, joined(notice, question.content))
        response = await handler(request.override(messages=messages))
        return response if listed == known else updating(response, {"uploaded_files": listed})


def _attached(files: Any) -> set[str]:
    return (
        {str(file.get("filename")) for file in files if isinstance(file, dict)}
        if isinstance(files, list)
        else set()
    )


def _notice(uploads: Sequence[Upload], new: set[Any]) -> str:
    lines = ["<uploaded_files>"]
    for upload in sorted(uploads, key=lambda upload: upload.name not in new)[:_MAX_LISTED]:
        age = "new with this message" if upload.name in new else "from earlier"
        line = f"- {_quoted(upload.path)} ({upload.size} bytes, {age})"
        if upload.conversion == "done":
            line += f". Read it as Markdown at {_quoted(upload.markdown)}"
        elif upload.conversion == "failed":
            line += f". It could not be converted to text: {upload.problem}. Tell the user if you need it"
        lines.append(line)
    if len(uploads) > _MAX_LISTED:
        lines.append(f"- and {len(uploads) - _MAX_LISTED} more in {UPLOADS}")
    return "\n".join([*lines, "</uploaded_files>"])


def _quoted(path: object) -> str:
    return json.dumps(str(path), ensure_ascii=False)
