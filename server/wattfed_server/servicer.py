"""This module implements the gRPC calls. Each authenticates its caller, then uses the registry or the database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from tempfile import SpooledTemporaryFile
from typing import Any

import grpc
import numpy as np
import structlog

from wattfed.contracts import wire
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.contracts.v2.coordinator_pb2_grpc import CoordinatorServicer
from wattfed.errors import ConflictError, UnauthenticatedError
from wattfed.federation.aggregation import Update
from wattfed.federation.cohorts import Declaration, Member
from wattfed.federation.masks import is_valid_key
from wattfed.federation.payload import RefusedUpdateError
from wattfed.federation.records import AgentResult
from wattfed.names.ids import MAX_NAME_LENGTH
from wattfed.names.tasks import TASK_NAMES
from wattfed.policy import enrollment
from wattfed.store.database import Database, DatabaseError
from wattfed_server.authenticator import Authenticator
from wattfed_server.open_round import OpenRound
from wattfed_server.registry import AgentRegistry, AgentSession
from wattfed_server.writer import DatabaseWriter

log = structlog.get_logger()
Context = grpc.aio.ServicerContext[Any, Any]

_MAX_SAMPLES = 2**53
_MAX_SKIPPED = 10**6
_MAX_REASON = 300


class _OutOfDateError(Exception):
    pass


class _CutShortError(Exception):
    pass


_CODES = {
    _CutShortError: grpc.StatusCode.ABORTED,
    UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    ConflictError: grpc.StatusCode.ALREADY_EXISTS,
    RefusedUpdateError: grpc.StatusCode.INVALID_ARGUMENT,
    _OutOfDateError: grpc.StatusCode.FAILED_PRECONDITION,
}


@asynccontextmanager
async def _status(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except DatabaseError:
        await context.abort(grpc.StatusCode.UNAVAILABLE, "The coordinator cannot use its database just now.")
    except tuple(_CODES) as error:
        await context.abort(_CODES[type(error)], str(error))


async def _read_update(parts: AsyncIterator[pb.SubmitRequest], most: int) -> bytes:
    """Returns an update's bytes. They are buffered on disk, so memory does not grow with concurrent uploads."""
    with SpooledTemporaryFile(wire.CHUNK_BYTES) as file:
        async for part in parts:
            file.write(part.chunk.weights)
            if file.tell() > most:
                break
        file.seek(0)
        return file.read()


def _printable(text: str, length: int) -> str:
    """Truncates an agent's text and drops unprintable characters for the logs and database (PostgreSQL rejects NUL)."""
    return "".join(filter(str.isprintable, text[:length]))


