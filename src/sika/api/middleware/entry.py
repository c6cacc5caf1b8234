"""What happens to every request first: its path is made canonical, and the config is brought up to date."""

from starlette.types import ASGIApp, Receive, Scope, Send

from sika.config.live import LiveConfig

_ALIAS = "/api/langgraph/"


class EntryMiddleware:
    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        self._app = app
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._config.refresh()
            if scope["path"].startswith(_ALIAS):
                scope = {**scope, "path": "/api/" + scope["path"].removeprefix(_ALIAS)}
        await self._app(scope, receive, send)
