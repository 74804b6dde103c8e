"""The lock that lets only one coordinator write to a database."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import filelock
import sqlalchemy as sa

from wattfed.store.database import Database, DatabaseError

_COORDINATOR_LOCK = 0x77617402


class CoordinatorLock(ExitStack):
    """PostgreSQL's advisory lock belongs to the very connection that writes. A coordinator that loses the
    lock has therefore lost the means to write, however late it finds out. With SQLite it is a file lock.
    """

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._connection: sa.Connection | None = None

    def acquire(self) -> bool:
        """Try once, without waiting."""
        if self._connection is None:
            self._connection = self.enter_context(self._database.read())
            # Closed for good, not returned to the pool with the lock still on it.
            self._connection.detach()
        if self._connection.dialect.name == "sqlite":
            try:
                self.enter_context(filelock.FileLock(f"{self._database.engine.url.database}.lock", timeout=0))
            except filelock.Timeout:
                return False
            return True
        with self.transaction() as connection:
            # If this host vanishes without a word, the server frees the lock in about half a minute.
            for name, value in {"idle": 15, "interval": 5, "count": 3}.items():
                connection.exec_driver_sql(f"SET tcp_keepalives_{name} = {value}")
            return bool(connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_COORDINATOR_LOCK))))

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        # SQLAlchemy would quietly replace a lost connection with one that has no lock.
        if self._connection is None or self._connection.invalidated:
            raise DatabaseError("The connection that held the coordinator's lock was lost.")
        with self._database.transaction(self._connection):
            yield self._connection
