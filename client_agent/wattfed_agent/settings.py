"""The agent's settings."""

from pathlib import Path

from pydantic import Field, SecretStr

from wattfed.readings.options import Names, ReadOptions
from wattfed.service import ServiceSettings
from wattfed.vocabulary import Share


class AgentSettings(ServiceSettings, ReadOptions):
    readings: Path
    """A file, or a folder of files."""
    join: SecretStr | None = None
    """An invitation. Needed only the first time."""
    share: Share = "none"
    declare: Names = ()
    """Columns of the households table whose value the coordinator may know, to cluster by."""
    dir: Path = Path(".wattfed-agent")
    poll_s: float = Field(30, gt=0)
    """How often to look for changed files."""
    threads: int = Field(1, ge=1)
    coordinator: str | None = None
    """`host:port`, in place of the invitation's."""
    api_url: str | None = Field(None, pattern="^https://")
    """In place of the invitation's."""

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions.model_construct(**{name: getattr(self, name) for name in ReadOptions.model_fields})
