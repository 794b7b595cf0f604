"""The working basis of a fit, and the transform back to the user's coefficients.

Its columns are the constant, each predictor less an approximate mean, and Chebyshev polynomials for
any higher powers. They span the same space as the user's columns, but are better conditioned.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import Array
from numeric.data.matrix import Matrix
from numeric.data.observations import Observations
from numeric.linear.chebyshev import ChebyshevColumns
from numeric.linear.extended_precision import (
    DoubleDouble,
    ExtendedPrecision,
    add_exactly,
    add_extended,
)

SAMPLE_ROWS = 256


@dataclass(frozen=True)
class Basis:
    has_constant: bool
    shift: Array
    polynomials: dict[int, ChebyshevColumns] = field(default_factory=dict)  # by predictor index

    @cached_property
    def width(self) -> int:
        power_count = sum(polynomial.degree - 1 for polynomial in self.polynomials.values())
        return self.has_constant + len(self.shift) + power_count

    @cached_property
    def linear_slice(self) -> slice:
        """The columns of the first powers."""
        return slice(int(self.has_constant), self.has_constant + len(self.shift))

    def iter_polynomials(self) -> Iterator[tuple[int, ChebyshevColumns, slice]]:
        """Yield each polynomial with its predictor's index and the slice of its columns."""
        start = self.linear_slice.stop
        for j, polynomial in self.polynomials.items():
            yield j, polynomial, slice(start, start + polynomial.degree - 1)
            start += polynomial.degree - 1

    def fill_columns(self, X: Matrix, rows: slice, out: Array) -> None:
        """Write each column, at `rows`, into a row of `out`."""
        out[: self.has_constant] = 1
        start, linear = 0, out[self.linear_slice]
        for part in X.parts:
            stop = start + part.shape[1]
            np.subtract(part[rows].T, self.shift[start:stop, None], linear[start:stop], dtype=float)
            start = stop
        remainders = X.get_remainders(rows)
        if remainders is not None:
            linear += remainders.T
        for j, polynomial, columns in self.iter_polynomials():
            remainder = None if remainders is None else remainders[:, j]
            polynomial.fill_columns(X.get_column(j, rows), remainder, out[columns])

    def compute_extended(self, X: Matrix, rows: slice) -> DoubleDouble:
        """Return the columns in extended precision, with one row a point."""
        raw = DoubleDouble.from_floats(np.array(X.get_block(rows).T, order="C"))
        shifted, remainders = add_exactly(raw.high, -self.shift[:, None]), X.get_remainders(rows)
        if remainders is not None:
            raw.low[:] = remainders.T
            shifted = add_extended(shifted, DoubleDouble.from_floats(raw.low))
        shape = (self.width, raw.high.shape[1])
        high, low = np.ones(shape), np.zeros(shape)
        high[self.linear_slice], low[self.linear_slice] = shifted
        for j, polynomial, columns in self.iter_polynomials():
            x = DoubleDouble(raw.high[j], raw.low[j])
            high[columns], low[columns] = zip(*polynomial.compute_extended(x), strict=True)
        return DoubleDouble(high.T, low.T)

    @cached_property
    def transform(self) -> Array:
        """Maps coefficients in this basis to the user's coefficients, in the same order."""
        if self.polynomials:
            return self.rational_transform.astype(float)
        return self._build_shift_transform()

    @cached_property
    def extended_transform(self) -> DoubleDouble:
        if self.polynomials:
            return DoubleDouble.from_exact(self.rational_transform)
        return DoubleDouble.from_floats(self.transform)

    @cached_property
    def rational_transform(self) -> NDArray[Any]:
        linear = self._build_shift_transform()
        exact = np.zeros(linear.shape, dtype=object)
        exact[linear != 0] = [Fraction(entry) for entry in linear[linear != 0].tolist()]
        for j, polynomial, columns in self.iter_polynomials():
            for column, powers in enumerate(polynomial.expand_in_powers(), columns.start):
                exact[: self.has_constant, column] = powers[0]
                exact[self.has_constant + j, column] = powers[1]
                exact[columns.start : column + 1, column] = powers[2:]
        return exact

    def estimate_user_norms(self, norms: Array) -> Array:
        """Estimate the norms of the user's columns from the `norms` of the basis columns."""
        result = norms.copy()
        if self.has_constant:
            result[self.linear_slice] = np.hypot(norms[self.linear_slice], self.shift * norms[0])
        for j, polynomial, columns in self.iter_polynomials():
            growth = polynomial.max_abs_x ** np.arange(1, polynomial.degree)
            result[columns] = result[self.has_constant + j] * growth
        return result

    def _build_shift_transform(self) -> Array:
        transform = np.eye(self.width)
        transform[: self.has_constant, self.linear_slice] = -self.shift
        return transform


@dataclass(frozen=True)
class RidgeBasis:
    """Linear combinations of another basis's columns, chosen for a given penalty."""

    base: Basis
    combinations: DoubleDouble
    extended_transform: DoubleDouble

    @property
    def width(self) -> int:
        return int(self.combinations.high.shape[1])

    @property
    def has_constant(self) -> bool:
        return self.base.has_constant

    @property
    def transform(self) -> Array:
        return self.extended_transform.high

    def fill_columns(self, X: Matrix, rows: slice, out: Array) -> None:
        base_columns = np.empty((self.base.width, out.shape[1]))
        self.base.fill_columns(X, rows, base_columns)
        np.matmul(self.combinations.high.T, base_columns, out=out)

    def compute_extended(self, X: Matrix, rows: slice) -> DoubleDouble:
        precision = ExtendedPrecision(53, self.base.width)
        return precision.multiply_matrices(self.base.compute_extended(X, rows), self.combinations)


def estimate_means(data: Observations) -> tuple[Array, float]:
    """Estimate the means of X and y from a sample. A shift only has to be near the mean."""
    rows: Any = slice(None, None, len(data.y) // SAMPLE_ROWS | 1)
    if data.weights is None:
        y = data.y[rows]
        weights = np.full(len(y), 1 / len(y))
    else:
        rows = np.append(np.arange(0, len(data.y), rows.step), data.weights.argmax())
        y, weights = data.y[rows], data.weights[rows] / data.weights[rows].sum()
    X = data.X.get_block(rows)
    # Relative to one row, so that a constant column shifts to exactly zero.
    return X[-1] + weights @ (X - X[-1]), float(y[-1] + weights @ (y - y[-1]))
