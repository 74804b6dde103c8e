"""This module collects the agents' scores of a run's final models for the quality gate."""

from collections.abc import Sequence

from wattfed.config.spec import TrainingSpec
from wattfed.federation.cohorts import Cohort, apart, pack
from wattfed.federation.compression import Encoded
from wattfed.federation.group_sums import GroupSums
from wattfed.federation.records import AgentResult
from wattfed.learning import accounting
from wattfed.training import quality
from wattfed_server.collector import some


class Gate:
    def __init__(self, spec: TrainingSpec) -> None:
        self._spec, self._privacy = spec, spec.privacy
        self._scores: dict[tuple[str, ...], AgentResult] = {}
        self._lead = 0.0
        shape = quality.VOTE_SHAPE if spec.privacy else quality.SCORES_SHAPE
        self.sums = GroupSums(shape, self._groups, self._add, may_regroup=not spec.privacy or spec.privacy.may_regroup)

    def _groups(self, cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
        """Returns the groups. An exempt agent is alone, so that the operator can see its own scores."""
        if self._privacy:
            return pack(cohorts, self._privacy.least_group)
        return apart([each for each in cohorts if each.is_exempt]) + pack(
            [each for each in cohorts if not each.is_exempt]
        )

    def _add(self, agents: list[str], total: Encoded) -> None:
        if self._privacy:
            self._lead += quality.VOTE_SHAPE.numbers_of(total)[0]
        else:
            self._scores[tuple(agents)] = quality.summed_scores(total)

    def reason_to_hold_back(self, cohorts: Sequence[Cohort], max_samples_ratio: float) -> str | None:
        if self._privacy and self.sums.counted:
            sizes = (len(cohort.members) for cohort in cohorts if cohort.agents[0] in self.sums.counted)
            shares = sum(size * self._privacy.share_of_noise(size) for size in sizes)
            return quality.reason_from_votes(self._lead, shares * accounting.gate_multiplier(self._spec) ** 2)
        named = {some(agents): result for agents, result in self._scores.items()}
        return quality.reason_to_hold_back(self._spec.task, named, max_samples_ratio)

    @property
    def by_agent(self) -> dict[str, AgentResult]:
        """Returns the final scores of the exempt agents, and why any agent was left out."""
        alone = {agents[0]: quality.final_scores(each) for agents, each in self._scores.items() if len(agents) == 1}
        return {agent: AgentResult(problem=problem) for agent, problem in self.sums.problems.items()} | alone

    @property
    def by_group(self) -> tuple[AgentResult, ...]:
        return tuple(quality.final_scores(each) for agents, each in sorted(self._scores.items()) if len(agents) > 1)
