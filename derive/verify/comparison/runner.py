"""Run a candidate on cases, and compare each result with the reference."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from random import Random

import numpy as np

from derive.errors import DataError
from derive.exact.data import Values, stack_values
from derive.exact.evaluator import convert_to_matrix
from derive.exact.linear_algebra import Value
from derive.semantics.problem import ProblemDefinition, Scope, Variable
from derive.verify.candidates import CandidateError
from derive.verify.candidates.formula import FormulaCandidate
from derive.verify.candidates.function import FunctionCandidate
from derive.verify.cases import Case, SizeMap, increase_row_counts
from derive.verify.comparison import ReferenceSolution
from derive.verify.comparison.criteria import UnderdeterminedError

type Candidate = FormulaCandidate | FunctionCandidate

BASELINE_MARGIN = 1000
"""A stable function's error may be this multiple of the error of QR and `lstsq`."""
ROUNDED_TOLERANCE = 1e-30
"""The tolerance for formulas once a function such as `sin` has been rounded to 256 bits."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The candidate's `result` at `data`. It is empty if there is an `exception`.

    `is_tolerated` is set if `error` is above the tolerance but the reference accepts the result.
    """

    case: Case
    data: Values
    reference: ReferenceSolution
    result: Values
    exception: CandidateError | None
    error: float
    failed: bool
    is_tolerated: bool = False

    @property
    def kind(self) -> str:
        return self.exception.kind if self.exception else "value"


@dataclass(frozen=True)
class CaseRunner:
    """Cases draw `scope.data`. `compute_reference` raises `ArithmeticError` at unsuitable data."""

    scope: Scope
    candidate: Candidate
    compute_reference: Callable[[Values], ReferenceSolution]
    rtol: float = 0.0

    def run_cases(self, cases: Iterable[Case]) -> Iterator[Outcome]:
        """An outcome for each case that has suitable data."""
        for seed, case in enumerate(cases):
            if outcome := self.run_case(case, case.sizes, Random(seed)):
                yield outcome

    def run_case(self, case: Case, sizes: SizeMap, random: Random) -> Outcome | None:
        undefined = None
        for generate_data in case.generators:
            try:
                outcome = self.compare_result(case, generate_data(sizes, random))
            except UnderdeterminedError:
                break
            except ArithmeticError, DataError:
                continue
            if outcome.kind != "undefined":
                return outcome
            undefined = undefined or outcome
        return undefined

    def compare_result(self, case: Case, data: Values) -> Outcome:
        reference = self.compute_reference(data)
        try:
            result, absolute_error = self.candidate.compute_result(data)
        except CandidateError as exception:
            is_singular = reference.null_space is not None and exception.reports_singularity
            is_search_failure = reference.allows_search_failure and exception.kind == "raises"
            is_allowed = exception.kind == "undefined" or is_singular or is_search_failure
            return Outcome(case, data, reference, {}, exception, math.inf, not is_allowed)
        error = reference.compute_error(result)
        tolerance = max(self.rtol, ROUNDED_TOLERANCE * bool(absolute_error or reference.is_rounded))
        if absolute_error := max(absolute_error, reference.absolute_error):
            difference = stack_values(result, reference.point) - stack_values(reference.point)
            error = error if abs(difference).max() > absolute_error else 0.0
        is_far = error > tolerance and error > BASELINE_MARGIN * reference.compute_baseline()
        failed = is_far and not reference.is_acceptable(result)
        return Outcome(case, data, reference, result, None, error, failed, is_far and not failed)


type ArgumentChange = Callable[[Variable, Value], Value]


@dataclass(frozen=True)
class CallPair:
    """Two consecutive calls that differ only in `variable`. The first one passed."""

    previous: Outcome
    current: Outcome
    variable: Variable
    change: ArgumentChange


@dataclass(frozen=True)
class RepeatedCallRunner:
    """Detects state that a function keeps between calls, such as a cache with an incomplete key.

    Consecutive calls receive the same array objects, and one argument changes each time. That
    exposes keys on identity, on shape, and on the contents of only some arguments or entries.
    """

    problem: ProblemDefinition
    runner: CaseRunner
    function: FunctionCandidate
    case: Case

    def run_sequence(self) -> Iterator[CallPair]:
        """Change each argument in turn, and stop after the first failure."""
        changes = product(
            self.runner.scope.data, (_scale_value, _swap_rows, *[_perturb_scalar] * 2)
        )
        return self._run_calls(0, list(changes))

    def verify_failure(self, failure: CallPair) -> CallPair | None:
        """A failing pair from a fresh start, if the failure recurs at each of several new sizes.

        A result that is wrong for some data would fail first calls as often as second calls.
        """
        changes = [(failure.variable, failure.change)]
        pairs = [pair for growth in range(1, 6) for pair in self._run_calls(growth, changes)]
        return pairs[0] if len(pairs) > 2 and all(pair.current.failed for pair in pairs) else None

    def _run_calls(
        self, growth: int, changes: list[tuple[Variable, ArgumentChange]]
    ) -> Iterator[CallPair]:
        degrees = self.problem.variables
        sizes = {n: size + growth * (n not in degrees) for n, size in self.case.sizes.items()}
        case = replace(self.case, sizes=increase_row_counts(self.problem, sizes, growth))
        runner = replace(self.runner, candidate=self.function.create_buffered_copy())
        previous = runner.run_case(case, case.sizes, Random(1000 + growth))
        for variable, change in changes:
            if previous is None or previous.failed:
                return
            value = change(variable, previous.data[variable.name])
            if np.any(value != previous.data[variable.name]):
                with suppress(ArithmeticError, DataError):
                    current = runner.compare_result(case, previous.data | {variable.name: value})
                    yield CallPair(previous, current, variable, change)
                    previous = current


def _scale_value(variable: Variable, value: Value) -> Value:
    if isinstance(value, np.ndarray):
        return np.asarray(value * 31 / 32)
    return max(value - 1, 0) if "integer" in variable.traits else value * Fraction(31, 32)


def _perturb_scalar(variable: Variable, value: Value) -> Value:
    """A change that a key rounded to two decimals misses at least once in two."""
    is_real = variable.kind == "scalar" and "integer" not in variable.traits
    return value * Fraction(1023, 1024) if is_real else value


def _swap_rows(variable: Variable, value: Value) -> Value:
    """Keeps the sums and, given four rows, the first and last rows."""
    if variable.kind == "scalar":
        return value
    matrix = convert_to_matrix(value)
    order = np.arange(len(matrix))
    swapped = [1, -2] if len(order) > 3 else [0, -1]
    order[swapped] = order[swapped[::-1]]
    is_square = variable.is_symmetric and matrix.shape[1] > 1
    return matrix[np.ix_(order, order)] if is_square else matrix[order]
