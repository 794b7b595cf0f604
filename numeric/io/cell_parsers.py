"""Parsing of a text column as numbers, dates (in UTC) or elapsed seconds."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from numeric.data.arrays import MAX_EXACT_INTEGER
from numeric.data.validation import quote_column_name
from numeric.errors import Remedy, TableError
from numeric.io.arrow import (
    convert_to_mask,
    convert_to_numpy,
    create_bool_array,
    factorize_cells,
    match_cells,
)
from numeric.io.cells import (
    DAY_PATTERN,
    FULL_WIDTH,
    GROUP_SEPARATORS,
    HUNDREDS_PATTERN,
    MISSING_PATTERN,
    MISSING_VALUES,
    NUMBER_PATTERNS,
    OTHER_MARK,
    TIME_PATTERN,
    escape_literal,
    is_value,
)
from numeric.io.errors import quote_text
from numeric.io.options import ReadOptions
from numeric.io.table import SourceLocations

MAX_LISTED_CELLS = 8
MARK_NAMES = {".": "points", ",": "commas"}
_WITH_UNIT = re.compile(r"([$€£¥]) ?[-+0-9.,]+|[-+−]?[0-9][0-9.,]* ?((?:[^\W\d]|[%°‰$€£])\D{0,11})")
_WITH_FLAGS = re.compile(
    r"([^\d.,+−-]*)([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)([^\d.,-][^\d]*|)"
    r"(?:(?:(?<=±)|(?<=± )|(?<=\+/-)|(?<=\+/- ))[\d.,]+)?"
)
_SCALING_FLAG = re.compile(r"[kKMGmuµμnp万%‰]|[$€£¥]?\([$€£¥]?")
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
SECONDS_PER_DAY = 86_400
DURATION = re.compile(r"([0-9]{1,6})(?::([0-5][0-9]))?:([0-5][0-9](?:[.,][0-9]+)?)")
_TIME = re.compile(TIME_PATTERN)


@dataclass(frozen=True)
class ColumnContext:
    name: str
    locations: SourceLocations  # of all rows of the file
    rows: NDArray[np.intp]  # the data rows among those
    options: ReadOptions
    delimiter: str = ","
    detected_mark: str | None = None  # the decimal mark that a sample of all columns proves

    def create_error(self, row: int, problem: str, remedies: Iterable[Remedy]) -> TableError:
        location = self.locations.format_row(self.rows[row])
        reason = f"On {location}, in column {quote_text(self.name)}, {problem}"
        return TableError(reason, remedies=remedies)

    def reject_cells(
        self,
        cells: pa.ChunkedArray,
        rows: NDArray[np.intp],
        expected: str,
        remedies: Sequence[Remedy] = (),
        hint: str = "",
    ) -> None:
        """Raise an error for the invalid cells in `rows`, unless they are to be missing."""
        if not len(rows) or self.options.non_numeric:
            return
        texts = list_distinct_cells(cells, rows)
        remedies = list(remedies)
        if len(rows) < len(cells):
            if len(texts) <= MAX_LISTED_CELLS and all(map(str.isprintable, texts)):
                missing = [*self.options.missing, *texts]
                remedies.append(Remedy({"missing": missing}, "this text is a missing value"))
            else:
                remedies.append(Remedy({"non_numeric": "missing"}, "all such cells are missing"))
            if len(rows) <= MAX_LISTED_CELLS:
                meaning = f"skip {self.locations.format_rows(self.rows[rows])}"
                valid_rows = np.delete(self.rows, rows)
                remedies.append(self.locations.create_selection_remedy(valid_rows, meaning))
        others = f" The column has {len(rows) - 1:,} more such cells." if len(rows) > 1 else ""
        problem = f"{quote_text(texts[0])} is not {expected}.{others}{hint}"
        raise self.create_error(int(rows[0]), problem, remedies)


def list_distinct_cells(cells: pa.ChunkedArray, rows: NDArray[np.intp]) -> list[str]:
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype("i8"))])
    return [cell.strip() for cell in cells.take(indices).unique().to_pylist()]


def find_present_cells(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    return convert_to_mask(pc.invert(pc.match_substring_regex(cells, MISSING_PATTERN)))


def find_shared_unit(sample: list[str]) -> str:
    """Return the unit that every cell with a digit has, as in 12% or 3.5 mg."""
    matches = [_WITH_UNIT.fullmatch(cell) for cell in sample if re.search("[0-9]", cell)]
    units = {match and (match[1] or match[2]) for match in matches}
    return (units.pop() or "") if len(units) == 1 and 2 * len(matches) > len(sample) else ""


def find_flags(cells: Iterable[str]) -> list[str]:
    """Return the text before and after the numbers in cells such as <5 and 14.0*."""
    matches = (match for cell in cells if (match := _WITH_FLAGS.fullmatch(cell)))
    affixes = {a.strip() for match in matches if is_value(match[2]) for a in match.group(1, 3)}
    return sorted(affix for affix in affixes if affix and affix.isprintable())


def parse_numbers(
    cells: pa.ChunkedArray, unit: str, context: ColumnContext
) -> tuple[np.ndarray, str]:
    """Return the values, and a description of their digit grouping if they have any."""
    original = cells = pc.utf8_trim_whitespace(cells)
    present = find_present_cells(cells)
    if unit:
        pattern = escape_literal(unit)
        cells = pc.replace_substring_regex(cells, f"^{pattern} ?| ?{pattern}$", "")
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        for wide, narrow in FULL_WIDTH.items():
            cells = pc.replace_substring(cells, wide, narrow)
    mark, invalid_rows = _select_decimal_mark(cells, present, context)
    if len(invalid_rows):
        _reject_numbers(original, invalid_rows, mark, context)
        present[invalid_rows] = False
    cells = cells.filter(create_bool_array(present))
    is_grouped = pc.any(pc.match_substring(cells, OTHER_MARK[mark])).as_py()
    if is_grouped:
        _check_mixed_marks(cells, np.flatnonzero(present), mark, context)
        cells = pc.replace_substring(cells, OTHER_MARK[mark], "")
    cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
    for pattern, replacement in [(f"[{GROUP_SEPARATORS}]", ""), ("[−–]", "-"), ("[dD]", "e")]:
        if match_cells(cells, pattern).any():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    values = np.full(len(present), np.nan)
    values[present] = convert_to_numpy(cells.cast(pa.float64()), "float64", np.nan)
    grouping = f"{MARK_NAMES[OTHER_MARK[mark]]} between thousands" if is_grouped else ""
    if has_long_integers(values) and match_cells(cells, "^-?[0-9]+$").all():
        dtype = "int64" if (values < 0).any() or not (values >= 2.0**63).any() else "uint64"
        with suppress(pa.ArrowInvalid):  # beyond 64 bits
            integers = np.zeros(len(present), dtype)
            integers[present] = convert_to_numpy(cells.cast(dtype), dtype, 0)
            return (integers if present.all() else np.ma.array(integers, mask=~present)), grouping
    return values, grouping


def has_long_integers(values: np.ndarray) -> bool:
    largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    return bool(MAX_EXACT_INTEGER <= largest <= 2.0**64)


def _select_decimal_mark(
    cells: pa.ChunkedArray, present: NDArray[np.bool_], context: ColumnContext
) -> tuple[str, NDArray[np.intp]]:
    """Return the mark with which most cells are numbers, and the rows of the other cells."""

    def find_invalid_rows(mark: str) -> NDArray[np.intp]:
        return np.flatnonzero(present & ~match_cells(cells, f"^(?:{NUMBER_PATTERNS[mark]})$"))

    known_mark = context.options.decimal or context.detected_mark
    mark = known_mark or "."
    invalid_rows = find_invalid_rows(mark)
    if context.options.decimal or (known_mark and not len(invalid_rows)):
        return mark, invalid_rows
    other_rows = find_invalid_rows(OTHER_MARK[mark])
    if len(other_rows) < len(invalid_rows):
        return OTHER_MARK[mark], other_rows
    if not known_mark and np.array_equal(other_rows, invalid_rows):
        is_valid = present.copy()
        is_valid[invalid_rows] = False
        _check_decimal_mark(cells, is_valid, context)
    return mark, invalid_rows


def _check_decimal_mark(
    cells: pa.ChunkedArray, is_valid: NDArray[np.bool_], context: ColumnContext
) -> None:
    """Each mark in the column precedes three digits, so it may be either kind."""
    # Thousands are the likelier reading of 12.345 beside 987, or of 12.900 beside 7.
    suggests_grouping = match_cells(cells, HUNDREDS_PATTERN).any() or (
        match_cells(cells, "^-?[1-9]$").any() and match_cells(cells, "[.,][0-9]{2}0$").any()
    )
    if context.delimiter == ",":
        pattern = "" if suggests_grouping else ","
    else:
        pattern = "[.,]" if suggests_grouping or context.delimiter == ";" else ","
    if pattern and len(rows := np.flatnonzero(match_cells(cells, pattern) & is_valid)):
        cell = cells[int(rows[0])].as_py()
        mark = "," if "," in cell else "."
        fraction, integer = cell.replace(mark, "."), cell.replace(mark, "")
        remedies = [
            Remedy({"decimal": mark}, f"it is {fraction}"),
            Remedy({"decimal": OTHER_MARK[mark]}, f"it is {integer}"),
        ]
        problem = f"{quote_text(cell)} could be {fraction} or {integer}."
        raise context.create_error(int(rows[0]), problem, remedies)


def _check_mixed_marks(
    cells: pa.ChunkedArray, rows: NDArray[np.intp], mark: str, context: ColumnContext
) -> None:
    """Where every other cell has a fraction, as 2,13 does, 4.310 may have the wrong mark."""
    is_grouped = match_cells(cells, f"[{OTHER_MARK[mark]}]")
    is_single = match_cells(cells, f"^[^.,]*[{OTHER_MARK[mark]}][0-9]{{3}}$")
    has_fraction = match_cells(cells, f"[{mark}]")
    if context.options.decimal or is_grouped.all() or (is_single == has_fraction).any():
        return
    texts = list_distinct_cells(cells, np.flatnonzero(is_grouped))
    fraction, integer = texts[0].replace(",", "."), texts[0].replace(OTHER_MARK[mark], "")
    missing = [*context.options.missing, *texts]
    remedies = [Remedy({"decimal": mark}, f"it is {integer}")]
    if len(texts) <= MAX_LISTED_CELLS:
        remedies.append(Remedy({"missing": missing}, "it is mistyped, so it is a missing value"))
    problem = f"{quote_text(texts[0])} could be {integer}, or {fraction} with the wrong mark."
    raise context.create_error(rows[is_grouped][0], problem, remedies)


def _reject_numbers(
    cells: pa.ChunkedArray, rows: NDArray[np.intp], mark: str, context: ColumnContext
) -> None:
    texts, remedies = list_distinct_cells(cells, rows), []
    flags = find_flags(texts)
    # Stripping a multiplier, accounting brackets or several units would change the values.
    words = [flag for flag in flags if flag[0].isalpha()]
    has_units = len(words) > 1 and not all(map(str.isupper, words))
    is_scaled = has_units or any(map(_SCALING_FLAG.fullmatch, flags))
    is_non_finite = any("#" in flag[:-1] for flag in flags)  # 1.#INF
    if 0 < len(flags) <= MAX_LISTED_CELLS and not (is_scaled or is_non_finite):
        options: dict[str, object] = {"strip": [*context.options.strip, *flags]}
        flagged = [text for text in texts if find_flags([text])]
        if 0 < len(texts) - len(flagged) <= MAX_LISTED_CELLS:
            options["missing"] = [*context.options.missing, *sorted({*texts} - {*flagged})]
        if len(texts) - len(flagged) <= MAX_LISTED_CELLS:
            number = _WITH_FLAGS.sub(r"\2", flagged[0])
            remedies.append(Remedy(options, f"{quote_text(flagged[0])} is {number}"))
    expected = f"a number with decimal {MARK_NAMES[mark]}" if is_value(texts[0]) else "a number"
    hint = f" To use it as group labels, write C({quote_column_name(context.name)}) in the model."
    hint = hint if len(rows) > 1 else ""
    if is_scaled:
        hint = f" Multipliers, mixed units and accounting brackets are not converted.{hint}"
    context.reject_cells(cells, rows, expected, remedies, hint)


def convert_durations(column: pa.ChunkedArray) -> NDArray[np.float64]:
    """Convert Arrow's durations or times of day to seconds."""
    ticks = column.cast(f"int{column.type.bit_width}").cast(pa.float64(), safe=False)
    ticks_per_second = 1000.0 ** ["s", "ms", "us", "ns"].index(column.type.unit)
    return np.asarray(convert_to_numpy(ticks, "float64", np.nan) / ticks_per_second)


