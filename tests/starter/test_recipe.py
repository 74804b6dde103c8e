import wattfed
from tests.support.parts import small_parts
from tests.support.synthetic import household_kwh, metered
from wattfed.disaggregation.cars import CarNetwork
from wattfed.disaggregation.ownership import OwnershipNetwork
from wattfed.disaggregation.solar import SolarNetwork
from wattfed.disaggregation.stages import load_stage
from wattfed.models.model import STARTER_FOLDER
from wattfed.starter import main_network, recipe, stages


def test_the_recipe_makes_every_file_of_the_starter_and_repeats_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "EXAMPLES_AN_EPOCH", 16)
    monkeypatch.setattr(main_network, "HOMES_AN_EPOCH", 4)
    monkeypatch.setattr(recipe, "HOMES_FOR_CARD", 4)
    parts, files = small_parts(tmp_path), []
    for name in ("first", "second"):
        recipe.train_starter(parts, recipe.Recipe(7, 1, 1, 1, 1), "simulated homes", tmp_path / name)
        files.append({path.name: path.read_bytes() for path in (tmp_path / name).iterdir()})
    assert files[0] == files[1]
    assert files[0].keys() == {path.name for path in STARTER_FOLDER.iterdir()}
    for kind in (CarNetwork, SolarNetwork, OwnershipNetwork):
        assert all(tensor.isfinite().all() for tensor in load_stage(kind, tmp_path / "first").parameters())
    table = wattfed.disaggregate(wattfed.Readings.of([metered(household_kwh(3))]), tmp_path / "first")
    assert table["cooking_kwh"].sum() > 0
