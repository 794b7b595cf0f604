"""Serialisation of columns to records, and to CSV that is safe from formula injection."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.csv

from numeric.io.arrow import create_float_array, create_string_array
from numeric.io.cells import classify_cell

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def format_csv(columns: Mapping[str, np.ndarray]) -> str:
    """Write numbers at full precision, and missing values as empty cells."""
    arrays = [
        create_float_array(values)
        if values.dtype.kind == "f"
        else create_string_array(map(_escape_formula, values))
        for values in columns.values()
    ]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        pa.Table.from_arrays(arrays, names=list(map(_escape_formula, columns))), sink
    )
    return str(sink.getvalue(), "utf-8")


def convert_to_records(columns: Mapping[str, np.ndarray]) -> list[dict[str, float | str | None]]:
    """Return one dict a row, with None for a missing or infinite number."""
    cells = (np.ma.masked_invalid(v) if v.dtype.kind == "f" else v for v in columns.values())
    rows = zip(*(values.tolist() for values in cells), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _escape_formula(label: str | None) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    if label and label.startswith(FORMULA_PREFIXES) and classify_cell(label) == "text":
        return f"'{label}"
    return label or ""
