"""Assembly of a `Table` from a layout or from Parquet, with notes on what was skipped."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from numeric.errors import Remedy, TableError
from numeric.io.ambiguity import check_repeated_headers, create_summary_error
from numeric.io.arrow import create_bool_array
from numeric.io.body import parse_body
from numeric.io.cell_parsers import ColumnContext
from numeric.io.cells import (
    Heading,
    are_plain_numbers,
    detect_decimal_mark,
    may_be_grouped,
    normalize_text,
    parse_headings,
)
from numeric.io.columns import convert_column, make_names_unique
from numeric.io.errors import quote_text
from numeric.io.grid import pad_cells
from numeric.io.layout.data_rows import TableLayout
from numeric.io.layout.summary_rows import classify_summary_rows
from numeric.io.options import ReadOptions
from numeric.io.table import RowIndices, SourceLocations, Table, TableColumn
from numeric.notes import SkippedLinesNote
lazy from numeric.io.parquet import read_parquet

type ConvertedColumn = tuple[Heading, TableColumn, str]  # with its number format

# Above this size of text, Arrow's pool returns its freed pages, to lower the peak memory.
MIN_RELEASED_BYTES = 1 << 25
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|日期")
_COMPACT_DATE = re.compile(r"(1[89]|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\.0")


def assemble_table(
    layout: TableLayout,
    options: ReadOptions,
    source: str,
    description: str,
    notes: list[str],
    alternatives: Sequence[tuple[Remedy, Sequence[str]]],
) -> Table:
    grid, header = layout.grid, layout.header
    columns, texts, mark = _convert_body(layout, options)
    notes = [*notes, *describe_skipped_rows(layout, options)]
    if options.lines is None:
        numbers = [values for _, c, _ in columns if (values := _get_floats(c)) is not None]
        summary_rows, ambiguous_rows = classify_summary_rows(layout, numbers, texts)
        if ambiguous_rows:
            raise create_summary_error(layout, summary_rows, ambiguous_rows, options)
        if summary_rows:
            listed = grid.locations.format_rows(layout.rows[summary_rows])
            notes.append(SkippedLinesNote(f"Left out {listed}: a summary of other rows."))
            layout = replace(layout, rows=np.delete(layout.rows, summary_rows))
            del numbers, columns, texts
            columns, _, mark = _convert_body(layout, options)
    findings = [description, "decimal commas"] if mark == "," else [description]
    if not any(header.names):
        findings.append("no header, so the columns are column1, column2, …")
    elif header.rows not in ((), (0,)):
        roles = list(zip(["names", "units"], header.rows, strict=False))[bool(options.names) :]
        findings += [f"{role} on {grid.locations.format_row(row)}" for role, row in roles]
    notes.insert(0, f"Read {source}: {', '.join(findings)}.")
    named = _collect_named_columns(columns, notes)
    locations = grid.locations.take(layout.rows)
    return Table(named, source=source, notes=notes, locations=locations, alternatives=alternatives)


def assemble_parquet_table(data: bytes, source: str, options: ReadOptions) -> Table:
    for name in ("header", "transpose", "columns", "strip"):
        if getattr(options, name):
            raise TableError(f"Option {name!r} does not apply to Parquet.")
    fields = read_parquet(data)
    arrays = [array for _, array in fields if array is not None]
    names = options.names or [name for name, array in fields if array is not None]
    if len(names) != len(arrays):
        raise TableError(f"Option 'names' must have {len(arrays)} names; got {len(names)}.")
    locations = SourceLocations("row", np.arange(1, len(arrays[0]) + 1 if arrays else 1))
    rows = np.arange(len(locations.numbers))
    if options.lines:
        mask = np.isin(rows, rows := locations.find_rows(options.lines))
        arrays = [array.filter(create_bool_array(mask)) for array in arrays]
    if not len(rows):
        raise TableError("The file has no rows of data.")
    notes = [f"Read {len(rows):,} rows from {source} (Parquet)."]
    notes += [
        SkippedLinesNote(f"Skipped {quote_text(name)}: it holds neither numbers, dates nor text.")
        for name, array in fields
        if array is None
    ]
    del fields
    context = ColumnContext("", locations, rows, options, detected_mark=".")
    columns = [
        (heading, *convert_column(arrays.pop(0), replace(context, name=heading.name)))
        for heading in parse_headings(names)
    ]
    named = _collect_named_columns(columns, notes)
    return Table(named, source=source, notes=notes, locations=locations.take(rows))


def _convert_body(
    layout: TableLayout, options: ReadOptions
) -> tuple[list[ConvertedColumn], list[pa.ChunkedArray], str]:
    """Return the columns, the cells of those that may hold labels, and the decimal mark."""
    grid = layout.grid
    sample = [pad_cells(cells, layout.width) for cells in grid.sample_rows(layout.rows)]
    detected = detect_decimal_mark(
        cells[i] for cells in sample for i in layout.schema.value_columns
    )
    mark = options.decimal or detected or "."
    sampled_columns = list(zip(*sample, strict=True))
    # 1.1 may be a sample number, so it does not show that 12.345 beside 987 is a fraction.
    is_checked = detected and grid.delimiter != ","
    marks = [None if is_checked and may_be_grouped(c, mark) else detected for c in sampled_columns]
    floats = {
        index
        for index, cells in enumerate(sampled_columns)
        if are_plain_numbers(cells, mark)
        and (options.decimal or marks[index] or grid.delimiter == "," or mark not in "".join(cells))
    }
    body, arrays = parse_body(layout, floats, mark, options)
    if options.lines is None:
        check_repeated_headers(layout, arrays)
    context = ColumnContext("", grid.locations, layout.rows, options, grid.delimiter)
    headings = parse_headings(pad_cells(layout.header.names, body.width), layout.header.units)
    columns, texts = [], []
    marks += [detected] * (body.width - layout.width)
    for index, heading in enumerate(headings):
        array = arrays.pop(0)  # so that a large table is not held twice
        load_text = partial(body.parse_text_column, index)
        column, number_format = convert_column(
            array, replace(context, name=heading.name, detected_mark=marks[index]), load_text
        )
        if array.type == pa.string() and _may_hold_labels(array, column):
            texts.append(array)
        columns.append((heading, column, number_format))
        if len(body.data) > MIN_RELEASED_BYTES and index in (0, body.width - 1):
            del array
            pa.default_memory_pool().release_unused()
    return columns, texts, mark


def _collect_named_columns(
    columns: list[ConvertedColumn], notes: list[str]
) -> dict[str, TableColumn]:
    """Drop the unnamed columns that are empty or count the rows, and append notes on the rest."""
    has_header = any(heading.text for heading, _, _ in columns)
    named = []
    for index, (heading, column, number_format) in enumerate(columns):
        values = _get_floats(column)
        if values is not None and not heading.text:
            if np.isnan(values).all():
                continue
            if has_header and index == 0 and values[0] in (0, 1) and (np.diff(values) == 1).all():
                notes.append(SkippedLinesNote("Skipped the first column, an unnamed row index."))
                continue
        if number_format:
            notes.append(f"Read {quote_text(heading.name)} with {number_format}.")
        if values is not None and _are_date_numbers(heading.name, values[:50].tolist()):
            notes.append(f"Read {quote_text(heading.name)} as numbers, not as dates.")
        # Times are in seconds, whatever unit the header states.
        is_duration = number_format and column.unit == "s"
        unit = column.unit if is_duration else heading.unit or column.unit
        named.append((heading.name, replace(column, unit=unit, heading=heading.text)))
    return make_names_unique(named)


def _may_hold_labels(cells: pa.ChunkedArray, column: TableColumn) -> bool:
    if column.kind == "date":  # The extremes show cheaply whether every cell starts with a digit.
        return not all(cell[:1].isdigit() for cell in pc.min_max(cells).as_py().values())
    return _get_floats(column) is None


def _get_floats(column: TableColumn) -> NDArray[np.float64] | None:
    if column.kind == "number":
        with suppress(TableError):
            return np.ma.filled(column.values.array.astype(np.float64, copy=False), np.nan)
    return None


def _are_date_numbers(name: str, values: list[float]) -> bool:
    """Return whether the values are like 20240131, or are a spreadsheet's serial day numbers."""
    if _DATE_NAME.search(name) and all(20_000 < value < 70_000 for value in values):
        return True
    return all(_COMPACT_DATE.fullmatch(repr(value)) for value in values)


def describe_skipped_rows(layout: TableLayout, options: ReadOptions) -> list[str]:
    grid, rows = layout.grid, layout.rows
    groups: dict[str, RowIndices] = {
        "above the data": [row for row in range(rows[0]) if row not in layout.header.rows],
        "among the data": np.setdiff1d(np.arange(rows[0], rows[-1]), rows, assume_unique=True)
        if rows[-1] - rows[0] >= len(rows) and options.hidden != "skip"
        else [],
        "below the data": range(rows[-1] + 1, len(grid)),
    }
    notes: list[str] = []
    for position, skipped in groups.items():
        if len(skipped):
            text = quote_text(normalize_text(grid.get_text(skipped[0])[:200]).strip(",;"), 30)
            locations = grid.locations.format_rows(skipped)
            if len(skipped) > 3 and skipped[-1] - skipped[0] < len(skipped):
                first, last = grid.locations.numbers[[skipped[0], skipped[-1]]]
                locations = f"{grid.locations.unit}s {first} to {last}"
            more = " …" * (len(skipped) > 1)
            notes.append(SkippedLinesNote(f"Skipped {locations} {position} ({text}{more})."))
    return notes
