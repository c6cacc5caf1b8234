"""Several users of one server, and their groups."""

import asyncio
import uuid

from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.settings import DatabaseSettings
from sika.extensions.service import Extensions
from sika.sandbox.inventory import Inventory
from sika.services.assistants import AssistantService
from sika.services.skills import SkillService
from sika.storage.database import Database


class Member:
    def __init__(self, server, account, http, client):
        self.account, self.id, self.email = account, account.id, account.email
        self.http, self.client = http, client
        self.skills_folder = server.home / "users" / self.id / "skills"

    @classmethod
    async def new(cls, server, *, admin=False):
        account = await server.new_user(admin=admin)
        return cls(server, account, await server.http(account.token), await server.client(account.token))


async def group_of(server, *members, **fields):
    body = {"name": uuid.uuid4().hex, "member_ids": [member.id for member in members], **fields}
    return (await (await server.http()).post("/groups", json=body)).json()["group_id"]


async def hand_on(server, leaver, heir, *, only_shared):
    """Hands skills and agents on from this process, as another node of the server would."""
    config = LiveConfig(Locations.find(server.home, server.config_file))
    extensions = await asyncio.to_thread(Extensions, config, Inventory)
    async with Database.open(server.home, DatabaseSettings(**server.backend.get("database", {}))) as database:
        services = {
            "skills": SkillService(config, None, database, extensions, None),
            "agents": AssistantService(None, database, None, None),
        }
        try:
            return {
                kind: await service.hand_on(leaver.id, heir.id, only_shared=only_shared)
                for kind, service in services.items()
            }
        finally:
            await extensions.close()
