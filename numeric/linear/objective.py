"""The input and the output of the linear solvers, both in the working basis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from numeric.data.arrays import Array
from numeric.data.observations import Observations
from numeric.linear.basis import Basis, RidgeBasis
from numeric.linear.blocks import MANY_COLUMNS, iter_column_blocks
from numeric.linear.extended_precision import DoubleDouble, ExtendedPrecision
from numeric.results.statistics import compute_row_norms

POWER_STEPS = 6


@dataclass(frozen=True)
class LinearObjective:
    """Σ w (y − y_shift − columns @ a)² + lam ‖the user's penalised coefficients‖², over a."""

    basis: Basis | RidgeBasis
    y_shift: float  # near the mean of y, or 0 where the intercept is absent or penalised
    lam: float = 0.0
    penalize_intercept: bool = False

    @property
    def penalised(self) -> slice:
        return slice(int(self.basis.has_constant and not self.penalize_intercept), None)

    @cached_property
    def penalty(self) -> Array:
        """The matrix P for which the penalty is ‖P a‖². It has no rows where `lam` is 0."""
        rows = self.basis.transform[self.penalised if self.lam else slice(0)]
        return np.asarray(self.lam**0.5 * rows)

    def iter_blocks(self, data: Observations) -> Iterator[Array]:
        """Yield the weighted [columns, y − y_shift] of each block, transposed."""
        for rows, block in iter_column_blocks(self.basis, data.X, extra_rows=1):
            np.subtract(data.y[rows], self.y_shift, out=block[-1])
            if data.weights is not None:
                block *= np.sqrt(data.weights[rows])
            yield block

    def compute_column_norms(self, data: Observations) -> Array:
        norms = [compute_row_norms(block[:-1]) for block in self.iter_blocks(data)]
        return np.asarray(np.hypot.reduce(norms))


@dataclass(frozen=True)
class ExtendedSolution:
    """A solution in extended precision, for the columns divided by `scales`."""

    precision: ExtendedPrecision
    scales: Array
    coefficients: DoubleDouble
    covariance_factor: Array
    correction: Array | None  # multiplies `covariance_factor`, where float64 cannot hold it

    def evaluate_rows(self, columns: DoubleDouble) -> DoubleDouble:
        scaled = columns.scale_exactly(1 / self.scales)
        return self.precision.multiply_matrices(scaled, self.coefficients)

    def whiten_rows(self, columns: DoubleDouble) -> Array:
        factor = DoubleDouble.from_floats(self.covariance_factor)
        rows = self.precision.multiply_matrices(columns.scale_exactly(1 / self.scales), factor).high
        return rows if self.correction is None else rows @ self.correction


@dataclass(frozen=True)
class LinearSolution:
    coefficients: Array
    covariance_factor: Array  # upper triangular F, with F @ F.T = inv(Gram matrix + PᵀP)
    norms: Array  # of the weighted columns, stacked on the penalty
    gram_condition: float  # a bound on the norm of that inverse, for columns of unit norm
    rss: float
    tss: float
    shrinkage: Array | None  # as in `Estimate`
    dof: float | None = None  # these two are also as in `Estimate`
    sampling_factor: Array | None = None
    extended: ExtendedSolution | None = None

    @property
    def requires_extended_precision(self) -> bool:
        """Whether sums over the coefficients cancel too much for float64."""
        return self.extended is not None and self.extended.correction is not None


def estimate_gram_condition(scaled_factor: Array) -> float:
    """Estimate ‖F @ F.T‖ from above, for the covariance factor F of columns of unit norm."""
    # The Gram matrix's eigenvalues have mean 1, which bounds the other terms of the trace.
    width = len(scaled_factor)
    bound = float(np.einsum("ij,ij", scaled_factor, scaled_factor)) - (width - 1) ** 2 / width
    if width <= MANY_COLUMNS or not 4 < bound < 1e100:
        return bound
    # That bound is loose for many columns, so run the power method from a pseudo-random vector.
    vector = np.sin(np.arange(1.0, width + 1) ** 2)
    for _ in range(POWER_STEPS):
        vector = scaled_factor @ (vector / math.hypot(*vector.tolist()) @ scaled_factor)
    return min(bound, 2 * math.hypot(*vector.tolist()))
