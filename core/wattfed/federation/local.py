"""This module has the agent's half of a round."""

import math

import numpy as np

from wattfed.federation.aggregation import Contribution, Update
from wattfed.federation.algorithm import LocalResult, pull_toward
from wattfed.federation.clustering import best_cluster
from wattfed.federation.learner import Learner, LocalWork, Weights, seed_from
from wattfed.federation.setup import Federation
from wattfed.federation.state import AgentState, RoundInstruction


def cluster_for(learner: Learner, instruction: RoundInstruction, shared: Weights) -> tuple[int, Weights]:
    """Returns an agent's cluster and that cluster's vectors. A new agent picks the cluster that best fits its data.

    `shared` is (clusters, vectors, weights), and holds either every cluster or only the one that `instruction` names.
    """
    cluster = best_cluster(shared[:, 0], learner.local_loss) if instruction.cluster is None else instruction.cluster
    return cluster, shared[cluster if len(shared) > 1 else 0]


def final_models(
    learner: Learner, instruction: RoundInstruction, shared: Weights, state: AgentState
) -> tuple[Weights, Weights]:
    """Returns the shared model of an agent's cluster, and the agent's own model after the last round's pull."""
    model = cluster_for(learner, instruction, shared)[1][0]
    return model, pull_toward(state.own, model, instruction.pull)


def local_update(
    federation: Federation,
    agent: str,
    learner: Learner,
    instruction: RoundInstruction,
    shared: Weights,
    state: AgentState,
    cohort_size: int = 1,
) -> tuple[AgentState, Update]:
    """Trains for one round, and returns the agent's state afterwards and its update, not yet masked.

    A member of a cohort rounds its samples to a power of two, so that a sum of them does not identify it. If it has
    none, it sends zeros.
    """
    algorithm, (cluster, (model, *downloads)) = federation.algorithm, cluster_for(learner, instruction, shared)
    start, samples = pull_toward(state.own, model, instruction.pull), declared_samples(learner.samples, cohort_size)
    if samples:
        number = instruction.round if cohort_size == 1 else instruction.serial
        work = LocalWork(instruction.epochs, seed_from(federation.seed, agent, number))
        named = dict(zip(algorithm.downloads, downloads, strict=True))
        result = algorithm.local_update(learner, start, work, named, state.vectors)
    else:
        result = LocalResult(start, dict.fromkeys(algorithm.uploads, np.zeros_like(start)))
    contribution = Contribution(
        vectors=[result.weights - start, *(result.upload[name] for name in algorithm.uploads)],
        samples=samples,
        weight=algorithm.weight(samples) if samples else 0,
        scores=learner.score(result.weights) if samples else {},
        cohort_size=cohort_size,
        carries_forward=algorithm.has_agent_models and instruction.counted_serial != state.serial,
    )
    payload, residual = federation.aggregation.encode(contribution, instruction.grid, state.residual)
    own = result.weights if algorithm.has_agent_models and samples else None
    after = AgentState(own, residual, result.state, instruction.serial)
    return after, Update(payload, samples, contribution.scores, cluster)


def declared_samples(samples: int, cohort_size: int) -> int:
    return 1 << round(math.log2(samples)) if samples and cohort_size > 1 else samples
