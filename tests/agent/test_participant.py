"""An agent tells the coordinator only what it may, and declines a spec that it cannot follow."""

import json

import pytest

from tests.support.homes import tiny
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed_agent.client import CoordinatorClient


@pytest.fixture
def sent(joined, table, monkeypatch):
    """Collects the reports of the agent in `joined`, which has sub-meters."""
    reports = []
    monkeypatch.setattr(CoordinatorClient, "submit", lambda _, __, report, *___: reports.append(report))
    joined.put("usage.csv", table.head(42 * 24))
    return reports


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"version": 2}, "version"),
        ({"dropout": 0.1}, "dropout"),
        ({"algorithm": {"name": "examples.fedadagrad:FedAdagrad"}}, "not one that this release has"),
        ({"model": {"name": "transformer"}}, "no network transformer"),
        ({"model": {"name": "this:s"}}, "runs no code"),
        ({"features": ["moon_phase"]}, "needs the feature moon_phase"),
    ],
)
def test_it_declines_a_spec_that_it_cannot_follow_and_goes_on(joined, sent, table, changes, reason):
    spec = json.dumps(tiny(appliances=["kitchen"]).spec.model_dump(mode="json") | changes)
    participant = joined.start(share="day", train=True, allow_unmasked=True).agent.participant
    group = [pb.Member(agent=participant.name, key=participant.subscription().trainers["disaggregate"].key)]
    participant.handle(pb.RoundInstruction(run="a", round=1, epochs=1, spec=spec, group=group))
    assert reason in sent[-1].declined
    joined.put("next.csv", table.head(43 * 24))
    assert len(joined.poll().published("day")) == 43


def test_without_training_it_reports_no_samples_or_scores(joined, sent):
    assert joined.start(train=False).agent.participant.evaluations(joined.id)
    assert sent == [pb.Report()]


def test_it_declares_only_the_attributes_that_its_owner_names(joined, sent):
    households = joined.put("households.csv", f"household,client_type,dwelling\n{joined.id},shop,flat\n")
    for declare, attributes in [((), {}), (["dwelling"], {"dwelling": "flat"})]:
        participant = joined.start(households=households, declare=declare, train=True).agent.participant
        assert participant.subscription().attributes == attributes
