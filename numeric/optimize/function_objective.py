"""A residual model that is a Python function. MINPACK does most of the descent."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
lazy from scipy.optimize import leastsq

from numeric.data.arrays import EPSILON, Array
from numeric.errors import InputError
from numeric.optimize.constraints import Bounds, Constraints
from numeric.optimize.linearization import (
    LeastSquaresObjective,
    Linearization,
    Minimum,
    SolverFailure,
    factor_columns,
    invert_jacobian_factor,
)
from numeric.optimize.optimality import find_minimum
from numeric.optimize.problem import BlockData

_RETRY_DAMPINGS = (1.0, 1e3)
_MAX_SIGN_CHANGES = 4
"""Up to this many, every subset of the signs that differ from the start is tested."""
type VectorFunction = Callable[[Array], Array]

_TARGET_ERROR = 1e-9
_MAX_ERROR = 0.1
"""A column with a larger relative error is set to zero."""
_MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class FunctionModel:
    """`function(predictors, params)` has one value a row, and `jacobian` one column a parameter."""

    function: Callable[[Any, Array], Array]
    jacobian: Callable[[Any, Array], Array] | None = None

    def create_objective(self, data: BlockData[Any], constraints: Constraints) -> FunctionObjective:
        return FunctionObjective(self, data, constraints)


class FunctionObjective(LeastSquaresObjective):
    def __init__(
        self, model: FunctionModel, data: BlockData[Any], constraints: Constraints
    ) -> None:
        super().__init__(constraints, len(data.response), data.compute_response_norm())
        self._model, self._data = model, data
        self.differences = FiniteDifferences(len(self.names), self.bounds)
        self._last_evaluation: tuple[Array | None, Array] = None, data.response
        self._column_norms = np.zeros(len(self.names))
        self._min_residual_norm = math.inf

    @property
    def measured_noise(self) -> float:
        return self.differences.measured_noise

    def find_local_minimum(self, start: Array) -> Minimum | SolverFailure:
        """A failure is retried with more damping, and then with kinks treated as noise."""
        outcome = self._run_descent(start if self.bounds else self._run_minpack(start), 0.0)
        for damping in _RETRY_DAMPINGS:
            if isinstance(outcome, SolverFailure):
                retry = self._run_descent(start, damping)
                # A minimum far above a point that was already reached is not accepted.
                if retry.rss < (2.0 if isinstance(retry, Minimum) else 1.0) * outcome.rss:
                    outcome = retry
        if isinstance(outcome, SolverFailure):
            outcome = self._retry_with_kinks_as_noise(outcome.linearization) or outcome
        if isinstance(outcome, Minimum):
            outcome = self._restore_signs(outcome, start)
        if self._model.jacobian and outcome.rss < math.inf:
            self._validate_jacobian(outcome.linearization)
        return outcome

    def compute_residuals(self, params: Array) -> Array:
        """A new array. NaN where the function is undefined, as `math.log` is below zero."""
        data, params = self._data, self.constraints.expand_parameters(params)
        try:
            values = self._model.function(data.predictors, params)
        except InputError:
            raise
        except ArithmeticError, ValueError:
            return np.full(self.row_count, np.nan)
        return data.apply_weights(values - data.response)

    def linearize(self, params: Array) -> Linearization:
        columns = np.zeros((len(params) + 1, self.row_count))
        columns[-1] = residuals = self.compute_residuals(params)
        self._last_evaluation = params, residuals
        norm, is_outlier = math.sqrt(residuals.dot(residuals)), False
        if math.isfinite(norm) and self._model.jacobian:
            columns[:-1] = self._compute_jacobian(params)
        elif math.isfinite(norm):
            noise = EPSILON * (self.response_norm + norm + np.abs(params).dot(self._column_norms))
            self._min_residual_norm = min(self._min_residual_norm, norm)
            # Steps that are adapted at a distant trial point would be wrong near the minimum.
            is_outlier = norm > 10 * self._min_residual_norm + 1e6 * noise
            differences = copy.deepcopy(self.differences) if is_outlier else self.differences
            differences.fill_jacobian(
                columns[:-1], self.compute_residuals, params, residuals, noise
            )
            if not is_outlier:
                self.derivative_error = max(differences.errors, default=EPSILON)
        point = Linearization(params, factor_columns(columns))
        if point.rss < math.inf and not is_outlier:
            self._column_norms = point.column_norms
            # Nearly dependent columns amplify their errors, which matters only near convergence.
            is_dependent = (point.column_norms > 100 * point.triangle.diagonal()).any()
            is_near = point.offset_norm < 1e-3 * math.sqrt(point.rss)
            self.differences.should_extrapolate = bool(is_dependent and is_near)
            if is_dependent and not self._model.jacobian:
                self._weight_derivative_error(point)
        return point

    def compute_curvature(self, params: Array, steps: Array) -> Array:
        """By second differences of the residuals, which need no Jacobian."""
        last_params, residuals = self._last_evaluation
        if last_params is not params:
            residuals = self.compute_residuals(params)

        def project_change(moved: Array) -> float:
            change = self.compute_residuals(self.bounds.clip(moved) if self.bounds else moved)
            change -= residuals
            return float(change.dot(residuals))

        ends = params + steps
        changes = [project_change(end) for end in ends]
        curvature = np.empty((len(steps), len(steps)))
        for i, end in enumerate(ends):
            for j in range(i + 1):
                second_difference = project_change(end + steps[j]) - changes[i] - changes[j]
                curvature[i, j] = curvature[j, i] = second_difference
        return curvature

    def _compute_jacobian(self, params: Array) -> Array:
        """From the model's own function; weighted, with one row for each free parameter."""
        assert self._model.jacobian
        data, constraints = self._data, self.constraints
        jacobian = self._model.jacobian(data.predictors, constraints.expand_parameters(params))
        return data.apply_weights(jacobian.T[constraints.free_indices])

    def _run_minpack(self, start: Array) -> Array:
        """MINPACK passes its own work array and later overwrites it, so callbacks copy it."""

        def compute_jacobian(params: Array) -> Array:
            return self._compute_jacobian(params.copy()).T

        params: Array = leastsq(
            lambda params: self.compute_residuals(params.copy()),
            start,
            Dfun=compute_jacobian if self._model.jacobian else None,
            ftol=1e-4,
            full_output=True,
        )[0]
        return params if np.isfinite(params).all() else start

    def _run_descent(self, start: Array, damping: float) -> Minimum | SolverFailure:
        """Noise that was measured during the descent is measured again from its end."""
        for _ in range(2):
            self.differences = FiniteDifferences(len(start), self.bounds)
            self._min_residual_norm = math.inf
            outcome = find_minimum(self, start, damping)
            if not self.measured_noise:
                break
            start = outcome.linearization.params
        return outcome

    def _restore_signs(self, minimum: Minimum, start: Array) -> Minimum:
        """Prefer the signs of `start` where they give the same residuals.

        A long step can cross a pole, as at s = 0 in (a/s) exp(-x²/s²), into the mirror image of
        the minimum. Whether it does depends on rounding.
        """
        changed = [index for index, product in enumerate(minimum.params * start) if product < 0]
        if not changed:
            return minimum
        residuals = self.compute_residuals(minimum.params)
        tolerance = 10 * self.estimate_noise(minimum.linearization)
        sizes = range(len(changed), 0, -1) if len(changed) <= _MAX_SIGN_CHANGES else [len(changed)]
        for subset in (subset for size in sizes for subset in combinations(changed, size)):
            params = minimum.params.copy()
            params[list(subset)] *= -1
            if self.bounds and not self.bounds.is_feasible(params):
                continue
            is_equivalent = np.linalg.norm(self.compute_residuals(params) - residuals) <= tolerance
            if is_equivalent and isinstance(mirrored := find_minimum(self, params), Minimum):
                return mirrored
        return minimum

    def _weight_derivative_error(self, point: Linearization) -> None:
        """Weight each column's error by how much the near dependence amplifies it."""
        inverse, condition = invert_jacobian_factor(point)
        gains = np.abs(inverse.T * point.column_norms).max(axis=0)
        if (error := float((gains * self.differences.errors).max() / condition)) > 0:
            self.derivative_error = error

    def _retry_with_kinks_as_noise(self, point: Linearization) -> Minimum | None:
        """An interpolated table has kinks much finer than the data resolve."""
        norm = math.sqrt(point.rss)
        if not (point.offset_norm < 1e-2 * norm < math.inf and point.column_norms.all()):
            return None
        steps = 0.03 * norm / point.column_norms
        roughness = self.differences.measure_roughness(self.compute_residuals, point.params, steps)
        if not self.estimate_noise(point) < roughness < 1e-4 * norm:
            return None
        self.differences.measured_noise = roughness
        outcome = find_minimum(self, point.params)
        return outcome if isinstance(outcome, Minimum) else None

    def _validate_jacobian(self, point: Linearization) -> None:
        """A wrong `jac` can converge to the right parameters, with wrong standard errors."""
        params, expected = point.params, np.empty((len(self.names), self.row_count))
        residuals, noise = self.compute_residuals(params), self.estimate_noise(point)
        self.differences.fill_jacobian(expected, self.compute_residuals, params, residuals, noise)
        norms = np.linalg.norm(expected, axis=1)
        errors = np.linalg.norm(self._compute_jacobian(params) - expected, axis=1)
        is_wrong = (errors > max(1e-4, 100 * max(self.differences.errors)) * norms) & (norms > 0)
        if is_wrong.any():
            raise InputError(
                f"jac's derivative by {self.names[int(is_wrong.argmax())]} disagrees with finite "
                "differences of the function. Correct jac, or omit it."
            )


