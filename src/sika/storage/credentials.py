"""Queries on users' own credentials for MCP servers. The values arrive here encrypted."""

from collections.abc import Collection, Mapping
from datetime import datetime

from sqlalchemy import Connection, or_, select

from sika.storage.records import now
from sika.storage.sql import lock_name, upsert
from sika.storage.tables.credentials import credentials


def find(db: Connection, user_id: str, keys: Collection[str]) -> dict[tuple[str, str], bytes]:
    """Returns a user's values that have one of the keys and have not expired, by server and key."""
    query = select(credentials.c.server, credentials.c.key, credentials.c.encrypted).where(
        credentials.c.user_id == user_id,
        credentials.c.key.in_(keys),
        or_(credentials.c.expires_at.is_(None), credentials.c.expires_at > now()),
    )
    return {(server, key): encrypted for server, key, encrypted in db.execute(query)}


def lock(db: Connection) -> None:
    """Every write holds this lock. They are rare, and some of them span all users."""
    lock_name(db, "credentials")


def put(
    db: Connection, user_id: str, server: str, key: str, encrypted: bytes | None, expires_at: datetime | None
) -> None:
    """Stores a value, or with None deletes it. Also clears out what has expired."""
    lock(db)
    db.execute(credentials.delete().where(credentials.c.expires_at <= now()))
    place = {"user_id": user_id, "server": server, "key": key}
    if encrypted is None:
        db.execute(credentials.delete().filter_by(**place))
    else:
        upsert(db, credentials, place, {"encrypted": encrypted, "expires_at": expires_at})


def delete(db: Connection, user_id: str, server: str) -> bool:
    """Deletes all that a user has for a server, and tells whether there was anything."""
    lock(db)
    return db.execute(credentials.delete().filter_by(user_id=user_id, server=server)).rowcount > 0


def keep_only(db: Connection, names: Mapping[str, str]) -> None:
    """Moves the values of the servers in `names` from each old name to its new one, and deletes the rest."""
    lock(db)
    unchanged = [old for old, new in names.items() if old == new]
    gone = db.execute(
        credentials.delete().where(credentials.c.server.not_in(unchanged)).returning(credentials)
    )
    if moved := [
        {**row, "server": names[row["server"]]} for row in gone.mappings() if row["server"] in names
    ]:
        db.execute(credentials.insert(), moved)
