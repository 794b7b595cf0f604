"""Inference of the rows that hold the data, as opposed to titles, comments and footers."""

from dataclasses import dataclass, replace
from itertools import islice, takewhile

import numpy as np
from numpy.typing import NDArray

from numeric.errors import TableError
from numeric.io.cells import classify_cell
from numeric.io.errors import MAX_METADATA_LINES, check_limit, quote_text
from numeric.io.grid import Grid, pad_cells
from numeric.io.layout.header import (
    Header,
    infer_header,
    is_complete_header,
    is_units_row,
    parse_names,
    read_header,
)
from numeric.io.layout.schema import RowSchema, infer_schema, is_rule
from numeric.io.options import ReadOptions

ANCHOR_RECORDS = 13


@dataclass(frozen=True)
class TableLayout:
    grid: Grid
    schema: RowSchema
    header: Header
    rows: NDArray[np.intp]  # the data rows

    @property
    def width(self) -> int:
        return len(self.header.names)

    @property
    def skipped_above(self) -> list[int]:
        rows = range(min(self.rows[0], MAX_METADATA_LINES))
        return [row for row in rows if row not in self.header.rows]

    @property
    def skipped_below(self) -> range:
        return range(self.rows[-1] + 1, len(self.grid))[:MAX_METADATA_LINES]


def infer_layout(grid: Grid, options: ReadOptions) -> TableLayout:
    if not len(grid):
        raise TableError("The file is empty.")
    header_row = _find_header_row(grid, options.header) if isinstance(options.header, int) else -1
    selected = grid.locations.find_rows(options.lines) if options.lines else None
    if selected is not None and not (len(selected) and selected[0] > header_row):
        raise TableError("Option 'lines' must select a non-blank line, and none above the header.")
    candidates = range(header_row + 1, len(grid)) if selected is None else selected
    schema = infer_schema(grid.sample_rows(candidates))
    if header_row >= 0:
        header, start = read_header(grid, schema, header_row), header_row + 1
    else:
        header, start = _locate_header(grid, schema, options, selected)
    if selected is None:
        start = _find_start(grid, schema, header, start)
        selected = np.arange(start, _find_stop(grid, schema, start))
    skipped = [
        row
        for row in grid.find_prefixed_rows("#", "---", "===")
        if schema.is_comment(cells := grid.get_cells(row)) or is_rule(cells)
    ]
    rows = selected[~np.isin(selected, skipped)] if skipped else selected
    if not len(rows):
        raise TableError(f"The file has no rows of data below {quote_text(grid.get_text(0))}.")
    if options.names is not None:
        header = replace(header, names=_assign_names(list(options.names), schema, header))
    return TableLayout(grid, schema, header, rows)


def has_named_rows(layout: TableLayout) -> bool:
    """Return whether the table is a few long rows that each start with a distinct name."""
    types = layout.schema.types
    if types[0] != "text" or "text" in types[2:] or len(types) <= len(layout.rows) + 2:
        return False
    labels, units = zip(*(pad_cells(layout.grid.get_cells(r), 2) for r in layout.rows), strict=True)
    if types[1] == "text" and not is_units_row(list(units), list(labels)):
        return False
    return len(set(labels)) == len(labels) and set(map(classify_cell, labels)) == {"text"}


def _find_header_row(grid: Grid, number: int) -> int:
    rows = grid.locations.find_rows(((number, number),))
    if not len(rows) or rows[0] + 1 == len(grid):
        raise TableError(
            f"Option 'header' must be the number, from 1, of a non-blank {grid.locations.unit} "
            f"with data below it; got {number}."
        )
    return int(rows[0])


