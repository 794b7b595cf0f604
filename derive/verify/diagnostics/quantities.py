"""The quantity that a candidate should compute: an objective's minimiser, gradient or value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from derive.exact.data import Values, stack_values, unpack_values
from derive.exact.evaluator import Evaluator
from derive.exact.linear_algebra import Matrix
from derive.exact.oracle import Oracle
from derive.semantics.problem import ProblemDefinition
from derive.verify.comparison import ReferenceSolution, find_minimisers
from derive.verify.comparison.exact_objective import ExactObjective, compute_exact_gradient
from derive.verify.values import estimate_rounding_error

VALUE_NAME = "value"


@dataclass(frozen=True)
class CheckedQuantity:
    """Both functions take a problem, data and the candidate's result.

    `compute_expected` returns what the result should be for that problem. `compute_optimality` is
    zero at a correct result, and linear in each term of the objective.
    """

    hint_prefix: str
    compute_expected: Callable[[ProblemDefinition, Values, Values], ReferenceSolution]
    compute_optimality: Callable[[ProblemDefinition, Values, Values], Matrix] | None = None

    def compute_residual(self, problem: ProblemDefinition, data: Values, result: Values) -> Matrix:
        if self.compute_optimality:
            return self.compute_optimality(problem, data, result)
        expected = self.compute_expected(problem, data, result).point
        return np.asarray(stack_values(expected) - stack_values(result))


def evaluate_objective(problem: ProblemDefinition, data: Values) -> ReferenceSolution:
    evaluate = Evaluator(data)
    point = {VALUE_NAME: evaluate(problem.objective)}
    return ReferenceSolution(point, None, evaluate.is_rounded, estimate_rounding_error(evaluate))


def _compute_projected_gradient(problem: ProblemDefinition, data: Values, result: Values) -> Matrix:
    oracle = Oracle(problem, data)
    _, directions = oracle.find_feasible_set()
    return np.asarray(directions.T @ stack_values(oracle.compute_gradient(result)))


def _take_newton_step(
    problem: ProblemDefinition, data: Values, result: Values
) -> ReferenceSolution:
    objective = ExactObjective(problem, data | result)
    point = stack_values(objective.start)
    step, _ = objective.compute_newton_step(point)
    return ReferenceSolution(unpack_values(point + step, objective.start), is_rounded=True)


MINIMISER = CheckedQuantity(
    "This minimises the objective",
    lambda problem, data, _: find_minimisers(Oracle(problem, data), require_convex=False),
    _compute_projected_gradient,
)
LOCAL_MINIMISER = CheckedQuantity(
    MINIMISER.hint_prefix,
    _take_newton_step,
    lambda problem, data, result: stack_values(
        compute_exact_gradient(problem, data | result).point
    ),
)
GRADIENT = CheckedQuantity(
    "This is the gradient of the objective",
    lambda problem, data, _: compute_exact_gradient(problem, data),
)
VALUE = CheckedQuantity(
    "The right side equals the left", lambda problem, data, _: evaluate_objective(problem, data)
)
