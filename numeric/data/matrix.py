"""Data frames, mappings of columns and plain arrays as matrices with named columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import Array, NumericArray, flatten_column, read_numeric_array
from numeric.data.containers import Mask, get_columns
from numeric.data.validation import require_same_index, require_same_length
from numeric.errors import InputError


@dataclass(frozen=True)
class Matrix:
    """Numeric columns, which stay uncopied and in their own dtypes until rows are requested."""

    parts: tuple[NDArray[Any], ...]  # 2-D arrays whose horizontal concatenation is the matrix
    names: tuple[str, ...]
    row_count: int
    is_named: bool = False  # whether the names are the caller's own
    part_remainders: tuple[Array | None, ...] = ()  # see `NumericArray`; empty if all are None
    part_epsilons: tuple[float, ...] = ()

    @classmethod
    def from_arrays(
        cls, arrays: Sequence[NumericArray], names: Sequence[str], row_count: int, is_named: bool
    ) -> Matrix:
        """Each of `arrays` is one column or a 2-D block of columns."""
        parts = tuple([_expand_to_2d(array.values) for array in arrays])
        remainders: tuple[Array | None, ...] = ()
        if any(array.remainders is not None for array in arrays):
            remainders = tuple(r if r is None else _expand_to_2d(r) for _, r, _ in arrays)
        epsilons = tuple([array.epsilon for array in arrays])
        return cls(parts, tuple(names), row_count, is_named, remainders, epsilons)

    def get_column(self, index: int, rows: slice = slice(None)) -> Array:
        for part in self.parts:
            if index < part.shape[1]:
                break
            index -= part.shape[1]
        return part[rows, index].astype(float, copy=False)

    def get_block(self, rows: slice | NDArray[Any] = slice(None)) -> Array:
        """The given rows as float64. This may be a view of the caller's array."""
        if len(self.parts) == 1:
            return np.asarray(self.parts[0][rows], dtype=float)
        if not self.parts:
            return np.asarray(np.empty((self.row_count, 0))[rows])
        return np.concatenate([part[rows].T for part in self.parts], dtype=float).T

    def get_remainders(self, rows: slice) -> Array | None:
        """The rounding errors of `get_block`, for integers beyond 2⁵³."""
        if not self.part_remainders:
            return None
        pairs = zip(self.parts, self.part_remainders, strict=True)
        return np.hstack([np.zeros(p[rows].shape) if r is None else r[rows] for p, r in pairs])

    def get_epsilons(self) -> Array:
        """The relative spacing of the numbers in each column, as they were given."""
        return np.repeat(np.array(self.part_epsilons), [part.shape[1] for part in self.parts])

    def filter_rows(self, keep: Mask) -> Matrix:
        parts = tuple(part[keep] for part in self.parts)
        remainders = tuple(part if part is None else part[keep] for part in self.part_remainders)
        return replace(self, parts=parts, row_count=int(keep.sum()), part_remainders=remainders)

    def require_float64_precision(self) -> None:
        """For solvers that call `get_block` without `get_remainders`."""
        if self.row_count and (remainders := self.get_remainders(slice(None))) is not None:
            for index, name in enumerate(self.names):
                column = NumericArray(self.get_column(index), remainders[:, index])
                column.require_float64_precision(name)


def get_series_name(values: object, default: str) -> str:
    """The name of a series or of a table's only column."""
    if type(values) is np.ndarray:
        return default
    columns = get_columns(values)
    if columns is not None and len(columns) == 1:
        return next(iter(columns))
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def convert_to_matrix(values: object, label: str = "X") -> Matrix:
    """A table or array as a matrix. Unnamed columns are x1, x2, ..., or x if 1-D."""
    if isinstance(values, Matrix):
        return values
    columns = get_columns(values)
    if columns is not None:
        if not columns:
            raise InputError(f"{label} has no columns. Pass at least one.")
        return _select_columns(columns, list(columns))
    array = read_numeric_array(values, label)
    shape = array.values.shape
    if len(shape) < 2:
        name = get_series_name(values, "")
        return Matrix.from_arrays([array], [name or "x"], array.values.size, bool(name))
    if len(shape) > 2:
        raise InputError(f"{label} has shape {shape}. Reshape it to one row an observation.")
    names = [f"x{index + 1}" for index in range(shape[1])]
    return Matrix.from_arrays([array] if names else [], names, shape[0], False)


def read_new_points(new: Any, names: Sequence[str], *, by_name: bool = True) -> Matrix:
    """The columns `names` at new points: by name from a table, and otherwise by position.

    `by_name` is False for a fit to unnamed columns, which takes a table's columns in their order
    unless the table has exactly these names.
    """
    columns = get_point_columns(new, names)
    if columns is not None and (by_name or all(name in columns for name in names)):
        for name in names:
            if name not in columns:
                raise InputError(
                    f"The new points have no column '{name}', only {', '.join(columns)}. "
                    "Add it, or pass an array with the columns in the order of the fit."
                )
        return _select_columns(columns, names)
    points = convert_to_matrix(new if columns is None else columns, "new")
    if len(points.names) == 1 < len(names) == points.row_count and np.ndim(new) == 1:
        row = np.reshape(new, (1, -1)) if points.part_remainders else points.parts[0].T
        return convert_to_matrix(row)
    if len(points.names) != len(names):
        raise InputError(
            f"The fit has {len(names)} predictor{'s' * (len(names) != 1)}, but the new points "
            f"have {len(points.names)}. Pass one row a point and one column a predictor."
        )
    return points


def get_point_columns(new: Any, names: Sequence[str]) -> Mapping[str, Any] | None:
    """The columns of a table, or the fields of one labelled row: a pandas series or named tuple."""
    if isinstance(new, tuple) and names and set(names) <= set(getattr(new, "_fields", ())):
        return {name: getattr(new, name) for name in names}
    if not hasattr(getattr(new, "index", None), "dtype") or new.ndim != 1:
        return get_columns(new)
    if len(names) <= 1:
        # The series is a column of points, unless a text label names the predictor.
        is_row = bool(names) and names[0] in new.index
    else:
        has_default_index = list(new.index) == list(range(len(new)))
        is_row = not has_default_index or set(names) <= set(map(str, new.index))
    return get_columns(dict(new.items())) if is_row else None


def read_column(values: object, label: str) -> NumericArray:
    """One column of numbers, from a 1-D or (n, 1) array, a scalar, or a table with one column."""
    columns = get_columns(values)
    if columns is not None and len(columns) == 1:
        (values,) = columns.values()
    return flatten_column(read_numeric_array(values, label), label)


def read_float_column(values: object, label: str) -> Array:
    """`read_column` as float64."""
    return read_column(values, label).values.astype(float, copy=False)


def _expand_to_2d[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _select_columns(columns: Mapping[str, object], names: Sequence[str]) -> Matrix:
    selected = {name: columns[name] for name in names}
    require_same_index(selected)
    arrays, lengths = [], {}
    for name, column in selected.items():
        label = f"Column '{name}'"
        arrays.append(flatten_column(read_numeric_array(column, label), label))
        lengths[f"'{name}'"] = len(arrays[-1].values)
    require_same_length(lengths)
    return Matrix.from_arrays(arrays, names, max(lengths.values(), default=0), True)
