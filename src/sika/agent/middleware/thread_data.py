"""Gives the thread its workspace, uploads and outputs."""

from sika.agent.messages import with_instructions
from sika.agent.middleware.chain import Middleware, ModelHandler, ModelResult, Request, updating
from sika.workspace.paths import OUTPUTS, UPLOADS, WORKSPACE

_INSTRUCTIONS = f"""\
# Files
These folders belong to this conversation, and keep their contents between turns:
- {UPLOADS}: what the user uploaded. It is read-only, so copy a file out to change it.
- {WORKSPACE}: your scratch space. Relative paths start here.
- {OUTPUTS}: finished work. The user gets a file only when you put it here and call present_files."""


class ThreadData(Middleware):
    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        response = await handler(with_instructions(request, _INSTRUCTIONS) if request.tools else request)
        if "thread_data" in request.state:
            return response
        folders = {"workspace_path": WORKSPACE, "uploads_path": UPLOADS, "outputs_path": OUTPUTS}
        return updating(response, {"thread_data": folders})
