"""`read_table`: from bytes to a grid, a layout, Arrow columns and a `Table`."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from numeric.errors import Remedy, TableError
from numeric.io.ambiguity import (
    NOT_TRANSPOSED,
    check_first_row,
    check_header,
    check_skipped_rows,
    find_alternatives,
    infer_transposition,
)
from numeric.io.assembly import assemble_parquet_table, assemble_table, describe_skipped_rows
from numeric.io.errors import MAX_BYTES, MissingFileError, check_limit, quote_text
from numeric.io.grid import Grid, convert_to_utf8, transpose_rows
from numeric.io.layout.data_rows import TableLayout, infer_layout
from numeric.io.layout.delimiters import DELIMITERS, create_text_grid
from numeric.io.options import LineSelection, ReadOptions, parse_options
from numeric.io.table import Table
from numeric.notes import SkippedLinesNote
lazy from numeric.io.workbook import Worksheet, read_worksheet

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
UNSUPPORTED_FORMATS = {
    "compressed": rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "a PDF": rb"%PDF-",
    "JSON": rb'\s*\[?\s*\{\s*"',
    "HTML or XML": rb"(?i)\s*<(?:\?xml|!doctype|html|table)\b",
}
# Up to this size, a file is read again with each remedy before the remedy is shown.
MAX_VERIFIED_BYTES = 1 << 20


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    sep: str | None = None,
    decimal: str | None = None,
    header: int | str | None = None,
    sheet: str | None = None,
    transpose: bool | None = None,
    lines: LineSelection | None = None,
    columns: LineSelection | None = None,
    names: str | Sequence[str] | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    strip: str | Sequence[str] | None = None,
    ragged: Literal["pad"] | None = None,
    non_numeric: Literal["missing"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    time_format: Literal["h:mm", "m:ss"] | None = None,
    midnight: Literal["next-day", "restart"] | None = None,
    similar_labels: Literal["merge", "keep"] | None = None,
    hidden: Literal["include", "skip"] | None = None,
) -> Table:
    """Read delimited or aligned text, a workbook or Parquet. The path "-" is standard input.

    The layout is inferred, and the table's `notes` describe it. An ambiguous file raises
    `TableError`, whose `remedies` hold the keywords that select each reading. `header` is a line
    number from 1, or "none". `lines` selects the data lines, as "5:40" or (5, 40), inclusive.
    `names` replaces the column names. `missing` adds spellings of a missing value, and `strip`
    removes flags from the data lines. The encoding is never inferred.
    """
    keywords = {name: value for name, value in locals().items() if name != "path"}
    options = parse_options(keywords)
    data, source = _read_bytes(path)
    try:
        return _parse_table(data, source, options)
    except TableError as error:
        if len(data) <= MAX_VERIFIED_BYTES:
            error.remedies = tuple(_verify_remedies(data, keywords, error.remedies))
        raise


def _verify_remedies(
    data: bytes, keywords: Mapping[str, object], remedies: Sequence[Remedy], depth: int = 2
) -> list[Remedy]:
    """Drop the remedies that fail, and combine the others with those of any further refusal."""
    verified = []
    for remedy in remedies:
        combined = {**keywords, **remedy.options}
        try:
            _parse_table(data, "", parse_options(combined))
            verified.append(remedy)
        except TableError as error:
            further = [r for r in error.remedies if "encoding" not in r.options]
            if len(remedies) > 8 and further:
                verified.append(remedy)
            elif depth:
                verified += [
                    Remedy({**remedy.options, **r.options}, f"{remedy.meaning}; {r.meaning}")
                    for r in _verify_remedies(data, combined, further, depth - 1)
                ]
    return verified


def _read_bytes(path: str | os.PathLike[str]) -> tuple[bytes, str]:
    """Return the content, and the file's name for messages."""
    if path == "-":
        data, source = sys.stdin.buffer.read(MAX_BYTES + 1), "standard input"
    else:
        file = Path(os.fsdecode(path)).expanduser()
        if file.is_dir():
            raise MissingFileError(f"{str(file)!r} is a directory, not a file.")
        if not file.exists():
            raise MissingFileError(f"There is no file {str(file)!r}.")
        size = file.stat().st_size
        check_limit(size, MAX_BYTES, "bytes")
        with file.open("rb") as stream:
            data = stream.read(size or MAX_BYTES + 1)  # A pipe has no size.
        source = os.fsencode(file.name).decode(errors="replace")
    check_limit(len(data), MAX_BYTES, "bytes")
    return data, source


