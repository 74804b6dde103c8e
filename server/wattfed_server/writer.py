"""This module runs the coordinator's database writes one at a time, off the event loop, while it holds the lock."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Concatenate

import sqlalchemy as sa
import structlog

from wattfed.store.database import Database
from wattfed.store.lock import CoordinatorLock

log = structlog.get_logger()
_RETRY_S = 0.5


class DatabaseWriter:
    def __init__(self, database: Database) -> None:
        self._lock = CoordinatorLock(database)
        self._thread = ThreadPoolExecutor(1, "writer")

    @classmethod
    @asynccontextmanager
    async def locked(cls, database: Database) -> AsyncIterator[DatabaseWriter]:
        """Waits until no other coordinator holds the lock, then yields a writer that holds it."""
        writer = cls(database)
        try:
            if not await writer._on_thread(writer._lock.acquire):
                log.info("standing by: another coordinator holds the lock")
                while not await writer._on_thread(writer._lock.acquire):
                    await asyncio.sleep(_RETRY_S)
            yield writer
        finally:
            await writer._on_thread(writer._lock.close)
            writer._thread.shutdown()

    async def __call__[**P, T](
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `query` in a transaction of its own."""

        def transact() -> T:
            with self._lock.transaction() as connection:
                return query(connection, *args, **kwargs)

        return await self._on_thread(transact)

    async def _on_thread[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
