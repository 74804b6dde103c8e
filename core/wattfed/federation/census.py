"""This module defines the count that opens a run: who has data for it, and how many homes meter each appliance."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from wattfed.federation.compression import Encoded
from wattfed.federation.payload import PayloadShape, RefusedUpdateError

_TOTALS = 4


@dataclass(frozen=True)
class Census:
    """A `Census` holds one agent's counts, or their sum over a group."""

    with_data: int = 0
    """This is the number of agents that have data for the run."""
    samples: int = 0
    withheld: int = 0
    """This is the number of agents that left out the counts below, since they once sent them in another cohort."""
    homes: int = 0
    metered_homes: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def shape(appliances: Sequence[str]) -> PayloadShape:
        return PayloadShape(_TOTALS + len(appliances))

    def payload(self, appliances: Sequence[str]) -> Encoded:
        counts = (self.metered_homes.get(name, 0) for name in appliances)
        return self.shape(appliances).new([self.with_data, self.samples, self.withheld, self.homes, *counts])

    @classmethod
    def from_payload(cls, payload: Encoded, appliances: Sequence[str]) -> Census:
        numbers = cls.shape(appliances).numbers_of(payload)
        if not all(0 <= number <= 10**9 and number.is_integer() for number in numbers):
            raise RefusedUpdateError("its counts are not whole numbers")
        with_data, samples, withheld, homes, *counts = map(int, numbers)
        return cls(with_data, samples, withheld, homes, dict(zip(appliances, counts, strict=True)))

    @classmethod
    def total(cls, parts: Iterable[Census]) -> Census:
        parts = list(parts)
        return cls(
            with_data=sum(part.with_data for part in parts),
            samples=sum(part.samples for part in parts),
            withheld=sum(part.withheld for part in parts),
            homes=sum(part.homes for part in parts),
            metered_homes=sum((Counter(part.metered_homes) for part in parts), Counter[str]()),
        )
