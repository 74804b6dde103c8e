"""Each test with the fixture `ha` runs against an imitation, and under `make test-home-assistant` the real thing."""

import subprocess
import threading
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from structlog.testing import capture_logs
from websockets.sync.server import serve

from tests.support.command import WATTFED
from tests.support.deployment import eventually, free_port
from tests.support.home_assistant import START, Real
from tests.support.homes import cut, tiny
from tests.support.imitated_home_assistant import FakeHomeAssistant
from tests.support.synthetic import panels_kwh
from wattfed.errors import SettingsError, UnauthenticatedError
from wattfed.readings.home import appliances_in
from wattfed.readings.load import load_kwh
from wattfed.readings.output import readings_table, write_tables
from wattfed_agent.agent import Agent
from wattfed_agent.home_assistant.recorder import SERIES, Recorder
from wattfed_agent.home_assistant.session import UnavailableError, signed_in
from wattfed_agent.home_assistant.sums import statistic_id
from wattfed_agent.settings import AgentSettings

ZONE = "America/Chicago"
GRID = {"type": "grid", "stat_energy_from": "sensor.grid"}
USED = [round(0.4 + hour * 7 % 11 / 5, 3) for hour in range(96)]


@pytest.fixture(scope="module", params=["imitation", pytest.param("real", marks=pytest.mark.home_assistant)])
def server(request, tmp_path_factory):
    with Real(tmp_path_factory.mktemp("ha"), ZONE) if request.param == "real" else FakeHomeAssistant(ZONE) as running:
        yield running


@pytest.fixture
def ha(server):
    server.clear(*server.ids())
    server.set_dashboard(GRID)
    server.record("sensor.grid", USED)
    return server


@pytest.fixture
def settings(tmp_path, monkeypatch):
    for service in ("ARCHIVE", "FORECAST"):
        monkeypatch.setenv(f"WATTFED_OPEN_METEO_{service}_URL", f"http://127.0.0.1:{free_port()}")

    def for_(ha, **changes):
        usual = {"home_assistant": ha.url, "home_assistant_token": ha.tokens["admin"], "home_assistant_poll_s": 1e-9}
        return AgentSettings.load(**usual | {"dir": tmp_path / "state"} | changes)

    return for_


def refresh(agent):
    """Refreshes an agent that runs alone, and returns the events that it logged."""
    with capture_logs() as logs:
        agent.refresh(skip_wait=True)
    return [entry["event"] for entry in logs]


def read(settings):
    return Agent(settings).homes.home("home")


def assert_shows(ha, breakdown):
    """Every estimate in Home Assistant is the breakdown's, hour by hour, and none is missing."""
    hours = [(time - START) / timedelta(hours=1) for time in breakdown["timestamp"]]
    wanted = {statistic_id(name): breakdown[f"{name}_kwh"].fill_null(0) for name in appliances_in(breakdown.columns)}
    assert sum(kwh.sum() for kwh in wanted.values()) > 0
    for id_ in wanted.keys() | ha.ids("wattfed:") - {"wattfed:total", "wattfed:export"}:
        drawn = ha.changes(id_)
        assert [drawn.get(hour, 0) for hour in hours] == pytest.approx(
            list(wanted.get(id_, [0] * len(hours))), abs=1e-4
        )


def test_the_command_alone_puts_the_breakdown_on_the_dashboard_and_never_shows_the_token(ha, tmp_path, file):
    token = file(ha.tokens["admin"] + "\n", "token")
    words = ["agent", "--home-assistant", ha.url, "--home-assistant-token-file", token, "--dir", tmp_path / "state"]
    environment = {"WATTFED_LOG_LEVEL": "debug"}
    with subprocess.Popen([*WATTFED, *words], stderr=subprocess.PIPE, text=True, env=environment) as agent:
        log = ""
        for line in agent.stderr:
            log += line
            if "written to Home Assistant" in line or "level=error" in line:
                agent.terminate()
    assert agent.returncode == 0, log
    breakdown = pl.read_parquet(tmp_path / "state/breakdowns/home.parquet").filter(resolution="hour")
    assert (breakdown["timestamp"][0], breakdown["total_kwh"].to_list()) == (START, USED)
    assert_shows(ha, breakdown)
    assert set(ha.devices()) == ha.ids("wattfed:")
    assert "wattfed:other" not in ha.ids()
    assert ha.tokens["admin"][:12] not in log