class Servicer(CoordinatorServicer):
    def __init__(self, registry: AgentRegistry, database: Database, writer: DatabaseWriter) -> None:
        self._registry, self._authenticator, self._write = registry, Authenticator(database), writer

    async def _caller(self, context: Context) -> str:
        header = next((value for key, value in context.invocation_metadata() or () if key == "authorization"), "")
        return await self._authenticator.identify(str(header).removeprefix("Bearer "))

    async def Enroll(self, request: pb.EnrollRequest, context: Context) -> pb.EnrollResponse:
        async with _status(context):
            agent = await self._write(enrollment.enroll, request.secret, request.credential)
        log.info("agent enrolled", agent=agent)
        return pb.EnrollResponse(agent=agent)

    async def Subscribe(self, request: pb.SubscribeRequest, context: Context) -> AsyncIterator[pb.RoundInstruction]:
        async with _status(context):
            agent = await self._caller(context)
            session = AgentSession(_declarations(request))
            with self._registry.connected(agent, session):
                log.info("agent connected", agent=agent, trains=",".join(sorted(session.declarations)))
                # An agent with no instruction yet learns from this that it has been admitted.
                active = ",".join(sorted(self._registry.active_tasks))
                await context.send_initial_metadata((("agent-admitted", "yes"), ("active-tasks", active)))
                while instruction := await session.instructions.get():
                    yield instruction
            await self._caller(context)

    async def Fetch(self, request: pb.FetchRequest, context: Context) -> AsyncIterator[pb.Chunk]:
        async with _status(context):
            agent = await self._caller(context)
            open_round = self._open_round(agent, request.run, request.round)
            for chunk in open_round.chunks_for(agent, request.version):
                open_round.bytes_down += len(chunk.weights)
                yield chunk

    async def Submit(self, request_iterator: AsyncIterator[pb.SubmitRequest], context: Context) -> pb.SubmitResponse:
        async with _status(context):
            agent = await self._caller(context)
            parts = aiter(request_iterator)
            report = (await anext(parts, pb.SubmitRequest())).report
            if not report.run:
                raise _CutShortError("The result ended before its report.")
            try:
                await self._receive(agent, report, parts)
            except _OutOfDateError:
                self._registry.late.add(agent)
                raise
            finally:
                self._registry.notify()
        return pb.SubmitResponse()

    def _open_round(self, agent: str, run: str, round_: int) -> OpenRound:
        self._registry.absent.discard(agent)
        if open_round := self._registry.find(run, round_):
            sums = open_round.sums
            if sums is None or agent in sums.groups or agent in sums.counted:
                return open_round
        raise _OutOfDateError(f"Round {round_} is over.")

    async def _receive(self, agent: str, report: pb.Report, parts: AsyncIterator[pb.SubmitRequest]) -> None:
        open_round = self._open_round(agent, report.run, report.round)
        declined = f"declined: {_printable(report.declined, _MAX_REASON)}" if report.declined else None
        if (sums := open_round.sums) is None:
            open_round.adopted[agent] = AgentResult(problem=declined)
            return
        content = await _read_update(parts, sums.shape.length)
        # When an agent dies, gRPC ends its stream as if it were complete.
        if len(content) < min(report.update_bytes, sums.shape.length):
            raise _CutShortError("The update was cut short. Send it again.")
        # While the chunks arrived, the round may have closed, begun another attempt, or received another copy.
        is_open = self._open_round(agent, report.run, report.round) is open_round
        if not is_open or not sums.awaits(agent, report.attempt):
            return
        if report.refused:
            most = open_round.state.progress.serial + _MAX_SKIPPED
            open_round.next_serial = max(open_round.next_serial, min(report.next_serial, most))
            sums.leave_out(agent, f"sat out: {_printable(report.refused, _MAX_REASON)}")
        elif not content:
            open_round.idle[agent] = declined or "it has no readings of this run's appliances or interval"
            sums.leave_out(agent, open_round.idle[agent])
        else:
            samples, scores = min(report.samples, _MAX_SAMPLES), wire.scores_from(report.scores)
            try:
                open_round.add(agent, Update(np.frombuffer(content, np.uint8), samples, scores, report.cluster))
            except RefusedUpdateError as error:
                log.warning("update refused", agent=agent, run=report.run, round=report.round, reason=str(error))
                raise


def _declarations(request: pb.SubscribeRequest) -> dict[str, Declaration]:
    attributes = {name: _printable(value, MAX_NAME_LENGTH) for name, value in request.attributes.items()}
    declarations = {}
    for task in request.trainers.keys() & TASK_NAMES:
        trainer = request.trainers[task]
        cohort = wire.cohort_from(trainer.cohort)
        if not is_valid_key(trainer.key.hex()) or not all(map(_is_plausible, cohort.members if cohort else ())):
            raise RefusedUpdateError("The agent's key or cohort is not valid.")
        samples = min(trainer.samples, _MAX_SAMPLES)
        declarations[task] = Declaration(trainer.key.hex(), samples, cohort, attributes, trainer.has_counted)
    return declarations


def _is_plausible(member: Member) -> bool:
    return all(_printable(text, MAX_NAME_LENGTH) == text for text in (member.agent, member.key, member.previous))


class VersionMismatchHandler(grpc.GenericRpcHandler):
    """This handler tells an agent that uses another version of the gRPC contract to upgrade."""

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler[Any, Any] | None:
        async def refuse(_: object, context: Context) -> None:
            await context.abort(
                grpc.StatusCode.UNIMPLEMENTED, f"Upgrade the agent to the coordinator's release, {version('wattfed')}."
            )

        method = handler_call_details.method
        is_other = method.startswith("/wattfed.") and not method.startswith(f"/{pb.DESCRIPTOR.package}.")
        return grpc.stream_stream_rpc_method_handler(refuse) if is_other else None
