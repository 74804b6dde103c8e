"""This module finds the table in a text or Parquet file and reads it in batches, with line numbers for errors."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import polars as pl

from wattfed.errors import ReadingsError
from wattfed.names.ids import column_name
from wattfed.readings.tables.containers import unpacked

LINE = "#line"
SKIP_REASON = "#aside"
"""A format's reader may add this column, which gives the reason why a row is not a reading."""
BATCH_ROWS = 200_000
MAX_TITLE_LINES = 100
MAX_COLUMNS = 2_000
_SAMPLE_ROWS = 2_000
_HEAD_CHARACTERS = 1 << 18
_SURPLUS = "#surplus"
Headings = Mapping[str, str]
"""`Headings` maps each column's name to its heading as written. A repeated name gets `#2` and so on."""


@dataclass(frozen=True)
class Sheet:
    """A `Sheet` is a file's table, read lazily. Cells from text are strings, and Parquet cells keep their types."""

    path: Path
    headings: Headings
    rows: pl.LazyFrame
    row_word: str = "line"
    titles: list[list[str]] = field(default_factory=list)
    """These are the rows above the headings."""

    @classmethod
    def of(cls, path: Path, table: pl.DataFrame, row_word: str) -> Sheet:
        return cls(path, {name: name for name in table.columns}, table.lazy().with_row_index(LINE, 1), row_word)

    @property
    def columns(self) -> list[str]:
        return list(self.headings)

    @cached_property
    def sample(self) -> pl.DataFrame:
        """Returns the first rows as text, for inferring what the columns hold."""
        return _trimmed(
            self.rows.head(_SAMPLE_ROWS).select(pl.col(self.columns).cast(pl.String, strict=False)).collect()
        )

    def batches(self) -> Iterator[pl.DataFrame]:
        """Yields batches of the rows that are not blank. Each row has its number in the column `LINE`."""
        for batch in map(_trimmed, self.rows.collect_batches(chunk_size=BATCH_ROWS)):
            if _SURPLUS in batch.columns:
                cure = "lies beyond the last heading. Quote any cell that holds the separator."
                self.refuse(batch, batch[_SURPLUS].is_not_null(), _SURPLUS, cure)
            yield batch.filter(pl.any_horizontal(pl.col(self.columns).is_not_null()))

    def error(self, line: int, message: str) -> ReadingsError:
        return ReadingsError(f"{self.path}, {self.row_word} {line}: {message}")

    def refuse(self, batch: pl.DataFrame, wrong: pl.Series, column: str, message: str) -> None:
        """Raises for the first row that is `wrong`, quoting its cell in `column`."""
        if wrong.any():
            row = batch.filter(wrong).row(0, named=True)
            cell = f"an empty {column.strip('#')}" if row[column] is None else f'"{str(row[column])[:60]}"'
            raise self.error(row[LINE], f"{cell} {message}")

    def check_unique(self, columns: list[str]) -> None:
        if repeated := [name for name in columns if f"{name}#2" in self.headings]:
            raise ReadingsError(f"{self.path}: two columns are named {repeated[0]}. Rename one.")


def _trimmed(rows: pl.DataFrame) -> pl.DataFrame:
    """Strips padding, the quotes inside it, and the leading = that stops a spreadsheet from reformatting a cell."""
    cells = pl.col(pl.String).str.strip_chars()
    quoted = [c.name for c in rows if c.dtype == pl.String and c.head(100).str.contains(r'^(\s+|=)"').any()]
    unquoted = pl.col(quoted).str.replace(r'^\s*=?"(.*)"\s*$', "${1}")
    return rows.with_columns(unquoted).with_columns(pl.when(cells.str.len_bytes() > 0).then(cells))


@contextmanager
def opened(path: Path) -> Iterator[Path]:
    """Yields the path of the unpacked file, and turns any failure to read it into a `ReadingsError`."""
    try:
        with unpacked(path) as plain:
            yield plain
    except OSError as error:
        raise ReadingsError(f"{path} cannot be read: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise ReadingsError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise ReadingsError(f"{path} cannot be read as a table: {str(error).splitlines()[0]}") from error


def head_of(plain: Path) -> str:
    """Returns the start of a text file, or an empty string for Parquet."""
    if plain.suffix.lower() == ".parquet":
        return ""
    with plain.open(encoding="utf-8-sig", newline="") as file:
        return file.read(_HEAD_CHARACTERS)


def find_sheet(path: Path, plain: Path, is_header: Callable[[Headings], bool]) -> Sheet | None:
    """Returns the table under the first row that `is_header` accepts. `plain` is what `opened` yielded for `path`."""
    if plain.suffix.lower() == ".parquet":
        rows = pl.scan_parquet(plain, glob=False)
        names = _names(written := rows.collect_schema().names())
        headings = {name: heading for name, heading in zip(names, written, strict=True) if not name.startswith("#")}
        rows = rows.rename(dict(zip(written, names, strict=True))).with_row_index(LINE, offset=1)
        return Sheet(path, headings, rows, "row") if is_header(headings) else None
    head = head_of(plain)
    line_end = "\n" if "\n" in head else "\r"
    lines = [line.replace("\r", "") for line in islice(head.split(line_end), MAX_TITLE_LINES)]
    for number, line in enumerate(lines, start=1):
        for separator in sorted(";\t|,", key=lambda separator: -len(_cells(line, separator))):
            names = _names(cells := _cells(line, separator))
            if len(names) > MAX_COLUMNS:
                raise ReadingsError(f"{path}, line {number}: more than {MAX_COLUMNS} columns.")
            headings = {name: cell.strip() for name, cell in zip(names, cells, strict=True) if not name.startswith("#")}
            if is_header(headings):
                rows = pl.scan_csv(
                    plain,
                    has_header=False,
                    separator=separator,
                    eol_char=line_end,
                    skip_lines=number,
                    schema=dict.fromkeys([*names, _SURPLUS], pl.String),
                    row_index_name=LINE,
                    row_index_offset=number + 1,
                    truncate_ragged_lines=True,
                    extra_columns="ignore",
                    missing_columns="insert",
                    glob=False,
                )
                return Sheet(path, headings, rows, titles=[_cells(title, separator) for title in lines[: number - 1]])
    return None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _names(headings: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for name in map(column_name, headings):
        seen[name] += 1
        names.append(name if name and seen[name] == 1 else f"{name}#{seen[name]}")
    return names
