"""Explain a wrong result by a mutation of the objective, a wrong order or an assumption."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain, combinations, islice, product
from random import Random
from statistics import median
from typing import cast

import numpy as np
import sympy as sp

from derive.exact import linear_algebra as linear
from derive.exact.data import ValueMapping, Values, stack_values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix
from derive.exact.sampling import list_size_symbols
from derive.expressions.scalars import add, divide, get_terms, multiply
from derive.semantics.problem import ProblemDefinition, Scope
from derive.verify.candidates import CandidateError
from derive.verify.candidates.formula import FormulaCandidate
from derive.verify.cases import Case, SizeMap, estimate_cost, increase_row_counts
from derive.verify.comparison import ReferenceSolution
from derive.verify.comparison.criteria import EPSILON
from derive.verify.comparison.runner import ROUNDED_TOLERANCE, CaseRunner, Outcome
from derive.verify.diagnostics import mutations
from derive.verify.diagnostics.mutations import EVALUATION_ERRORS, Mutation, format_expression
from derive.verify.diagnostics.quantities import LOCAL_MINIMISER, MINIMISER, VALUE, CheckedQuantity

_MAX_COST = 100_000
_MAX_MUTATIONS = 400
_MAX_NONLINEAR_MUTATIONS = 40
_MAX_REARRANGEMENTS = 2
_MAX_REPAIRS = 300
_FLOAT_TOLERANCE = 1e-9
_DOUBLE_PRECISION_ERROR = 1e-11
"""Even the normal equations stay within this on most well-conditioned data."""
_SMALL_ERROR = 1e-3
_SMALL_ERROR_HINT = "The error is small. Look for a jitter, a loose tolerance or single precision."
NO_MUTATION_HINT = "No single change to the objective explains this result."


def find_hint(
    problem: ProblemDefinition,
    quantity: CheckedQuantity,
    runner: CaseRunner,
    failure: Outcome,
    base_sizes: Sequence[SizeMap],
) -> str:
    """`failure` must not be shrunk: at simple values, many mutations give the same result."""
    # The row counts differ, or a factor such as n/(n - 1) would look like a constant.
    all_sizes = [increase_row_counts(problem, s, k * k) for k, s in enumerate(base_sizes[1:], 1)]
    reruns = (
        runner.run_case(failure.case, sizes, Random(seed))
        for seed, sizes in enumerate([*all_sizes, failure.case.sizes, failure.case.sizes], 100)
    )
    failures = [failure, *islice((o for o in reruns if o and o.failed and o.result), 2)]
    search = _MutationSearch(problem, quantity, failures, runner.rtol)
    rearrangements = list(_generate_rearrangements(runner.scope, failures))
    for description, outcomes in rearrangements:
        if all(o.reference.compute_error(o.result) <= search.tolerance for o in outcomes):
            return description
    if hint := search.find_mutation(search.generate_mutations()):
        return "\n".join(filter(None, [hint, _find_assumption(runner, failures)]))
    for description, outcomes in rearrangements[: _MAX_REARRANGEMENTS * (quantity is MINIMISER)]:
        rearranged = _MutationSearch(problem, quantity, outcomes, runner.rtol)
        if hint := rearranged.find_mutation(mutations.mutate_regularization(problem)):
            return f"{hint}\n{description}"
    hints = [
        f"It has {', '.join(search.correct_names)} right." if search.correct_names else "",
        "" if quantity is LOCAL_MINIMISER else search.partial_hint or search.describe_factors(),
        "" if quantity is VALUE else _find_repair(runner, failures),
        _find_assumption(runner, failures),
    ]
    if runner.rtol and not any(hints) and failure.error < _SMALL_ERROR:
        return _SMALL_ERROR_HINT
    if not any(hints) and not problem.constraints:
        hints = [_find_square_assumption(runner, failure.case)]
    return " ".join(filter(None, hints)) or NO_MUTATION_HINT


def describe_instability(failure: Outcome, accuracy_outcomes: Sequence[Outcome]) -> str:
    """State only measurements: the cause cannot be observed from outside the function."""
    condition = failure.reference.condition
    typical_error = median(outcome.error for outcome in accuracy_outcomes)
    sentences = [
        f"The counterexample has the condition number κ = {condition:.1g}, so εκ = "
        f"{EPSILON * condition:.1g} and εκ² = {EPSILON * condition**2:.1g}.",
        f"On well-conditioned data the median error is {typical_error:.1g}.",
    ]
    if typical_error > _DOUBLE_PRECISION_ERROR:
        sentences.append(
            "That is beyond rounding in double precision, as with a jitter, a loose tolerance or "
            "single precision."
        )
    sentences.append(failure.exception.hint if failure.exception else "")
    remedy = "To test well-conditioned data only, pass stability=False."
    return f"{' '.join(sentences).rstrip()}\n{remedy}"


def _find_repair(runner: CaseRunner, failures: Sequence[Outcome]) -> str:
    """Describe a mutation of the candidate's own formula that makes it correct."""
    if not isinstance(runner.candidate, FormulaCandidate):
        return ""
    formula = runner.candidate
    tolerance = min(ROUNDED_TOLERANCE, *(failure.error / 100 for failure in failures))
    for index, (name, expression) in enumerate(formula.definitions):
        problem = ProblemDefinition(formula.inputs, sizes=runner.scope.sizes, objective=expression)
        repairs = chain(mutations.generate_common(problem), mutations.mutate_inverses(problem))
        for mutation in islice(repairs, _MAX_REPAIRS // len(formula.definitions)):
            definitions = list(formula.definitions)
            definitions[index] = name, mutation.problem.objective
            compute = replace(formula, definitions=tuple(definitions)).compute_result
            with suppress(CandidateError, *EVALUATION_ERRORS):
                errors = (f.reference.compute_error(compute(f.data)[0]) for f in failures)
                if all(error <= tolerance for error in errors):
                    location = f", in its formula for {name}" if definitions[1:] else ""
                    return f"It would be right {mutation.description}{location}."
    return ""


class _MutationSearch:
    def __init__(
        self,
        problem: ProblemDefinition,
        quantity: CheckedQuantity,
        failures: list[Outcome],
        rtol: float,
    ) -> None:
        self.problem, self.quantity, self.failures = problem, quantity, failures
        tolerance = max(rtol, _FLOAT_TOLERANCE) if rtol else ROUNDED_TOLERANCE
        self.tolerance = min(tolerance, *(failure.error / 100 for failure in failures))
        self.names = list(failures[0].reference.point)
        self.correct_names = [
            name
            for name in self.names
            if all(self._matches_result(f.reference, f, name) for f in failures)
        ]
        self.partial_hint = ""

    def generate_mutations(self) -> Iterator[Mutation]:
        yield from mutations.generate_common(self.problem)
        yield from self._fit_term_factors()
        yield from mutations.generate_rare(self.problem)

    def find_mutation(self, candidates: Iterator[Mutation]) -> str:
        """The hint for the first mutation that explains every unknown.

        The first that explains only some sets `partial_hint`.
        """
        budget = _MAX_COST // estimate_cost(self.problem, self.failures[0].data)
        limit = _MAX_NONLINEAR_MUTATIONS if self.quantity is LOCAL_MINIMISER else _MAX_MUTATIONS
        for mutation in islice(candidates, min(max(budget, 5), limit)):
            explained = self._find_explained_names(mutation.problem)
            if explained == self.names:
                objective = format_expression(mutation.problem.objective)
                suffix = f":\n    {objective}" if mutation.prints_objective else "."
                return f"{self.quantity.hint_prefix} {mutation.description}{suffix}"
            names = ", ".join(name for name in explained if name not in self.correct_names)
            if names and not self.partial_hint:
                self.partial_hint = f"Its {names} belongs to the objective {mutation.description}."
        return ""

    def describe_factors(self) -> str:
        """Name each unknown whose result is a fixed multiple of the expected one."""
        wrong_names = [name for name in self.names if name not in self.correct_names]
        factors = {name: self._find_factor(name) for name in wrong_names if self.failures[1:]}
        return " ".join(
            f"Its {name} is {format_expression(factor)} times the right one."
            for name, factor in factors.items()
            if factor
        )

    def _find_factor(self, name: str) -> sp.Expr | None:
        expected = stack_values(self.failures[0].reference.point, [name])
        actual = stack_values(self.failures[0].result, [name])
        ratio = Fraction((expected * actual).sum()) / ((expected**2).sum() or 1)
        for factor in self._generate_factor_forms(ratio):
            scaled = (
                (ReferenceSolution({name: f.reference.point[name] * Evaluator(f.data)(factor)}), f)
                for f in self.failures
            )
            if all(self._matches_result(reference, failure, name) for reference, failure in scaled):
                return factor
        return None

    def _find_explained_names(self, mutant: ProblemDefinition) -> list[str]:
        names = self.names if mutant.unknowns or not self.problem.unknowns else []
        for failure in self.failures:
            try:
                expected = self.quantity.compute_expected(mutant, failure.data, failure.result)
                # A mutant with a new null space would match any result.
                if expected.null_space is not None and failure.reference.null_space is None:
                    return []
                names = [name for name in names if self._matches_result(expected, failure, name)]
            except EVALUATION_ERRORS:
                return []
            if not names:
                break
        return names

    def _matches_result(self, expected: ReferenceSolution, failure: Outcome, name: str) -> bool:
        if name not in expected.point:
            return not stack_values(failure.result, [name]).any()
        nearest = ReferenceSolution({name: expected.find_nearest(failure.result)[name]})
        return nearest.compute_error(failure.result) <= self.tolerance

    def _fit_term_factors(self) -> Iterator[Mutation]:
        """Scale each term by the factor that minimises the result's optimality residual."""
        problem, data, result = self.problem, self.failures[0].data, self.failures[0].result
        for index in (*reversed(range(len(get_terms(problem.objective)))), None):
            with suppress(*EVALUATION_ERRORS):
                doubled = mutations.scale_term(problem, index, sp.S(2)).problem
                residual = self.quantity.compute_residual(problem, data, result)
                slope = self.quantity.compute_residual(doubled, data, result) - residual
                factor = 1 - Fraction((residual * slope).sum()) / (slope * slope).sum()
                for form in self._generate_factor_forms(factor):
                    yield mutations.scale_term(problem, index, form)

    def _generate_factor_forms(self, factor: Fraction) -> Iterator[sp.Expr]:
        """Numbers and functions of a size that equal `factor` at the first failure."""
        if not factor:
            return
        yield self._round_factor(factor)
        data = self.failures[0].data
        for size in list_size_symbols(self.problem):
            if n := int(data[size.name]):
                yield multiply(self._round_factor(factor / n), size)
                yield divide(self._round_factor(factor * n), size)
            reduced = add(size, sp.S.NegativeOne)
            forms = reduced, divide(sp.S.One, reduced), divide(size, reduced), divide(reduced, size)
            for form in forms if n > 1 else ():
                value = convert_to_matrix(Evaluator(data)(form)).item()
                if self._round_factor(factor / value) == 1:
                    yield form

    def _round_factor(self, value: Fraction) -> sp.Rational:
        rounded = value.limit_denominator(1000)
        if abs(rounded - value) > self.tolerance * abs(value) or not rounded:
            digits = 15 if self.tolerance <= ROUNDED_TOLERANCE else 8
            rounded = Fraction(f"{float(value):.{digits}g}")
        return sp.Rational(rounded.numerator, rounded.denominator)


type MatrixTransform = Callable[[Matrix], Matrix]
_ROUNDING_TOLERANCE = 1e-12


def _generate_rearrangements(
    scope: Scope, failures: Sequence[Outcome]
) -> Iterator[tuple[str, list[Outcome]]]:
    """Ways to return a correct result in the wrong form, each with `failures` converted back."""
    results = [failure.result for failure in failures]

    def update_results(changes: Iterable[ValueMapping]) -> list[Outcome]:
        pairs = zip(failures, changes, strict=True)
        return [replace(failure, result=failure.result | {**change}) for failure, change in pairs]

    if arrays := [name for name, value in results[0].items() if isinstance(value, np.ndarray)]:
        hint = "The entries are in reverse order, as np.polyfit returns them."
        flipped = ({n: convert_to_matrix(r[n])[::-1] for n in arrays} for r in results)
        yield hint, update_results(flipped)
    for one, other in combinations(results[0], 2):
        if all(len({convert_to_matrix(r[n]).shape for n in (one, other)}) == 1 for r in results):
            hint = f"It has {one} and {other} swapped: return {', '.join(results[0])}."
            yield hint, update_results({one: r[other], other: r[one]} for r in results)
    for unknown, datum in product(scope.unknowns, scope.data):
        if unknown.shape == datum.shape and unknown.kind != "scalar":
            name, origin = unknown.name, datum.name
            hint = f"It gives only the step from {origin}. Add {origin} to its {name}."
            yield hint, update_results({name: f.result[name] + f.data[origin]} for f in failures)


def _find_assumption(runner: CaseRunner, failures: Sequence[Outcome]) -> str:
    """Describe an undeclared assumption under which the candidate is correct."""
    case = failures[0].case

    def generate_samples() -> Iterator[Values]:
        yield from (failure.data for failure in failures)
        # A candidate can pass a few datasets by chance.
        others = (runner.run_case(case, case.sizes, Random(seed)) for seed in range(200, 212))
        yield from (outcome.data for outcome in others if outcome)

    for assumption, names, transform in _generate_assumptions(runner.scope):
        samples = generate_samples()
        changed = (d | {n: transform(cast(Matrix, d[n])) for n in names} for d in samples)
        with suppress(ArithmeticError):
            if all(_is_accurate(runner.compare_result(case, data)) for data in changed):
                return f"It holds where {assumption}, which is not declared."
    return ""


def _find_square_assumption(runner: CaseRunner, case: Case) -> str:
    if len(set(case.sizes.values())) > 1:
        squares = (runner.run_case(case, dict.fromkeys(case.sizes, n), Random(n)) for n in (2, 3))
        if all(outcome and outcome.result and not outcome.failed for outcome in squares):
            return f"It holds for square data, where {' = '.join(case.sizes)}."
    return ""


def _generate_assumptions(scope: Scope) -> Iterator[tuple[str, list[str], MatrixTransform]]:
    undeclared = [variable for variable in scope.data if not variable.traits]
    for variable in scope.data:
        name, (rows, columns) = variable.name, variable.shape
        if variable.kind == "matrix" and rows == columns and "diagonal" not in variable.traits:
            if not variable.is_symmetric:
                yield f"{name} is symmetric", [name], lambda matrix: matrix + matrix.T
            yield f"{name} is diagonal", [name], _drop_off_diagonal
    squares = [v.name for v in scope.data if v.kind == "matrix" and v.shape[0] == v.shape[1]]
    if squares[1:]:
        yield f"{', '.join(squares)} are diagonal", squares, _drop_off_diagonal
    for group in ([[variable] for variable in undeclared] + [undeclared]) if undeclared else ():
        names = [variable.name for variable in group]
        subject = f"{', '.join(names)} {'are' if names[1:] else 'is'}"
        yield f"{subject} positive", names, np.abs
        if all(variable.kind != "scalar" for variable in group):
            # Scaling by the length keeps the numbers exact as floats.
            yield f"{subject} centred", names, lambda x: x * len(x) - x.sum(axis=0)


def _is_accurate(outcome: Outcome) -> bool:
    """Stricter than `rtol`, which rescaling alone can meet. A zero result proves nothing."""
    is_close = not outcome.failed and outcome.error < _ROUNDING_TOLERANCE
    return is_close and bool(stack_values(outcome.result).any())


def _drop_off_diagonal(matrix: Matrix) -> Matrix:
    return linear.create_diagonal(matrix.diagonal())
