"""Groups of users."""

import uuid


async def group_of(server, *members, **fields):
    body = {"name": uuid.uuid4().hex, "member_ids": [member.id for member in members], **fields}
    return (await (await server.http()).post("/groups", json=body)).raise_for_status().json()["group_id"]
