"""References for well-conditioned data that are too large for rational arithmetic.

Newton's method is repeated on the unexpanded objective until the correction is at the level of
rounding. That correction estimates the error, and data for which it stays large are rejected.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np
import sympy as sp

from derive.exact.data import Values, create_zeros, stack_values, unpack_values
from derive.expressions.scalars import add, negate
from derive.semantics.problem import ProblemDefinition
from derive.verify.cases.roles import is_quadratic
from derive.verify.comparison import ReferenceSolution, UnsuitableDataError
from derive.verify.comparison.autodiff import FloatEvaluator, Tensor
from derive.verify.comparison.criteria import EPSILON
from derive.verify.comparison.runner import BASELINE_MARGIN
from derive.verify.values import FloatArray

_MAX_ITERATIONS = 12
_MAX_REFERENCE_ERROR = 1e-10
_MAX_CONSTRAINT_CONDITION = 100
_MAX_NONLINEAR_CONDITION = 1e6
_raise_float_errors = np.errstate(all="raise", under="ignore")


class FloatObjective:
    """The objective at fixed data, as a function of the unknowns stacked in one vector."""

    def __init__(self, problem: ProblemDefinition, data: Values) -> None:
        self.problem, self._evaluator = problem, FloatEvaluator(problem, data)
        self._zeros = create_zeros(problem.unknowns, data)
        self.size = len(stack_values(self._zeros))
        self._offsets = unpack_values(np.arange(self.size), self._zeros)

    def compute_value(self, point: FloatArray) -> float:
        return float(self._evaluate_at(point, self.problem.objective).value.item())

    def compute_gradient(self, point: FloatArray) -> FloatArray:
        objective = self._evaluate_at(point, self.problem.objective)
        return objective.compute_gradient(np.ones_like(objective.value), self.size)

    def compute_hessian(self, point: FloatArray, steps: FloatArray) -> FloatArray:
        """By forward differences, with one of `steps` for each entry."""
        gradient = self.compute_gradient(point)
        shifted = [self.compute_gradient(point + offset) for offset in np.diag(steps)]
        differences = (np.array(shifted) - gradient) / steps[:, None]
        return np.asarray((differences + differences.T) / 2)

    @cached_property
    def constraints(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """C and d of the constraints C x = d, and an orthonormal basis of C's null space."""
        origin, rows, targets = np.zeros(self.size), [], []
        for constraint in self.problem.constraints:
            residual = self._evaluate_at(origin, add(constraint.lhs, negate(constraint.rhs)))
            for unit in np.eye(residual.value.size):
                rows.append(
                    residual.compute_gradient(unit.reshape(residual.value.shape), self.size)
                )
            targets += list(-residual.value.ravel())
        if not rows:
            return np.zeros((0, self.size)), np.zeros(0), np.eye(self.size)
        if len(rows) >= self.size or not np.linalg.cond(rows) <= _MAX_CONSTRAINT_CONDITION:
            raise UnsuitableDataError("the constraints are dependent or determine the solution")
        return np.array(rows), np.array(targets), np.linalg.svd(rows).Vh[len(rows) :].T

    def stack_point(self, values: Values) -> FloatArray:
        return np.asarray(stack_values(values, self._zeros)[:, 0], dtype=float)

    def unpack_point(self, point: FloatArray) -> Values:
        return unpack_values(np.fromiter(map(Fraction, point), object), self._zeros)

    def _evaluate_at(self, point: FloatArray, expression: sp.Expr) -> Tensor:
        self._evaluator.set_point(point, self._offsets)
        return self._evaluator.evaluate_node(expression)


@dataclass(frozen=True, kw_only=True)
class NumericalMinimum(ReferenceSolution):
    """Accepts a result that meets an absolute tolerance of about `rtol`, as iterative solvers do.

    The tolerance may be on the unknowns, or on the gradient and the constraints.
    """

    objective: FloatObjective
    rtol: float
    is_rounded: bool = True

    @_raise_float_errors
    def is_acceptable(self, result: Values) -> bool:
        expected, actual = map(self.objective.stack_point, (self.point, result))
        try:
            return self._is_converged(expected, actual)
        except ArithmeticError:  # A search from a poor start can end where a function underflows.
            return self.allows_search_failure

    def _is_converged(self, expected: FloatArray, actual: FloatArray) -> bool:
        matrix, targets, basis = self.objective.constraints
        gradient = basis.T @ self.objective.compute_gradient(actual)
        optimality = abs(np.append(gradient, matrix @ actual - targets)).max()
        return bool(min(abs(actual - expected).max(), optimality / 10) <= self.rtol)


