"""A linear fit as a `Problem`, without its rows.

At `params + covariance_factor @ shift` the objective of a linear fit exceeds its minimum by
exactly ‖shift‖², so the minimum-norm shift that satisfies the constraints is their solution.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import nnls

from numeric.data.arrays import Array
from numeric.errors import ConvergenceError, UnavailableError
from numeric.optimize.constraints import Bounds, Constraints
from numeric.optimize.linearization import LeastSquaresObjective, Linearization, Minimum, factor_qr
from numeric.optimize.problem import Problem


@dataclass(frozen=True)
class QuadraticData:
    """The unbounded minimum of a linear fit. With a penalty, `rss` omits its value there."""

    params: Array
    covariance_factor: Array
    rss: float


class QuadraticModel:
    def create_objective(
        self, data: QuadraticData, constraints: Constraints
    ) -> _QuadraticObjective:
        params, factor, rss = data.params, data.covariance_factor, data.rss
        for name, value in constraints.fixed.items():
            index = constraints.names.index(name)
            if norm := math.hypot(*factor[index]):
                # The first basis vector moves this parameter, and the others span its null space.
                direction, distance = factor[index] / norm, (value - params[index]) / norm
                basis = np.linalg.qr(direction[:, None], mode="complete")[0]
                params, rss = params + distance * (factor @ direction), rss + distance**2
                factor = factor @ basis[:, 1:]
            elif value != data.params[index]:
                raise UnavailableError(
                    f"The linear fit fixed {name} at {data.params[index]:g}, so its problem "
                    f"cannot be solved at {name}={value:g}. Fit again with that value."
                )
        free = constraints.free_indices
        return _QuadraticObjective(QuadraticData(params[free], factor[free], rss), constraints)


def create_quadratic_problem(
    names: Sequence[str],
    params: Array,
    covariance_factor: Array,
    rss: float,
    fixed: Sequence[str] = (),
    bounds: Bounds | None = None,
) -> Problem:
    """The problem of a linear fit, from its minimum without `bounds`."""
    fixed_values = {name: float(params[names.index(name)]) for name in fixed}
    data = QuadraticData(params, covariance_factor, rss)
    constraints = Constraints(tuple(names), bounds, fixed_values)
    return Problem.from_model(QuadraticModel(), data, constraints)


def solve_least_distance(params: Array, factor: Array, bounds: Bounds) -> tuple[Array, Array]:
    """The minimum-norm shift that makes `params + factor @ shift` feasible, and that point.

    This is Lawson and Hanson's least-distance problem, whose dual is non-negative least squares.
    """
    if bounds.is_feasible(params):
        return np.zeros(factor.shape[1]), params
    row_norms = np.asarray(np.hypot.reduce(np.abs(factor), axis=1))
    limits = np.concatenate([bounds.lower, bounds.upper])
    finite = np.flatnonzero(np.isfinite(limits))
    indices, signs = finite % len(params), np.where(finite < len(params), 1.0, -1.0)
    normals = factor[indices] * (signs / row_norms[indices])[:, None]
    violations = (limits[finite] - params[indices]) * signs / row_norms[indices]
    system = np.vstack([normals.T, violations / violations.max()])
    system /= np.hypot.reduce(system)
    active = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(finite))[0] > 0
    shift = np.linalg.lstsq(normals[active], violations[active], rcond=0)[0]
    if (normals @ shift - violations).min() < -1e-6 * violations.max():
        raise ConvergenceError(
            "The design matrix is too ill-conditioned to determine the active bounds. Centre the "
            "predictors, or fix the parameters at their bounds."
        )
    shifted = params + factor @ shift
    shifted[indices[active]] = limits[finite[active]]
    return shift, bounds.clip(shifted)


class _QuadraticObjective(LeastSquaresObjective):
    def __init__(self, data: QuadraticData, constraints: Constraints) -> None:
        super().__init__(constraints, len(data.params) + 1, 0.0)
        self._data, self._jacobian = data, np.linalg.inv(data.covariance_factor)

    def linearize(self, params: Array) -> Linearization:
        return self._linearize_shift(params, self._jacobian @ (params - self._data.params))

    def compute_curvature(self, params: Array, steps: Array) -> Array:
        return np.zeros((len(steps), len(steps)))

    def find_local_minimum(self, start: Array) -> Minimum:
        data, bounds = self._data, self.bounds or Bounds.create_unbounded(len(start))
        shift, params = solve_least_distance(data.params, data.covariance_factor, bounds)
        return Minimum(params, self._linearize_shift(params, shift))

    def _linearize_shift(self, params: Array, shift: Array) -> Linearization:
        columns = np.zeros((self.row_count, self.row_count))
        columns[:-1, :-1], columns[-1] = self._jacobian.T, [*shift, math.sqrt(self._data.rss)]
        return Linearization(params, factor_qr(columns))
