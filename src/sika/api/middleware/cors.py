"""Starlette's CORS middleware, with the origins of the config in force."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from sika.config.live import LiveConfig


class CorsMiddleware(CORSMiddleware):
    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        super().__init__(
            app,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
            allow_private_network=True,
            expose_headers=[
                "Location",
                "Content-Location",
                "X-Pagination-Next",
                "Retry-After",
                "X-Request-ID",
            ],
        )
        self._config = config

    def is_allowed_origin(self, origin: str) -> bool:
        return origin in self._config.settings.server.cors_origins
