from wattfed.config.run import RunSettings

# An agent of this release declines any spec that has more. A new field must be left out while it has its default.
VERSION_1 = {
    "": "version task seed epochs appliances metered_homes homes_per_agent model features algorithm training forecast "
    "use_starter uplink downlink",
    "model": "name layers units weather",
    "algorithm": "name local_epochs momentum p mixing penalty",
    "training": "learning_rate schedule batch_size min_batches bill_weight poisson_weight household_noise remix "
    "household_learning_rate household_epochs precision holdout_every_weeks",
    "forecast": "interval_minutes horizon_hours history_hours future_weather holdout_last",
}


def test_the_default_spec_has_only_the_fields_that_released_agents_know():
    spec = RunSettings().spec.model_dump()
    assert {section: set(spec.get(section, spec)) for section in VERSION_1} == {
        section: set(names.split()) for section, names in VERSION_1.items()
    }


def test_the_operators_own_settings_do_not_reach_it():
    own = {
        "start_from": "/home/me/model",
        "repeat_every_hours": 1,
        "rounds": {"quorum": 1},
        "guards": {"max_norm_ratio": 1},
    }
    assert RunSettings.load(**own).spec == RunSettings().spec
