"""This module sets up agents whose readings the operator holds: it writes their files, invites them and queues runs."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from wattfed.config.run import RunSettings
from wattfed.contracts.invitation import Invitation
from wattfed.errors import ConflictError, SettingsError, StateError
from wattfed.files import atomic
from wattfed.models.model import model_on_disk
from wattfed.names.tasks import TASK_NAMES
from wattfed.policy import enrollment
from wattfed.policy import runs as run_policy
from wattfed.readings.collection import Readings
from wattfed.readings.output import households_table, readings_table, write_tables
from wattfed.store import agents, deployment, runs
from wattfed.store.database import Database
from wattfed.store.runs import Run
from wattfed.training.assignment import Assignment, NoAppliancesError, assign, metered_appliances

READINGS_FILE, HOUSEHOLDS_FILE, INVITATION_FILE = "readings.parquet", "households.parquet", "wattfed_join"
POLL_S = 0.1
_SIMULATED_EPOCHS = 30


class _Record(BaseModel):
    """Records what was last provisioned, so that a plain restart can be told from changed readings or settings."""

    format: int = 1
    agents: dict[str, str] = {}
    """Maps each household to its agent."""
    runs: dict[str, tuple[str, str]] = {}
    """Maps each task to its run's id and a digest of the settings and readings that the run started with."""


@dataclass(frozen=True)
class RequestedRuns:
    runs: list[RunSettings]
    by_default: bool
    """Is true if the user named no task. A task that the readings cannot train is then skipped without an error."""

    @classmethod
    def of(cls, configs: Sequence[Path], *, simulated: bool, **given: object) -> RequestedRuns:
        """Requests one run for each settings file or, if there is none, one for each task."""
        if configs:
            wanted = [RunSettings.load(config, **given) for config in configs]
            if len({each.task for each in wanted}) < len(wanted):
                raise SettingsError("Two of the settings files are for the same task. Give one for each.")
            return cls(wanted, by_default=False)
        brief = {"epochs": _SIMULATED_EPOCHS} if simulated and "preset" not in given else {}
        # A model to start from is for one task, which is disaggregation unless another is named.
        tasks = TASK_NAMES[:1] if given.keys() & {"task", "start_from"} else TASK_NAMES
        return cls(
            [RunSettings.load(None, **{"task": task} | brief | given) for task in tasks], by_default=len(tasks) > 1
        )


