"""Weights, orders and scores as gRPC messages, and the options that both ends set."""

from collections.abc import Iterator

import numpy as np

from wattfed.federation.learner import Scores, Weights
from wattfed.federation.rounds import Order
from wattfed.rpc.v1 import coordinator_pb2 as pb

CHUNK_BYTES = 1 << 20
MAX_MESSAGE_BYTES = 2 * CHUNK_BYTES

_BOTH_ENDS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Pings keep a NAT's mapping alive, and find a dead peer within a minute. By default gRPC
    # stops them on a stream without data, which is just what an idle Attend is.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
SERVER_OPTIONS = [
    *_BOTH_ENDS,
    # Without this the server takes the agents' pings for abuse, and hangs up.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # Two coordinators must not share a port without noticing.
    ("grpc.so_reuseport", 0),
]
CHANNEL_OPTIONS = [
    *_BOTH_ENDS,
    # gRPC's own back-off grows to two minutes, which is longer than a round's deadline.
    ("grpc.max_reconnect_backoff_ms", 5_000),
]


def encode(weights: Weights) -> bytes:
    return weights.astype("<f4", copy=False).tobytes()


def decode(content: bytes | bytearray) -> Weights:
    return np.frombuffer(content, "<f4")


def chunks(content: bytes) -> Iterator[pb.Chunk]:
    for start in range(0, len(content), CHUNK_BYTES):
        yield pb.Chunk(weights=content[start : start + CHUNK_BYTES])


def order_message(run: str, settings: str, order: Order) -> pb.Order:
    return pb.Order(
        run=run,
        round=order.round,
        settings=settings,
        pull=order.pull,
        first_epoch=order.epochs.start,
        epochs=len(order.epochs),
    )


def order_from(message: pb.Order) -> Order:
    return Order(message.round, range(message.first_epoch, message.first_epoch + message.epochs), message.pull)


def scores_from(message: pb.Scores) -> Scores:
    return {field.name: value for field, value in message.ListFields()}
