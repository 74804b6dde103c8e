"""This module stores tables in a folder, with one Parquet file for each household."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import structlog

from wattfed.errors import StateError
from wattfed.files import atomic
from wattfed.names.ids import file_name

log = structlog.get_logger()


class ParquetStore:
    """A `ParquetStore` logs a file that it cannot open, renames it to `.damaged`, and treats it as missing."""

    def __init__(self, folder: Path, version: int = 1) -> None:
        self._folder, self._version = folder, version
        self.damaged = False

    def _path(self, household: str) -> Path:
        return self._folder / f"{file_name(household)}.parquet"

    def __contains__(self, household: str) -> bool:
        return self._path(household).exists()

    def households(self) -> list[str]:
        found = []
        for path in self._folder.glob("*.parquet"):
            with self._opening(path):
                found.append(self._metadata(path)["wattfed_household"])
        return found

    def get(self, household: str) -> pl.DataFrame | None:
        if (path := self._path(household)).exists():
            with self._opening(path):
                return pl.read_parquet(path, glob=False)
        return None

    def header(self, household: str) -> str:
        """Return the JSON that was stored beside the table, or an empty object."""
        if (path := self._path(household)).exists():
            with self._opening(path):
                return self._metadata(path).get("wattfed_header", "{}")
        return "{}"

    def put(self, household: str, table: pl.DataFrame, header: str = "{}") -> None:
        content = io.BytesIO()
        metadata = {"wattfed_format": str(self._version), "wattfed_household": household, "wattfed_header": header}
        # These files are rewritten every night and always read whole, so writing quickly matters most.
        table.write_parquet(content, compression="snappy", statistics=False, metadata=metadata)
        atomic.write(self._path(household), content.getvalue())

    def remove(self, household: str) -> None:
        for path in (self._path(household).with_suffix(".damaged"), self._path(household)):
            path.unlink(missing_ok=True)

    def _metadata(self, path: Path) -> dict[str, str]:
        metadata = pl.read_parquet_metadata(path)
        if int(metadata["wattfed_format"]) > self._version:
            raise StateError(f"{path} was written by a later wattfed. Upgrade to open it.")
        return metadata

    @contextmanager
    def _opening(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, KeyError) as error:
            log.error("state file damaged; set aside and made again", file=str(path), reason=str(error))
            path.replace(path.with_suffix(".damaged"))
            self.damaged = True
