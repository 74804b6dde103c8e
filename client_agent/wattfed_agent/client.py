"""This module is the agent's gRPC client for the coordinator."""

import hmac
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from queue import SimpleQueue

import grpc
import numpy as np
import structlog
from pydantic import BaseModel

from wattfed.config.proxies import proxy_for, through
from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.invitation import Invitation
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.contracts.v2.coordinator_pb2_grpc import CoordinatorStub
from wattfed.errors import RevokedError, SettingsError, UnauthenticatedError
from wattfed.federation.compression import CODECS, Encoded, apply_deltas
from wattfed.federation.learner import Weights
from wattfed.names.tasks import TaskName
from wattfed_agent.settings import AgentSettings
from wattfed_agent.storage.checkpoint import CheckpointFile

log = structlog.get_logger()
_RETRY_S = 1.0
_ENROLL_TIMEOUT_S = 15


class _Identity(BaseModel):
    key: str
    invitation: Invitation | None = None
    agent: str = ""


@dataclass(frozen=True)
class Connected:
    """This event signals that the coordinator has accepted the agent's connection or reconnection."""

    active_tasks: list[str]
    """These tasks have an active run."""


Event = pb.RoundInstruction | Connected | UnauthenticatedError


def has_joined(folder: Path) -> bool:
    """Returns whether the agent has enrolled. An unreadable identity counts, so the agent never silently runs alone."""
    identity = CheckpointFile(folder / "identity", _Identity).value
    return identity.invitation is not None if identity else any(folder.glob("identity.*"))


