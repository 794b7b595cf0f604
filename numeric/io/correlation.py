"""Pearson's correlations between a table's numeric columns."""

from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from numeric.errors import InputError
from numeric.io.datasets import load_dataset
from numeric.typesetting import format_html_table, format_text_table

MAX_CORRELATED_COLUMNS = 2_000


@dataclass(frozen=True, repr=False, eq=False)
class Correlation:
    """A matrix with labels. `c["x", "y"]` is one entry, and `c["x"]` a row as a dict."""

    names: list[str]
    matrix: NDArray[np.float64]

    @overload
    def __getitem__(self, key: str) -> dict[str, float]: ...
    @overload
    def __getitem__(self, key: tuple[str, str]) -> float: ...
    def __getitem__(self, key: str | tuple[str, str]) -> dict[str, float] | float:
        if isinstance(key, tuple):
            return self[key[0]][key[1]]
        row = dict(zip(self.names, self.matrix, strict=True))[key]
        return dict(zip(self.names, row.tolist(), strict=True))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return format_text_table(self.format_cells())

    def _repr_html_(self) -> str:
        return format_html_table(self.format_cells())

    def format_cells(self) -> list[list[str]]:
        """Return the matrix as rows of text, below a row of names."""
        rows = zip(self.names, self.matrix.tolist(), strict=True)
        return [
            ["", *self.names],
            *([name, *("n/a" if np.isnan(r) else f"{r:.4f}" for r in row)] for name, row in rows),
        ]


def correlation(table: object) -> Correlation:
    """Return the correlation matrix of the numeric columns of a table, a data frame or a dict.

    Each pair uses the rows that have both values. A constant column gives NaN.
    """
    dataset = load_dataset(table)
    names = [name for name in dataset.names if dataset.get_kind(name) == "number"]
    if not 0 < len(names) <= MAX_CORRELATED_COLUMNS:
        raise InputError(
            f"A correlation matrix requires 1 to {MAX_CORRELATED_COLUMNS:,} numeric columns; "
            f"got {len(names):,}."
        )
    columns = [dataset.read_numbers(name).values for name in names]
    if len(lengths := set(map(len, columns))) > 1:
        raise InputError(f"The columns must have equal lengths; got {sorted(lengths)}.")
    data = np.array(columns, dtype=np.float64).T
    if np.isinf(data).any():
        row, column = np.argwhere(np.isinf(data))[0].tolist()
        raise InputError(f"Column {names[column]!r} is infinite on {dataset.format_row(row)}.")
    is_present = ~np.isnan(data)
    is_complete = np.asarray(is_present.all(axis=0))
    matrix = np.empty((len(names), len(names)))
    with np.errstate(invalid="ignore", divide="ignore"):
        complete = _standardize_columns(data[:, is_complete], is_present[:, is_complete])
        products = complete.T @ complete
        squares = np.diag(products)
        matrix[np.ix_(is_complete, is_complete)] = products / np.sqrt(np.outer(squares, squares))
        for index in np.flatnonzero(~is_complete):
            others = is_complete | (np.arange(len(names)) <= index)
            is_paired = is_present[:, others] & is_present[:, [index]]
            x, y = (_standardize_columns(data[:, key], is_paired) for key in ([index], others))
            norms = np.sqrt(np.vecdot(x, x, axis=0) * np.vecdot(y, y, axis=0))
            matrix[index, others] = matrix[others, index] = np.vecdot(x, y, axis=0) / norms
    return Correlation(names, np.clip(matrix, -1, 1))


def _standardize_columns(data: NDArray[np.float64], mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Centre and scale each column over the rows in `mask`, and set the other rows to 0."""
    centered = np.where(mask, data, -np.inf)
    # Subtracting a value of the column first makes a constant column exactly 0.
    centered = np.where(mask, centered - centered.max(axis=0, initial=-np.inf), 0)
    np.subtract(centered, centered.sum(axis=0) / mask.sum(axis=0), out=centered, where=mask)
    centered /= np.abs(centered).max(axis=0, initial=0)
    return centered