class Provisioning:
    def __init__(self, record: Path) -> None:
        self._path = record
        try:
            self._record = _Record.model_validate_json(record.read_bytes()) if record.exists() else _Record()
        except ValidationError as error:
            raise StateError(f"{record} is damaged. Delete it, and a new run will be started.") from error

    def check_same(self, readings: Readings, cure: str) -> None:
        """Raises if a provisioned home is missing or has changed agent, since its old agent would still train on it."""
        for id_, agent in self._record.agents.items():
            if id_ not in readings.households or readings.households[id_].agent not in (None, agent):
                raise ConflictError(f"This deployment was set up with other readings: {agent} holds {id_}. {cure}")

    def assign(self, readings: Readings, wanted: RequestedRuns, count: int) -> list[Assignment]:
        """Returns an assignment for each run, all with the same homes. Provisioned homes keep their agent and order."""
        held, assignments = dict(self._record.agents), []
        for settings in wanted.runs:
            run_policy.check_distributable(settings)
            try:
                assignment = assign(readings, settings, count, held)
            except NoAppliancesError:
                if not wanted.by_default:
                    raise
                print("No home has appliance readings, so only forecasts are trained.")
                continue
            held |= {id_: agent for agent, homes in assignment.homes.items() for id_ in homes.households}
            assignments.append(replace(assignment, homes={agent: assignment.homes[agent] for agent in held.values()}))
        return assignments

    def write_readings(self, assignment: Assignment, folders: Mapping[str, Path]) -> None:
        """Gives each agent a folder with its own homes and no others."""
        self._record.agents = {id_: agent for agent, homes in assignment.homes.items() for id_ in homes.households}
        self._save()
        for agent, homes in assignment.homes.items():
            write_tables([households_table(homes.households.values())], folders[agent] / HOUSEHOLDS_FILE)
            write_tables(map(readings_table, homes), folders[agent] / READINGS_FILE)

    def invite(
        self, assignment: Assignment, folders: Mapping[str, Path], database: Database, pause: Callable[[float], None]
    ) -> set[str]:
        """Waits for the coordinator, then writes an invitation to the folder of each agent that has not joined.

        Returns the agents that may take part.
        """
        admitted = set()
        while True:
            with database.read() as connection:
                if deployment.get(connection):
                    break
            pause(POLL_S)
        starter = bool(assignment.settings.use_starter)
        metered = {
            agent: metered_appliances(homes, use_starter=starter).values() for agent, homes in assignment.homes.items()
        }
        with database.write() as connection:
            enrolled, revoked = agents.active(connection, assignment.homes), agents.revoked(connection)
            for agent, homes in assignment.homes.items():
                # The operator may have revoked an agent, and even given its name to someone else.
                if agent in revoked or (
                    agent in enrolled and not agents.enrolled_with(connection, agent, _secret(folders[agent]))
                ):
                    continue
                ids = list(homes.households)
                admitted.add(agent)
                agents.set_metered_homes(connection, agent, Counter(name for names in metered[agent] for name in names))
                if agent in enrolled:
                    agents.set_scope(connection, agent, agents.Scope(households=ids))
                else:
                    invitation = enrollment.invite(
                        connection, enrollment.InvitationRequest(agent=agent, households=ids)
                    )
                    atomic.write(folders[agent] / INVITATION_FILE, invitation.encode().encode(), mode=0o600)
        return admitted

    def run(self, assignment: Assignment, database: Database) -> Run:
        """Returns the last run if its settings and training data are unchanged and it was not stopped and did not fail.

        Otherwise it stops that run and its scheduled repeats, and queues a new run.
        """
        settings, digest = assignment.settings, _digest(assignment)
        last_run, last_digest = self._record.runs.get(settings.task, ("", ""))
        with database.write() as connection:
            existing = [run for run in runs.listed(connection) if run.task == settings.task]
            stored = next((run for run in existing if run.id == last_run), None)
            if stored and stored.state not in {"failed", "stopped"} and digest == last_digest:
                return stored
            for run in existing:
                if run.is_open and last_run in (run.id, run.series):
                    runs.stop(connection, run.id)
                    print(f"Stopped run {run.id}, which was started here with other settings or readings.")
            trainers = set(assignment.trainers) - agents.revoked(connection)
            settings = settings.replace(rounds={"min_agents": max(len(trainers), 1)})
            run = run_policy.queue(connection, settings, start=model_on_disk(settings.start_from))
        self._record.runs[settings.task] = run.id, digest
        self._save()
        return run

    def _save(self) -> None:
        atomic.write(self._path, self._record.model_dump_json().encode())


def _secret(folder: Path) -> str:
    """Returns the secret of the invitation in an agent's folder, or "" if there is none."""
    path = folder / INVITATION_FILE
    return Invitation.decode(path.read_text()).secret if path.exists() else ""


def _digest(assignment: Assignment) -> str:
    """Hashes what justifies training again: the settings and, for disaggregation, the sub-metered homes' readings.

    Other readings are left out, because new ones arrive every night and the existing model applies to them.
    """
    settings = assignment.settings
    # Settings newer than the record's format count only if they are not the default, so an upgrade starts no new run.
    newer = {"rounds": "compression", "training": "precision"}
    changed = settings.model_dump(exclude_defaults=True)
    unchanged = {section: {name} for section, name in newer.items() if name not in changed.get(section, {})}
    digest = hashlib.sha256(settings.model_dump_json(exclude=unchanged).encode())
    if assignment.settings.task == "disaggregate":
        for home in (home for agent in assignment.trainers for home in assignment.homes[agent] if home.appliances):
            digest.update(f"{home.id}{home.household.owns}{home.table.write_csv()}".encode())
    return digest.hexdigest()
