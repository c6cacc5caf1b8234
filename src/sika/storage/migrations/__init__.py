"""Brings a database to the current schema. Alembic is loaded only if there is something to migrate."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect

from sika.storage.tables import schema

# The newest of `versions`.
REVISION = "21"
_FIRST_RELEASED = 6
# Is entered only if a database is older, and may refuse to have it changed.
UpgradeGuard = Callable[[], AbstractContextManager[object]]

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class UnknownRevisionError(Exception):
    pass


def make_current(db: Connection, around_upgrade: UpgradeGuard) -> None:
    if not inspect(db).has_table(_version.name):
        schema.create_all(db, checkfirst=False)
        _version.create(db)
        db.execute(_version.insert().values(version_num=REVISION))
    elif (found := db.scalar(_version.select())) != REVISION:
        if found not in {*map(str, range(_FIRST_RELEASED, int(REVISION)))}:
            raise UnknownRevisionError
        with around_upgrade():
            _upgrade(db)


def _upgrade(db: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", "sika.storage:migrations")
    command.upgrade(settings, "head")