def test_tariffs_solar_battery_and_devices_come_from_the_dashboard_in_kwh(ha, settings):
    ha.record("sensor.night", [500] * 96, "Wh")
    ha.record("utility:export", [0.0002] * 96, "MWh")
    steady = {"solar": 2, "into": 0.4, "out": 0.1, "water_heater_energy": 0.3, "plug": 0.1, "circuit": 0.2}
    for name, kwh in steady.items():
        ha.record(f"sensor.{name}", [kwh] * 96)
    ha.set_dashboard(
        GRID,
        {"type": "grid", "stat_energy_from": "sensor.night", "stat_energy_to": "utility:export"},
        {"type": "solar", "stat_energy_from": "sensor.solar"},
        {"type": "battery", "stat_energy_from": "sensor.out", "stat_energy_to": "sensor.into"},
        devices=[
            {"stat_consumption": "sensor.water_heater_energy"},
            {"stat_consumption": "sensor.plug", "name": "Wine Fridge", "included_in_stat": "sensor.circuit"},
            {"stat_consumption": "sensor.circuit"},
            {"stat_consumption": "sensor.long_gone"},
        ],
    )
    found = read(settings(ha))
    assert (found.timezone, found.household.latitude) == (ZONE, None)
    assert found.table.select(f"{name}_kwh" for name in found.appliances).unique().to_dicts() == [
        {"water_heater_kwh": 0.3, "wine_fridge_kwh": 0.1}
    ]
    assert load_kwh(found).to_list() == pytest.approx([kwh + 0.5 - 0.2 + 2 + 0.1 - 0.4 for kwh in USED])


def test_named_sensors_replace_the_dashboards_and_the_location_is_used_only_if_asked(ha, settings):
    ha.record("sensor.clamp", [2] * 96)
    ha.record("sensor.plug", [1] * 96)
    ha.record("sensor.outside", [50] * 96, "°F", kind="mean")
    ha.set_dashboard(GRID, devices=[{"stat_consumption": "sensor.plug"}])
    sensors = ["total=sensor.clamp", "Heat pump=sensor.plug", "temperature=sensor.outside"]
    found = read(settings(ha, sensor=sensors, home_assistant_weather=True))
    assert found.table.drop("timestamp", "duration_s").unique().to_dicts() == [
        {"total_kwh": 2, "heat_pump_kwh": 1, "temperature_c": pytest.approx(10)}
    ]
    assert (found.household.latitude, found.household.longitude) == (53.3, -6.3)


def test_a_gap_is_unknown_and_not_a_spike_in_either_direction(ha, settings):
    ha.clear("sensor.grid")
    ha.record("sensor.grid", [*USED[:30], None, None, None, sum(USED[30:34]), *USED[34:]])
    agent = Agent(settings(ha))
    refresh(agent)
    assert agent.homes.home("home").table["total_kwh"].to_list() == [*USED[:30], *[None] * 4, *USED[34:]]
    assert set(ha.changes("wattfed:refrigeration")) == set(range(96)) - {30, 31, 32, 33}
    assert_shows(ha, agent.results.hours("home"))


