"""This module converts weights, instructions and scores to and from gRPC messages, and holds the gRPC options."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.cohorts import MAX_COHORT, MIN_COHORT, Cohort, Member
from wattfed.federation.learner import Scores, Weights
from wattfed.federation.state import Grid, RoundInstruction

CHUNK_BYTES = 1 << 18
MAX_MESSAGE_BYTES = 2 << 20

_BOTH_ENDS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Pings keep a NAT's mapping alive, and find a dead peer within a minute. By default gRPC
    # stops them on a stream without data, which is just what an idle Subscribe is.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
SERVER_OPTIONS = [
    *_BOTH_ENDS,
    # Without this, the server treats the agents' pings as abuse and closes the connection.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # Two coordinators must not share a port without noticing.
    ("grpc.so_reuseport", 0),
]
CHANNEL_OPTIONS = [
    *_BOTH_ENDS,
    # gRPC's own back-off grows to two minutes, which is longer than a round's deadline.
    ("grpc.max_reconnect_backoff_ms", 5_000),
]


def chunks(*messages: NDArray[Any]) -> Iterator[pb.Chunk]:
    for message in messages:
        content = np.ascontiguousarray(message).data.cast("B")
        for start in range(0, len(content), CHUNK_BYTES):
            yield pb.Chunk(weights=bytes(content[start : start + CHUNK_BYTES]))


def instruction_message(
    run: pb.RoundInstruction, instruction: RoundInstruction, shared: Weights
) -> pb.RoundInstruction:
    """Builds one agent's instruction message. `run` supplies the fields that are the same for every agent."""
    message = pb.RoundInstruction(
        round=instruction.round,
        pull=instruction.pull,
        first_epoch=instruction.epochs.start,
        epochs=len(instruction.epochs),
        cluster=instruction.cluster,
        clusters=len(shared),
        vectors=shared.shape[1],
        serial=instruction.serial,
        counted_serial=instruction.counted_serial,
        grid=pb.Grid(**vars(instruction.grid)) if instruction.grid else None,
    )
    message.MergeFrom(run)
    return message


def instruction_from(message: pb.RoundInstruction) -> RoundInstruction:
    epochs = range(message.first_epoch, message.first_epoch + message.epochs)
    grid = Grid(tuple(message.grid.norms), message.grid.fine, message.grid.reference_weight, message.grid.max_weight)
    return RoundInstruction(
        round=message.round,
        epochs=epochs,
        pull=message.pull,
        cluster=message.cluster if message.HasField("cluster") else None,
        serial=message.serial,
        counted_serial=message.counted_serial,
        grid=grid if message.HasField("grid") else None,
    )


def member_messages(members: Iterable[Member]) -> list[pb.Member]:
    return [pb.Member(agent=each.agent, key=bytes.fromhex(each.key), previous=each.previous) for each in members]


def members_from(messages: Iterable[pb.Member]) -> tuple[Member, ...]:
    return tuple(Member(agent=each.agent, key=each.key.hex(), previous=each.previous) for each in messages)


def cohort_from(messages: Iterable[pb.Member]) -> Cohort | None:
    """Returns the cohort of these members, or None unless they are three to five different agents."""
    members = members_from(messages)
    distinct = min(len({each.agent for each in members}), len({each.key for each in members}))
    return Cohort(members=members) if MIN_COHORT <= distinct == len(members) <= MAX_COHORT else None


def attempt_from(message: pb.RoundInstruction) -> bytes:
    """Returns what masks are derived from. It names the payload too, so that no two payloads share their masks."""
    return f"{message.run} {message.action} {message.serial} ".encode() + message.attempt


def scores_from(message: pb.Scores) -> Scores:
    return {field.name: value for field, value in message.ListFields()}


def proxy_options(proxy: str | None) -> list[tuple[str, object]]:
    """Returns the channel options that select this proxy or none, so that gRPC ignores the proxy variables."""
    return [("grpc.http_proxy", proxy)] if proxy else [("grpc.enable_http_proxy", 0)]
