"""This module hides a payload under pairwise masks, which cancel only in the sum of the agent's whole group.

It follows Bonawitz et al. (2017), without their secret sharing: after a drop-out the others mask their stored payloads
again, so no key is ever revealed.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from wattfed.federation.cohorts import Member
from wattfed.federation.compression import Encoded
from wattfed.federation.payload import PayloadShape

# Pieces of this size stay in the CPU cache while every stream is added to them.
_PIECE_BYTES = 1 << 17
_ZEROS = memoryview(bytes(_PIECE_BYTES))


class MaskingKey:
    def __init__(self, secret: bytes) -> None:
        self._private = X25519PrivateKey.from_private_bytes(secret)
        self.public = self._private.public_key().public_bytes_raw().hex()
        self._shared_secret = lru_cache(1024)(self._exchange)

    def _exchange(self, key: str) -> bytes:
        return self._private.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))

    def masked(self, payload: Encoded, shape: PayloadShape, group: Sequence[Member], attempt: bytes) -> Encoded:
        """Returns the payload with one stream for each other member: added by one of the pair, subtracted by the other.

        `attempt` must never be used for two payloads. Raises ValueError if a member's key is not a valid one.
        """
        if not (peers := [member.key for member in group if member.key != self.public]):
            return payload
        members = hashlib.sha256(repr(sorted((member.agent, member.key) for member in group)).encode()).digest()
        streams = [(self._stream(key, attempt, members), np.add if self.public < key else np.subtract) for key in peers]
        result, buffer = payload.copy(), np.empty(_PIECE_BYTES, np.uint8)
        for part in shape.parts(result):
            for first in range(0, len(part), length := _PIECE_BYTES // part.itemsize):
                piece = part[first : first + length]
                mask = buffer[: piece.nbytes].view(part.dtype)
                for stream, apply in streams:
                    stream.update_into(_ZEROS[: piece.nbytes], buffer.data)
                    apply(piece, mask, out=piece)
        return result

    def _stream(self, key: str, attempt: bytes, members: bytes) -> CipherContext:
        derived = HKDF(hashes.SHA256(), 16, attempt, b"wattfed mask 1" + members).derive(self._shared_secret(key))
        return Cipher(algorithms.AES(derived), modes.CTR(bytes(16))).encryptor()


def is_valid_key(key: str) -> bool:
    """Returns whether masks can be agreed with this public key. X25519 rejects a few, such as all zeros."""
    try:
        _PROBE.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))
    except ValueError:
        return False
    return True


_PROBE = X25519PrivateKey.generate()
