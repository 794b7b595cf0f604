"""Split rows into a training set and a test set."""

import math
import numbers
from collections.abc import Mapping, Set, Sized
from typing import Any

import numpy as np

from numeric.data.arrays import RowIndices
from numeric.data.validation import require_same_index, require_same_length
from numeric.errors import InputError


def split(*arrays: Any, test_size: float = 0.25, seed: int | None = None) -> list[Any]:
    """The training rows and the test rows of each array in turn, each of its input's type.

    These are the rows of scikit-learn's `train_test_split` with `random_state=seed`.
    `test_size` is a fraction of the rows, or a number of them.
    """
    if not arrays:
        raise InputError("There is nothing to split. Pass one or more arrays.")
    labelled = {f"array {index + 1}": array for index, array in enumerate(arrays)}
    require_same_index(labelled)
    lengths = {label: _count_rows(array, label) for label, array in labelled.items()}
    require_same_length(lengths)
    row_count = lengths["array 1"]
    test_count = _count_test_rows(test_size, row_count)
    if seed is not None and not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**32):
        raise InputError(f"seed is {seed!r}. Pass an integer from 0 to 2**32 - 1.")
    order = np.random.RandomState(seed).permutation(row_count)
    subsets = order[test_count:], order[:test_count]
    return [_take_rows(array, rows) for array in arrays for rows in subsets]


def _count_test_rows(test_size: object, row_count: int) -> int:
    if isinstance(test_size, numbers.Integral):
        count = int(test_size)
    elif isinstance(test_size, numbers.Real) and 0 < float(test_size) < 1:
        count = math.ceil(float(test_size) * row_count)
    else:
        raise InputError(
            f"test_size is {test_size!r}. Pass a fraction between 0 and 1, or a number of rows."
        )
    if not 0 < count < row_count:
        raise InputError(
            f"A test size of {test_size} holds out {count} of {row_count} rows, which leaves one "
            "side empty. Change it, or add rows."
        )
    return count


def _count_rows(array: Any, label: str) -> int:
    if hasattr(type(array), "n_rows"):
        return int(array.n_rows)
    if isinstance(array, Mapping):
        require_same_index(array)
        lengths = {f"'{name}'": _count_rows(column, f"'{name}'") for name, column in array.items()}
        require_same_length(lengths)
        return next(iter(lengths.values()), 0)
    if getattr(array, "shape", ()):
        return int(array.shape[0])
    if not isinstance(array, Sized) or isinstance(array, str | Set | np.ndarray):
        raise InputError(f"{label} has no rows to split. Pass a list, array or table.")
    return len(array)


def _take_rows(array: Any, rows: RowIndices) -> Any:
    if isinstance(array, np.ndarray):
        return array[rows]
    if hasattr(array, "take"):  # pandas, pyarrow, and the table from read_table
        return array.take(rows)
    if isinstance(array, Mapping):
        return {name: _take_rows(column, rows) for name, column in array.items()}
    return array[rows] if hasattr(array, "shape") else [array[row] for row in rows.tolist()]
