"""The agent's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from wattfed.errors import checked
from wattfed.readings.cells import DateOrder
from wattfed.readings.source import ReadOptions
from wattfed.service import ServiceSettings
from wattfed.vocabulary import Name, Share, Zone

# In the environment, separated by commas.
_Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)]


class AgentSettings(ServiceSettings):
    readings: Path
    """A file, or a folder of files."""
    join: SecretStr | None = None
    """An invitation. Needed only the first time."""
    share: Share = "none"
    declare: _Names = ()
    """Columns of the households table whose value the coordinator may know, to cluster by."""
    dir: Path = Path(".wattfed-agent")
    poll_s: float = Field(30, gt=0)
    """How often to look for changed files."""
    threads: int = Field(1, ge=1)
    coordinator: str | None = None
    """`host:port`, in place of the invitation's."""
    api_url: str | None = Field(None, pattern="^https://")
    """In place of the invitation's."""

    households: Path | None = None
    household: Name | None = None
    timezone: Zone | None = None
    weather: Path | None = None
    weather_timezone: Zone | None = None
    date_order: DateOrder | None = None
    has: _Names = ()
    lacks: _Names = ()

    @property
    def read_options(self) -> ReadOptions:
        return checked(ReadOptions, self.model_dump(include=set(ReadOptions.model_fields)))
