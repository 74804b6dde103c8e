"""Setting up agents whose readings the operator holds: their files, their invitations and their first run."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from wattfed import atomic
from wattfed.assignment import Assignment, assign
from wattfed.errors import ConflictError, StateError
from wattfed.models import model_on_disk
from wattfed.readings.output import households_table, readings_table, write_tables
from wattfed.readings.source import Readings
from wattfed.settings import RunSettings
from wattfed.store import agents, deployment, runs
from wattfed.store.database import Database
from wattfed.store.runs import Run

READINGS_FILE, HOUSEHOLDS_FILE, INVITATION_FILE = "readings.parquet", "households.parquet", "wattfed_join"
POLL_S = 0.1


class _Record(BaseModel):
    """What was provisioned last, to tell a restart from a change."""

    format: int = 1
    agents: dict[str, str] = {}
    """By household."""
    digest: str = ""
    """Of the settings and the sub-metered readings that `run` was started on."""
    run: str | None = None


class Provisioning:
    def __init__(self, record: Path) -> None:
        self._path = record
        self._digest = hashlib.sha256()
        try:
            self._record = _Record.model_validate_json(record.read_bytes()) if record.exists() else _Record()
        except ValidationError as error:
            raise StateError(f"{record} is damaged. Delete it, and a new run will be started.") from error

    def check_same(self, readings: Readings, cure: str) -> None:
        """Agents keep the homes that they were given, and would go on training on them beside any others."""
        for id_, agent in self._record.agents.items():
            if id_ not in readings.households or readings.households[id_].agent not in (None, agent):
                raise ConflictError(f"This deployment was set up with other readings: {agent} holds {id_}. {cure}")

    def assign(self, readings: Readings, settings: RunSettings, count: int) -> Assignment:
        """Homes stay with the agents that have them, and those agents keep their order."""
        assignment = assign(readings, settings, count, self._record.agents)
        order = dict.fromkeys([*self._record.agents.values(), *assignment.homes])
        return replace(assignment, homes={agent: assignment.homes[agent] for agent in order})

    def write_readings(self, assignment: Assignment, folders: Mapping[str, Path]) -> None:
        """Give each agent a folder with its own homes and no others."""
        self._record.agents = {id_: agent for agent, homes in assignment.homes.items() for id_ in homes.households}
        self._save()
        for agent, homes in assignment.homes.items():
            write_tables([households_table(homes.households.values())], folders[agent] / HOUSEHOLDS_FILE)
            write_tables(map(readings_table, homes), folders[agent] / READINGS_FILE)
        for agent in assignment.trainers:
            for home in assignment.homes[agent]:
                if home.appliances:
                    self._digest.update(f"{home.id}{home.household.owns}{home.table.write_csv()}".encode())

    def invite(
        self, assignment: Assignment, folders: Mapping[str, Path], database: Database, pause: Callable[[float], None]
    ) -> None:
        """Once the coordinator is there, leave an invitation with each agent that has not joined."""
        while True:
            with database.read() as connection:
                if deployment.get(connection):
                    break
            pause(POLL_S)
        with database.write() as connection:
            enrolled = agents.active(connection, assignment.homes) | agents.revoked(connection)
            for agent, homes in assignment.homes.items():
                ids = list(homes.households)
                if agent in enrolled:
                    agents.set_scope(connection, agent, agents.Scope(households=ids))
                else:
                    invitation = agents.invite(connection, agents.InvitationRequest(agent=agent, households=ids))
                    atomic.write(folders[agent] / INVITATION_FILE, invitation.encode().encode(), mode=0o600)

    def run(self, settings: RunSettings, database: Database) -> Run:
        """The stored run if it would train the same; otherwise a new one, in place of it and of its schedule."""
        self._digest.update(settings.model_dump_json().encode())
        with database.write() as connection:
            existing = runs.listed(connection)
            stored = next((run for run in existing if run.id == self._record.run), None)
            if stored and stored.state not in {"failed", "stopped"} and self._record.digest == self._digest.hexdigest():
                return stored
            for run in existing:
                if run.is_open and (run is stored or run.settings.repeat_every_hours):
                    runs.stop(connection, run.id)
            run = runs.create(connection, settings, start=model_on_disk(settings))
        self._record.digest, self._record.run = self._digest.hexdigest(), run.id
        self._save()
        return run

    def _save(self) -> None:
        atomic.write(self._path, self._record.model_dump_json().encode())
