"""This module keeps the instruction to adopt the active model open, so that agents that join later get it too."""

import asyncio

import structlog

from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import StateError
from wattfed.names.tasks import TaskName
from wattfed.store import runs
from wattfed.store.database import DatabaseError
from wattfed_server.open_round import OpenRound
from wattfed_server.registry import AgentRegistry
from wattfed_server.writer import DatabaseWriter

log = structlog.get_logger()


class ActiveModel:
    def __init__(self, task: TaskName, registry: AgentRegistry, writer: DatabaseWriter) -> None:
        self._task, self._registry, self._write = task, registry, writer
        self._refreshing = asyncio.Lock()
        self._seen: tuple[str, str | None] | None = None
        self.open_round: OpenRound | None = None

    async def refresh(self) -> None:
        """Reloads the active run from the database, since the quality gate or the operator may have changed it."""
        async with self._refreshing:
            run = await self._write(runs.active, self._task)
            if run is None or (run.id, run.recompute_id) == self._seen:
                return
            self._seen = run.id, run.recompute_id
            try:
                checkpoint = await self._write(runs.checkpoint, run.id)
            except DatabaseError:
                raise
            except StateError as error:
                log.error("active model cannot be opened; activate another run", run=run.id, reason=str(error))
                return
            assert checkpoint is not None
            if self.open_round:
                self._registry.withdraw(self.open_round)
            self.open_round = OpenRound.of(run.id, checkpoint[0].spec, checkpoint[1], pb.ACTION_ADOPT)
            self.open_round.common.recompute_id = run.recompute_id or ""
            self._registry.open(self.open_round)
            self._registry.send(self.open_round, self._registry.sessions)
            self._registry.active_tasks.add(self._task)
            log.info("model active", run=run.id)
