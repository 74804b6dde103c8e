"""This module defines the payload that agents mask and the coordinator sums: a few numbers, followed by the words.

The numbers are in 64-bit fixed point. Zeros follow them, whose sum shows whether the masks cancelled. The words hold an
update on the grid. All sums wrap around, so that a masked value is uniformly random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattfed.errors import WattfedError
from wattfed.federation.compression import Encoded

LARGEST_NUMBER = 2**27
_ONE = 2**26
_ZEROS = 2


class RefusedUpdateError(WattfedError):
    """The payload cannot be part of the sum."""


@dataclass(frozen=True)
class PayloadShape:
    numbers: int | None
    """This is how many numbers come first. It is None in a plain update, which has no zeros either."""
    words: int = 0
    word_bytes: int = 1

    @property
    def _numbers_bytes(self) -> int:
        return 0 if self.numbers is None else 8 * (self.numbers + _ZEROS)

    @property
    def length(self) -> int:
        return self._numbers_bytes + self.words * self.word_bytes

    def parts(self, payload: Encoded) -> tuple[NDArray[np.int64], NDArray[np.signedinteger[Any]]]:
        """Returns views of the payload's numbers with their zeros, and of its words."""
        return payload[: self._numbers_bytes].view("<i8"), payload[self._numbers_bytes :].view(f"<i{self.word_bytes}")

    def new(self, numbers: Sequence[float]) -> Encoded:
        """Returns a payload with these numbers, clamped, and with words that are all zero."""
        payload = np.zeros(self.length, np.uint8)
        clamped = np.nan_to_num(np.array(numbers, float)).clip(-LARGEST_NUMBER, LARGEST_NUMBER)
        self.parts(payload)[0][: len(numbers)] = np.rint(clamped * _ONE)
        return payload

    def numbers_of(self, payload: Encoded) -> list[float]:
        """Returns the numbers of a group's sum, or raises `RefusedUpdateError` if its masks did not cancel."""
        numbers = self.parts(payload)[0]
        if numbers[-_ZEROS:].any():
            raise RefusedUpdateError("the masks did not cancel")
        return [number / _ONE for number in numbers[:-_ZEROS].tolist()]

    def add(self, total: Encoded, payload: Encoded) -> None:
        for ours, theirs in zip(self.parts(total), self.parts(payload), strict=True):
            ours += theirs