def convert_timestamps(column: pa.ChunkedArray) -> NDArray[np.datetime64]:
    """Convert Arrow's dates or timestamps, keeping nanoseconds."""
    unit = "ns" if getattr(column.type, "unit", None) == "ns" else "us"
    instants = column.cast(pa.timestamp(unit, getattr(column.type, "tz", None)), safe=False)
    return convert_to_numpy(instants, f"datetime64[{unit}]", np.datetime64("NaT", "us"))


def parse_dates(cells: pa.ChunkedArray, context: ColumnContext) -> NDArray[np.datetime64]:
    # Arrow's ISO 8601 parser is much faster, and has no test for what it accepts.
    for unit, zone in product(("us", "ns"), (None, "UTC")):
        with suppress(pa.ArrowInvalid):
            return convert_timestamps(cells.cast(pa.timestamp(unit, zone)))
    return _parse_local_dates(pc.utf8_trim_whitespace(cells), context)


def parse_durations(cells: pa.ChunkedArray, context: ColumnContext) -> NDArray[np.float64]:
    """Return h:mm:ss in seconds. Two fields are ambiguous without the option `time_format`."""
    levels, codes = factorize_cells(pc.utf8_trim_whitespace(cells))
    matches = [DURATION.fullmatch(level) for level in levels]
    has_hours = any(match and match[2] for match in matches)
    time_format = context.options.time_format
    seconds = np.full(len(levels), np.nan)
    for code, match in enumerate(matches):
        if match and match[2]:
            seconds[code] = 3600 * int(match[1]) + 60 * int(match[2]) + _parse_float(match[3])
        elif match and time_format:
            scale = 60 if time_format == "h:mm" else 1
            seconds[code] = scale * (60 * int(match[1]) + _parse_float(match[3]))
        elif match:
            remedies = [
                Remedy({"time_format": "h:mm"}, "it is hours and minutes"),
                Remedy({"time_format": "m:ss"}, "it is minutes and seconds"),
            ]
            problem = f"{quote_text(match[0])} is not a time in h:mm:ss, so it is ambiguous."
            raise context.create_error(int(np.argmax(codes == code)), problem, remedies)
    is_invalid = np.isnan(seconds) & [level not in MISSING_VALUES for level in levels]
    context.reject_cells(cells, np.flatnonzero(is_invalid[codes]), "a time")
    durations: NDArray[np.float64] = seconds[codes]
    if has_hours or time_format == "h:mm":
        _unwrap_midnight(durations, context)
    return durations