def test_new_and_revised_hours_are_written_and_nothing_else(ha, settings):
    agent = Agent(settings(ha))
    assert "breakdown written to Home Assistant" in refresh(agent)
    ha.clear()
    assert refresh(agent) == []
    assert agent.homes.home("home").appliances == []

    revised = [*USED[:5], 9, *USED[6:], 1.5]
    ha.record("sensor.grid", revised)
    refresh(agent)
    assert agent.results.hours("home")["total_kwh"].to_list() == revised
    assert_shows(ha, agent.results.hours("home"))

    ha.clear("wattfed:refrigeration")
    refresh(agent)
    assert_shows(ha, agent.results.hours("home"))
    assert len(set(ha.devices())) == len(ha.devices())


def test_the_dashboard_keeps_the_users_devices_and_choices(ha, settings):
    ha.record("sensor.boiler", [0.2] * 96)
    own = {"stat_consumption": "sensor.boiler", "name": "Water heater"}
    ha.set_dashboard(GRID, devices=[own])
    agent = Agent(settings(ha))
    refresh(agent)
    assert ha.call("energy/get_prefs")["device_consumption"][0] == own
    assert ha.ids("wattfed:") - set(ha.devices()) == {"wattfed:water_heater"}

    ha.set_dashboard(GRID)
    ha.record("sensor.grid", [*USED, 1])
    assert "breakdown written to Home Assistant" in refresh(agent)
    assert ha.devices() == []


def test_estimates_leave_room_for_measured_devices_unless_those_are_inside_them(ha, settings):
    charging = [20 * (hour % 24 < 3) for hour in range(96)]
    load = [sum(pair) for pair in zip(USED, charging, strict=True)]
    ha.record("sensor.grid", load)
    ha.record("sensor.charger", charging)
    ha.set_dashboard(GRID, devices=[{"stat_consumption": "sensor.charger"}])
    agent = Agent(settings(ha))
    refresh(agent)
    breakdown = agent.results.hours("home")
    estimated = breakdown["load_kwh"] - breakdown["other_kwh"]
    assert estimated[0] > USED[0] + 1
    drawn = [ha.changes(id_) for id_ in ha.ids("wattfed:")]
    assert [sum(kwh[hour] for kwh in drawn) for hour in range(96)] == pytest.approx(
        list(map(min, estimated, USED, strict=True)), abs=1e-3
    )

    inside = {"stat_consumption": "sensor.charger", "included_in_stat": "wattfed:heating"}
    ha.set_dashboard(GRID, devices=[inside, *({"stat_consumption": id_} for id_ in ha.ids("wattfed:"))])
    refresh(agent)
    assert_shows(ha, agent.results.hours("home"))


def test_the_dashboard_is_left_alone_if_the_user_says_so(ha, settings):
    refresh(Agent(settings(ha, energy_dashboard=False)))
    assert "wattfed:refrigeration" in ha.ids()
    assert ha.devices() == []


def download(file, first, kwh, minutes=60):
    """Writes a utility download on Chicago's winter clock, with no zone stated."""
    start = START.replace(tzinfo=None) + timedelta(hours=first - 6)
    rows = (f"{start + timedelta(minutes=minutes * n):%Y-%m-%d %H:%M},{value}" for n, value in enumerate(kwh))
    return file("\n".join(["Start time,Usage (kWh)", *rows, ""]))


