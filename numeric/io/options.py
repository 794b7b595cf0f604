"""Validation of the keywords of `read_table`, given as Python values or as command-line text."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from numeric.errors import TableError
from numeric.io.errors import MAX_LINES

type LineRange = str | int | range | tuple[int, int | None]
type LineSelection = LineRange | list[LineRange]
type Intervals = tuple[tuple[int, int], ...]  # inclusive, numbered from 1

WHITESPACE = " "
DELIMITER_ALIASES = {"tab": "\t", r"\t": "\t", "comma": ",", "semicolon": ";", "space": WHITESPACE}
CHOICES = frozendict(
    decimal=(".", ","),
    ragged=("pad",),
    non_numeric=("missing",),
    date_order=("dmy", "mdy", "ymd"),
    time_format=("h:mm", "m:ss"),
    midnight=("next-day", "restart"),
    similar_labels=("merge", "keep"),
    hidden=("include", "skip"),
)
_INTERVAL = re.compile(r"\s*(?:([0-9]{1,18})|([0-9]{0,18})\s*:\s*([0-9]{0,18}))\s*")


@dataclass(frozen=True)
class ReadOptions:
    """The validated keywords. None means that the value is inferred, or ambiguity refused."""

    encoding: str = "utf-8"
    sep: str | None = None
    decimal: str | None = None
    header: int | Literal["none"] | None = None
    sheet: str | None = None
    transpose: bool | None = None
    lines: Intervals | None = None
    columns: Intervals | None = None
    names: tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()
    strip: tuple[str, ...] = ()
    ragged: str | None = None
    non_numeric: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    midnight: str | None = None
    similar_labels: str | None = None
    hidden: str | None = None


def parse_options(keywords: Mapping[str, object]) -> ReadOptions:
    given = {name: value for name, value in keywords.items() if value is not None}
    values = {name: _parse_option(name, value) for name, value in given.items()}
    return ReadOptions(**values)  # type: ignore[arg-type]


def _parse_option(name: str, value: object) -> object:
    match name:
        case "sep":
            return _parse_delimiter(value)
        case "header":
            if value != "none" and not re.fullmatch("[0-9]{1,18}", str(value)):
                raise _create_error(name, "a line number, from 1, or 'none'", value)
            return value if value == "none" else int(str(value))
        case "lines" | "columns":
            return _parse_intervals(name, value)
        case "names":
            is_text = isinstance(value, str)
            reader = csv.reader([" ".join(str(value).splitlines())], skipinitialspace=True)
            return _parse_strings(next(reader) if is_text else value)
        case "missing" | "strip":
            return tuple(dict.fromkeys(filter(None, _parse_strings(value))))
    if name in CHOICES and value not in CHOICES[name]:
        raise _create_error(name, " or ".join(map(repr, CHOICES[name])), value)
    return value


def _parse_strings(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    # A command-line argument that is not UTF-8 holds surrogates, which Arrow rejects.
    return tuple(str(item).strip().encode(errors="replace").decode() for item in items)


def _parse_delimiter(value: object) -> str:
    sep = DELIMITER_ALIASES.get(str(value).lower(), str(value))
    if len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n\0':
        raise _create_error("sep", "one character such as ';', or 'tab' or 'space'", value)
    return sep


def _parse_intervals(name: str, value: object) -> Intervals:
    match value:
        case tuple([Integral() as first, Integral() | None as last]):
            return _parse_intervals(name, f"{first}:{'' if last is None else last}")
        case range(start=first, stop=stop, step=1):
            return _parse_intervals(name, f"{first}:{stop - 1}")
        case [Integral() as first, Integral() as last] if isinstance(value, list):
            raise _create_error(name, f"'{first}:{last}' or '{first},{last}'", value)
        case list([_, *_]):
            return tuple(interval for item in value for interval in _parse_intervals(name, item))
    intervals = []
    for item in str(value).split(","):
        parts = _INTERVAL.fullmatch(item)
        if parts:
            start, end = int(parts[1] or parts[2] or 1), int(parts[1] or parts[3] or MAX_LINES)
        if not parts or not 1 <= start <= end:
            raise _create_error(name, "ranges FIRST:LAST with 1 <= FIRST <= LAST", value)
        intervals.append((start, end))
    return tuple(intervals)


def _create_error(name: str, expected: str, value: object) -> TableError:
    return TableError(f"Option {name!r} must be {expected}; got {value!r}.")