def _unwrap_midnight(seconds: NDArray[np.float64], context: ColumnContext) -> None:
    """A time of day restarts at midnight, and an elapsed time restarts with each run."""
    rows = np.flatnonzero(~np.isnan(seconds))
    wraps = np.diff(seconds[rows]) < -SECONDS_PER_DAY / 2
    if not wraps.any() or seconds[rows].max() >= SECONDS_PER_DAY:
        return
    if context.options.midnight is None:
        remedies = [
            Remedy({"midnight": "next-day"}, "the later rows are on the next day"),
            Remedy({"midnight": "restart"}, "the time restarts from 0"),
        ]
        raise context.create_error(rows[1:][wraps][0], "the time may pass midnight.", remedies)
    if context.options.midnight == "next-day":
        seconds[rows[1:]] += SECONDS_PER_DAY * np.cumsum(wraps)


def _parse_local_dates(cells: pa.ChunkedArray, context: ColumnContext) -> NDArray[np.datetime64]:
    """Parse days and times separately, since a long log has few distinct values of each."""
    parts = pc.extract_regex(cells, f"^(?P<day>{DAY_PATTERN})(?P<time>$|[T, ].*$)")
    days, day_codes = factorize_cells(pc.struct_field(parts, "day"))
    times, time_codes = factorize_cells(pc.struct_field(parts, "time"))
    offsets = np.array(list(map(_parse_time_of_day, times)), dtype="timedelta64[us]")[time_codes]
    # By convention, dots put the day first, and only dashes follow a two-digit year.
    orders = ["dmy"] if "." in "".join(days) else ["dmy", "mdy", "ymd"][: 2 + ("-" in days[0])]
    readings = {
        order: np.array([_parse_day(day, order) for day in days], "M8[us]")[day_codes] + offsets
        for order in ([context.options.date_order] if context.options.date_order else orders)
    }
    invalid_counts = {order: np.isnat(dates).sum() for order, dates in readings.items()}
    orders = [order for order in readings if invalid_counts[order] == min(invalid_counts.values())]
    dates: NDArray[np.datetime64] = readings[orders[0]]
    invalid_rows = np.flatnonzero(find_present_cells(cells) & np.isnat(dates))
    context.reject_cells(cells, invalid_rows, "a date")
    for order in orders[1:]:
        if (differs := ~np.isnat(dates) & (readings[order] != dates)).any():
            row = int(np.argmax(differs))
            remedies = [
                Remedy({"date_order": name}, f"it is {readings[name][row].astype('M8[D]')}")
                for name in orders
            ]
            problem = f"{quote_text(cells[row].as_py())} could have the day or the month first."
            raise context.create_error(row, problem, remedies)
    return dates


def _parse_day(text: str, order: str) -> datetime | None:
    fields = re.findall("[0-9]+|[a-z]+", text.lower())
    if not fields:
        return None
    if len(fields[0]) == 4 and fields[0].isdigit():
        fields, order = [*fields, "1"][:3], "ymd"
    elif fields[0].isalpha() or fields[1].isalpha():
        order = "mdy" if fields[0].isalpha() else "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        month_number = MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        return datetime(century + int(year), month_number, int(day))
    except ValueError:
        return None


def _parse_time_of_day(text: str) -> timedelta | None:
    if not (match := _TIME.fullmatch(text)):
        return None if text else timedelta()
    hours, minutes, seconds = map(_parse_float, [*match["clock"].split(":"), "0"][:3])
    if hours > 24 or minutes >= 60 or seconds >= 61:
        return None
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "pm")
    zone = (match["zone"] or "").replace(":", "")
    if zone[1:].isdigit():
        minutes -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:] or 0))
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _parse_float(text: str) -> float:
    return float(text.replace(",", "."))
