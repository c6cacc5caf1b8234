"""Uvicorn, set up the way Sika runs best."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import AsyncExitStack

import uvicorn
from fastapi import FastAPI

from sika.app import ServeOptions, build_app
from sika.config.locations import Locations

# After the runs have drained, how long a client that has stopped reading may hold up the exit.
_STRAGGLER_SECONDS = 2
# With the default of 700, one run sets off dozens of collections that find nothing.
_OBJECTS_PER_COLLECTION = 20_000


class _Server(uvicorn.Server):
    """Runs the lifespan itself, since uvicorn would print a set-up error as a traceback."""

    def __init__(self, app: FastAPI, address: str) -> None:
        # The application reads forwarded headers itself, and only from the proxies that the config names.
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="websockets-sansio",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
        )
        super().__init__(config)
        self._app = app
        self._address = address
        self._running = AsyncExitStack()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._running.enter_async_context(self._app.router.lifespan_context(self._app))
        await super().startup(sockets)
        # What start-up made lives as long as the process, so collections need not walk it.
        gc.collect()
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        print(f"Sika is ready at {self._address}" if sockets else "The worker is ready.", flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drains the runs first, since uvicorn waits for open streams, which end only with their runs."""
        for server in self.servers:
            server.close()
        draining = asyncio.create_task(self._app.state.services.runs.drain())
        while not (draining.done() or self.force_exit):
            await asyncio.wait([draining], timeout=0.1)
        self.config.timeout_graceful_shutdown = _STRAGGLER_SECONDS
        await super().shutdown(sockets)
        if not self.force_exit:
            await self._running.aclose()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    # Streams are broken off on purpose at shutdown.
    return "without completing response" not in record.getMessage()


def run_server(locations: Locations, options: ServeOptions, listeners: list[socket.socket]) -> None:
    """Serves on `listeners` until a signal stops it. With none, the process is a worker."""
    server = _Server(build_app(locations, options), options.address)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    # Uvicorn raises the signal again once it has stopped, and by then there is nothing left to do for it.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: None)
    # Not `asyncio.run`, which would wait for tools that are stuck in OS threads.
    (server.config.get_loop_factory() or asyncio.new_event_loop)().run_until_complete(server.serve(listeners))
