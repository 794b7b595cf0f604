"""Derivatives and local minima of objectives that are not quadratic, to about 30 digits."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import combinations

import numpy as np

from derive.exact import linear_algebra as linear
from derive.exact.data import Values, stack_values, unpack_values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix, UndefinedError
from derive.exact.oracle import Oracle
from derive.semantics.problem import ProblemDefinition
from derive.verify.cases.roles import is_quadratic
from derive.verify.comparison import ReferenceSolution, UnsuitableDataError

_DIFFERENCE_STEP = Fraction(1, 2**80)
_STEP_TOLERANCE = Fraction(1, 10**36)
_POINT_BITS = 140
_VALUE_BITS = 500
_MAX_ITERATIONS = 25
_MAX_HESSIAN_CONDITION = 1e6


class ExactObjective:
    """The objective at fixed data, as a function of the unknowns stacked in one column."""

    def __init__(self, problem: ProblemDefinition, data: Values) -> None:
        self.problem, self.data = problem, data
        self.start = {unknown.name: data[unknown.name] for unknown in problem.unknowns}

    def compute_value(self, point: Matrix) -> Fraction:
        value = Evaluator(self.data | unpack_values(point, self.start))(self.problem.objective)
        return _truncate_bits(convert_to_matrix(value).item(), _VALUE_BITS)

    def compute_gradient(self, point: Matrix) -> Matrix:
        forward, backward = self._evaluate_neighbours(point)
        return np.asarray((forward - backward) / (2 * _DIFFERENCE_STEP))

    def compute_newton_step(self, point: Matrix) -> tuple[Matrix, Matrix]:
        """The step and the Hessian, by finite differences."""
        value, (forward, backward) = self.compute_value(point), self._evaluate_neighbours(point)
        offsets = linear.create_identity(len(point)) * _DIFFERENCE_STEP
        differences = linear.create_diagonal(forward + backward - 2 * value)
        for i, j in combinations(range(len(point)), 2):
            corner = self.compute_value(point + offsets[:, [i]] + offsets[:, [j]])
            differences[i, j] = differences[j, i] = corner - forward[i, 0] - forward[j, 0] + value
        step = linear.solve(differences, (backward - forward) * (_DIFFERENCE_STEP / 2))
        return step, differences / _DIFFERENCE_STEP**2

    def find_minimum(self, point: Matrix) -> Matrix:
        """The well-conditioned minimum that Newton's method reaches from `point`."""
        for _ in range(_MAX_ITERATIONS):
            step, hessian = self.compute_newton_step(point)
            if not linear.is_definite(hessian) or abs(step).max() > 100 * max(1, abs(point).max()):
                break
            point = np.frompyfunc(_truncate_bits, 2, 1)(point + step, _POINT_BITS)
            if abs(step).max() <= _STEP_TOLERANCE:
                if np.linalg.cond(hessian.astype(float)) > _MAX_HESSIAN_CONDITION:
                    break
                return np.asarray(point)
        raise UnsuitableDataError("Newton's method found no well-conditioned minimum")

    def _evaluate_neighbours(self, point: Matrix) -> tuple[Matrix, Matrix]:
        offsets = linear.create_identity(len(point)) * _DIFFERENCE_STEP
        forward, backward = (
            np.array([[self.compute_value(point + sign * row[:, None])] for row in offsets], object)
            for sign in (1, -1)
        )
        return forward, backward


def _truncate_bits(value: Fraction, bits: int) -> Fraction:
    """Without truncation, denominators would grow with each row and each iteration."""
    return Fraction(value * 2**bits // 1, 2**bits)


@dataclass(frozen=True)
class LocalMinimum(ReferenceSolution):
    """Another minimum that is as low is accepted too, as where two terms can be swapped."""

    objective: ExactObjective = field(kw_only=True)

    def find_nearest(self, result: Values) -> Values:
        expected, actual = stack_values(self.point), stack_values(result, self.point)
        if abs(actual - expected).max() * 100 < abs(expected).max():
            return self.point
        try:
            other = self.objective.find_minimum(actual)
        except UndefinedError, UnsuitableDataError:
            return self.point
        excess = self.objective.compute_value(other) - self.objective.compute_value(expected)
        return unpack_values(other, self.point) if excess <= _STEP_TOLERANCE else self.point


def find_local_minimum(problem: ProblemDefinition, data: Values) -> ReferenceSolution:
    """The minimum near the unknowns' values in `data`."""
    objective = ExactObjective(problem, data)
    point = unpack_values(objective.find_minimum(stack_values(objective.start)), objective.start)
    return LocalMinimum(point, is_rounded=True, objective=objective)


def compute_exact_gradient(problem: ProblemDefinition, data: Values) -> ReferenceSolution:
    """The gradient at the unknowns' values in `data`."""
    problem = replace(problem, constraints=())
    if is_quadratic(problem):
        oracle = Oracle(problem, data)
        return ReferenceSolution(oracle.compute_gradient(data), is_rounded=oracle.is_rounded)
    objective = ExactObjective(problem, data)
    gradient = objective.compute_gradient(stack_values(objective.start))
    return ReferenceSolution(unpack_values(gradient, objective.start), is_rounded=True)
