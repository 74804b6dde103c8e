"""A folder with one Parquet file for each household."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import structlog

from wattfed import atomic
from wattfed.errors import StateError
from wattfed.vocabulary import file_name

log = structlog.get_logger()
FORMAT_VERSION = 1


class Shelf:
    """A file that cannot be opened is reported, renamed to `.damaged`, and treated as missing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.damaged = False

    def _path(self, household: str) -> Path:
        return self._folder / f"{file_name(household)}.parquet"

    def households(self) -> list[str]:
        found = []
        for path in self._folder.glob("*.parquet"):
            with self._opening(path):
                metadata = pl.read_parquet_metadata(path)
                if int(metadata["wattfed_format"]) > FORMAT_VERSION:
                    raise StateError(f"{path} was written by a later wattfed. Upgrade to open it.")
                found.append(metadata["wattfed_household"])
        return found

    def get(self, household: str) -> pl.DataFrame | None:
        if (path := self._path(household)).exists():
            with self._opening(path):
                return pl.read_parquet(path, glob=False)
        return None

    def put(self, household: str, table: pl.DataFrame) -> None:
        content = io.BytesIO()
        table.write_parquet(content, metadata={"wattfed_format": str(FORMAT_VERSION), "wattfed_household": household})
        atomic.write(self._path(household), content.getvalue())

    def remove(self, household: str) -> None:
        self._path(household).unlink(missing_ok=True)

    @contextmanager
    def _opening(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, KeyError) as error:
            log.error("state file damaged; set aside and made again", file=str(path), reason=str(error))
            path.replace(path.with_suffix(".damaged"))
            self.damaged = True
