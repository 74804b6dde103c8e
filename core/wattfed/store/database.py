"""This module opens and migrates the SQLite or PostgreSQL database, and provides transactions on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from wattfed.config.services import StoreSettings
from wattfed.errors import SettingsError, StateError
from wattfed.store.tables import REVISION

SQLITE_FILE = "wattfed.db"
_MIGRATION_LOCK = 0x77617401
# With the system's default timeouts, a connection to a server that has disappeared would hang for hours.
_POSTGRES_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 30_000}


class DatabaseError(StateError):
    """The database cannot be reached or written just now. Trying again later may work."""


class Database:
    def __init__(self, settings: StoreSettings, *, create: bool = True) -> None:
        """Creates the engine. No connection is opened until `migrate` or a transaction needs one."""
        if settings.database_url is None:
            path = settings.dir / SQLITE_FILE
            if not create and not path.exists():
                raise StateError(
                    f"There is no deployment in {settings.dir}. Pass the --dir of a `wattfed up` or "
                    "`wattfed server`, or set WATTFED_DATABASE_URL."
                )
            settings.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            url = sa.URL.create("sqlite", database=str(path.resolve()))
        else:
            url = _parse(settings.database_url.get_secret_value())
        if url.get_backend_name() == "sqlite":
            self.engine = sa.create_engine(url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)
            sa.event.listen(self.engine, "connect", _tune_sqlite)
        else:
            # Prepared statements are off, since they get lost behind a pooler that shares sessions among clients.
            options = {**_POSTGRES_TIMEOUTS, "prepare_threshold": None}
            self.engine = sa.create_engine(url, connect_args=options, pool_pre_ping=True, hide_parameters=True)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self.translating_errors(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """Opens a connection on which every query sees the database as the first query did."""
        with self.read() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.read() as connection, self.transaction(connection):
            yield connection

    @contextmanager
    def transaction(self, connection: sa.Connection) -> Iterator[None]:
        with self.translating_errors(), connection.begin():
            if connection.dialect.name == "sqlite":
                # SQLite has no row locks, so a transaction that reads and then writes takes the write lock at once.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError:
            raise
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).splitlines()[0]
            raise DatabaseError(f"The database at {self.engine.url} cannot be used: {cause}.") from error

    def purge(self) -> None:
        """Truncates SQLite's write-ahead log, where deleted data could otherwise stay readable for weeks."""
        with self.read() as connection:
            if connection.dialect.name == "sqlite" and connection.scalar(sa.text("PRAGMA wal_checkpoint(TRUNCATE)")):
                raise DatabaseError("What was erased is still in the database's log, which a long reader holds open.")

    def migrate(self) -> Database:
        """Brings the schema up to date. Services that start together take turns."""
        with self.read() as connection:
            if _revision(connection) == REVISION:
                return self
        from alembic import command, config, util  # Slow to import, and rarely needed.

        with self.write() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            try:
                command.upgrade(alembic, "head")
            except util.CommandError as error:
                raise StateError(f"{self.engine.url} was written by a later wattfed. Upgrade to open it.") from error
        return self


def upsert(connection: sa.Connection, table: sa.Table, *rows: dict[str, Any]) -> None:
    connection.execute(_upsert(connection.dialect.name, table, tuple(rows[0])), rows)


def insert_if_new(connection: sa.Connection, table: sa.Table, row: dict[str, Any]) -> None:
    """Inserts a row, unless one with its key exists or is being inserted."""
    connection.execute(_insert(connection.dialect.name, table).on_conflict_do_nothing(), row)


def _insert(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _upsert(dialect: str, table: sa.Table, columns: tuple[str, ...]) -> sa.Insert:
    insert = _insert(dialect, table)
    changes = {name: insert.excluded[name] for name in columns if not table.c[name].primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise SettingsError("The database URL must look like postgresql://user:password@host/name.") from error
    if url.get_backend_name() in {"postgres", "postgresql"}:
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise SettingsError(f"The database must be PostgreSQL or SQLite, not {url.get_backend_name()}.")
    return url


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # WAL lets the API read while a round commits. secure_delete overwrites what a household erases.
    # Models are large rows, which cost half as much to write in large pages. page_size applies only to a new file.
    pragmas = "page_size = 32768", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")))
