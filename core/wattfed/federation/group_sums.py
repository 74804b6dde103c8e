"""This module is the coordinator's half of one exchange: it forms groups, sums their payloads, and retries them."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from wattfed.federation.cohorts import Cohort, Member, agents_of, size_of
from wattfed.federation.compression import Encoded
from wattfed.federation.payload import PayloadShape, RefusedUpdateError
from wattfed.federation.records import NO_ANSWER

LEFT_OUT = "left out with"
Grouping = Callable[[Sequence[Cohort]], list[list[Cohort]]]
"""A `Grouping` packs whole cohorts into groups. It may leave some out."""


@dataclass(eq=False)
class Group:
    """A `Group` is one attempt of some cohorts to mask together. Its sum means nothing until all have answered."""

    cohorts: list[Cohort]
    answered: set[str] = field(default_factory=set)
    total: Encoded | None = None

    @cached_property
    def members(self) -> list[Member]:
        return [member for cohort in self.cohorts for member in cohort.members]

    @cached_property
    def attempt(self) -> bytes:
        """Returns the attempt's id. It never comes from the run's seed, so that a restored backup repeats none."""
        return secrets.token_bytes(16) if len(self.members) > 1 else b""

    @property
    def whole_cohorts(self) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if self.answered.issuperset(cohort.agents)]


class GroupSums:
    """`GroupSums` keeps a running sum for each group, and passes it to `consume` once the whole group has answered.

    `consume` takes the group's agents and their sum, and may raise `RefusedUpdateError`. Without `may_regroup`, a group
    that cannot finish is left out whole.
    """

    def __init__(
        self,
        shape: PayloadShape,
        grouping: Grouping,
        consume: Callable[[list[str], Encoded], None],
        *,
        may_regroup: bool = True,
    ) -> None:
        self.shape, self._grouping, self._consume, self._may_regroup = shape, grouping, consume, may_regroup
        self.groups: dict[str, Group] = {}
        """This maps each agent whose group is not yet complete to that group."""
        self.missing: set[str] = set()
        """These agents have not answered their latest attempt."""
        self.unsent: set[str] = set()
        """These agents have a new attempt. The caller sends their instructions and clears this set."""
        self.counted: set[str] = set()
        self.problems: dict[str, str] = {}
        """This maps each agent that is left out to the reason."""
        self.masked = False
        """This says whether any sum that counted was over more than one agent."""

    def invite(self, cohorts: Sequence[Cohort]) -> None:
        self._open(self._grouping(cohorts))

    def awaits(self, agent: str, attempt: bytes) -> bool:
        return agent in self.missing and self.groups[agent].attempt == attempt

    def add(self, agent: str, payload: Encoded) -> None:
        """Adds the payload of an agent that is `missing`. Raises `RefusedUpdateError` if it alone is at fault."""
        group = self.groups[agent]
        if len(payload) != self.shape.length:
            error = RefusedUpdateError(f"it is not {self.shape.length} bytes long, as this run's updates are")
            self.leave_out(agent, f"refused: {error}")
            raise error
        if group.total is None:
            group.total = payload.copy() if len(group.members) > 1 else payload
        else:
            self.shape.add(group.total, payload)
        group.answered.add(agent)
        self.missing.remove(agent)
        if len(group.answered) == len(group.members):
            self._complete(group, group.total)

    def _complete(self, group: Group, total: Encoded) -> None:
        agents = self._close(group)
        try:
            self._consume(agents, total)
        except RefusedUpdateError as error:
            if len(group.cohorts) > 1 and self._may_regroup:  # Trying each cohort alone shows which is at fault.
                self._open([cohort] for cohort in group.cohorts)
                return
            whose = "" if len(agents) == 1 else " with the rest of its sum"
            self.problems |= dict.fromkeys(agents, f"refused{whose}: {error}")
            if len(agents) == 1:
                raise
        else:
            self.counted.update(agents)
            self.masked |= len(agents) > 1

    def leave_out(self, agent: str, problem: str) -> None:
        """Leaves out an agent and its cohort, and gives the rest of their group a new attempt."""
        group = self.groups[agent]
        self._retry([group], [cohort for cohort in group.cohorts if agent not in cohort.agents], [agent])
        self.problems[agent] = problem

    @property
    def _open_groups(self) -> list[Group]:
        return list(dict.fromkeys(self.groups.values()))

    @property
    def recoverable(self) -> int:
        """Returns how many agents have answered with their whole cohort, in groups that lack another's answer."""
        return sum(size_of(group.whole_cohorts) for group in self._open_groups)

    def drop_missing(self) -> None:
        """Leaves out every cohort that lacks an answer, and gives the others in their groups a new attempt.

        A late payload can then reveal at most the sum of the cohorts that were dropped, which the rule allows.
        """
        groups = self._open_groups
        self._retry(groups, [cohort for group in groups for cohort in group.whole_cohorts], set(self.missing))

    def _retry(self, groups: list[Group], kept: list[Cohort], at_fault: Iterable[str]) -> None:
        before, at_fault = [(group, self._close(group)) for group in groups], set(at_fault)
        if self._may_regroup:
            self.invite(kept)
        for group, agents in before:
            for cohort in group.cohorts:
                others = at_fault.intersection(cohort.agents) or at_fault.intersection(agents)
                for agent in set(cohort.agents) - self.groups.keys():
                    self.problems[agent] = NO_ANSWER if agent in at_fault else f"{LEFT_OUT} {min(others)}"

    def _open(self, groups: Iterable[list[Cohort]]) -> None:
        for cohorts in groups:
            agents = agents_of(cohorts)
            self.groups |= dict.fromkeys(agents, Group(cohorts))
            self.missing.update(agents)
            self.unsent.update(agents)

    def _close(self, group: Group) -> list[str]:
        agents = agents_of(group.cohorts)
        for agent in agents:
            del self.groups[agent]
        self.missing.difference_update(agents)
        self.unsent.difference_update(agents)
        return agents
