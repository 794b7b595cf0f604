"""Parsing of the data rows into Arrow columns: floats where possible, and otherwise text."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from numeric.errors import Remedy, TableError
from numeric.io.ambiguity import create_second_table_error
from numeric.io.cell_parsers import find_flags
from numeric.io.cells import MISSING_VALUES
from numeric.io.errors import MAX_CELLS, MAX_COLUMNS, MAX_LINE_BYTES, check_limit, quote_text
from numeric.io.grid import pad_cells
from numeric.io.layout.data_rows import TableLayout
from numeric.io.options import ReadOptions

THREADED_BYTES = 1 << 20
MAX_EXCLUDED_ROWS = 2000


@dataclass(frozen=True)
class CsvBody:
    """Rectangular CSV. A table keeps it, to parse a column of floats again as labels."""

    data: pa.Buffer
    delimiter: str
    width: int
    has_multiline_cells: bool
    missing: tuple[str, ...]

    def parse_columns(
        self, indices: Collection[int], floats: Collection[int] = (), mark: str = "."
    ) -> list[pa.ChunkedArray]:
        types = {str(index): pa.float64() if index in floats else pa.string() for index in indices}
        table = pyarrow.csv.read_csv(
            pa.BufferReader(self.data),
            pyarrow.csv.ReadOptions(
                column_names=[str(index) for index in range(self.width)],
                use_threads=len(self.data) > THREADED_BYTES,
                block_size=MAX_LINE_BYTES + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=self.has_multiline_cells
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*MISSING_VALUES, *self.missing],
                decimal_point=mark,
            ),
        )
        return list(table.columns)

    def parse_text_column(self, index: int) -> pa.ChunkedArray:
        return self.parse_columns([index])[0]


def parse_body(
    layout: TableLayout, floats: Collection[int], mark: str, options: ReadOptions
) -> tuple[CsvBody, list[pa.ChunkedArray]]:
    """`floats` are the columns whose sample holds only plain numbers with this decimal mark."""
    grid, row_count = layout.grid, len(layout.rows)
    if (text := grid.format_csv(layout.rows)) is not None:
        data = pa.py_buffer(bytes(text) + b"\n" if row_count == 1 else text)
        body = CsvBody(
            data, grid.delimiter, layout.width, grid.has_multiline_cells, options.missing
        )
        if arrays := _parse_rectangle(body, row_count, floats, mark):
            return body, arrays
    body = _rewrite_rows(layout, options)
    if arrays := _parse_rectangle(body, row_count, floats, mark):
        return body, arrays
    raise TableError(f"The rows cannot be split into cells at {grid.delimiter!r}.")


def _parse_rectangle(
    body: CsvBody, row_count: int, floats: Collection[int], mark: str
) -> list[pa.ChunkedArray] | None:
    """Return None unless the body has `row_count` rows of its width."""
    check_limit(body.width, MAX_COLUMNS, "columns")
    check_limit(body.width * row_count, MAX_CELLS, "cells")
    # Only the parser can tell whether the cells outside the sample are numbers too.
    for float_columns in [floats, ()] if floats else [()]:
        try:
            arrays = body.parse_columns(range(body.width), float_columns, mark)
        except pa.ArrowInvalid:
            continue
        return arrays if len(arrays[0]) == row_count else None
    return None


def _rewrite_rows(layout: TableLayout, options: ReadOptions) -> CsvBody:
    """Split the rows one by one, and write them with equal widths."""
    grid, schema, width = layout.grid, layout.schema, layout.width
    if options.ragged:
        width = max(width, max(len(grid.get_cells(row)) for row in layout.rows.tolist()))
    check_limit(width * len(layout.rows), MAX_CELLS, "cells")
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    ragged_rows = []
    for row in layout.rows.tolist():
        cells = grid.get_cells(row)
        if len(cells) > width and cells[width].startswith("#"):
            cells = cells[:width]
        if len(cells) != width:
            # Programs omit trailing empty cells, but a number may be absent from any position.
            is_ragged = any(cells[width:]) or not schema.has_width(cells[: schema.width])
            if is_ragged and not options.ragged:
                ragged_rows.append(row)
            cells = pad_cells(cells, width)
        writer.writerow(cells)
    if ragged_rows:
        raise _create_ragged_row_error(layout, ragged_rows, options)
    data = pa.py_buffer(text.getvalue().encode(errors="replace"))
    return CsvBody(data, ",", width, True, options.missing)


def _create_ragged_row_error(
    layout: TableLayout, rows: list[int], options: ReadOptions
) -> TableError:
    grid, width = layout.grid, layout.width
    records = [grid.get_cells(row) for row in rows[:MAX_EXCLUDED_ROWS]]
    if layout.schema.value_columns and not any(map(layout.schema.is_data, records)):
        return create_second_table_error(layout, layout.rows, rows)
    remedies = [Remedy({"ragged": "pad"}, "the absent or extra cells are the last ones")]
    regular_rows = np.setdiff1d(layout.rows, rows)
    if len(regular_rows) and np.count_nonzero(np.diff(rows) > 1) < MAX_EXCLUDED_ROWS // 10:
        meaning = f"skip {grid.locations.format_rows(rows)}"
        remedies.append(grid.locations.create_selection_remedy(regular_rows, meaning))
    remarks = {" ".join(cells[width:]).strip() for cells in records}
    if len(remarks) < 9 and all(re.fullmatch(r"\D+", remark) for remark in remarks):
        # The numbers may have flags too, and one remedy has to remove both.
        sample = (grid.get_cells(row) for row in layout.rows[: 5 * MAX_EXCLUDED_ROWS].tolist())
        cells = {c[i] for c in sample for i in layout.schema.value_columns if i < len(c)}
        flags = [*options.strip, *find_flags(cells)]
        remedies = [
            Remedy({"strip": [*flags, *sorted(remarks)]}, "this text is a remark"),
            *(Remedy({**r.options, "strip": flags}, r.meaning) if flags else r for r in remedies),
        ]
    count = len(records[0])
    return TableError(
        f"{grid.locations.format_row(rows[0]).capitalize()} has {count} cell{'s' * (count != 1)} "
        f"where the table has {width} columns: {quote_text(grid.get_text(rows[0]))}.",
        remedies=remedies,
    )