def test_a_download_is_read_in_home_assistants_zone_and_becomes_its_grid_meter(ha, settings, file, tmp_path):
    ha.set_dashboard()
    agent = Agent(settings(ha, readings=download(file, 0, USED)))
    refresh(agent)
    assert ha.changes("wattfed:total") == pytest.approx(dict(enumerate(USED)))
    (grid,) = ha.call("energy/get_prefs")["energy_sources"]
    assert grid.get("flow_from", [grid])[0]["stat_energy_from"] == "wattfed:total"
    assert_shows(ha, agent.results.hours("home"))

    refresh(Agent(settings(ha, readings=download(file, 24, [3] * 24), dir=tmp_path / "anew")))
    assert ha.changes("wattfed:total") == pytest.approx(dict(enumerate([*USED[:24], *[3] * 24, *USED[48:]])))
    with pytest.raises(SettingsError, match=r"has no grid meter.*statistics: sensor\.grid\.$"):
        Agent(settings(ha))


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Australia/Adelaide", "Asia/Kathmandu"])
def test_where_hours_start_off_the_utc_hour_the_parts_still_fit_the_meter(ha, settings, zone):
    agent = Agent(settings(ha, timezone=zone))
    refresh(agent)
    breakdown = agent.results.hours("home")
    assert breakdown["timestamp"][0].minute != 0
    parts = [ha.changes(id_) for id_ in ha.ids("wattfed:")]
    assert set(parts[0]) == set(range(95))
    assert all(0 < sum(part[hour] for part in parts) <= USED[hour] + 1e-5 for hour in range(95))
    estimated = breakdown["load_kwh"].sum() - breakdown["other_kwh"].sum()
    assert sum(sum(part.values()) for part in parts) == pytest.approx(estimated, rel=0.05)


def test_a_download_and_the_sensors_make_one_history_in_which_the_download_wins(ha, settings, file):
    ha.record("sensor.kitchen", [0.2] * 96)
    ha.set_dashboard(GRID, devices=[{"stat_consumption": "sensor.kitchen"}])
    table = read(settings(ha, readings=download(file, -24, [3] * 48))).table
    assert table["total_kwh"].to_list() == [3] * 48 + USED[24:]
    assert table["kitchen_kwh"].to_list() == [None] * 24 + [0.2] * 96


@pytest.mark.parametrize(("read_sensors", "appliances"), [(True, ["kitchen"]), (False, [])])
def test_plugs_stand_beside_a_download_where_there_is_no_grid_meter(ha, settings, file, read_sensors, appliances):
    ha.record("sensor.kitchen", [0.2] * 96)
    ha.set_dashboard(devices=[{"stat_consumption": "sensor.kitchen"}])
    home = read(settings(ha, readings=download(file, 0, USED), read_sensors=read_sensors))
    assert (home.table["total_kwh"].drop_nulls().to_list(), home.appliances) == (USED, appliances)


def test_an_empty_folder_leaves_the_meter_to_home_assistant(ha, settings, tmp_path):
    (tmp_path / "empty").mkdir()
    assert read(settings(ha, readings=tmp_path / "empty")).table["total_kwh"].to_list() == USED


def test_an_outage_loses_nothing_even_if_the_agent_restarts_in_it(ha, settings, file):
    given = settings(ha, readings=download(file, 0, USED[:48]))
    agent = Agent(given)
    refresh(agent)
    ha.stop()
    try:
        download(file, 48, USED[48:])
        assert (refresh(agent) + refresh(agent)).count("Home Assistant not reached; retrying") == 1
        agent = Agent(given)
        refresh(agent)
    finally:
        ha.start()
    assert "Home Assistant reached" in refresh(agent)
    assert len(agent.results.hours("home")) == 96
    assert_shows(ha, agent.results.hours("home"))


def test_ten_years_go_in_and_come_back_despite_the_limit_on_a_message(ha, settings):
    given = settings(ha)
    sums = pl.DataFrame({"hour": range(390_000, 477_600), "value": range(87_600)}, SERIES)
    with signed_in(given.home_assistant, given.token()) as session:
        Recorder().write(session, statistic_id("Küche__2"), "Küche", sums)
        assert eventually(lambda: Recorder().read(session, statistic_id("Küche__2")).equals(sums))


