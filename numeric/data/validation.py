"""Checks of row counts, pandas indexes and non-finite values."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numeric.errors import InputError

MAX_LISTED_NAMES = 12

type RowFormatter = Callable[[int], str]
"""Maps a row index to its location in the caller's data, such as "line 8"."""


def format_row_index(row: int) -> str:
    return format_row_indices([row])


def format_row_indices(rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {join_names(list(map(str, rows)))} (counting from 0)"


def join_names(names: Sequence[str]) -> str:
    omitted = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted:,} more" if omitted > 0 else "")


def require_same_length(lengths: Mapping[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        (first, expected), *others = lengths.items()
        label, length = next(other for other in others if other[1] != expected)
        raise InputError(
            f"{first} has {expected} row{'s' * (expected != 1)} but {label} has {length}. "
            "They need the same length, with one row for each observation."
        )


def require_same_index(inputs: Mapping[str, object]) -> None:
    """Reject pandas objects whose rows pair differently by label and by position."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    types = (pandas.Series, pandas.DataFrame)
    indexes = [(label, item.index) for label, item in inputs.items() if isinstance(item, types)]
    for label, index in indexes[1:]:
        first, reference = indexes[0]
        if len(index) == len(reference) and not index.equals(reference):
            raise InputError(
                f"The indexes of {first} and {label} disagree. To pair the rows by label, pass "
                f"{label}.reindex({first}.index); to pair them by position, {label}.to_numpy()."
            )


def find_nonfinite_row(column: NDArray[Any]) -> int | None:
    # A dot product needs no temporary array, and is finite unless an entry or a square is not.
    if column.dtype == float and math.isfinite(np.vdot(column, column)):
        return None
    is_finite = np.isfinite(column)
    return None if is_finite.all() else int(is_finite.argmin())


def require_finite(column: NDArray[Any], name: str, format_row: RowFormatter) -> None:
    row = find_nonfinite_row(column)
    if row is None:
        return
    if np.isnan(column[row]):
        raise InputError(
            f"{name} is missing (NaN) in {format_row(row)}. Provide the value, or pass "
            "missing='drop' to exclude such rows."
        )
    raise InputError(f"{name} is infinite in {format_row(row)}. Correct or remove the row.")


def quote_column_name(name: str) -> str:
    """Return the name as a model spells it."""
    return name if name.isidentifier() else f"`{name}`"
