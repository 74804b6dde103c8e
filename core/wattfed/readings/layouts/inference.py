"""This module infers a table's layout from the words in its headings and the format of its cells."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from wattfed.errors import ReadingsError
from wattfed.names.ids import NOT_APPLIANCES, column_name
from wattfed.readings.layouts.layout import KILO, POWER_UNITS, Layout
from wattfed.readings.tables.cells import DAY_NUMBER, UNIX_TIME
from wattfed.readings.tables.sheet import Headings, Sheet


def _words(text: str) -> re.Pattern[str]:
    """Returns a pattern that matches any of these space-separated words as a whole word in a column's name."""
    return re.compile(rf"(?:^|_)(?:{'|'.join(text.split())})(?:_|#|$)")


_START = _words(r"start\w* from begin beginning von van debut inicio inizio fra alku\w*")
_END = _words(r"end(?:s|ing|time|date\w*)? until to bis ende tot eind fin fine til slutt loppu")
_UNRELATED_TIME = _words("revision revised created updated modified billing invoice sunrise sunset")
_HOUR = _words("hour hr he hora heure ora stunde uur")
_TIME = _words(
    r"\w*time\w* \w*date\w* \w*datum \w*zeit\w* tijd\w* fecha data giorno day dia jour tag dato tid\w* \w*aika "
    r"period\w* interval ts utc hour hora heure ora start from von van fra end last_changed"
)
_ENERGY = _words(
    r"wh [km]wh\w* k?w watts? usage use used consum\w* consomm\w* \w*verbrauch \w*verbruik forbru[gk] kulutus energ\w* "
    r"electricity import\w* delivered offtake afname \w*bezug \w*value maara valeur valor\w* \w*wert waarde volume "
    r"quantity amount reading register zahlerstand meterstand power puissance leistung load net grid mains state"
)
_NOT_ENERGY = _words(
    r"cost\w* price charges? credit rate eur usd gbp gas m3 therms? ccf reactive reactiva k?varh? k?vah? voltage "
    r"volts? v current amps? temp\w* factor quality status type units? id number co2 carbon min max maximum minimum"
)
_EXPORT = _words(
    r"export\w* returned received inject\w* \w*einspeisung feed\w* terug\w* surplus\w* "
    r"vertida immessa excedent\w* reverse outflow"
)
_GENERATION = _words(r"generat\w* gen produc\w* produk\w* solar pv erzeugung yield")
_IMPORT = _words(r"import\w* delivered offtake afname \w*bezug inflow forward")
_NET = _words("net grid")
_FILLER = _words("demand avg average mean from to of the in active on off mid")
_COST = _words(r"cost\w* price charges?")
_WHOLE = _words("total use mains aggregate whole grid")
_PORTION = _words(
    r"t?[1-6] l[123] [abc] phase tariff? tarif\w* (?:off_?|on_?|mid_?)?peak shoulder day night high low normal "
    r"ht nt hp hc dal dag nacht piek controlled general"
)
_REGISTER = _words(r"cumulative register\w* zahlerstand meterstand index meter_reading")
_QUALITY = _words(r"estimat\w* \w*status quality notes? metodo\w* flags? read_type reading_type")
_UTC = _words("utc gmt")
_PHASE = re.compile(r"(?:^|_)(?:phase_|l)([123abc])(?:_|$)")
_IS_DATE = r"\d[-/. ]\d{1,2}[-/. ]+\d\d|[A-Za-z]{3}.*\d\d|^\d{8}($|[T ]?\d)"
_IS_NUMBER = r"^[-+−]?[\d.,' ]*\d([eE][-+]?\d+)?(\s*[kKmM]?[wW][hH]?)?$"
_MAX_HEADING_LENGTH = 120
READINGS_TABLE = "the readings table"


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()


def _having(words: re.Pattern[str], names: Iterable[str]) -> list[str]:
    return [name for name in names if words.search(_plain(name))]


def _lacking(words: re.Pattern[str], names: Iterable[str]) -> list[str]:
    return [name for name in names if not words.search(_plain(name))]


def is_export(text: str) -> bool:
    """Returns whether a flow column's cell means an export. Generation does too: a meter sees only what is exported."""
    return any(_having(words, [column_name(text)]) for words in (_EXPORT, _GENERATION))


def unit_in(text: str) -> str | None:
    short = re.sub(
        r"(?<![a-z])([km]?)(?:ilo|ega)?_?w(?:atts?)?(?:_?(h)(?:ours?)?)?(?![a-z])", r"\1w\2", column_name(text)
    )
    words = (re.sub(r"^\w*?([km]wh)(?!\d)\w*", r"\1", word) for word in reversed(re.split("[_#]", short)))
    return next((word for word in words if word in KILO), None)


