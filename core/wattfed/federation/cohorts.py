"""This module forms cohorts, the fixed sets of agents that are in a sum all together or not at all (So et al. 2021).

If one sum covered four agents and another covered three of them, the difference would be the fourth agent's update.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import BaseModel

MIN_COHORT, USUAL_COHORT, MAX_COHORT = 3, 4, 5
MAX_GROUP = 16
COUNTED_ALONE = "alone"
"""This stands for the previous cohort of an agent that has sent its appliance counts while it was exempt."""


class Member(BaseModel, frozen=True):
    agent: str
    key: str = ""
    """This is the agent's public X25519 key, in hexadecimal."""
    previous: str = ""
    """This is the id of the cohort that the agent was in before, if any."""


class Cohort(BaseModel, frozen=True):
    """A `Cohort` has three to five members, or a single one that is exempt from masking."""

    members: tuple[Member, ...]

    @classmethod
    def alone(cls, agent: str, key: str = "") -> Cohort:
        return cls(members=(Member(agent=agent, key=key),))

    @cached_property
    def agents(self) -> tuple[str, ...]:
        return tuple(member.agent for member in self.members)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:32]

    @property
    def is_exempt(self) -> bool:
        return len(self.members) == 1


@dataclass(frozen=True)
class Declaration:
    """A `Declaration` is what an agent that can train a task says of itself when it connects."""

    key: str
    samples: int = 0
    """An exempt agent declares its number of samples. Any other declares none."""
    cohort: Cohort | None = None
    """This is the cohort that the agent has stored."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    has_counted: bool = False

    @property
    def is_exempt(self) -> bool:
        return self.samples > 0

    @property
    def cohort_id(self) -> str:
        return self.cohort.id if self.cohort else COUNTED_ALONE if self.has_counted else ""


Declarations = Mapping[str, Declaration | None]
"""This maps each agent that has connected to its latest declaration, or to None if it cannot train the task."""


def has_ended(cohort: Cohort, declarations: Declarations, is_gone: Callable[[str], bool]) -> bool:
    """Returns whether a member is gone for good, has stopped training, or no longer fits the cohort."""

    def has_left(member: Member) -> bool:
        if member.agent not in declarations:
            return False
        if (now := declarations[member.agent]) is None or (now.key, now.is_exempt) != (member.key, cohort.is_exempt):
            return True
        # A member that still names its previous cohort has not yet been told of this one.
        return not cohort.is_exempt and now.cohort_id not in {cohort.id, member.previous}

    return any(is_gone(member.agent) or has_left(member) for member in cohort.members)


def standing_cohorts(declarations: Declarations, is_gone: Callable[[str], bool]) -> tuple[list[Cohort], list[str]]:
    """Returns the cohorts that agents have declared and that have not ended, and the agents that are in none.

    Cohorts come from the agents and not from the database, so that a restored backup cannot regroup them.
    """
    able = {agent: each for agent, each in sorted(declarations.items()) if each and not is_gone(agent)}
    cohorts, placed = [], set[str]()
    for agent, each in able.items():
        cohort = Cohort.alone(agent, each.key) if each.is_exempt else each.cohort
        if cohort is None or agent not in cohort.agents or not placed.isdisjoint(cohort.agents):
            continue
        if not has_ended(cohort, declarations, is_gone):
            cohorts.append(cohort)
            placed.update(cohort.agents)
    return cohorts, [agent for agent in able if agent not in placed]


def form_cohorts(newcomers: Mapping[str, Declaration]) -> list[Cohort]:
    """Forms cohorts of all the newcomers, or none if there are fewer than three.

    Agents that declare the same attributes are put together where possible, since a cluster takes whole cohorts. So are
    those that were never in a cohort, since only a cohort of such agents reports its appliance counts.
    """
    alike: dict[object, list[str]] = defaultdict(list)
    for agent, each in sorted(newcomers.items()):
        alike[tuple(sorted(each.attributes.items())), not each.cohort_id].append(agent)
    pools = [agents for agents in alike.values() if len(agents) >= MIN_COHORT]
    rest = [agent for agents in alike.values() if len(agents) < MIN_COHORT for agent in agents]
    if len(rest) >= MIN_COHORT:
        pools.append(rest)
    elif pools:
        pools[-1] += rest

    def member(agent: str) -> Member:
        return Member(agent=agent, key=newcomers[agent].key, previous=newcomers[agent].cohort_id)

    cohorts = []
    for pool in pools:
        count = max(len(pool) // USUAL_COHORT, -(-len(pool) // MAX_COHORT))
        parts = (pool[len(pool) * part // count : len(pool) * (part + 1) // count] for part in range(count))
        cohorts += [Cohort(members=tuple(map(member, sorted(part)))) for part in parts]
    return cohorts


def size_of(cohorts: Iterable[Cohort]) -> int:
    return sum(len(cohort.members) for cohort in cohorts)


def agents_of(cohorts: Iterable[Cohort]) -> list[str]:
    return [agent for cohort in cohorts for agent in cohort.agents]


def pack(cohorts: Sequence[Cohort], least: int = 1) -> list[list[Cohort]]:
    """Packs whole cohorts into groups of about equal size, and as few as `MAX_GROUP` allows.

    If `least` is given, groups grow until each has that many agents. With fewer agents than that there is no group.
    """

    def dealt(count: int) -> list[list[Cohort]]:
        groups: list[list[Cohort]] = [[] for _ in range(count)]
        sizes = [0] * count
        for cohort in sorted(cohorts, key=lambda cohort: (-len(cohort.members), cohort.agents)):
            groups[smallest := sizes.index(min(sizes))].append(cohort)
            sizes[smallest] += len(cohort.members)
        return groups

    if (total := size_of(cohorts)) < max(least, 1):
        return []
    count = -(-total // MAX_GROUP)
    while max(map(size_of, groups := dealt(count))) > MAX_GROUP:
        count += 1
    while min(map(size_of, groups)) < least:
        groups = dealt(count := count - 1)
    return groups


def apart(cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
    """Returns each cohort as a group of its own."""
    return [[cohort] for cohort in cohorts]
