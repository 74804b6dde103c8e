"""This module encodes a model's deltas for sending: in float32, or at four bits per weight with error feedback."""

from collections.abc import Iterator, Sequence
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from wattfed.federation.learner import Weights

Encoded = NDArray[np.uint8]
Compression = Literal["4bit", "float32"]

BLOCK = 256
_LEVELS = 7
# This many blocks are 256 kB of float32, so every pass over them stays in the CPU cache.
_BLOCKS_AT_ONCE = 256


class Codec(Protocol):
    """A `Codec` encodes deltas. Decoding is bit-exact on every machine, so the same deltas give the same model."""

    def length(self, weights: int) -> int:
        """Returns the length in bytes of a message for this many weights."""

    def encode(self, change: Weights, residual: Encoded | None) -> tuple[Encoded, Encoded | None]:
        """Returns the message and the residual (its quantization error). Pass the residual with the next delta."""

    def pieces(self, message: Encoded, weights: int) -> Iterator[tuple[slice, Weights]]:
        """Yields the decoded delta in pieces that fit the CPU cache, each with its slice of the weights."""


class Float32:
    def length(self, weights: int) -> int:
        return 4 * weights

    def encode(self, change: Weights, residual: Encoded | None) -> tuple[Encoded, None]:
        return np.ascontiguousarray(change, "<f4").view(np.uint8), None

    def pieces(self, message: Encoded, weights: int) -> Iterator[tuple[slice, Weights]]:
        return ((span, message.view("<f4")[span]) for _, span in spans(weights))


class FourBit:
    """This codec stores a float32 scale for each block of 256 weights, and each weight as −7 to 7 times that scale.

    The rounding error is added to the next delta (error feedback, Seide et al. 2014), so errors do not accumulate. That
    residual must be stored each round, so it is kept in 256ths of the scale, at a quarter of the size of float32. A
    message holds the scales and then two weights per byte; a residual holds the scales and then one weight per byte.
    """

    def length(self, weights: int) -> int:
        return _blocks(weights) * (4 + BLOCK // 2)

    @np.errstate(invalid="ignore", over="ignore")  # A non-finite delta gets a non-finite scale, and is refused.
    def encode(self, change: Weights, residual: Encoded | None) -> tuple[Encoded, Encoded]:
        count = _blocks(len(change))
        message, left = (np.empty(count * (4 + width), np.uint8) for width in (BLOCK // 2, BLOCK))
        (scales, pairs), (left_scales, rests) = _unpacked(message, count), _unpacked(left, count)
        for blocks, span in spans(len(change)):
            wanted = np.zeros(rests[blocks].shape, np.float32)
            if residual is not None:
                old_scales, old_rests = _unpacked(residual, count)
                np.multiply(old_rests[blocks].view(np.int8), old_scales[blocks] / 256, out=wanted)
            wanted.ravel()[: span.stop - span.start] += change[span]
            # Without the sign bit, floats sort as their bit patterns do, and the maximum of integers is faster.
            largest = (wanted.view(np.int32) & 0x7FFFFFFF).max(axis=1, keepdims=True).view(np.float32)
            left_scales[blocks] = scales[blocks] = largest / _LEVELS
            wanted *= 256 / np.maximum(scales[blocks], 1e-30)
            # In fixed point, the high byte is the rounded multiple plus 8, and the low byte is the residual plus 128.
            fixed = (wanted + (8.5 * 256 + 0.5)).astype(np.int16)
            rests[blocks] = fixed.astype(np.uint8) ^ 128
            multiples = (fixed >> 8).astype(np.uint8).view("<u2")
            pairs[blocks] = multiples | multiples >> 4
        return message, left

    def pieces(self, message: Encoded, weights: int) -> Iterator[tuple[slice, Weights]]:
        scales, pairs = _unpacked(message, _blocks(weights))
        for blocks, span in spans(weights):
            both = pairs[blocks].astype("<u2")
            both |= both * 16
            both &= 0x0F0F
            piece = (both.view(np.int8) - 8).astype(np.float32)
            with np.errstate(invalid="ignore", over="ignore"):
                piece *= scales[blocks]
            yield span, piece.ravel()[: span.stop - span.start]


CODECS: dict[Compression, Codec] = {"4bit": FourBit(), "float32": Float32()}


def encode_all(codec: Codec, deltas: Sequence[Weights], residual: Encoded | None) -> tuple[Encoded, Encoded | None]:
    """Encode equally long vectors, each by itself, into one message and one residual."""
    if len(deltas) == 1:
        return codec.encode(deltas[0], residual)
    residuals: Sequence[Encoded | None] = [None] * len(deltas) if residual is None else np.split(residual, len(deltas))
    messages, rests = zip(*map(codec.encode, deltas, residuals, strict=True), strict=True)
    return np.concatenate(messages), None if rests[0] is None else np.concatenate(rests)


def apply_deltas(vectors: Weights, codec: Codec, message: Encoded) -> Weights:
    """Returns a copy of `vectors` (one vector per row) with the deltas from `encode_all` added."""
    result = np.empty_like(vectors)
    for row, part in enumerate(np.split(message, len(vectors))):
        for span, piece in codec.pieces(part, vectors.shape[1]):
            np.add(vectors[row, span], piece, out=result[row, span])
    return result


def _blocks(weights: int) -> int:
    return -(-weights // BLOCK)


def spans(weights: int) -> Iterator[tuple[slice, slice]]:
    """Yields each batch of blocks as two slices: one of the blocks, and one of their weights."""
    for first in range(0, _blocks(weights), _BLOCKS_AT_ONCE):
        last = first + _BLOCKS_AT_ONCE
        yield slice(first, last), slice(first * BLOCK, min(last * BLOCK, weights))


def _unpacked(coded: Encoded, blocks: int) -> tuple[Weights, Encoded]:
    """Returns views of the scales (blocks, 1) and the bytes (blocks, bytes per block) of a message or residual."""
    return coded[: 4 * blocks].view("<f4")[:, None], coded[4 * blocks :].reshape(blocks, -1)