def _parse_table(data: bytes, source: str, options: ReadOptions) -> Table:
    for name, pattern in UNSUPPORTED_FORMATS.items():
        if re.match(pattern, data[:200]):
            raise TableError(
                f"{source} is {name}. The supported formats are text, .xlsx and Parquet."
            )
    is_workbook = data.startswith(WORKBOOK_SIGNATURES)
    if options.sheet is not None and not is_workbook:
        raise TableError(f"Option 'sheet' requires a workbook, and {source} is not one.")
    if data.startswith(b"PAR1") and b"\0" in data:
        return assemble_parquet_table(data, source, options)
    if is_workbook:
        sheet = read_worksheet(data, options)
        options = replace(options, decimal=sheet.decimal_mark)
        layout = _infer_file_layout(sheet.grid, options)
        layout, notes = _exclude_hidden_rows(layout, sheet, options)
        description = f"sheet {quote_text(sheet.name)}"
    else:
        grid = create_text_grid(convert_to_utf8(data, options.encoding), options)
        layout = _infer_file_layout(grid, options)
        description = f"separated by {DELIMITERS.get(grid.delimiter, repr(grid.delimiter))}"
        notes = [
            f"A quoted cell continues from line {n}." for n in grid.lines.multiline_numbers[:3]
        ]
    is_inferred = options.transpose is None and options.header is None and not options.names
    alternatives = find_alternatives(layout, options)
    if options.transpose or (is_inferred and infer_transposition(layout)):
        alternatives = [(NOT_TRANSPOSED, layout.header.names)]
        notes += describe_skipped_rows(layout, options)
        layout, options = _transpose_layout(layout, options)
        description += ", one variable a row"
    elif options.columns:
        raise TableError("Option 'columns' requires a transposed table.")
    return assemble_table(layout, options, source, description, notes, alternatives)


def _infer_file_layout(grid: Grid, options: ReadOptions) -> TableLayout:
    if options.transpose:
        # `names` applies to the transposed table.
        options = replace(options, names=None)
    layout = infer_layout(grid, options)
    check_first_row(layout)
    if options.names is None and options.header != "none" and not options.transpose:
        check_header(layout)
    if options.lines is None:
        check_skipped_rows(layout)
    return layout


def _transpose_layout(layout: TableLayout, options: ReadOptions) -> tuple[TableLayout, ReadOptions]:
    """The first file column is the header if it holds labels."""
    grid = transpose_rows(layout.grid, [*layout.header.rows, *layout.rows.tolist()], options)
    is_labelled = next((kind for kind in layout.schema.types if kind != "missing"), "") == "text"
    has_header = is_labelled and len(grid) > 1
    header: int | Literal["none"] = int(grid.locations.numbers[0]) if has_header else "none"
    options = replace(options, lines=options.columns, header=header)
    return infer_layout(grid, options), options


def _exclude_hidden_rows(
    layout: TableLayout, sheet: Worksheet, options: ReadOptions
) -> tuple[TableLayout, list[str]]:
    """Apply the option `hidden`, and return notes on it. Rows that `lines` selects are data."""
    locations = layout.grid.locations
    is_hidden = np.isin(locations.numbers[layout.rows], sheet.hidden_rows)
    if options.hidden == "include" or (options.lines and not options.hidden):
        is_hidden[:] = False
    parts = [locations.format_rows(layout.rows[is_hidden])] if is_hidden.any() else []
    if sheet.hidden_columns and options.hidden != "include":
        columns = replace(locations, unit="file column", numbers=np.array(sheet.hidden_columns))
        parts.append(columns.format_rows(range(len(sheet.hidden_columns))))
    if not parts:
        return layout, []
    if not options.hidden or is_hidden.all():
        remedies = [Remedy({"hidden": "include"}, "they are data")]
        remedies += [Remedy({"hidden": "skip"}, "they are not data")] * (not is_hidden.all())
        reason = f"Sheet {quote_text(sheet.name)} has hidden cells: {'; '.join(parts)}."
        raise TableError(reason, remedies=remedies)
    note = SkippedLinesNote(f"Skipped hidden cells: {'; '.join(parts)}.")
    return replace(layout, rows=layout.rows[~is_hidden]), [note]