def time_headings(headings: Headings) -> list[str]:
    """Returns the columns named for a time. A row with dates or long sentences is a title, and has none."""
    if any(len(text) > _MAX_HEADING_LENGTH or re.search(r"\d[-/.]\d\d?[-/.]\d\d", text) for text in headings.values()):
        return []
    return _having(_TIME, headings)


def is_meter_header(headings: Headings) -> bool:
    times = time_headings(headings)
    energies = _lacking(_NOT_ENERGY, [n for words in (_ENERGY, _EXPORT, _GENERATION) for n in _having(words, headings)])
    return any(time != energy for time in times for energy in energies)


def _mostly(cells: pl.Series, pattern: str) -> bool:
    filled = cells.drop_nulls()
    filled = filled.filter(filled.str.contains(r"\d"))
    return len(filled) > 0 and filled.str.contains(pattern).sum() >= 0.6 * len(filled)


def guess_time(sheet: Sheet) -> Layout:
    """Infers the time columns. It prefers the start of each interval to the end, if the table has both."""
    sample, names = sheet.sample, _lacking(_UNRELATED_TIME, sheet.columns)
    named = _having(_TIME, names)
    clocks = [name for name in names if _mostly(sample[name], r"^\d{1,2}:\d\d")]
    dated = [name for name in names if name not in clocks and (name in named or _mostly(sample[name], r"\d:\d\d"))]
    as_number = rf"^({UNIX_TIME}|{DAY_NUMBER})(\.0)?$"
    dated = [name for name in dated if _mostly(sample[name], f"{_IS_DATE}|{as_number}")]
    whole = [name for name in dated if _mostly(sample[name], r"\d:\d\d|\d{10}|T\d{4}")]
    if clocks:  # A workbook's dates come with a midnight attached.
        whole = [name for name in whole if not sample[name].str.ends_with(" 00:00:00").all()]
    hours = [name for name in _having(_HOUR, names) if _mostly(sample[name], r"^\d{1,2}(\.0)?$")]

    def best(candidates: list[str]) -> str:
        return min(
            candidates, key=lambda n: (bool(_having(_END, [n])), not _having(_UTC, [n]), not _having(_START, [n]))
        )

    if (
        clocks
        and (dates := [name for name in dated if name not in whole])
        and (not whole or _having(_END, [best(whole)]))
    ):
        time = [best(dates), best(clocks)]
    elif hours and dated and (not whole or sample[best(whole)].str.ends_with("00:00:00").all()):
        return Layout(time=(best(dated), best(hours)))
    else:
        time = [best(whole or dated or named)] if whole or dated or named else []
    ends = bool(_having(_END, time[-1:])) or (bool(time) and sample[time[-1]].str.contains(r"(^|[ T])24:00").any())
    return Layout(time=tuple(time), stamp="end" if ends else "start", clock="UTC" if _having(_UTC, time) else None)


def guess(sheet: Sheet, given: Layout) -> Layout:
    """Returns the layout `given`, with its unset fields inferred from the table."""
    if sheet.sample.is_empty():
        raise ReadingsError(f"{sheet.path} has headings but no readings.")
    layout = guess_time(sheet).under(given) if not given.time else given
    if missing := [name for name in (*layout.time, *layout.values, layout.flow) if name and name not in sheet.columns]:
        raise ReadingsError(f"{sheet.path} has no column {missing[0]}. It has {', '.join(sheet.columns)}.")
    names = [name for name in sheet.columns if name not in layout.time and name != layout.substitute]
    household = "household" if "household" in names else None
    if "total_kwh" in names and "timestamp" in layout.time and not given.imports:
        return _readings_table(sheet, household).under(layout)
    sample = sheet.sample
    words = [name for name in names if sample[name].count() and not _mostly(sample[name], _IS_NUMBER)]
    found = Layout(
        household=household, estimated=tuple(_lacking(_COST, _having(_QUALITY, names))), flow=_flow(sample, words)
    )
    if not given.imports and not given.generation:
        found = found.under(
            _energy_columns(sheet, [name for name in names if name not in words and sample[name].count()] or names)
        )
    layout = found.under(layout)
    if not layout.time or not layout.values:
        raise ReadingsError(
            f"{sheet.path}: cannot tell which of {', '.join(sheet.columns)} hold the time and the energy. "
            "Pass --time-column and --energy-column."
        )
    if layout.unit is None and not all(map(unit_in, layout.values)):
        layout = layout.under(Layout(unit=_stated_unit(sheet, layout, words)))
    return layout


