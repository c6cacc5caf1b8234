"""Makes this process a node of a cluster."""

import asyncio
import logging
from contextlib import AsyncExitStack

from sika.cluster.bridge import RedisBridge
from sika.cluster.connector import Connector
from sika.cluster.dispatch import JobDispatcher
from sika.cluster.presence import Presence
from sika.config.live import LiveConfig
from sika.runtime.coordination import Coordination
from sika.runtime.worker import Worker
from sika.storage.database import Database
from sika.storage.postgres import Postgres


async def join(
    config: LiveConfig, database: Database, worker: Worker, resources: AsyncExitStack
) -> Coordination:
    settings, postgres = config.settings, database.backend
    assert isinstance(postgres, Postgres)
    # It reports each job that is put back as an error. What matters is logged where it happens.
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    presence = Presence(postgres, settings.database.stall_seconds)
    await resources.enter_async_context(presence.beating())
    bridge = await asyncio.to_thread(RedisBridge, settings.stream_bridge, database)
    await resources.enter_async_context(bridge.relaying())
    connector = Connector(database, postgres.conninfo)
    dispatcher = JobDispatcher(worker, database, bridge, config, connector, presence)
    return Coordination(bridge, dispatcher, presence.alone, dispatcher.working)
