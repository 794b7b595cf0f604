"""The interface between a sum of squares and the solvers, and the factorisations behind it."""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg.lapack import dgeqrfp, dpotrf, dtrtri, dtrtrs

from numeric.data.arrays import EPSILON, Array
from numeric.errors import FitError
from numeric.optimize.constraints import Bounds, Constraints, Indices

MAX_QR_ENTRIES = 4096
"""Up to this many entries, QR is as fast as forming and checking a Gram matrix."""


class Linearization:
    """The upper triangular factor of [J r], the Jacobian and the residuals at `params`.

    `triangle` is the R of J = QR. `offset` is Qᵀr: the part of the residual that a Gauss-Newton
    step would remove, which is zero at a minimum. `rss` is infinite if any entry is not finite.
    """

    __slots__ = ("_column_norms", "factor", "offset", "offset_norm", "params", "rss", "triangle")

    def __init__(self, params: Array, factor: Array) -> None:
        self.params, self.factor = params, factor
        self.triangle, self.offset = factor[:-1, :-1], factor[:-1, -1]
        self._column_norms: Array | None = None
        # For so few entries, Python floats are faster than NumPy's reductions.
        entries = factor.ravel("F").tolist()
        self.offset_norm = math.hypot(*entries[-len(factor) : -1])
        norm = math.hypot(self.offset_norm, entries[-1])
        self.rss = norm * norm if math.isfinite(sum(entries)) else math.inf

    @property
    def column_norms(self) -> Array:
        if self._column_norms is None:
            self._column_norms = np.asarray(np.hypot.reduce(self.factor))[:-1]
        return self._column_norms

    def select_parameters(self, indices: Indices | None) -> Linearization:
        """The linearisation in these parameters only. None selects all."""
        if indices is None:
            return self
        return Linearization(self.params[indices], factor_qr(self.factor.T[np.append(indices, -1)]))

    def compute_gradient(self) -> Array:
        """The gradient of rss / 2."""
        return np.asarray(self.offset.dot(self.triangle))

    def find_inactive(self, bounds: Bounds | None) -> Indices | None:
        """The parameters with no binding bound, or None if that is all of them."""
        if bounds is None:
            return None
        binding = bounds.is_binding(self.params, self.compute_gradient())
        return np.flatnonzero(~binding) if binding.any() else None


class Minimum(NamedTuple):
    """A verified local minimum. `linearization` is within one negligible step of `params`."""

    params: Array
    linearization: Linearization

    @property
    def rss(self) -> float:
        return self.linearization.rss


class SolverFailure(NamedTuple):
    """The lowest point that was reached, and the error to raise if no other attempt succeeds."""

    error: FitError
    linearization: Linearization

    @property
    def rss(self) -> float:
        return self.linearization.rss


class LeastSquaresObjective(ABC):
    """A sum of squares in the free parameters, with the working state of one solve.

    Call its methods with NumPy's floating-point warnings disabled.
    """

    derivative_error = EPSILON
    """The relative error of the Jacobian's columns."""

    def __init__(self, constraints: Constraints, row_count: int, response_norm: float) -> None:
        self.constraints, self.row_count, self.response_norm = constraints, row_count, response_norm
        self.names, self.bounds = constraints.free_names, constraints.free_bounds

    @abstractmethod
    def linearize(self, params: Array) -> Linearization: ...

    @abstractmethod
    def compute_curvature(self, params: Array, steps: Array) -> Array:
        """S B Sᵀ, for short steps as the rows of S. B = Σ rᵢ∇²rᵢ is the Hessian minus JᵀJ."""

    @abstractmethod
    def find_local_minimum(self, start: Array) -> Minimum | SolverFailure: ...

    @property
    def measured_noise(self) -> float:
        """The norm of any evaluation error in the residuals beyond rounding."""
        return 0.0

    def estimate_noise(self, point: Linearization) -> float:
        """The norm of the numerical error in the residuals."""
        term_norms = float(np.abs(point.params).dot(point.column_norms))
        rounding = EPSILON * (self.response_norm + math.sqrt(point.rss) + term_norms)
        return max(rounding, self.measured_noise)

    def is_singular(self, condition: float) -> bool:
        """Whether the Jacobian's own error could account for its smallest singular value."""
        return not condition < max(1e5, min(1e12, 0.01 / self.derivative_error))


def factor_qr(columns: Array) -> Array:
    """The R, with a nonnegative diagonal, of the QR of `columns.T`. Overwrites `columns`."""
    size, row_count = columns.shape
    if row_count < size:
        columns = np.hstack([columns, np.zeros((size, size - row_count))])
    factor: Array = dgeqrfp(columns.T, size, True)[0][:size].copy("F")
    factor *= _get_upper_mask(size)
    return factor


def compute_upper_gram(columns: Array) -> Array:
    """The upper triangle of `columns @ columns.T`. For a few long rows BLAS is faster by row."""
    size, row_count = columns.shape
    if row_count < 500 * size:
        return np.asarray(columns @ columns.T)
    gram = np.zeros((size, size))
    for index, column in enumerate(columns):
        np.dot(columns[index:], column, gram[index, index:])
    return gram


def factor_gram(gram: Array) -> Array | None:
    """R by Cholesky factorisation, or None if it would be less accurate than QR."""
    factor: Array
    factor, failed = dpotrf(gram)
    squares = gram.diagonal()
    if failed or len(gram) == 1 or not 1e-280 < squares.min() <= squares.max() < 1e280:
        return None
    inverse = dtrtri(factor[:-1, :-1])[0]
    return factor if (inverse.T**2 * squares[:-1]).max() < 1e6 else None


def factor_columns(columns: Array) -> Array:
    """R by the faster of the two methods that is accurate. May overwrite `columns`."""
    factor = factor_gram(compute_upper_gram(columns)) if columns.size > MAX_QR_ENTRIES else None
    return factor_qr(columns) if factor is None else factor


def invert_jacobian_factor(point: Linearization) -> tuple[Array, float]:
    """R⁻¹, and an estimate of the condition number of J with unit columns."""
    inverse, singular = dtrtri(point.triangle)
    return inverse, math.inf if singular else float(np.abs(inverse.T * point.column_norms).max())


def solve_upper(triangle: Array, rhs: Array) -> Array:
    """Back-substitution. A singular triangle gives NaN."""
    solution: Array
    solution, singular = dtrtrs(triangle, rhs)
    return solution * np.nan if singular else solution


@cache
def _get_upper_mask(size: int) -> Array:
    return np.asfortranarray(np.triu(np.ones((size, size))))
