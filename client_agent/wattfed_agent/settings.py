"""This module defines the agent's settings."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, HttpUrl, SecretStr, field_validator, model_validator

from wattfed.config.services import ServiceSettings
from wattfed.errors import SettingsError
from wattfed.names.ids import OTHER, column_name
from wattfed.names.sharing import Share
from wattfed.readings.options import Names, ReadOptions, Texts


def _pair(sensor: str) -> tuple[str, str]:
    role, _, statistic = sensor.partition("=")
    return column_name(role).removesuffix("_kwh"), statistic.strip()


class AgentSettings(ServiceSettings, ReadOptions):
    readings: Path | None = None
    """Reads the readings from this file or folder of files."""
    join: SecretStr | None = None
    """Joins a federation with this invitation, which is needed only once. An agent that never joined runs alone."""
    share: Share | None = None
    """Sets how much detail is published. If it is omitted, nothing is published and nothing published is erased."""
    train: bool = True
    """Takes part in training. Turn it off to get results without training."""
    allow_unmasked: bool = False
    """Lets the coordinator see this agent's own updates and scores, so that it can train without a cohort."""
    max_training_mb: int = Field(1000, ge=1)
    """The agent declines a run that needs more memory than this to train."""
    max_round_epochs: int = Field(100, ge=1)
    """The agent declines a run whose rounds have more local epochs than this."""
    declare: Names = ()
    """Names the columns of the households table whose values are sent to the coordinator for clustering."""
    dir: Path = Path(".wattfed-agent")
    poll_s: float = Field(30, gt=0)
    """Sets the number of seconds between checks for changed files."""
    threads: int = Field(1, ge=1)
    coordinator: str | None = None
    """Overrides the coordinator's `host:port` in the invitation."""
    api_url: str | None = Field(None, pattern="^https://")
    """Overrides the API's URL in the invitation."""

    home_assistant: HttpUrl | None = None
    """Writes the breakdown to the Home Assistant at this address."""
    home_assistant_token: SecretStr | None = None
    home_assistant_token_file: Path | None = None
    home_assistant_poll_s: float = Field(300, gt=0)
    home_assistant_weather: bool = False
    """Fetches the weather from Open-Meteo for the location set in Home Assistant."""
    read_sensors: bool = True
    """Takes readings from Home Assistant. Where a file also has a value, the file's value is used."""
    sensor: Texts = ()
    """Assigns a statistic to a role, as `ROLE=STATISTIC`, overriding the energy dashboard's choice for that role."""
    energy_dashboard: bool = True
    """Adds new statistics to Home Assistant's energy dashboard."""

    @field_validator("home_assistant", mode="before")
    @classmethod
    def _only_an_address(cls, address: object) -> object:
        """Rejects an address that has a password or query, since the address is shown in logs."""
        if address is not None and not re.fullmatch(r"(?i)https?://[^@?#]+", str(address)):
            raise ValueError("give the scheme and the address alone, such as http://homeassistant.local:8123")
        return address

    @field_validator("sensor")
    @classmethod
    def _pairs(cls, sensors: tuple[str, ...]) -> tuple[str, ...]:
        for role, statistic in map(_pair, sensors):
            if role in {"", "load", OTHER} or not re.fullmatch(r"\w+[.:]\w+", statistic):
                raise ValueError(
                    "write ROLE=STATISTIC, such as total=sensor.grid_import. "
                    "A role is total, export, generation, temperature, humidity or an appliance"
                )
        return sensors

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.readings is None and not self.reads_sensors:
            raise ValueError("the agent has no readings. Pass --readings with a file or folder, or --home-assistant")
        if self.sensor and not self.reads_sensors:
            raise ValueError("--sensor needs --home-assistant, and cannot go with --no-read-sensors")
        if self.generation and not self.readings:
            raise ValueError("--generation goes with --readings. Pass --sensor generation=STATISTIC")
        return self

    @property
    def reads_sensors(self) -> bool:
        return self.home_assistant is not None and self.read_sensors

    @property
    def sensors(self) -> list[tuple[str, str]]:
        return list(map(_pair, self.sensor))

    def token(self) -> SecretStr:
        """Returns the Home Assistant token. Errors omit the file name, in case a token was passed there by mistake."""
        text = self.home_assistant_token.get_secret_value() if self.home_assistant_token else ""
        if self.home_assistant_token_file:
            try:
                text = self.home_assistant_token_file.read_text("utf-8-sig", "replace")
            except OSError as error:
                raise SettingsError(
                    f"The file in --home-assistant-token-file cannot be read: {error.strerror}."
                ) from None
        if not text.strip():
            raise SettingsError(
                "Home Assistant needs an administrator's long-lived access token. "
                "Set WATTFED_HOME_ASSISTANT_TOKEN, or pass --home-assistant-token-file."
            )
        return SecretStr(text.strip())

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions.model_construct(**{name: getattr(self, name) for name in ReadOptions.model_fields})