class FiniteDifferences:
    """Central differences, with steps and a noise estimate that adapt from point to point.

    A step proportional to the parameter fails near zero, and for a position such as 5 GHz of a
    peak that is 1 kHz wide. Here the second difference estimates the truncation error, and the
    step is scaled until that balances the rounding error.
    """

    def __init__(self, size: int, bounds: Bounds | None) -> None:
        self.steps = [0.0] * size
        self.bounds = bounds
        self.errors = [_TARGET_ERROR] * size
        """The relative error of each column of the last Jacobian."""
        self.measured_noise = 0.0
        """Noise above rounding error, as from an ODE solver or from single precision."""
        self.should_extrapolate = False
        """Whether to spend four more evaluations a column on about two more digits."""

    def fill_jacobian(
        self, out: Array, function: VectorFunction, params: Array, center: Array, noise: float
    ) -> None:
        """Write one derivative into each row of `out`. `center` is `function(params)`."""
        self.errors = [
            self._fill_column(column, _Stencil(function, params, index, center, self.bounds), noise)
            for index, column in enumerate(out)
        ]

    def compute_jacobian(self, function: VectorFunction, params: Array) -> Array:
        """The Jacobian of any function of the parameters, without adapting the steps."""
        center = function(params)
        columns = []
        for index, step in enumerate(self.steps):
            stencil = _Stencil(function, params, index, center, self.bounds)
            step = stencil.round_step(step)
            columns.append(stencil.compute_differences(step)[0] / (2 * step))
        return np.column_stack(columns)

    def measure_roughness(self, function: VectorFunction, params: Array, steps: Array) -> float:
        """The largest deviation from a smooth function over each parameter's step."""
        center, roughness = function(params), 0.0
        for index, step in enumerate(steps):
            stencil = _Stencil(function, params, index, center, self.bounds)
            step = stencil.round_step(step)
            near, far = (stencil.compute_differences(k * step)[1] for k in (0.5, 1))
            roughness = max(roughness, float(np.linalg.norm(4 * near - far)) / 4)
        return roughness

    def _fill_column(self, out: Array, stencil: _Stencil, noise: float) -> float:
        """Returns the column's relative error."""
        index, best_error, is_finite = stencil.index, _MAX_ERROR, False
        for _ in range(_MAX_ATTEMPTS):
            step = stencil.round_step(self.steps[index])
            first, second = stencil.compute_differences(step)
            first_norm, second_norm = math.sqrt(first.dot(first)), math.sqrt(second.dot(second))
            if not math.isfinite(first_norm + second_norm):
                self.steps[index] = step * 1e-3
                continue
            is_finite = True
            # Far above rounding error, but small relative to the function's norm, noise / EPSILON.
            may_be_noise = (
                10 * max(noise, self.measured_noise) < second_norm < 1e-3 * noise / EPSILON
            )
            if may_be_noise and 1e-4 * first_norm < second_norm < 0.5 * first_norm:
                # Halving the step divides a smooth second difference by 4, but not noise.
                excess = 4 * stencil.compute_differences(step / 2)[1] - second
                if excess.dot(excess) > 4 * second.dot(second):
                    self.measured_noise = second_norm / 2
            total_noise = max(noise, self.measured_noise)
            error, factor = _estimate_error(first_norm, second_norm, total_noise)
            self.steps[index] = step * factor
            if error < best_error:
                best_error = error
                np.multiply(first, 0.5 / step, out=out)
            if error < _TARGET_ERROR or 0.3 < factor < 3:
                break
        if best_error == _MAX_ERROR:
            out[:] = 0.0 if is_finite else np.nan
            self.steps[index] = 0.0
            return EPSILON
        if self.should_extrapolate and best_error > 1e-13:
            # Richardson extrapolation from two longer steps, if it agrees with the plain result.
            step = stencil.round_step(self.steps[index] * best_error**-0.2)
            near, far = (stencil.compute_differences(k * step)[0] for k in (1, 2))
            extrapolated = (8 * near - far) / (12 * step)
            if np.linalg.norm(extrapolated - out) <= 10 * best_error * np.linalg.norm(out):
                out[:] = extrapolated
                return float(best_error**1.2)
        return best_error