class NumericalLocalMinimum(NumericalMinimum):
    """Also accepts a result whose objective is within `rtol` of the minimum.

    Iterative solvers stop on the objective's relative reduction, which at large residuals leaves
    more than `rtol` in the unknowns. If `allows_search_failure`, a distant stationary point is
    accepted too.
    """

    def _is_converged(self, expected: FloatArray, actual: FloatArray) -> bool:
        minimum, value = map(self.objective.compute_value, (expected, actual))
        if value - minimum < self.rtol * abs(minimum) or super()._is_converged(expected, actual):
            return True
        # A result that differs from the minimum only in sign is not a failed search.
        if not self.allows_search_failure or abs(abs(actual / expected) - 1).max() < 0.1:
            return False
        # Far from order 1 a search can stall anywhere, but only a bound stops it at a round number.
        rounded = np.array([float(f"{entry:.2g}") for entry in actual])
        is_at_bound = np.isclose(actual, rounded, 1e-6, 0) & (abs(actual) < abs(expected))
        if abs(np.log2(abs(expected))).max() > 2 and not is_at_bound.any():
            return True
        return self._is_stationary(actual, value - max(1e-4 * (value - minimum), 1e-7 * abs(value)))

    def _is_stationary(self, point: FloatArray, threshold: float) -> bool:
        """Whether no small change of one entry takes the objective below `threshold`."""
        offsets = np.diag(np.maximum(abs(point), 0.1))
        return all(
            self.objective.compute_value(point + step * offset) > threshold
            for offset, step in product(offsets, (1e-2, -1e-2, 1e-4, -1e-4))
        )


@_raise_float_errors
def compute_numerical_reference(
    problem: ProblemDefinition, data: Values, rtol: float, max_condition: float
) -> ReferenceSolution:
    """The minimiser of a quadratic problem whose condition number is up to `max_condition`."""
    objective = FloatObjective(problem, data)
    matrix, targets, basis = objective.constraints
    point = np.linalg.pinv(matrix) @ targets
    # The gradient is affine, so a long step has no truncation error and the least cancellation.
    hessian = basis.T @ objective.compute_hessian(point, np.full(len(point), 2.0**60)) @ basis
    condition = _validate_hessian(hessian, min(max_condition**2, 1e11))
    inverse = basis @ np.linalg.solve(hessian, basis.T)
    for _ in range(3 if condition < 1e6 else 5):
        step = inverse @ objective.compute_gradient(point)
        point = point - step
    error = max(_validate_correction(step, point), EPSILON * max(1, condition / 100))
    # Solvers that use finite differences lose accuracy in proportion to the residual.
    residual_ratio = math.sqrt(abs(objective.compute_value(point)) / hessian.diagonal().max())
    allowance = 10 * rtol * residual_ratio / float(np.linalg.norm(point))
    baseline = max(error, allowance / BASELINE_MARGIN)
    solution = objective.unpack_point(point)
    return NumericalMinimum(
        solution, compute_baseline=lambda: baseline, objective=objective, rtol=rtol
    )


@_raise_float_errors
def find_numerical_minimum(
    problem: ProblemDefinition, data: Values, rtol: float, allows_search_failure: bool
) -> ReferenceSolution:
    """The local minimum near the unknowns' values in `data`."""
    objective = FloatObjective(problem, data)
    point, relative_step = objective.stack_point(data), 1.0
    units = abs(point)
    for _ in range(_MAX_ITERATIONS):
        if relative_step > 1e-3:
            hessian = objective.compute_hessian(point, 1e-7 * units)
            _validate_hessian(hessian * np.outer(units, units), _MAX_NONLINEAR_CONDITION)
        step = np.linalg.solve(hessian, objective.compute_gradient(point))
        point = point - step
        relative_step = float(np.linalg.norm(step / units) / np.linalg.norm(point / units))
        if not _MAX_REFERENCE_ERROR < relative_step < 0.5:
            break
    error = max(_validate_correction(step / units, point / units), EPSILON)
    solution = objective.unpack_point(point)
    minimum = NumericalLocalMinimum(
        solution, compute_baseline=lambda: error, objective=objective, rtol=rtol
    )
    return replace(minimum, allows_search_failure=allows_search_failure)


@_raise_float_errors
def compute_numerical_gradient(problem: ProblemDefinition, data: Values) -> ReferenceSolution:
    """The gradient at the unknowns' values in `data`."""
    objective = FloatObjective(problem, data)
    gradient = objective.compute_gradient(objective.stack_point(data))
    if not is_quadratic(problem) and np.linalg.norm(gradient) < 1e-3:
        raise UnsuitableDataError("the gradient is small enough to suffer from cancellation")
    return ReferenceSolution(
        objective.unpack_point(gradient), is_rounded=True, compute_baseline=lambda: 100 * EPSILON
    )


def _validate_hessian(hessian: FloatArray, max_condition: float) -> float:
    """Return the condition number of `hessian`, which must be positive definite."""
    eigenvalues = np.linalg.eigvalsh(hessian)
    if not 0 < eigenvalues[-1] <= max_condition * eigenvalues[0]:
        raise UnsuitableDataError(f"the Hessian's condition number exceeds {max_condition:g}")
    return float(eigenvalues[-1] / eigenvalues[0])


def _validate_correction(step: FloatArray, point: FloatArray) -> float:
    """Return the relative size of the last Newton correction, which must be negligible."""
    error = float(np.linalg.norm(step) / np.linalg.norm(point))
    if not error <= _MAX_REFERENCE_ERROR:
        raise UnsuitableDataError(f"refinement stopped at a relative correction of {error:.1g}")
    return error
