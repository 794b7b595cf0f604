"""Reading of a Parquet file's columns."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from numeric.data.arrays import MAX_EXACT_INTEGER
from numeric.errors import TableError
from numeric.io.errors import MAX_CELLS, MAX_COLUMNS, MAX_LINES, check_limit


def read_parquet(data: bytes) -> list[tuple[str, pa.ChunkedArray | None]]:
    """Return the columns as floats, times, text or categories, and None for other types."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        row_count, column_count = file.metadata.num_rows, file.metadata.num_columns
        check_limit(row_count, MAX_LINES, "rows")
        check_limit(column_count, MAX_COLUMNS, "columns")
        check_limit(row_count * column_count, MAX_CELLS, "cells")
        table = file.read()
        table.validate(full=True)
        columns = list(zip(table.column_names, map(_cast_column, table.columns), strict=True))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TableError(f"The Parquet file is damaged ({error}).") from None
    # pandas stores its index as a column.
    return [(name, column) for name, column in columns if not name.startswith("__index_level_")]


def _cast_column(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    dtype, types = column.type, pa.types
    if types.is_floating(dtype) or types.is_temporal(dtype):
        return column
    if types.is_dictionary(dtype) and dtype.value_type in (pa.string(), pa.large_string()):
        return column
    if types.is_integer(dtype):
        extremes = pc.min_max(column).as_py().values()
        if all(abs(value or 0) < MAX_EXACT_INTEGER for value in extremes):
            return column.cast(pa.float64())
    if types.is_nested(dtype):
        return None
    try:
        # Decimals and long integers are converted through text, which loses no digit.
        return column.cast(pa.string())
    except pa.ArrowException:
        return None