def _locate_header(
    grid: Grid, schema: RowSchema, options: ReadOptions, selected: NDArray[np.intp] | None
) -> tuple[Header, int]:
    """Return the header, and the first row that has values or the table's width."""
    first_selected = -1 if selected is None else int(selected[0])
    no_header = Header([""] * schema.width)
    if not schema.value_columns:
        start = next(row for row in range(len(grid)) if len(grid.get_cells(row)) == schema.width)
        has_header = options.header != "none" and start != first_selected
        return read_header(grid, schema, start) if has_header else no_header, start
    start = _find_first_value_row(grid, schema, first_selected)
    if options.header == "none":
        return no_header, start
    is_data = start == first_selected or bool(options.transpose)
    return infer_header(grid, schema, start, is_data=is_data), start


def _find_first_value_row(grid: Grid, schema: RowSchema, anchor: int) -> int:
    """Search upwards from a row within the table, since metadata such as "10,2" resemble data."""
    head = range(min(len(grid), MAX_METADATA_LINES))
    matches = (row for row in head if schema.is_record(grid.get_cells(row)))
    records = list(islice(matches, ANCHOR_RECORDS))
    if not records and anchor < 0:
        check_limit(len(grid), MAX_METADATA_LINES, "lines of notes above the data")
        return next((row for row in head if schema.is_data(grid.get_cells(row))), 0)
    start = anchor if anchor in head or not records else records[len(records) // 2]
    above = [grid.get_cells(row) for row in head[:start]]
    is_partial = (
        schema.has_width(c) and schema.is_data(c) and not schema.is_key_value(c) for c in above
    )
    preamble_length = next((row for row, matches in enumerate(is_partial) if matches), start)
    for row, cells in reversed(list(enumerate(above))):
        is_preamble = row < preamble_length
        if schema.is_data(cells):
            is_setting = schema.is_key_value(cells) or not schema.has_width(cells)
            is_detached = is_preamble and is_setting and grid.is_after_blank_row(row + 1)
            if is_detached and not (row and is_complete_header(grid, schema, row - 1)):
                break
            start = row
        elif not (schema.is_comment(cells) or is_rule(cells)) and (
            is_preamble or is_complete_header(grid, schema, row)
        ):
            break
    return start


def _find_start(grid: Grid, schema: RowSchema, header: Header, start: int) -> int:
    """Return the first data row. Rows with labels and no values may precede the row `start`."""
    if not header.rows:
        return start
    below = header.rows[-1] + 1
    if start > below:
        rows = range(below, start)
        return next((row for row in rows if schema.has_only_labels(grid.get_cells(row))), start)
    # Loggers add further rows of text below the units, such as the sampling method.
    while len(header.rows) > 1 and below + 1 < len(grid) and parse_names(grid, schema, below):
        below += 1
    return below


def _find_stop(grid: Grid, schema: RowSchema, start: int) -> int:
    """Return the index after the last record, and after the adjoining rows that may be data."""
    stop = len(grid)
    if not schema.value_columns:
        return stop
    while stop > start and not schema.is_record(grid.get_cells(stop - 1)):
        stop -= 1
        check_limit(len(grid) - stop, MAX_METADATA_LINES, "lines of notes below the data")

    def is_continuation(row: int) -> bool:
        cells = grid.get_cells(row)
        if row > start and grid.is_after_blank_row(row):
            return schema.is_data(cells) and len(cells) > 1 and not schema.is_key_value(cells)
        is_sentence = " " in cells[0] and not any(cells[1:])
        is_empty_record = schema.has_only_labels(cells) and not is_sentence
        return schema.is_data(cells) or is_empty_record or schema.is_comment(cells)

    return stop + len(list(takewhile(is_continuation, range(stop, len(grid)))))


def _assign_names(names: list[str], schema: RowSchema, header: Header) -> list[str]:
    """Return one name a column. The option `names` may omit the empty columns."""
    filled = [index for index, kind in enumerate(schema.types) if kind != "missing"]
    if schema.width <= len(names) <= len(header.names):
        return pad_cells(names, len(header.names))
    if len(names) != len(filled):
        raise TableError(
            f"Option 'names' must have one name for each of {len(filled)} columns; "
            f"got {len(names)}."
        )
    names_by_index = dict(zip(filled, names, strict=True))
    return [names_by_index.get(index, "") for index in range(len(header.names))]
