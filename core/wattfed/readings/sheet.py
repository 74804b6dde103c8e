"""A table in a CSV or Parquet file, read in batches, with each row's place kept for messages."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from wattfed.errors import ReadingsError

LINE = "#line"
BATCH_ROWS = 200_000
MAX_TITLE_LINES = 100
MAX_COLUMNS = 2_000
_HEAD_CHARACTERS = 1 << 18
_SURPLUS = "#surplus"


def column_name(heading: str) -> str:
    """`Heat Pump (kWh)` is `heat_pump_kwh`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


@dataclass(frozen=True)
class Sheet:
    """Cells from CSV are text; cells from Parquet keep their types."""

    path: Path
    columns: tuple[str, ...]
    rows: pl.LazyFrame
    row_word: str = "line"

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows that are not blank, each with its number in the column `LINE`."""
        with _opening(self.path):
            for batch in self.rows.collect_batches(chunk_size=BATCH_ROWS):
                batch = batch.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
                if _SURPLUS in batch.columns:
                    self.refuse(
                        batch,
                        batch[_SURPLUS].is_not_null(),
                        _SURPLUS,
                        "lies beyond the last heading. Quote any cell that holds the separator.",
                    )
                yield batch.filter(pl.any_horizontal(pl.col(*self.columns).is_not_null()))

    def error(self, line: int, message: str) -> ReadingsError:
        return ReadingsError(f"{self.path}, {self.row_word} {line}: {message}")

    def refuse(self, batch: pl.DataFrame, wrong: pl.Series, column: str, message: str) -> None:
        """Raise for the first row that is `wrong`, quoting its cell in `column`."""
        if wrong.any():
            row = batch.filter(wrong).row(0, named=True)
            cell = f"an empty {column}" if row[column] is None else f'"{str(row[column])[:60]}"'
            raise self.error(row[LINE], f"{cell} {message}")


def open_sheet(path: Path, is_header: Callable[[Collection[str]], bool], expected: str) -> Sheet:
    """Open the table whose column names satisfy `is_header`; `expected` describes those to the user."""
    with _opening(path):
        if path.suffix.lower() == ".parquet":
            rows = pl.scan_parquet(path.resolve(strict=True), glob=False).rename(column_name)
            columns = tuple(rows.collect_schema())
            if is_header(columns):
                return Sheet(path, columns, rows.with_row_index(LINE, offset=1), "row")
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                head = file.read(_HEAD_CHARACTERS)
            line_end = "\n" if "\n" in head else "\r"
            for number, line in enumerate(islice(head.split(line_end), MAX_TITLE_LINES), start=1):
                for separator in ",;\t|":
                    cells = next(csv.reader([line.replace("\r", "")], delimiter=separator), [])
                    if is_header(headings := [column_name(cell) for cell in cells]):
                        return _delimited(path, number, separator, line_end, headings)
    raise ReadingsError(f"{path}: found no heading row. Expected {expected}.")


def _delimited(path: Path, header_line: int, separator: str, line_end: str, headings: list[str]) -> Sheet:
    if len(headings) > MAX_COLUMNS:
        raise ReadingsError(f"{path}, line {header_line}: more than {MAX_COLUMNS} columns.")
    named = Counter(filter(None, headings))
    if repeated := [name for name, count in named.items() if count > 1]:
        raise ReadingsError(f"{path}, line {header_line}: two columns are named {repeated[0]}. Rename one.")
    names = [name or f"#{place}" for place, name in enumerate(headings)]
    rows = pl.scan_csv(
        path,
        has_header=False,
        separator=separator,
        eol_char=line_end,
        skip_lines=header_line,
        schema=dict.fromkeys([*names, _SURPLUS], pl.String),
        row_index_name=LINE,
        row_index_offset=header_line + 1,
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
        glob=False,
    )
    return Sheet(path, tuple(named), rows)


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ReadingsError(f"{path} cannot be read: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise ReadingsError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (csv.Error, pl.exceptions.PolarsError) as error:
        raise ReadingsError(f"{path} cannot be read as a table: {str(error).splitlines()[0]}") from error