class CoordinatorClient:
    def __init__(self, folder: Path, settings: AgentSettings) -> None:
        self._identity = CheckpointFile(folder / "identity", _Identity)
        self._stored = self._identity.value or _Identity(key=secrets.token_hex(32))
        invitation = Invitation.decode(settings.join.get_secret_value()) if settings.join else self._stored.invitation
        if invitation is None:
            raise SettingsError(f"The agent in {folder} has not joined yet. Pass --join with an invitation.")
        self.invitation = invitation
        # The credential is derived, not random, so the same invitation gives it again after a lost reply or a crash.
        self.credential = hmac.new(self._stored.key.encode(), invitation.secret.encode(), "sha256").hexdigest()
        self._metadata = (("authorization", f"Bearer {self.credential}"),)
        self._address = settings.coordinator or invitation.coordinator
        trust = grpc.ssl_channel_credentials(invitation.authority.encode())
        self._proxy = proxy_for(self._address)
        options = [*wire.CHANNEL_OPTIONS, *wire.proxy_options(self._proxy)]
        self._channel = grpc.secure_channel(self._address, trust, options)
        self._stub = CoordinatorStub(self._channel)
        self._stream: grpc.RpcContext | None = None
        self._closed = threading.Event()
        self._connected_flag = folder / "connected"
        self._flag_connected(False)
        self.subscription = pb.SubscribeRequest()
        self._held: dict[TaskName, tuple[bytes, Weights]] = {}
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.cancelled: set[str] = set()
        """This set holds the stopped runs. It is separate from `events`, which is not read while the agent trains."""

    def enroll(self) -> str:
        """Registers the agent's credential if needed, retrying until it connects, and returns the agent's name."""
        if self._stored.invitation == self.invitation:
            return self._stored.agent
        self._identity.save(self._stored)
        request, reported = pb.EnrollRequest(secret=self.invitation.secret, credential=self.credential), None
        while True:
            try:
                agent = self._stub.Enroll(request, timeout=_ENROLL_TIMEOUT_S).agent
                break
            except grpc.RpcError as error:
                if error.code() in {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.ALREADY_EXISTS}:
                    raise UnauthenticatedError(error.details()) from error
                reported = self._report(error, reported)
                time.sleep(_RETRY_S)
        for _ in range(2):  # Write both checkpoint files, since a lost credential cannot be recreated.
            self._identity.save(_Identity(key=self._stored.key, invitation=self.invitation, agent=agent))
        return agent

    def subscribe(
        self,
        subscription: pb.SubscribeRequest,
        handled_at_once: Callable[[pb.RoundInstruction], bool] = lambda _: False,
    ) -> None:
        """Keeps the instruction stream open in a thread. What that thread cannot handle at once goes into `events`."""
        self.subscription = subscription
        threading.Thread(target=self._listen, args=(handled_at_once,), name="subscribe", daemon=True).start()

    def reconnect(self, subscription: pb.SubscribeRequest) -> None:
        """Reopens the stream, so that the coordinator resends every instruction that has no result yet."""
        self.subscription = subscription
        if self._stream:
            self._stream.cancel()

    def close(self) -> None:
        self._closed.set()
        self._channel.close()

    def _listen(self, handled_at_once: Callable[[pb.RoundInstruction], bool]) -> None:
        reported = None
        while not self._closed.is_set():
            try:
                self._stream = instructions = self._stub.Subscribe(self.subscription, metadata=self._metadata)
                if "agent-admitted" in (
                    headers := {key: str(value) for key, value in instructions.initial_metadata() or ()}
                ):
                    reported = None
                    self._flag_connected(True)
                    self.events.put(Connected(headers.get("active-tasks", "").split(",")))
                for instruction in instructions:
                    if instruction.action == pb.ACTION_CANCEL:
                        self.cancelled.add(instruction.run)
                    else:
                        self.cancelled.discard(instruction.run)  # A restored backup may have it running again.
                        if not handled_at_once(instruction):
                            self.events.put(instruction)
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                    self.events.put(RevokedError(f"{error.details()} Join again with a new invitation."))
                    return
                if error.code() != grpc.StatusCode.CANCELLED:
                    reported = self._report(error, reported)
            finally:
                self._flag_connected(False)
            self._closed.wait(_RETRY_S)

    def _flag_connected(self, connected: bool) -> None:
        """Creates or removes the empty file that a container's health check looks for."""
        with suppress(OSError):
            self._connected_flag.touch() if connected else self._connected_flag.unlink()

    def _report(self, error: grpc.RpcError, reported: grpc.StatusCode | None) -> grpc.StatusCode:
        if error.code() != reported:
            other = " It may be of an earlier release." if error.code() == grpc.StatusCode.UNIMPLEMENTED else ""
            reason = f"{error.details()}{other}{through(self._proxy)}"
            log.warning("coordinator not reached; retrying", address=self._address, reason=reason)
        return error.code()

    def fetch(self, instruction: pb.RoundInstruction, spec: TrainingSpec) -> Weights:
        """Returns the shared weights as (clusters, vectors, weights), and caches them to apply later deltas to."""
        version, shared = self._held.get(spec.task, (b"", np.empty(0, np.float32)))
        request = pb.FetchRequest(run=instruction.run, round=instruction.round, version=version)
        chunks = self._stub.Fetch(request, metadata=self._metadata)
        first = next(chunks)
        content = np.frombuffer(b"".join(chunk.weights for chunk in chain([first], chunks)), np.uint8)
        if not first.HasField("deltas"):
            shared = content.view("<f4").reshape(instruction.clusters, instruction.vectors, -1)
        for delta in np.split(content, first.deltas) if first.deltas else ():
            shared = apply_deltas(shared[0], CODECS[spec.downlink], delta)[None]
        self._held[spec.task] = first.version, shared
        return shared

    def submit(self, instruction: pb.RoundInstruction, report: pb.Report, payload: Encoded | None = None) -> None:
        report.run, report.round, report.attempt = instruction.run, instruction.round, instruction.attempt
        report.update_bytes = 0 if payload is None else len(payload)

        def parts() -> Iterator[pb.SubmitRequest]:
            yield pb.SubmitRequest(report=report)
            if payload is not None:
                yield from (pb.SubmitRequest(chunk=chunk) for chunk in wire.chunks(payload))

        self._stub.Submit(parts(), metadata=self._metadata)
