"""A linear fit within bounds, computed from the fit without them."""

from dataclasses import dataclass, replace
from typing import Any

from numeric.data.arrays import Array
from numeric.errors import InputError
from numeric.fit import Fit
from numeric.optimize.constraints import Constraints
from numeric.optimize.quadratic import create_quadratic_problem, solve_least_distance
from numeric.results.estimate import FittedModel, FittedRows


def apply_bounds(fit: Fit, constraints: Constraints) -> Fit:
    """`fit` must already hold the fixed values of `constraints`, in the same parameter order."""
    if not (bounds := constraints.free_bounds):
        return fit
    estimate, free = fit.estimate, constraints.free_indices
    params, factor = estimate.params.copy(), estimate.covariance_factor
    problem = create_quadratic_problem(
        estimate.names, estimate.params, factor, estimate.rss, estimate.fixed, constraints.bounds
    )
    if bounds.is_feasible(params[free]):
        return replace(fit, estimate=replace(estimate, problem=problem))
    if estimate.path is not None:
        raise InputError("lam cannot be chosen while a bound is active. Give lam one value.")
    shift, params[free] = solve_least_distance(params[free], factor[free], bounds)
    rows = _ShiftedRows(fit.require_rows(), shift)
    rss = estimate.rss + float(shift @ shift)
    if estimate.lam:  # The increase includes that of the penalty.
        residuals, weights = rows.residuals, rows.weights
        rss = float(residuals @ (residuals if weights is None else weights * residuals))
    at_bound = tuple(constraints.free_names[index] for index in bounds.find_active(params[free]))
    estimate = replace(estimate, params=params, rss=rss, at_bound=at_bound, problem=problem)
    return Fit(estimate, _ShiftedModel(fit.require_model(), shift), rows, fit.labels)


@dataclass(frozen=True)
class _ShiftedModel:
    unbounded: FittedModel
    shift: Array

    def predict(self, new: Any) -> Array:
        predictions: Array = (
            self.unbounded.predict(new) + self.unbounded.whiten_points(new) @ self.shift
        )
        return predictions

    def whiten_points(self, new: Any) -> Array:
        return self.unbounded.whiten_points(new)


@dataclass(frozen=True)
class _ShiftedRows:
    unbounded: FittedRows
    shift: Array

    @property
    def x(self) -> Array | None:
        return self.unbounded.x

    @property
    def y(self) -> Array | None:
        return self.unbounded.y

    @property
    def weights(self) -> Array | None:
        return self.unbounded.weights

    @property
    def residuals(self) -> Array:
        residuals: Array = self.unbounded.residuals - self.unbounded.whitened_jacobian @ self.shift
        return residuals

    @property
    def whitened_jacobian(self) -> Array:
        return self.unbounded.whitened_jacobian
