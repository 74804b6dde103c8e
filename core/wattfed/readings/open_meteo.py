"""Weather from Open-Meteo (open-meteo.com, CC BY 4.0), for a home whose location was given."""

import time
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
from platformdirs import user_cache_path
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings

from wattfed import atomic
from wattfed.errors import ReadingsError
from wattfed.readings.weather import open_meteo_sheet, weather_in

CREDIT = "Weather data by Open-Meteo.com, https://open-meteo.com (CC BY 4.0)."
# The archive lags five days. The forecast service covers what it lacks, and the days ahead.
_ARCHIVE_LAG = timedelta(days=7)
_RECENT = {"past_days": 14, "forecast_days": 3}
_RECENT_KEPT_S, _OPEN_YEAR_KEPT_S = 3 * 3600, 3 * 86_400


class WeatherUnavailableError(ReadingsError):
    """Open-Meteo gave no answer, and none is cached."""


class OpenMeteo(BaseSettings, env_prefix="WATTFED_OPEN_METEO_", env_ignore_empty=True):
    archive_url: str = "https://archive-api.open-meteo.com/v1/archive"
    forecast_url: str = "https://api.open-meteo.com/v1/forecast"
    api_key: SecretStr | None = None
    cache: Path = Field(default_factory=lambda: user_cache_path("wattfed"))

    def weather(self, latitude: float, longitude: float, first: date, last: date) -> pl.DataFrame:
        """Coordinates are rounded to a tenth of a degree, about 10 km, and whole years are asked for.

        Its logs thus learn neither the address nor when the readings begin.
        """
        place = {"latitude": round(latitude, 1), "longitude": round(longitude, 1)}
        archived = datetime.now(UTC).date() - _ARCHIVE_LAG
        tables = []
        if last >= archived:
            tables.append(self._fetch(self.forecast_url, place, _RECENT, "recent", _RECENT_KEPT_S))
        for year in range(first.year, min(last, archived).year + 1):
            end = min(date(year, 12, 31), archived)
            span = {"start_date": f"{year}-01-01", "end_date": end.isoformat()}
            name, kept_s = (f"{year}", None) if year < archived.year else (f"{year}-so-far", _OPEN_YEAR_KEPT_S)
            tables.append(self._fetch(self.archive_url, place, span, name, kept_s))
        return pl.concat(tables, how="diagonal").unique("timestamp", keep="last").sort("timestamp")

    def _fetch(
        self, url: str, place: dict[str, float], span: Mapping[str, str | int], name: str, kept_s: int | None
    ) -> pl.DataFrame:
        import httpx  # Most reading needs no network.

        path = self.cache / f"open-meteo_{place['latitude']}_{place['longitude']}_{name}.json"
        if not path.exists() or (kept_s and time.time() - path.stat().st_mtime > kept_s):
            key = {"apikey": self.api_key.get_secret_value()} if self.api_key else {}
            # Always GMT: with a named zone it would apply one fixed offset to the whole year.
            wanted = {**place, **span, **key, "hourly": "temperature_2m,relative_humidity_2m", "timezone": "GMT"}
            try:
                answer = httpx.get(url, params=wanted, timeout=30)
                problem = None if answer.is_success else f"it answered {answer.status_code}, {answer.text[:200]}"
            except httpx.TransportError as error:
                problem = str(error)
            if problem is None:
                table = weather_in(open_meteo_sheet(Path(url), answer.text)).table
                atomic.write(path, answer.content, mode=0o600)
                return table
            if not path.exists():
                raise WeatherUnavailableError(f"Open-Meteo gave no weather ({problem}). Pass --weather with a file.")
        return weather_in(open_meteo_sheet(path, path.read_text())).table
