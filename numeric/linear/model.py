"""A solved linear fit: the user's coefficients, and its values at any points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from numeric.data.arrays import Array
from numeric.data.matrix import Matrix
from numeric.linear.blocks import CACHED_ENTRIES, iter_column_blocks
from numeric.linear.extended_precision import (
    EXTENDED_EPSILON,
    DoubleDouble,
    add_exactly,
    add_extended,
)
from numeric.linear.objective import LinearObjective, LinearSolution


@dataclass(frozen=True)
class LinearModel:
    """Evaluates in the working basis, because the user's coefficients may cancel."""

    objective: LinearObjective
    solution: LinearSolution

    def compute_params(self) -> Array:
        basis, solution = self.objective.basis, self.solution
        if solution.extended is None:
            params: Array = basis.transform @ solution.coefficients
            params[0] += self.objective.y_shift
            return params
        params, low = solution.extended.evaluate_rows(basis.extended_transform)
        params[0] = (params[0] + self.objective.y_shift) + low[0]
        if not solution.rss:  # in an exact fit, a zero coefficient must not print as 1e-33
            largest = np.abs(solution.coefficients * solution.norms).max()
            rounding = np.abs(basis.transform) @ (EXTENDED_EPSILON * largest / solution.norms)
            params[np.abs(params) < rounding] = 0
        return params

    def compute_covariance_factor(self) -> Array:
        basis, extended = self.objective.basis, self.solution.extended
        if extended is not None and self.solution.requires_extended_precision:
            return extended.whiten_rows(basis.extended_transform)
        return np.asarray(basis.transform @ self.solution.covariance_factor)

    def predict(self, X: Matrix) -> Array:
        extended, y_shift = self.solution.extended, self.objective.y_shift
        if extended is None or not self.solution.requires_extended_precision:
            return self._multiply_columns(X, self.solution.coefficients) + y_shift
        offset = DoubleDouble.from_floats(y_shift)
        return self._map_extended_blocks(
            X, lambda columns, _: add_extended(extended.evaluate_rows(columns), offset).high
        )

    def compute_residuals(self, X: Matrix, y: Array) -> Array:
        extended, y_shift = self.solution.extended, self.objective.y_shift
        if extended is None:
            return (y - y_shift) - self._multiply_columns(X, self.solution.coefficients)
        if not self.solution.rss:
            return np.zeros(len(y))

        def compute_block(columns: DoubleDouble, rows: slice) -> Array:
            offset = add_exactly(y_shift, -y[rows])
            return -add_extended(extended.evaluate_rows(columns), offset).high

        return self._map_extended_blocks(X, compute_block)

    def whiten_rows(self, X: Matrix) -> Array:
        extended = self.solution.extended
        if extended is None or not self.solution.requires_extended_precision:
            return self._multiply_columns(X, self.solution.covariance_factor)
        return self._map_extended_blocks(X, lambda columns, _: extended.whiten_rows(columns))

    def _multiply_columns(self, X: Matrix, factor: Array) -> Array:
        result = np.empty((X.row_count, *factor.shape[1:]))
        with np.errstate(all="ignore"):  # a non-finite point affects only its own row
            for rows, block in iter_column_blocks(self.objective.basis, X):
                np.matmul(block.T, factor, out=result[rows])
        return result

    def _map_extended_blocks(
        self, X: Matrix, compute: Callable[[DoubleDouble, slice], Array]
    ) -> Array:
        basis = self.objective.basis
        step = max(CACHED_ENTRIES // 4 // basis.width, 256)
        blocks = [slice(start, start + step) for start in range(0, max(X.row_count, 1), step)]
        with np.errstate(all="ignore"):
            return np.concatenate([compute(basis.compute_extended(X, r), r) for r in blocks])
