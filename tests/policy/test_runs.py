from datetime import timedelta

import pytest

from tests.support.homes import tiny
from wattfed.config.services import StoreSettings
from wattfed.errors import ConflictError, SettingsError
from wattfed.federation.census import Census
from wattfed.federation.state import RunProgress, RunState
from wattfed.policy import activation
from wattfed.policy import runs as policy
from wattfed.store import agents, runs, tables
from wattfed.store.database import Database
from wattfed.training.tasks import TASKS


@pytest.fixture
def connection(tmp_path):
    with Database(StoreSettings.load(dir=tmp_path)).migrate().write() as connection:
        yield connection


def train(connection, run):
    model = TASKS[run.task].initial_model(run.settings.spec, policy.starting_model(connection, run))
    runs.commit(
        connection, run, model, RunState(RunProgress(rounds=1, epochs=run.settings.epochs), model.rows[:, None]), None
    )
    return run


def complete(connection, run, held_back=None):
    train(connection, run)
    if not held_back:
        activation.accept(connection, run, {})
    policy.finish(connection, run.id, {}, held_back)
    return run


def test_an_appliance_of_two_words_is_one_and_a_stopped_run_passes_nothing_on(connection):
    first = complete(connection, policy.queue(connection, tiny(appliances=["Water Heater", "Oven", "oven"])))
    assert first.settings.appliances == ("water_heater", "oven")
    policy.stop(connection, policy.queue(connection, tiny(appliances=["water", "heater"])).id)
    assert policy.queue(connection, tiny()).settings.appliances == ("water_heater", "oven")


def test_an_appliance_that_nobody_meters_is_left_out_while_every_agents_counts_are_known(connection):
    wanted = tiny(appliances=["oven", "sauna"])
    agents.set_metered_homes(connection, "site-1", {"oven": 2, "car": 1})
    agents.set_metered_homes(connection, "site-2", {"oven": 1})
    run = complete(connection, policy.queue(connection, wanted))
    assert (run.settings.appliances, run.settings.metered_homes) == (("oven",), {"oven": 3})
    assert runs.get(connection, run.id).detail == "Left out sauna, which no home meters."
    with pytest.raises(SettingsError, match="The homes meter car, oven"):
        policy.queue(connection, tiny(appliances=["sauna"]))

    edge = {"secret_hash": "x", "agent": "edge", "scope": {}, "expires_at": tables.now() + timedelta(1)}
    connection.execute(tables.invitations.insert().values(edge))
    assert policy.queue(connection, wanted).settings.appliances == ("oven", "sauna")
    assert policy.queue(connection, wanted.replace(metered_homes={"sauna": 0})).settings.appliances == ("oven",)


def test_a_repeat_follows_its_own_last_good_model_whatever_runs_in_between(connection):
    def repeat():
        return next(run for run in runs.listed(connection) if run.is_scheduled)

    first = complete(connection, policy.queue(connection, tiny(appliances=["oven"], repeat_every_hours=168)))
    complete(connection, policy.queue(connection, tiny(appliances=["car"], model={"units": 4})))
    assert policy.starting_model(connection, repeat()).run == first.id
    second = complete(connection, repeat())
    complete(connection, repeat(), held_back="Held back.")
    policy.fail(connection, repeat().id, "Its agents were away.")
    assert (repeat().settings.start_from, repeat().series) == (second.id, first.id)


def test_a_run_cannot_be_stopped_once_agents_are_applying_its_model(connection):
    run = train(connection, policy.queue(connection, tiny(appliances=["oven"])))
    activation.accept(connection, run, {})
    with pytest.raises(ConflictError, match="activate another"):
        policy.stop(connection, run.id)


def test_a_run_that_was_stopped_during_the_check_does_not_become_active(connection):
    run = train(connection, policy.queue(connection, tiny(appliances=["oven"])))
    policy.stop(connection, run.id)
    with pytest.raises(runs.RunEndedError):
        activation.accept(connection, run, {})
    with pytest.raises(ConflictError, match="Only a finished run"):
        activation.activate(connection, run.id)
    assert runs.active(connection, "disaggregate") is None


def test_a_run_that_was_queued_while_the_clock_was_fast_starts_at_once(connection):
    run = policy.queue(connection, tiny(appliances=["oven"]))
    connection.execute(
        tables.runs.update().values(dict.fromkeys(["created_at", "due_at"], tables.now() + timedelta(1)))
    )
    assert runs.next_due(connection, "disaggregate").id == run.id


def test_an_incomplete_count_leaves_nothing_out_now_or_later(connection):
    run = policy.queue(connection, tiny(appliances=["oven", "car", "sauna"], metered_homes={"car": 9}))
    run = policy.apply_census(connection, run, Census(3, 384, 0, 6, {"oven": 4, "car": 1}), (), whole=False)
    assert (run.settings.metered_homes, run.settings.homes_per_agent) == ({"oven": 4, "car": 9, "sauna": 0}, 2)
    assert policy.queue(connection, tiny()).settings.appliances == ("oven", "car", "sauna")