def test_joining_later_keeps_the_home_and_replaces_the_starters_appliances(ha, settings, deployment):
    folder = deployment.folder / "maple"
    ha.record("sensor.kitchen", [0.2] * 96)
    ha.set_dashboard(GRID, devices=[{"stat_consumption": "sensor.kitchen"}])
    refresh(Agent(settings(ha, dir=folder / "state")))
    own = {"home_assistant": ha.url, "home_assistant_token": ha.tokens["admin"], "readings": None, "households": None}
    deployment.start_agent("maple", join=deployment.invite("maple"), share="hour", **own)
    eventually(lambda: deployment.http.get("/v1/households/maple").is_success)
    assert [path.name for path in folder.glob("state/readings/*")] == ["maple.parquet"]
    days = eventually(lambda: deployment.items("/v1/households/maple/breakdown", resolution="day"))
    assert {day["run"] for day in days} == {"starter"}

    written = deployment.logged("maple", "written to Home Assistant")
    run = deployment.finish(deployment.start_run(tiny(appliances=["kitchen"], epochs=1)))
    eventually(lambda: deployment.logged("maple", "written to Home Assistant") > written)
    breakdown = pl.read_parquet(folder / "state/breakdowns/maple.parquet").filter(resolution="hour")
    assert breakdown["run"].unique().to_list() == [run]
    assert_shows(ha, breakdown)
    assert sum(ha.changes("wattfed:refrigeration").values()) == 0


@pytest.mark.parametrize(("holder", "words"), [("nobody", "refused the token"), ("user", "only administrators")])
def test_a_token_that_will_not_do_is_told_at_the_start(ha, settings, holder, words):
    token = ha.tokens.get(holder, "made-up-secret")
    with pytest.raises(UnauthenticatedError, match=words) as raised:
        Agent(settings(ha, home_assistant_token=token))
    assert token not in str(raised.value)


@pytest.mark.parametrize(
    ("sensor", "words"),
    [
        ("total=sensor.gird", "no statistics of sensor.gird.*sensor.grid"),
        ("total=sensor.gas", "does not count energy"),
        ("temperature=sensor.grid", "not a temperature"),
        ("heating=wattfed:heating", "wattfed's own"),
        ("sensor.grid", "ROLE=STATISTIC"),
        ("other=sensor.grid", "ROLE=STATISTIC"),
    ],
)
def test_a_wrong_sensor_is_told_at_the_start(ha, settings, sensor, words):
    ha.record("sensor.gas", [1, 2], "m³")
    with pytest.raises(SettingsError, match=words):
        Agent(settings(ha, sensor=[sensor]))


def test_several_households_are_never_written_to_one_home_assistant(ha, settings, readings, tmp_path):
    def give(*ids):
        write_tables([readings_table(cut(readings[id_], 48)) for id_ in ids], tmp_path / "homes.parquet")

    give("simulated-06")
    given = settings(ha, readings=tmp_path / "homes.parquet")
    agent = Agent(given)
    give("simulated-05", "simulated-06")
    assert "new households are not written to Home Assistant" in refresh(agent)
    assert_shows(ha, agent.results.hours("simulated-06"))
    with pytest.raises(SettingsError, match=r"is one home.*has 2.*--household ID"):
        Agent(given)


def test_an_older_release_gets_its_own_spelling(settings, file, tmp_path):
    with FakeHomeAssistant(ZONE, older=True) as ha:
        agent = Agent(settings(ha, readings=download(file, 0, USED)))
        refresh(agent)
        assert_shows(ha, agent.results.hours("home"))
        (grid,) = ha.call("energy/get_prefs")["energy_sources"]
        unpriced = dict.fromkeys(["stat_cost", "entity_energy_price", "number_energy_price"])
        assert grid["flow_from"] == [{"stat_energy_from": "wattfed:total", **unpriced}]

        ha.record("sensor.grid", USED)
        ha.set_dashboard(grid | {"flow_from": [{"stat_energy_from": "sensor.grid"}]})
        assert read(settings(ha, dir=tmp_path / "anew")).table["total_kwh"].to_list() == USED


