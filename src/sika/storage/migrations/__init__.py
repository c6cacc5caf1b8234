"""Brings a database to the current schema. Alembic is loaded only if there is something to migrate."""

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect

from sika.storage.tables import schema

# The newest of `versions`.
REVISION = "20"

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class UnknownRevisionError(Exception):
    pass


def make_current(db: Connection) -> None:
    if not inspect(db).has_table(_version.name):
        schema.create_all(db, checkfirst=False)
        _version.create(db)
        db.execute(_version.insert().values(version_num=REVISION))
    elif db.scalar(_version.select()) != REVISION:
        _upgrade(db)


def _upgrade(db: Connection) -> None:
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": db})
    settings.set_main_option("script_location", "sika.storage:migrations")
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise UnknownRevisionError from error
