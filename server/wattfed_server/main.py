"""This module runs the coordinator's process: it takes the lock, serves, and starts over if the database is lost."""

import asyncio
import resource
import signal
import time
from contextlib import suppress
from functools import partial

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from wattfed.contracts import wire
from wattfed.contracts.v2.coordinator_pb2_grpc import add_CoordinatorServicer_to_server
from wattfed.errors import SettingsError
from wattfed.names.tasks import TASK_NAMES
from wattfed.store import agents
from wattfed.store.database import Database, DatabaseError
from wattfed.store.signals import Signals
from wattfed_server.certificates import Certificates
from wattfed_server.collector import POLL_S
from wattfed_server.registry import ABSENCE_S, AgentRegistry
from wattfed_server.run_driver import RunDriver
from wattfed_server.servicer import Servicer, VersionMismatchHandler
from wattfed_server.settings import ServerSettings, address
from wattfed_server.writer import DatabaseWriter

log = structlog.get_logger()
_RETRY_S = 1.0
_DRAIN_S = 2.0


def main(settings: ServerSettings) -> None:
    settings.configure_logs()
    # Each agent needs a socket, and many systems allow only 1,024 open files by default. macOS may refuse to raise it.
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(_until_signalled(settings))
    log.info("coordinator stopped")


async def _until_signalled(settings: ServerSettings) -> None:
    serving = asyncio.create_task(_serve_forever(settings))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: serving.cancelling() or serving.cancel())
    with suppress(asyncio.CancelledError):
        await serving


async def _serve_forever(settings: ServerSettings) -> None:
    database, signals = Database(settings), Signals(settings)
    while True:
        try:
            await asyncio.to_thread(database.migrate)
            async with DatabaseWriter.locked(database) as writer:
                await _serve(settings, database, writer, signals)
        except* DatabaseError as errors:
            # Whatever was in memory is dropped, as in a crash. Agents reconnect and replay their updates.
            log.error("database lost; retrying", reason=str(errors.exceptions[0]))
            await asyncio.sleep(_RETRY_S)


async def _serve(settings: ServerSettings, database: Database, writer: DatabaseWriter, signals: Signals) -> None:
    certificates, registry = Certificates(settings), AgentRegistry()
    await writer(certificates.renew)
    registry.revoked = await writer(agents.revoked)
    server = grpc.aio.server(options=wire.SERVER_OPTIONS)
    add_CoordinatorServicer_to_server(Servicer(registry, database, writer), server)
    server.add_generic_rpc_handlers([VersionMismatchHandler()])
    status = health.aio.HealthServicer()
    await status.set("wattfed.contracts.v2.Coordinator", health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    listening = address(settings.grpc_host, settings.grpc_port)
    try:
        server.add_secure_port(listening, certificates.credentials())
    except RuntimeError as error:
        raise SettingsError(f"Cannot listen on {listening}. If it is in use, pass another --grpc-port.") from error
    drivers = [RunDriver(task, registry, writer, signals) for task in TASK_NAMES]
    for driver in drivers:
        await driver.active.refresh()
    await server.start()
    log.info("coordinator listening", address=listening)

    def announce() -> None:
        for driver in drivers:
            driver.run_queued.set()

    try:
        with signals.listening(partial(asyncio.get_running_loop().call_soon_threadsafe, announce)):
            async with asyncio.TaskGroup() as tasks:
                for driver in drivers:
                    tasks.create_task(driver.drive())
                tasks.create_task(_sync_with_database(registry, writer, certificates, signals, drivers))
    finally:
        await status.enter_graceful_shutdown()
        registry.disconnect(list(registry.sessions))
        await server.stop(_DRAIN_S)


async def _sync_with_database(
    registry: AgentRegistry,
    writer: DatabaseWriter,
    certificates: Certificates,
    signals: Signals,
    drivers: list[RunDriver],
) -> None:
    """Copies revocations and active runs from the database to the registry, and records which agents are connected."""
    recorded: set[str] | None = None
    recorded_at, long_away = time.monotonic(), set[str]()
    while True:
        registry.set_gone(await writer(agents.revoked), long_away)
        # An agent whose stream ends connects again, and then compares its households with the server's.
        registry.disconnect(await writer(agents.take_resync_requests))
        for driver in drivers:
            await driver.active.refresh()
        await asyncio.to_thread(signals.set_present, list(registry.sessions))
        if recorded != registry.sessions.keys() or time.monotonic() - recorded_at > agents.HEARTBEAT.total_seconds():
            recorded, before, recorded_at = set(registry.sessions), recorded_at, time.monotonic()
            await writer(agents.record_presence, recorded, recorded_at - before)
            long_away = await writer(agents.away_for, ABSENCE_S)
        if late := dict.fromkeys(registry.late, "dropped: it came after its round had closed"):
            registry.late.clear()
            await writer(agents.record_updates, late)
        if certificates.due:
            await writer(certificates.renew)
            log.info("certificates renewed")
        await asyncio.sleep(POLL_S)