def test_one_that_is_still_starting_is_waited_for_and_a_revoked_token_is_not_tried_again_at_once(settings):
    with FakeHomeAssistant(ZONE) as ha:
        ha.record("sensor.grid", USED)
        ha.state = "STARTING"
        agent = Agent(settings(ha, sensor=["total=sensor.grid"], timezone=ZONE))
        assert agent.homes.refresh() == set()
        ha.state = "RUNNING"
        assert agent.homes.refresh() == {"home"}

        tokens, ha.tokens = ha.tokens, {}
        assert "Home Assistant not used; retrying" in refresh(agent)
        ha.tokens = tokens
        assert refresh(agent) == []


def test_a_refused_token_is_not_tried_again_after_a_restart_but_a_new_one_is(settings):
    with FakeHomeAssistant(ZONE) as ha:
        ha.set_dashboard(GRID)
        ha.record("sensor.grid", USED)
        for _ in range(3):
            with pytest.raises(UnauthenticatedError, match="refused the token"):
                Agent(settings(ha, home_assistant_token="wrong"))
        assert ha.failed_logins == 1
        assert len(read(settings(ha)).table) == 96


def test_the_token_goes_through_no_redirect_and_no_proxy(settings, monkeypatch):
    visits = []

    def redirect(connection, _):
        response = connection.respond(302, "")
        response.headers["Location"] = f"ws://127.0.0.1:{elsewhere.socket.getsockname()[1]}/api/websocket"
        return response

    with (
        serve(visits.append, "127.0.0.1", 0, process_request=lambda *visit: visits.append(visit)) as elsewhere,
        serve(visits.append, "127.0.0.1", 0, process_request=redirect) as moved,
    ):
        for each in (elsewhere, moved):
            threading.Thread(target=each.serve_forever, daemon=True).start()
        for name in ("http_proxy", "https_proxy", "ws_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
        monkeypatch.setenv("no_proxy", "")
        given = settings(FakeHomeAssistant(ZONE), home_assistant=f"http://127.0.0.1:{moved.socket.getsockname()[1]}")
        with pytest.raises(UnavailableError, match="redirect"), signed_in(given.home_assistant, given.token()):
            pass
    assert visits == []


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "--readings.*--home-assistant"),
        ({"home_assistant": "http://me:secret@127.0.0.1"}, "the address alone"),
        ({"home_assistant": "127.0.0.1:8123"}, "give the scheme"),
        ({"home_assistant": "http://127.0.0.1"}, "WATTFED_HOME_ASSISTANT_TOKEN"),
        ({"home_assistant": "http://127.0.0.1", "home_assistant_token_file": "secret"}, "cannot be read"),
        ({"readings": "usage.csv", "sensor": ["total=sensor.grid"]}, "needs --home-assistant"),
    ],
)
def test_wrong_settings_name_the_cure_and_no_secret(given, words):
    with pytest.raises(SettingsError, match=words) as raised:
        AgentSettings.load(**given).token()
    assert "secret" not in str(raised.value)


def test_estimated_generation_becomes_the_dashboards_solar_source_and_is_not_read_back(ha, settings):
    net = np.array(USED) - np.roll(panels_kwh(4, latitude=0), -START.astimezone(ZoneInfo(ZONE)).hour)
    ha.clear("sensor.grid")
    ha.record("sensor.grid", net.clip(min=0).round(3).tolist())
    ha.record("sensor.back", (-net).clip(min=0).round(3).tolist())
    ha.set_dashboard(GRID | {"stat_energy_to": "sensor.back"})
    agent = Agent(settings(ha))
    refresh(agent)
    refresh(agent)
    hours = agent.results.hours("home")
    assert hours["generation_kwh"].sum() > hours["export_kwh"].sum() > 0
    assert sum(ha.changes("wattfed:generation").values()) == pytest.approx(hours["generation_kwh"].sum(), abs=1e-3)
    sources = ha.call("energy/get_prefs")["energy_sources"]
    assert [source["stat_energy_from"] for source in sources if source["type"] == "solar"] == ["wattfed:generation"]
    assert "generation_kwh" not in agent.homes.home("home").table.columns
    assert not {"wattfed:total", "wattfed:export"} & ha.ids("wattfed:")