def _readings_table(sheet: Sheet, household: str | None) -> Layout:
    energies = [name for name in sheet.columns if name.endswith("_kwh")]
    sheet.check_unique(["timestamp", "household", *energies])
    return Layout(
        name=READINGS_TABLE,
        imports=("total_kwh",),
        exports=tuple({"export_kwh"} & set(energies)),
        generation=tuple({"generation_kwh"} & set(energies)),
        cumulative=False,
        estimated=tuple({"estimated"} & set(sheet.columns)),
        household=household,
        circuits={name: name[:-4] for name in energies if name[:-4] not in NOT_APPLIANCES},
    )


def _flow(sample: pl.DataFrame, words: list[str]) -> str | None:
    """Finds the column that gives each row's direction: one whose first rows name an export, or else an import."""
    few = {name: values for name in words if len(values := sample[name].drop_nulls().unique().to_list()) <= 12}
    exporting = [name for name in few if any(map(is_export, few[name]))]
    importing = [
        n for n in few if _having(_IMPORT, map(column_name, few[n])) or "consumption" in map(column_name, few[n])
    ]
    return next(iter(exporting or importing), None)


def _energy_columns(sheet: Sheet, numeric: list[str]) -> Layout:
    candidates = _lacking(_NOT_ENERGY, numeric)
    exports = _having(_EXPORT, candidates)
    generation = _having(_GENERATION, _lacking(_EXPORT, candidates))
    consumed = [name for name in _having(_ENERGY, candidates) if name not in exports + generation]
    if (wholes := _having(_WHOLE, consumed)) and (circuits := _circuits(numeric, exports + generation)):
        grid = _having(_NET, wholes)
        # Without the grid's own column, `use` is already the load, and generation and exports would count twice.
        return Layout(
            imports=_one_quantity(sheet, grid or wholes),
            exports=_one_quantity(sheet, exports) if grid else (),
            generation=tuple(sorted(generation, key=len)[:1]) if grid else (),
            signed=bool(grid),
            circuits=circuits,
        )
    imports = _one_quantity(sheet, _having(_IMPORT, consumed) or _lacking(_NET, consumed) or consumed)
    phase = _PHASE.search(imports[0]) if len(imports) == 1 else None
    return Layout(
        imports=imports,
        exports=_one_quantity(sheet, exports),
        generation=_one_quantity(sheet, generation),
        signed=bool(_lacking(_IMPORT, _having(_NET, imports))),
        phase=phase and phase.group(1),
    )


def _circuits(numeric: list[str], others: list[str]) -> dict[str, str]:
    """Finds the sub-meter columns: those with a unit whose names say more than a tariff, a phase or energy itself."""
    circuits = {}
    for name in numeric:
        words = [word for word in name.split("_") if not unit_in(word)]
        telling = _lacking(
            _WHOLE, _lacking(_PORTION, _lacking(_ENERGY, _lacking(_NOT_ENERGY, _lacking(_FILLER, words))))
        )
        if unit_in(name) and telling and name not in others and not _having(_WHOLE, words):
            circuits[name] = "_".join(words)
    return circuits


def _one_quantity(sheet: Sheet, names: list[str]) -> tuple[str, ...]:
    """Selects the columns whose sum is one flow. Tariffs and phases add up, but energy given twice does not."""
    names = [name for name in names if sheet.sample[name].count()] or names
    names = [name for name in names if unit_in(name) not in POWER_UNITS] or names
    names = _lacking(_REGISTER, names) or names
    names = _having(_WHOLE, names) or names
    names = _lacking(_PORTION, names) or names
    names = [name for name in names if unit_in(name)] or names
    if len(names) > 1 and len({unit_in(name) for name in names}) == len(names):
        return (names[0],)
    if len(names) > 1 and _lacking(_PORTION, names):
        raise ReadingsError(f"{sheet.path}: either {names[0]} or {names[1]} could be the energy. Pass --energy-column.")
    return tuple(names)


def _stated_unit(sheet: Sheet, layout: Layout, words: list[str]) -> str:
    """Returns the unit from the first source that names exactly one: headings, values, text columns or title rows."""
    in_cells = (cell for name in words for cell in sheet.sample[name].drop_nulls().unique().head(12))
    in_values = sheet.sample[layout.values[0]].drop_nulls().head(1).str.replace(r"^[^a-zA-Z]*", "")
    in_titles = (cell for row in sheet.titles for cell in row if len(cell) < 40)
    for texts in (layout.values, in_values, in_cells, in_titles):
        if len(units := set(filter(None, map(unit_in, texts)))) == 1:
            return units.pop()
    raise ReadingsError(f"{sheet.path}: the unit of {layout.values[0]} is not stated. Pass --unit Wh, kWh, W or kW.")
