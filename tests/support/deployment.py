"""This module starts a real deployment for a test, with separate processes, TLS and sockets on loopback."""

import os
import socket
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import grpc
import httpx

from tests.support.scripted_agent import ScriptedAgent
from wattfed.config.services import StoreSettings
from wattfed.contracts.invitation import Invitation
from wattfed.contracts.v2.coordinator_pb2_grpc import CoordinatorStub
from wattfed.models.model import Model
from wattfed.readings.collection import Readings
from wattfed.store import tokens
from wattfed.store.database import Database
from wattfed.training.assignment import threads_each
from wattfed_agent.settings import AgentSettings
from wattfed_api.settings import ApiSettings
from wattfed_launcher.processes import Processes
from wattfed_server.settings import ServerSettings

# These lie below the system's ephemeral ports, and each pytest worker has its own range.
_FIRST_PORT = 20_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 12)
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 1000))


def free_port():
    """Returns a port that stays free until a process that is still starting binds it."""
    for port in islice(_PORTS, 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no free port")


def eventually(check, timeout_s=90):
    """Polls `check` and returns its first true value. The timeout only ends a test that has already failed."""
    deadline, pause_s = time.monotonic() + timeout_s, 0.03
    while True:
        with suppress(httpx.TransportError):
            if value := check():
                return value
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(pause_s := min(1.2 * pause_s, 0.15))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Deployment:
    def __init__(self, folder: Path, package=None, **shared):
        """Prepares a deployment. If `package` is given, it is started in place of the coordinator and the agents."""
        self.folder, self.package = folder, package
        self.port, self.https_port, self.grpc_port = free_port(), free_port(), free_port()
        self.shared = {"dir": folder / "server", **shared}
        self.processes = Processes(folder / "logs")
        self.running, self.agents = {}, set()
        self.database = Database(StoreSettings.load(**self.shared)).migrate()
        with self.database.write() as connection:
            self.token = tokens.issue(connection).token
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", headers=bearer(self.token), timeout=30)
        self._channels = []

    def __enter__(self):
        self.processes.__enter__()
        return self

    def __exit__(self, *error):
        for channel in self._channels:
            channel.close()
        self.http.close()
        self.processes.__exit__(*error)
        self.database.engine.dispose()

    def start(self, api=None, **server):
        self.start_api(**api or {})
        self.start_coordinator(**server)
        eventually(lambda: self.http.get("/readyz").is_success and self.logged("coordinator", "listening"))
        eventually(self._serves_https)
        return self

    def _serves_https(self):
        return httpx.get(f"https://127.0.0.1:{self.https_port}/healthz", verify=False).is_success

    def start_api(self, name="api", **settings):
        ports = {"port": self.port, "https_port": self.https_port, "requests_per_minute": 10**6}
        self.running[name] = self.processes.start(
            name, "wattfed_api", ApiSettings.load(**self.shared | ports | settings)
        )

    def start_coordinator(self, name="coordinator", **settings):
        usual = {"grpc_port": self.grpc_port, "https_port": self.https_port, "public_host": "127.0.0.1"}
        settings = ServerSettings.load(**self.shared | usual | settings)
        self.running[name] = self.processes.start(name, self.package or "wattfed_server", settings)

    def invite(self, agent, households=()):
        answer = self.http.post("/v1/invitations", json={"agent": agent, "households": list(households)})
        return answer.raise_for_status().json()["invitation"]

    def give(self, agent, homes):
        """Writes or replaces an agent's readings and households files."""
        Readings.of(homes).save(self.folder / agent)

    def add_agent(self, agent, homes, **settings):
        self.give(agent, homes)
        self.start_agent(agent, join=self.invite(agent, [home.id for home in homes]), **settings)

    def start_agent(self, agent, **settings):
        folder = self.folder / agent
        usual = {
            "readings": folder / "readings.parquet",
            "households": folder / "households.csv",
            "poll_s": 0.1,
            "allow_unmasked": True,
            "threads": threads_each(2),
        }
        settings = AgentSettings.load(dir=folder / "state", **usual | settings)
        self.agents.add(agent)
        self.running[agent] = self.processes.start(agent, self.package or "wattfed_agent", settings)

    def add_agents(self, assignment, **settings):
        for agent, homes in assignment.homes.items():
            self.add_agent(agent, homes, **settings)
        self.await_connected(*assignment.homes)

    def await_connected(self, *agents):
        eventually(lambda: {a["id"] for a in self.items("/v1/agents") if a["connected"]} >= set(agents))

    def kill(self, name):
        self.running[name].kill()
        self.running[name].join()

    def log(self, name):
        path = self.folder / "logs" / f"{name}.log"
        return path.read_text() if path.exists() else ""

    def logged(self, name, words):
        return self.log(name).count(words)

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def items(self, path, **params):
        return self.get(path, **params)["items"]

    def start_run(self, settings):
        return self.http.post("/v1/runs", json=settings.model_dump(mode="json")).raise_for_status().json()["id"]

    def await_run(self, run, condition=lambda run: run["state"] not in {"waiting", "running"}):
        def check():
            answer = self.http.get(f"/v1/runs/{run}")
            return answer.is_success and condition(answer.json()) and answer.json()

        return eventually(check)

    def finish(self, run):
        """Waits for the run and its results. It activates the run even if the quality gate held its tiny model back."""
        ended = self.await_run(run)
        assert ended["state"] == "finished", ended["detail"]
        return run if ended["active"] else self.activate(run)

    def activate(self, run, **params):
        def adoptions(name):
            return sum("model adopted" in line and run in line for line in self.log(name).splitlines())

        before = {name: adoptions(name) for name in self.agents if self.running[name].is_alive()}
        self.http.post(f"/v1/runs/{run}/activate", params=params).raise_for_status()
        eventually(lambda: all(adoptions(n) > before[n] or not self.running[n].is_alive() for n in before))
        return run

    def shared_weights(self, run):
        return Model.from_bytes(self.http.get(f"/v1/runs/{run}/model").raise_for_status().content, "the answer").weights

    def stub(self, invitation):
        invitation = Invitation.decode(invitation)
        trust = grpc.ssl_channel_credentials(invitation.authority.encode())
        self._channels.append(
            grpc.secure_channel(invitation.coordinator, trust, [("grpc.use_local_subchannel_pool", 1)])
        )
        return CoordinatorStub(self._channels[-1]), self._channels[-1]

    def scripted_agent(self, agent, households=()):
        return ScriptedAgent(self, self.invite(agent, households))
