"""Reference solutions, and the tolerances within which a candidate must match them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from derive.exact import linear_algebra as linear
from derive.exact.data import Values, stack_values, unpack_values
from derive.exact.linear_algebra import Matrix
from derive.exact.oracle import NoUniqueMinimumError, Oracle

_MAX_LOGARITHM = 700


class UnsuitableDataError(ArithmeticError):
    """These data cannot test a candidate, so the case's next generator is used."""


@dataclass(frozen=True)
class ReferenceSolution:
    """The solutions are `point` plus any combination of the columns of `null_space`.

    `is_rounded` is set if a function such as `sin` was rounded, and `absolute_error` bounds the
    effect on an entry that cancels. `compute_baseline` returns the error of stable floating-point
    methods. If `allows_search_failure`, the candidate had no starting point and may raise.
    """

    point: Values
    null_space: Matrix | None = None
    is_rounded: bool = False
    absolute_error: Fraction = Fraction(0)
    compute_baseline: Callable[[], float] = float
    condition: float = math.nan
    allows_search_failure: bool = False

    def is_acceptable(self, result: Values) -> bool:
        """Whether `result` solves the problem although it is far from `point`."""
        return False

    def find_nearest(self, result: Values) -> Values:
        if self.null_space is None:
            return self.point
        target, origin = stack_values(result, self.point), stack_values(self.point)
        return unpack_values(_project_point(target, origin, self.null_space), self.point)

    def compute_error(self, result: Values) -> float:
        """The normwise relative error over all unknowns; absolute if the solution is zero."""
        difference = stack_values(result, self.point) - stack_values(self.find_nearest(result))
        squared_norm = (stack_values(self.point) ** 2).sum()
        ratio = Fraction((difference**2).sum()) / (squared_norm or 1)
        if not ratio:
            return 0.0
        # The squared ratio may overflow a float.
        logarithm = (math.log(ratio.numerator) - math.log(ratio.denominator)) / 2
        return math.exp(min(max(logarithm, -_MAX_LOGARITHM), _MAX_LOGARITHM))


def find_minimisers(oracle: Oracle, *, require_convex: bool = True) -> ReferenceSolution:
    """All minimisers, or else all stationary points. Of many, `point` has the minimum norm."""
    origin, directions = oracle.find_feasible_set()
    if not directions.size:
        return ReferenceSolution(oracle.unpack_point(origin), is_rounded=oracle.is_rounded)
    hessian, slope = oracle.restrict_objective(origin, directions)
    if require_convex and not linear.is_definite(hessian, strictly=False):
        raise NoUniqueMinimumError("the objective has no lower bound")
    reduced, steps, pivots = linear.reduce_rows(hessian, slope)
    if steps[len(pivots) :].any():
        raise NoUniqueMinimumError("the objective has no lower bound")
    point = origin - directions[:, pivots] @ steps[: len(pivots)]
    free = [column for column in range(len(hessian)) if column not in pivots]
    if not free:
        return ReferenceSolution(oracle.unpack_point(point), is_rounded=oracle.is_rounded)
    null_space = directions[:, free] - directions[:, pivots] @ reduced[: len(pivots), free]
    minimum_norm = _project_point(point * 0, point, null_space)
    return ReferenceSolution(oracle.unpack_point(minimum_norm), null_space, oracle.is_rounded)


def _project_point(target: Matrix, origin: Matrix, basis: Matrix) -> Matrix:
    """The point nearest to `target` in `origin` plus the span of `basis`."""
    return np.asarray(origin + basis @ linear.solve(basis.T @ basis, basis.T @ (target - origin)))
