import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

import wattfed
from wattfed.errors import ReadingsError
from wattfed.readings.options import ReadOptions
from wattfed.readings.weather import read_weather
from wattfed_agent.history import History

NOAA = "STATION,DATE,REPORT_TYPE,HourlyDryBulbTemperature,HourlyRelativeHumidity,HourlyStationPressure,REPORT_TYPE\n"
MODELS = {
    "time": ["2024-07-14T12:00"],
    "temperature_2m_a": [10],
    "relative_humidity_2m_a": [50],
    "temperature_2m_b": [0],
}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "utc_offset_seconds,timezone\n3600,Europe/London\n\ntime,temperature_2m (°C),relative_humidity_2m (%)\n2024-07-14T13:00,10,50",
            {},
        ),
        (json.dumps({"hourly": MODELS, "hourly_units": {"temperature_2m_a": "°C"}}), {}),
        (
            NOAA + "1,2024-07-14T07:00:00,FM-15,50s,50,29.1,\n1,2024-07-14T07:30:00,SOD,99,1,,",
            {"timezone": "America/New_York"},
        ),
        (NOAA + "1,2024-07-14T07:00:00,FM-15,10,50,990,", {"home_timezone": "America/New_York"}),
        ("apparentTemperature,temperature,humidity,time\n0,50,0.5,1720958400", {"unit": "F"}),
        ("Date;Time;Temp (°F);RH\n14/07/2024;13:00;50,0;50", {"timezone": "Europe/Dublin"}),
    ],
)
def test_weather_files(file, text, options):
    assert read_weather(file(text), **options).table.rows() == [(datetime(2024, 7, 14, 12, tzinfo=UTC), 10, 50)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("time,temperature_2m_mean (°C)\n2024-07-14,10\n2024-07-15,11", "daily"),
        ("time,temperature\n2024-07-14T12:00Z,30", "--temperature-unit"),
        ("time,temperature_c\n2024-07-14 12:00,30", "--weather-timezone"),
    ],
)
def test_weather_that_will_not_do_is_refused_with_the_reason(file, text, reason):
    with pytest.raises(ReadingsError, match=reason):
        read_weather(file(text))


@pytest.fixture
def open_meteo(monkeypatch, tmp_path):
    """A local server that answers as Open-Meteo documents: 5 °C from the archive, and 9 °C for recent days."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(query := dict(parse_qsl(urlsplit(self.path).query)))
            today = datetime.now(UTC).date()
            first, last = (
                (datetime.fromisoformat(query[name]).date() for name in ("start_date", "end_date"))
                if "start_date" in query
                else (today - timedelta(int(query["past_days"])), today + timedelta(int(query["forecast_days"]) - 1))
            )
            times = [f"{first + timedelta(d)}T{h:02}:00" for d in range((last - first).days + 1) for h in range(24)]
            hourly = {"time": times, "temperature_2m": [5 if "start_date" in query else 9] * len(times)}
            self.send_response(400 if float(query["latitude"]) > 80 else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"hourly": hourly, "hourly_units": {"temperature_2m": "°C"}}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        for service in ("ARCHIVE", "FORECAST"):
            monkeypatch.setenv(f"WATTFED_OPEN_METEO_{service}_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("WATTFED_OPEN_METEO_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield asked
        server.shutdown()


def test_weather_is_fetched_only_for_a_location_rounded_and_cached(open_meteo, file):
    now = datetime.now(UTC)
    hours = (now - timedelta(hours=back) for back in reversed(range(30 * 24)))
    path = file("\n".join(["timestamp,total_kwh", *(f"{hour:%Y-%m-%dT%H}:00Z,1" for hour in hours)]))
    assert "temperature_c" not in wattfed.read(path)["home"].table.columns
    assert open_meteo == []

    temperatures = wattfed.read(path, latitude=53.34981, longitude=-6.26031)["home"].table["temperature_c"]
    assert (temperatures[0], temperatures[-1], temperatures.null_count()) == (5, 9, 0)
    assert {(query["latitude"], query["longitude"], query["timezone"]) for query in open_meteo} == {
        ("53.3", "-6.3", "GMT")
    }
    count = len(open_meteo)
    wattfed.read(path, latitude=53.31, longitude=-6.3)["home"]
    assert len(open_meteo) == count
    with pytest.raises(ReadingsError, match="answered 400"):
        wattfed.read(path, latitude=89, longitude=0)["home"]


def test_an_agent_fetches_weather_and_keeps_phases_summed_when_one_file_changes(open_meteo, tmp_path):
    def write(phase, kwh):
        rows = (f"2024-03-{day}T{hour:02}:00Z,{kwh}" for day in (14, 15) for hour in range(24))
        (tmp_path / "inbox" / f"{phase}.csv").write_text("\n".join([f"time,Energy L{phase} kWh", *rows]))

    (tmp_path / "inbox").mkdir()
    write(1, 1)
    write(2, 2)
    options = ReadOptions(timezone="UTC", latitude=53.3, longitude=-6.3)
    history = History(tmp_path / "state", tmp_path / "inbox", options, "home")
    write(2, 2.5)
    assert history.refresh() == {"home"}
    assert history.home("home").table.select("total_kwh", "temperature_c").unique().rows() == [(3.5, 5)]
