import pytest

from wattfed.names.zones import is_in_north_america, latitude_of


@pytest.mark.parametrize(
    ("zone", "latitude"),
    [("Europe/Dublin", 53.3), ("Australia/Sydney", -33.9), ("Asia/Calcutta", 22.5), ("America/Guayaquil", -2.2)],
)
def test_a_zone_or_its_alias_gives_the_latitude_of_its_main_city(zone, latitude):
    assert latitude_of(zone) == pytest.approx(latitude, abs=0.6)


def test_a_zone_that_is_no_place_has_no_latitude():
    assert latitude_of("UTC") is latitude_of("Etc/GMT+5") is None


def test_north_america_is_the_us_and_canada():
    zones = ["US/Pacific", "America/Toronto", "Pacific/Honolulu", "America/Lima", "Europe/Oslo", "UTC"]
    assert list(map(is_in_north_america, zones)) == [True, True, True, False, False, None]
