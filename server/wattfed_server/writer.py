"""The one connection through which a coordinator writes, and the lock that lets only one have it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from typing import Concatenate, ParamSpec, TypeVar

import filelock
import sqlalchemy as sa
import structlog

from wattfed.store.database import Database, DatabaseError

log = structlog.get_logger()
P = ParamSpec("P")
T = TypeVar("T")

_COORDINATOR_LOCK = 0x77617402
_RETRY_S = 0.5


class Writer:
    """PostgreSQL's advisory lock belongs to the very connection that writes. A coordinator that loses
    the lock has therefore lost the means to write, however late it finds out. With SQLite it is a file lock.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "writer")
        self._held = ExitStack()
        self._connection: sa.Connection | None = None

    @classmethod
    @asynccontextmanager
    async def locked(cls, database: Database) -> AsyncIterator["Writer"]:
        """Wait until no other coordinator holds the lock."""
        writer = cls(database)
        try:
            if not await writer._on_thread(writer._try_lock):
                log.info("standing by: another coordinator holds the lock")
                while not await writer._on_thread(writer._try_lock):
                    await asyncio.sleep(_RETRY_S)
            yield writer
        finally:
            await writer._on_thread(writer._held.close)
            writer._thread.shutdown()

    async def __call__(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` in a transaction of its own."""

        def transact() -> T:
            assert self._connection is not None
            # SQLAlchemy would quietly replace a lost connection with one that has no lock.
            if self._connection.invalidated:
                raise DatabaseError("The connection that held the coordinator's lock was lost.")
            with self._database.transaction(self._connection):
                return query(self._connection, *args, **kwargs)

        return await self._on_thread(transact)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _try_lock(self) -> bool:
        if self._connection is None:
            self._connection = self._held.enter_context(self._database.read())
            # Closed for good, not returned to the pool with the lock still on it.
            self._connection.detach()
        if self._connection.dialect.name == "sqlite":
            try:
                self._held.enter_context(filelock.FileLock(f"{self._database.engine.url.database}.lock", timeout=0))
            except filelock.Timeout:
                return False
            return True
        with self._database.transaction(self._connection):
            # If this host vanishes without a word, the server frees the lock in about half a minute.
            for name, value in {"idle": 15, "interval": 5, "count": 3}.items():
                self._connection.exec_driver_sql(f"SET tcp_keepalives_{name} = {value}")
            return bool(self._connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_COORDINATOR_LOCK))))
