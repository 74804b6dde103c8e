"""This module starts a whole deployment on loopback, for `wattfed up`."""

import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from wattfed.config.services import StoreSettings
from wattfed.errors import ConflictError
from wattfed.names.ids import file_name
from wattfed.readings.collection import Readings
from wattfed.store import agents as stored_agents
from wattfed.store.database import Database
from wattfed.store.tables import now
from wattfed.training.assignment import Assignment, threads_each
from wattfed_agent.settings import AgentSettings
from wattfed_api.settings import ApiSettings
from wattfed_launcher.ports import LOOPBACK, choose_ports
from wattfed_launcher.processes import Processes
from wattfed_launcher.provisioning import (
    HOUSEHOLDS_FILE,
    INVITATION_FILE,
    POLL_S,
    READINGS_FILE,
    Provisioning,
    RequestedRuns,
)
from wattfed_launcher.sign_in import sign_in_link, write_operator_token
from wattfed_server.settings import ServerSettings

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class LocalDeployment:
    """A `LocalDeployment` describes a deployment whose services are running and whose runs are queued."""

    url: str
    sign_in_link: str
    token_file: Path
    database: Database
    assignment: Assignment
    runs: list[str]
    pause: Callable[[float | None], None]
    """Sleeps, and raises as soon as a service ends."""


def serve(
    readings: Readings,
    requested: RequestedRuns,
    agents: int,
    store: StoreSettings,
    port: int,
    while_running: Callable[[LocalDeployment], None],
) -> None:
    """Starts the services and the runs, calls `while_running`, and stops everything when it returns or at a signal."""
    setup = Provisioning(store.dir / "provisioned.json")
    setup.check_same(readings, cure=f"Pass another --dir, or delete {store.dir}.")
    # A user who restarts `up` with changed readings or settings expects finished months to be recomputed too.
    requested = replace(requested, runs=[each.replace(recompute=True) for each in requested.runs])
    assignments = setup.assign(readings, requested, agents)
    store.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    try:
        with (
            filelock.FileLock(store.dir / "up.lock", timeout=0),
            suppress(KeyboardInterrupt),
            sign_in_link(database := Database(store).migrate(), port) as link,
            Processes(store.dir / "logs") as processes,
        ):
            write_operator_token(database, token_file := store.dir / "operator.token")
            _start_services(setup, assignments, store, database, port, processes)
            runs = [setup.run(each, database).id for each in reversed(assignments)]
            url = f"http://{LOOPBACK}:{port}"
            while_running(LocalDeployment(url, link, token_file, database, assignments[0], runs, processes.pause))
    except filelock.Timeout as error:
        raise ConflictError(f"Another `wattfed up` is using {store.dir}. Stop it, or pass another --dir.") from error


def _interrupt_once(*_: object) -> None:
    """Raises KeyboardInterrupt and ignores later signals, so that a second Ctrl-C cannot interrupt the shutdown."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _start_services(
    setup: Provisioning,
    assignments: list[Assignment],
    store: StoreSettings,
    database: Database,
    port: int,
    processes: Processes,
) -> None:
    assignment = assignments[0]
    attributes = [each.settings.clustering.attribute for each in assignments if each.settings.clustering]
    folders = {agent: store.dir / "agents" / file_name(agent) for agent in assignment.homes}
    grpc_port, https_port = choose_ports(port, database, set(folders))
    homes, logs = sum(map(len, assignment.homes.values())), store.dir / "logs"
    print(
        f"Starting a coordinator, the API and {len(folders)} agents for {homes} homes. Logs are in {logs}.",
        flush=True,
    )
    shared = {"dir": store.dir, "https_port": https_port}
    processes.start("api", "wattfed_api", ApiSettings.load(**shared, port=port))
    processes.start("coordinator", "wattfed_server", ServerSettings.load(**shared, grpc_port=grpc_port))
    setup.write_readings(assignment, folders)
    admitted = setup.invite(assignment, folders, database, processes.pause)
    if revoked := sorted(folders.keys() - admitted):
        print(f"Not starting {', '.join(revoked)}, which the operator revoked.", flush=True)
    for folder in (folders[agent] for agent in folders if agent in admitted):
        settings = AgentSettings.load(
            dir=folder / "state",
            join=(folder / INVITATION_FILE).read_text(),
            readings=folder / READINGS_FILE,
            households=folder / HOUSEHOLDS_FILE,
            share="hour",
            allow_unmasked=True,
            declare=list(filter(None, attributes)),
            threads=threads_each(max(len(each.trainers) for each in assignments)),
            coordinator=f"{LOOPBACK}:{grpc_port}",
            api_url=f"https://{LOOPBACK}:{https_port}",
        )
        processes.start(folder.name, "wattfed_agent", settings)
    _await_agents(database, admitted, processes.pause)


def _await_agents(database: Database, names: set[str], pause: Callable[[float], None]) -> None:
    """Waits for every agent to connect, meter-only ones too, so that the run waits for all their results."""
    started = now()
    while names:
        pause(POLL_S)
        with database.read() as connection:
            known = stored_agents.listed(connection)
        names -= {agent.id for agent in known if agent.revoked_at or (agent.last_seen_at or started) > started}
