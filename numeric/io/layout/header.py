"""Inference of the rows that hold the column names and units."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from numeric.io.cells import are_plain_numbers, classify_cell_loosely, is_unit, is_value
from numeric.io.grid import PHRASE, AlignedGrid, Grid, pad_cells, split_line
from numeric.io.layout.schema import RowSchema, is_rule
from numeric.io.options import WHITESPACE

MAX_HEADER_ROWS = 12
MIN_OUTLIER_RATIO = 3
_PREFIX = re.compile(r"\s*(#+|[%!]+ |//)?\s*(?:\w+:\s+)?")
_TIME_NAME = re.compile(r"(?i:time|(?:uhr)?zeit|heure|h?ora|tijd)")
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows: tuple[int, ...] = ()  # the row of names, and the row of units if there is one
    units: tuple[str, ...] = ()
    ambiguous_row: int | None = None  # a first data row that may be the header instead


def infer_header(grid: Grid, schema: RowSchema, start: int, is_data: bool) -> Header:
    """Return the header at or above `start`, the first row with values.

    `is_data` states that this row is not the header.
    """
    above = reversed(range(max(start - MAX_HEADER_ROWS, 0), start))
    rows = list(takewhile(lambda row: not schema.is_data(grid.get_cells(row)), above))
    candidates = [(row, names) for row in rows if (names := parse_names(grid, schema, row))]
    if not grid.is_after_blank_row(start):  # A blank line ends the titles.
        ends = (index for index, (row, _) in enumerate(candidates) if grid.is_after_blank_row(row))
        candidates = candidates[: next(ends, len(candidates)) + 1]
    # A comment can have as many words as there are columns by chance.
    candidates = [c for c in candidates if grid.delimiter in grid.get_text(c[0])] or candidates
    header = _select_header(candidates, schema) if candidates else Header([""] * schema.width)
    if len(header.rows) == 1 and _is_below_numeric_names(grid, schema, header):
        return read_header(grid, schema, header.rows[0] - 1)
    is_named = all(header.names[index] for index in schema.value_columns)
    is_named = is_named and not schema.is_comment(grid.get_cells(header.rows[0]))
    if is_data or (is_named and not grid.is_after_blank_row(start)):
        return header
    is_header = _has_numeric_names(grid, schema, start, is_named)
    if is_header is None:
        return replace(header, ambiguous_row=start)
    return read_header(grid, schema, start) if is_header else header


def read_header(grid: Grid, schema: RowSchema, row: int) -> Header:
    """Return the header on a known row, with the units below it if there are any."""
    cells = grid.get_raw_cells(row)
    names = split_names(grid, schema, row) or pad_cells(cells, max(schema.width, len(cells)))
    units = parse_names(grid, schema, row + 1) if row + 2 < len(grid) else None
    is_labelled = units and schema.types[0] == "text" and units[0]
    if units and (not is_labelled or is_units_row(units, names)):
        return Header(names, (row, row + 1), tuple(units))
    return Header(names, (row,))


def parse_names(grid: Grid, schema: RowSchema, row: int) -> list[str] | None:
    """Return one cell a column, if the row holds no values and may hold names or units."""
    cells = grid.get_cells(row)
    if not schema.value_columns or schema.is_data(cells) or is_rule(cells):
        return None
    names = split_names(grid, schema, row)
    if not names or schema.count_values(names)[0] or schema.has_only_labels(names):
        return None
    # A title also fills only the first cell.
    return names if any(names[1:]) or schema.value_columns == [0] or is_unit(names[0]) else None


def is_complete_header(grid: Grid, schema: RowSchema, row: int) -> bool:
    """Return whether the row has a name for every value column."""
    names = parse_names(grid, schema, row)
    return names is not None and all(names[index] for index in schema.value_columns)


def is_units_row(cells: list[str], names: list[str]) -> bool:
    filled = [cell for cell, name in zip(cells, names, strict=False) if cell and cell != name]
    if not filled or any(cell and not name for cell, name in zip(cells, names, strict=False)):
        return False
    units = list(filter(is_unit, filled))
    may_be_names = bool(cells[0]) and all(len(unit) == 1 for unit in units)  # such as V
    return 2 * len(units) >= len(filled) + may_be_names


def split_names(grid: Grid, schema: RowSchema, row: int) -> list[str] | None:
    """Split a row into one name a column. A header is often not delimited as its data are."""
    cells, text = grid.get_raw_cells(row), grid.get_text(row)
    prefix = _PREFIX.match(text)
    splits = [cells]
    if len(cells) > 1 and all(re.match(r"#\s*\w", cell) for cell in cells):
        splits = [[cell[1:].strip() for cell in cells]]
    elif grid.delimiter and prefix and (grid.delimiter == WHITESPACE or prefix[1]):
        line = text[prefix.end() :]
        splits = [split_line(line, sep) for sep in (grid.delimiter, ",", ";") if sep != WHITESPACE]
        splits += [PHRASE.findall(line), split_line(line, WHITESPACE)]
        if not prefix[1] or (cells[0] == "#" and grid.delimiter != WHITESPACE):
            splits.insert(len(splits) if grid.delimiter == WHITESPACE else 0, cells)
    if grid.delimiter and len(cells) == 1:
        splits += [names for sep in ",;\t" if all(names := split_line(text, sep))]
    if grid.delimiter == WHITESPACE and "date" in schema.types:
        # A date and its time are one cell under two names.
        splits += [[name for name in names if not _TIME_NAME.fullmatch(name)] for names in splits]
    if text[0] == '"' and row + 1 < len(grid) and re.match('"[01]"', grid.get_text(row + 1)):
        splits.append(["", *cells])  # R does not name its column of row numbers.
    if grid.delimiter == "\t" and len(cells) == schema.width - schema.types.count("missing"):
        # Tabs that align the rows make empty columns.
        remaining = iter(cells)
        splits.append(["" if kind == "missing" else next(remaining) for kind in schema.types])
    splits.append(align_names(grid, row) or [])
    if exact := next((names for names in splits if len(names) == schema.width), None):
        return exact
    if grid.delimiter == WHITESPACE or set(schema.types[len(cells) :]) - {"missing"}:
        return None
    return pad_cells(splits[0], max(schema.width, len(cells)))


def align_names(grid: Grid, row: int) -> list[str] | None:
    """Return the phrase above each aligned column."""
    if not isinstance(grid, AlignedGrid):
        return None
    text = re.sub("^#+", lambda match: " " * len(match[0]), grid.get_text(row))
    names = grid.align_tokens(text, PHRASE)
    return names if names and any(names[1:]) else None


def _select_header(candidates: list[tuple[int, list[str]]], schema: RowSchema) -> Header:
    """Select the names and the units among the candidate rows, which are nearest first."""
    pairs = list(takewhile(lambda pair: pair[1][0] == pair[0][0] - 1, pairwise(candidates[:4])))
    for (units_row, units), (row, names) in pairs:
        if is_units_row(units, names):
            return Header(names, (row, units_row), tuple(units))
    row, names = candidates[0]
    if pairs:
        # A name may span two rows, beside names that are under a group heading.
        upper_names = pad_cells(pairs[0][1][1], len(names))
        if any(upper_names[1:]) or 0 in schema.value_columns:
            names = [
                f"{upper} {name}".strip() if not name or name[0] in "([" else name
                for upper, name in zip(upper_names, names, strict=True)
            ]
    return Header(names, (row,))


def _is_below_numeric_names(grid: Grid, schema: RowSchema, header: Header) -> bool:
    """Return whether the row holds only units, for names such as years in the row above it."""
    row, units = header.rows[0], list(filter(None, header.names))
    if not row or grid.is_after_blank_row(row) or not all(map(is_unit, units)):
        return False
    above = grid.get_cells(row - 1)
    is_full = len(above) == len(header.names) and all(above)
    return (
        is_full and schema.is_data(above) and (len(set(units)) < len(units) or units[0][0] in "([")
    )


def _has_numeric_names(grid: Grid, schema: RowSchema, row: int, is_named: bool) -> bool | None:
    """Return whether a row with numbers is the header, or None if that is ambiguous.

    `is_named` states that a row further up names every value column.
    """
    cells = pad_cells(grid.get_cells(row), schema.width)
    below = grid.sample_rows(range(row + 1, len(grid)))
    below = [pad_cells(other, schema.width) for other in below if schema.is_record(other)]
    values = [cells[index] for index in schema.value_columns if cells[index]]
    if not below:
        return False
    are_integers = all(value.isdecimal() and len(value) < 20 for value in values)
    steps = {int(b) - int(a) for a, b in pairwise(values)} if are_integers else {0}
    is_monotonic = len({(step > 0) - (step < 0) for step in steps}) == 1 and 0 not in steps
    is_sequence = is_monotonic and len(steps) == 1 and len(values) > 2
    if values and all(map(_YEAR.fullmatch, values)):
        are_years = [_YEAR.fullmatch(c[i]) for c in below for i in schema.value_columns if cells[i]]
        if not all(are_years):
            is_certain = is_sequence or (is_monotonic and len(below) > 2 and not any(are_years))
            return True if is_certain and not is_named else None
    if is_named:
        return False
    valid_count, invalid_count = schema.count_values(cells)
    if invalid_count:
        # "dose,10,20" is a header, unless its word is a marker such as ND.
        is_marker = re.fullmatch(r"[A-Z.]{2,4}", cells[0]) or any(cells[0] in c for c in below)
        is_corner = schema.is_key_value(cells) and not is_marker
        return True if invalid_count > valid_count or is_corner else None
    if not cells[0] and (is_index(cells[1:], 4) or (cells[1:2] == ["0"] and is_index(values, 2))):
        return True
    # Wavelengths such as 260,280 are far above every absorbance.
    texts = [other[index].replace(",", ".") for other in below for index in schema.value_columns]
    if are_integers and min(len(values), len(below)) > 1 and are_plain_numbers(texts, "."):
        largest = max((abs(float(text)) for text in texts if is_value(text)), default=math.inf)
        if min(map(int, values)) > MIN_OUTLIER_RATIO * largest:
            return None
    if schema.types[0] != "text" or any(cells[0] == other[0] != "" for other in below):
        return False
    # Names such as "sample,400,450" differ from the values below them in their decimals.
    has_decimals = [any(re.search("[.,]", c[i]) for c in below) for i in schema.value_columns]
    is_distinct = all(has_decimals) and are_integers
    is_label = classify_cell_loosely(cells[0]) == "text"
    return None if not is_label or is_distinct or is_sequence else False


def is_index(cells: list[str], min_length: int) -> bool:
    """Return whether the cells count from 0 or 1."""
    cells = list(filter(None, cells))
    counts = ([str(origin + step) for step in range(len(cells))] for origin in (0, 1))
    return len(cells) >= min_length and cells in counts
