"""The exact oracle, for users' own tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.errors import DataError, ReadError, UnsupportedError
from derive.exact.data import Values, bind_data, convert_to_arguments
from derive.exact.linear_algebra import UndefinedError
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.semantics.problem import ProblemDefinition
from derive.semantics.problem_builder import read_problem
from derive.verify.candidates import CandidateError
from derive.verify.candidates.function import read_return_value
from derive.verify.cases.roles import is_quadratic
from derive.verify.comparison import ReferenceSolution, find_minimisers
from derive.verify.comparison.criteria import StackedProblem


def exact_minimiser(problem: object, data: Mapping[str, Any]) -> dict[str, Any]:
    """The minimiser by name, in fractions. `data` are laid out as for a generated solver.

    Floats are converted without rounding. Raises `LinAlgError` unless there is exactly
    one minimiser.
    """
    oracle, _, reference = _solve_exactly(problem, data)
    if reference.null_space is not None:
        raise np.linalg.LinAlgError("At these data the problem has many minimisers.")
    return convert_to_arguments(oracle.problem.unknowns, reference.point)


def relative_error(problem: object, data: Mapping[str, Any], answer: object) -> float:
    """The normwise relative distance from what a solver returned to the nearest minimiser."""
    oracle, values, reference = _solve_exactly(problem, data)
    try:
        return reference.compute_error(read_return_value(answer, oracle.problem.unknowns, values))
    except CandidateError as error:
        raise DataError(f"The solver {error}. {error.hint}") from None


def error_bound(problem: object, data: Mapping[str, Any]) -> float:
    """ε(κ + κ²‖r‖/(‖A‖‖x‖)) for the stacked, whitened problem, of which x is the minimiser.

    A backward-stable solver's `relative_error` stays within a modest multiple of this.
    """
    oracle, values, _ = _solve_exactly(problem, data)
    return StackedProblem(oracle.problem, values).error_bound


def resolve_problem(problem: object) -> ProblemDefinition:
    """From a text, a name in the catalogue or a `Derivation`."""
    if isinstance(problem, str):
        return read_problem(problem)
    problem = getattr(problem, "problem", problem)
    if not isinstance(problem, ProblemDefinition):
        raise ReadError("problem must be a text, a catalogue name or a Derivation.")
    return problem


def require_quadratic(problem: ProblemDefinition) -> None:
    if not is_quadratic(problem):
        raise UnsupportedError(
            "Only an objective that is quadratic in its unknowns has an exact minimiser. "
            "check() can still verify a solver of this one."
        )


def _solve_exactly(
    problem: object, data: Mapping[str, Any]
) -> tuple[Oracle, Values, ReferenceSolution]:
    problem = resolve_problem(problem)
    values = bind_data(problem, data)
    require_quadratic(problem)
    try:
        oracle = Oracle(problem, values)
        return oracle, values, find_minimisers(oracle)
    except (NoUniqueMinimumError, UndefinedError) as error:
        raise np.linalg.LinAlgError(f"At these data there is no minimiser: {error}.") from None
