"""Flags that several commands share, and the conversion of library keywords back to flags."""

import argparse
import os
from collections.abc import Iterator, Mapping
from typing import Any
lazy import csv
lazy import shlex

# Keywords of `read_table`, with their `add_argument` settings.
READING_FLAGS: dict[str, dict[str, Any]] = {
    "encoding": {"metavar": "NAME", "help": "such as cp1252, gbk or utf-16 (default utf-8)"},
    "sep": {"metavar": "S", "help": "the separator: one character, or tab or space"},
    "decimal": {"metavar": "D", "help": "the decimal mark: . or ,"},
    "header": {"metavar": "LINE|none", "help": "the line that names the columns, from 1"},
    "lines": {"metavar": "5:40", "help": "the first and last line of the data"},
    "names": {"metavar": "t,v", "help": "the names of the columns"},
    "missing": {"metavar": "TEXT", "action": "append", "help": "a spelling of a missing value"},
    "strip": {"metavar": "TEXT", "action": "append", "help": "text to remove from the data lines"},
    "columns": {"metavar": "2:9", "help": "as --lines, for a transposed file"},
    "ragged": {"metavar": "pad", "help": "treat the absent cells of short rows as missing"},
    "non_numeric": {"metavar": "missing", "help": "treat text among numbers as missing"},
    "date_order": {"metavar": "dmy|mdy|ymd", "help": "the order of day, month and year"},
    "time_format": {"metavar": "h:mm|m:ss", "help": "the meaning of a time such as 12:30"},
    "midnight": {"metavar": "next-day|restart", "help": "for clock times that decrease"},
    "similar_labels": {"metavar": "merge|keep", "help": "for labels that differ only in case"},
    "hidden": {"metavar": "include|skip", "help": "the hidden rows of a workbook"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "transpose": {"action": argparse.BooleanOptionalAction, "help": "each row is a variable"},
}
_FLAG_BY_KEYWORD = {"fixed": "--fix", "bounds": "--bound", "output": "-o"}


def add_problem_argument(parser: argparse.ArgumentParser) -> None:
    help_text = "a problem's text, or a name from 'lsq list'"
    parser.add_argument("problem", metavar="PROBLEM", help=help_text)


def add_reading_flags(parser: argparse.ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(title)
    for keyword, settings in READING_FLAGS.items():
        group.add_argument(format_flag_name(keyword), **settings)


def parse_reading_options(arguments: argparse.Namespace, prefix: str = "") -> dict[str, Any]:
    """Return the keywords of `read_table`, from the flags whose names start with `prefix`."""
    values = {keyword: getattr(arguments, prefix + keyword) for keyword in READING_FLAGS}
    return {keyword: value for keyword, value in values.items() if value is not None}


def split_names(text: str) -> list[str]:
    """Split at commas. As in CSV, a name that contains one is in double quotes."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))


def format_flag_name(keyword: str) -> str:
    return _FLAG_BY_KEYWORD.get(keyword, "--" + keyword.replace("_", "-"))


def format_flags(options: Mapping[str, object]) -> str:
    """Return the flags for the keyword arguments `options`, as typed in a shell."""
    words = []
    for keyword, value in options.items():
        flag = format_flag_name(keyword)
        if isinstance(value, bool):
            words.append(flag if value else format_flag_name(f"no_{keyword}"))
        elif value is not None:
            for text in _format_values(keyword, value):
                # argparse reads a separate value that starts with "-" as another flag.
                words.append(flag + ("=" if text.startswith("-") else " ") + quote_argument(text))
    return " ".join(words)


def quote_argument(text: str) -> str:
    """Quote for a POSIX shell, with double quotes where possible, which Windows accepts too."""
    if not text.isprintable():
        return "$'" + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + "'"
    quoted = shlex.quote(text)
    return quoted if quoted == text or set(text) & set('"$`\\!') else f'"{text}"'


def _format_values(keyword: str, value: object) -> Iterator[str]:
    """Yield the value for each repetition of the flag."""
    match value:
        case Mapping():
            for key, item in value.items():
                yield from (f"{key}={text}" for text in _format_values(keyword, item))
        case tuple() if keyword == "bounds":
            yield ":".join("" if limit is None else str(limit) for limit in value)
        case [*items]:
            yield from map(str, items)
        case _:
            yield str(value)