class _Stencil:
    """A function along parameter `index`, around `params`, where its value is `center`."""

    def __init__(
        self,
        function: VectorFunction,
        params: Array,
        index: int,
        center: Array,
        bounds: Bounds | None,
    ) -> None:
        self.function, self.params, self.index, self.center = function, params, index, center
        self.value: float = params.item(index)
        self.lower = bounds.lower.item(index) if bounds else -math.inf
        self.upper = bounds.upper.item(index) if bounds else math.inf

    def round_step(self, step: float) -> float:
        """The nearest step that is exact in floating point. 0 selects the default step."""
        magnitude = abs(self.value)
        step = min(step or 6e-6 * (magnitude or 1.0), (self.upper - self.lower) / 8)
        return (magnitude + max(step, 4 * EPSILON * magnitude)) - magnitude

    def compute_differences(self, step: float) -> tuple[Array, Array]:
        """The first difference over two steps, and the second; one-sided next to a bound."""
        if self.value - step < self.lower or self.value + step > self.upper:
            sign = 1 if self.value - step < self.lower else -1
            near, far = self._compute_change(sign * step), self._compute_change(2 * sign * step)
            return sign * (4 * near - far), far - 2 * near
        forward, backward = self._compute_change(step), self._compute_change(-step)
        second = forward + backward
        forward -= backward
        return forward, second

    def _compute_change(self, step: float) -> Array:
        params = self.params.copy()
        params[self.index] += step
        return self.function(params) - self.center


def _estimate_error(first_norm: float, second_norm: float, noise: float) -> tuple[float, float]:
    """The relative error of a difference, and the factor on its step that would minimise it."""
    if not first_norm > noise:
        return math.inf, 1e4 if second_norm <= 4 * noise else 1e-3
    rounding = max(noise / first_norm, EPSILON)
    curvature = max(second_norm, 4 * noise, EPSILON * first_norm) / first_norm
    factor = min((rounding / (2 * curvature * curvature)) ** (1 / 3), rounding / (100 * EPSILON))
    if second_norm <= 4 * noise and rounding > 1e-5:  # Noise dominates both differences.
        factor = max(factor, 10.0)
    return rounding + curvature * curvature, max(factor, 1e-3)
