"""The log of a run, as a node gets it that comes late."""

import asyncio
from types import SimpleNamespace

import pytest
from redis.asyncio import Redis
from support import services
from support.server import eventually

from sika.cluster.bridge import RedisBridge
from sika.config.settings import StreamBridgeSettings
from sika.storage.records import RunStatus


@pytest.fixture(scope="module")
def redis():
    """One that no server of another test listens to."""
    yield (redis := services.Redis().start())
    redis.stop()


class EveryRunIsActive:
    async def read(self, query, run_ids):
        return set(run_ids)


@pytest.mark.parametrize("loss", ["trimmed", "restarted"])
async def test_values_come_whole_again_after_redis_has_lost_what_they_refer_to(redis, loss):
    settings = StreamBridgeSettings(type="redis", redis_url=redis.url)
    writer, reader = (RedisBridge(settings, EveryRunIsActive()) for _ in range(2))
    messages = [b'"%d"' % number for number in range(12)]

    async def write(count):
        log.append("values", {}, (), messages[:count])
        await eventually(lambda: client.xrange(f"sika:run:{loss}", min=log.last_id))

    subscribed = writer.next_change("any")
    async with Redis.from_url(redis.url) as client, writer.relaying():
        (log := writer.open(loss)).begin(100)
        await asyncio.wait_for(subscribed.wait(), 30)
        await write(9)
        await write(10)
        if loss == "trimmed":
            log.drop_oldest()
        else:
            woken = writer.next_change("any")
            await client.delete(f"sika:run:{loss}")
            await client.client_kill_filter(_type="pubsub")
            await asyncio.wait_for(woken.wait(), 30)
        await write(11)
        await write(12)
        async with reader.relaying():
            copy = await reader.find(SimpleNamespace(run_id=loss, status=RunStatus.RUNNING))
            assert [[*event.messages] for event in copy.after(102)] == [messages[:11], messages]
