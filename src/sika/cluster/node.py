"""Makes this process a node of a cluster."""

import asyncio
import logging
from contextlib import AsyncExitStack

from sika.cluster.bridge import RedisBridge
from sika.cluster.dispatch import JobDispatcher
from sika.cluster.heartbeat import Heartbeat
from sika.cluster.jobs import Connector
from sika.config.live import LiveConfig
from sika.runtime.runs.dispatch import Coordination
from sika.runtime.runs.worker import Worker
from sika.storage.database import Database
from sika.storage.postgres import Postgres


async def join(
    config: LiveConfig, database: Database, worker: Worker, resources: AsyncExitStack
) -> Coordination:
    settings, postgres = config.settings, database.backend
    assert isinstance(postgres, Postgres)
    # It reports each job that is put back as an error. What matters is logged where it happens.
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    heartbeat = Heartbeat(postgres, settings.database.stall_seconds)
    await resources.enter_async_context(heartbeat.beating())
    bridge = await asyncio.to_thread(RedisBridge, settings.stream_bridge, database)
    await resources.enter_async_context(bridge.relaying())
    connector = Connector(database, postgres.conninfo)
    dispatcher = JobDispatcher(worker, database, bridge, config, connector, heartbeat)
    return Coordination(bridge, dispatcher, heartbeat.advisory_lock, dispatcher.working)
