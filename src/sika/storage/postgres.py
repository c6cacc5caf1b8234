"""PostgreSQL as the back end."""

import logging
import time
from collections.abc import Callable
from typing import Any

import orjson
import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from procrastinate.schema import SchemaManager
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.types.json import set_json_dumps, set_json_loads
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import Connection

from sika.config.settings import DatabaseSettings
from sika.errors import OutageError, SetupError, UnavailableError
from sika.storage.checkpoints.on_postgres import PostgresTables

logger = logging.getLogger(__name__)

Session = psycopg.Connection[Any]

# A URL may set its own. With these, a server that has vanished is noticed in seconds and not in hours.
_DEFAULTS: dict[str, Any] = {
    "application_name": "sika",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}
_OLDEST_VERSION = 14
_OWN_TABLES = """
    CREATE TABLE IF NOT EXISTS restore_points (thread_id TEXT PRIMARY KEY, run_id TEXT, data BYTEA);
    CREATE TABLE IF NOT EXISTS home (home_id TEXT PRIMARY KEY);
"""


class _Text(StrDumperUnknown):
    def dump(self, obj: str) -> Any:
        """A text column cannot hold NUL."""
        return super().dump(obj.replace("\0", "\ufffd"))


class Postgres:
    engine_url = "postgresql+psycopg://"
    reserve = None

    def __init__(self, settings: DatabaseSettings) -> None:
        assert settings.postgres_url
        scheme, _, rest = settings.postgres_url.get_secret_value().partition("://")
        try:
            given = conninfo_to_dict(
                f"{scheme.partition('+')[0]}://{rest}"
            )  # SQLAlchemy's URLs name a driver.
        except psycopg.Error:
            raise SetupError(
                "database.postgres_url: expected postgresql://USER:PASSWORD@HOST/NAME."
            ) from None
        self.conninfo = make_conninfo("", **_DEFAULTS | given)
        self.name = f"the PostgreSQL database '{given.get('dbname', '')}' on {given.get('host', 'localhost')}"
        self.writers = settings.pool_size
        self._settings = settings
        self._last_warning = 0.0

    def connect(self) -> Session:
        session = psycopg.connect(self.conninfo, autocommit=True)
        session.adapters.register_dumper(str, _Text)
        set_json_dumps(orjson.dumps, session)
        set_json_loads(orjson.loads, session)
        # A process that is paused inside a transaction must not keep its locks from the others.
        self.limit(session, "idle_in_transaction_session_timeout")
        session.execute("SET jit = off; SET client_min_messages = warning")
        if schema := self._settings.postgres_schema:
            session.execute(psycopg.sql.SQL("SET search_path = {}").format(psycopg.sql.Identifier(schema)))
        return session

    def limit(self, session: Session, timeout: str) -> None:
        milliseconds = round(self._settings.stall_seconds * 1000)
        session.execute("SELECT set_config(%s, %s, false)", (timeout, str(milliseconds)))

    def begin(self, db: Connection) -> None:
        db.connection.cursor().execute("BEGIN")

    def migrate(self, upgrade: Callable[[], None]) -> None:
        with self.connect() as session:
            if session.info.server_version < _OLDEST_VERSION * 10_000:
                raise SetupError(f"Sika needs PostgreSQL {_OLDEST_VERSION} or newer for {self.name}.")
            # Not by waiting in the database: the saver's CREATE INDEX CONCURRENTLY would wait for the waiter.
            while session.execute("SELECT pg_try_advisory_lock(hashtext('sika migration'))").fetchone() != (
                True,
            ):
                time.sleep(0.1)
            # Even with IF NOT EXISTS, it takes a right that the owner of one schema need not have.
            schema = self._settings.postgres_schema
            if schema and session.execute("SELECT current_schema").fetchone() == (None,):
                create = psycopg.sql.SQL("CREATE SCHEMA {}")
                session.execute(create.format(psycopg.sql.Identifier(schema)))
            upgrade()
            PostgresSaver(session).setup()
            session.execute(_OWN_TABLES)
            if session.execute("SELECT to_regclass('procrastinate_jobs')").fetchone() == (None,):
                session.execute(SchemaManager.get_schema())

    def unavailable(self, error: Exception) -> UnavailableError | None:
        # SQLAlchemy and Procrastinate each wrap the driver's error.
        cause = error if isinstance(error, psycopg.Error) else error.__cause__
        if isinstance(cause, psycopg.errors.ProgramLimitExceeded | psycopg.errors.StatementTooComplex):
            return None
        if not isinstance(cause, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout):
            return None
        if time.monotonic() > self._last_warning + 10:
            self._last_warning = time.monotonic()
            logger.warning("Cannot use %s: %s", self.name, " ".join(str(cause).split()))
        # The cause names hosts and users, and anybody may be asking.
        return OutageError("The database (PostgreSQL) is unavailable. Try again shortly.")

    def require_space_for_copy(self, thread_id: str) -> None:
        """Does nothing, since its disk cannot be seen from here."""

    def checkpoint_tables(self) -> PostgresTables:
        return PostgresTables(self.connect, self.unavailable)
