"""Setting up agents whose readings the operator holds: their files, their invitations and their first run."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from wattfed import atomic
from wattfed.assignment import Assignment
from wattfed.errors import ConflictError, StateError
from wattfed.readings.output import households_table, readings_table, write_tables
from wattfed.store import agents, deployment, runs
from wattfed.store.database import Database
from wattfed.store.runs import Run

READINGS_FILE, HOUSEHOLDS_FILE, INVITATION_FILE = "readings.parquet", "households.parquet", "wattfed_join"
_POLL_S = 0.1


class _Record(BaseModel):
    """What was provisioned last, to tell a restart from a change."""

    format: int = 1
    homes: dict[str, list[str]] = {}
    digest: str = ""
    run: str | None = None


class Provisioning:
    def __init__(self, assignment: Assignment, record: Path, folder_of: Callable[[str], Path]) -> None:
        self._assignment, self._path, self._folder_of = assignment, record, folder_of
        try:
            self._before = _Record.model_validate_json(record.read_bytes()) if record.exists() else _Record()
        except ValidationError as error:
            raise StateError(f"{record} is damaged. Delete it, and a new run will be started.") from error
        self._homes = {agent: list(homes.households) for agent, homes in assignment.homes.items()}
        for agent, ids in self._before.homes.items():
            # Agents keep what they were given, and would go on training on it.
            if gone := set(ids) - set(self._homes.get(agent, [])):
                raise ConflictError(
                    f"{record.parent} belongs to other readings: there, {agent} holds {min(gone)}. "
                    "Use another folder, or delete that one."
                )
        self._digest = hashlib.sha256(assignment.settings.model_dump_json().encode())

    def write_readings(self) -> None:
        """Give each agent a folder with its own homes and no others."""
        atomic.write(self._path, self._before.model_copy(update={"homes": self._homes}).model_dump_json().encode())
        for agent, homes in self._assignment.homes.items():
            folder = self._folder_of(agent)
            write_tables(map(readings_table, homes), folder / READINGS_FILE)
            write_tables([households_table(homes.households.values())], folder / HOUSEHOLDS_FILE)
            for home in homes:
                self._digest.update(home.household.model_dump_json().encode() + home.table.write_csv().encode())

    def invite(self, database: Database, pause: Callable[[float], None]) -> None:
        """Once the coordinator is there, leave an invitation with each agent that has not joined."""
        while True:
            with database.read() as connection:
                if deployment.get(connection):
                    break
            pause(_POLL_S)
        with database.write() as connection:
            enrolled = agents.active(connection, self._homes) | agents.revoked(connection)
            for agent, ids in self._homes.items():
                if agent in enrolled:
                    agents.set_scope(connection, agent, agents.Scope(households=ids))
                else:
                    invitation = agents.invite(connection, agents.InvitationRequest(agent=agent, households=ids))
                    atomic.write(self._folder_of(agent) / INVITATION_FILE, invitation.encode().encode(), mode=0o600)

    def run(self, database: Database, pause: Callable[[float], None]) -> Run:
        """The stored run if readings and settings are as before; otherwise a new one, once all agents are there."""
        with database.read() as connection:
            stored = next((run for run in runs.listed(connection) if run.id == self._before.run), None)
        if stored and stored.state not in {"failed", "stopped"} and self._before.digest == self._digest.hexdigest():
            return stored
        while True:
            with database.read() as connection:
                ready = {agent.id for agent in agents.listed(connection) if agent.connected or agent.revoked_at}
            if ready >= self._homes.keys():
                break
            pause(_POLL_S)
        with database.write() as connection:
            if stored and stored.is_open:
                runs.stop(connection, stored.id)
            run = runs.create(connection, self._assignment.settings.replace(recompute=True))
        record = _Record(homes=self._homes, digest=self._digest.hexdigest(), run=run.id)
        atomic.write(self._path, record.model_dump_json().encode())
        return run
