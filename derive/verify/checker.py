"""`check`: select the cases and the reference for a claim about a problem."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Real
from random import Random

import sympy as sp

from derive.errors import LimitError, ProblemError, UnsupportedError
from derive.exact.sampling import choose_tall_sizes, evaluate_shape
from derive.expressions.nodes import Entrywise, find_applied_function
from derive.semantics.problem import ProblemDefinition, Scope
from derive.verify.candidates.formula import FormulaCandidate, read_formula_candidate
from derive.verify.candidates.function import FunctionCandidate
from derive.verify.cases import (
    EXTRA_ROWS,
    MAX_EXACT_COST,
    Case,
    SizeMap,
    can_use_literal_sizes,
    choose_base_sizes,
    estimate_cost,
    format_named_shapes,
    increase_row_counts,
    inline_literal_sizes,
    irregular,
    nonlinear,
    substitute_literal_sizes,
    well_conditioned,
)
from derive.verify.cases.ill_conditioned import MAX_CONDITION, generate_ill_conditioned_cases
from derive.verify.cases.roles import DataRoles, find_roles, is_quadratic
from derive.verify.comparison import criteria, numerical
from derive.verify.comparison.exact_objective import compute_exact_gradient, find_local_minimum
from derive.verify.comparison.runner import Candidate, CaseRunner, RepeatedCallRunner
from derive.verify.diagnostics.quantities import GRADIENT, LOCAL_MINIMISER, MINIMISER
from derive.verify.reference import resolve_problem
from derive.verify.run import VerificationRun
from derive.verify.verdict import Verdict

_CONDITION_LIMITS = (criteria.WELL_CONDITIONED_LIMIT, 3e4, 1e8, 1e12)
"""Accuracy is tested under the first limit for which the problem has data."""
_MAX_WIDE_SIZE_COUNT = 2
_MAX_STABILITY_CASE_COST = 1_500


def check(
    problem: object,
    claim: object,
    *,
    of: str = "solution",
    rtol: float = 1e-6,
    stability: bool = True,
) -> Verdict:
    """Verify that `claim`, a formula or a function, computes the minimiser or the gradient.

    `problem` is a text, a catalogue name or a `Derivation`. `rtol` and `stability` apply only to
    functions. A claim that cannot be read raises `ProblemError`.
    """
    if of not in ("solution", "gradient"):
        raise ProblemError(f"of must be 'solution' or 'gradient'; got {of!r}.")
    if not (isinstance(rtol, Real) and 0 < rtol < math.inf):
        raise ProblemError(f"rtol must be a positive, finite number, such as 1e-6; got {rtol!r}.")
    original = resolve_problem(problem)
    keeps_sizes = can_use_literal_sizes(original)
    problem = inline_literal_sizes(original) if keeps_sizes else original
    inputs = (*problem.unknowns, *problem.data) if of == "gradient" else problem.data
    is_nonlinear = of == "solution" and not is_quadratic(problem)
    candidate: Candidate
    if callable(claim) and not isinstance(claim, sp.Basic):
        if not keeps_sizes:
            raise LimitError(
                "The sizes that this problem gives as numbers are too large for exact arithmetic. "
                f"Write them as names, as in '{format_named_shapes(original)}'."
            )
        candidate = FunctionCandidate(claim, problem, inputs, offers_start=is_nonlinear)
        rtol = float(rtol)
    else:
        candidate, rtol = read_formula_candidate(claim, original, inputs), 0.0
        if keeps_sizes:
            inlined = [(n, substitute_literal_sizes(e, original)) for n, e in candidate.definitions]
            candidate = replace(candidate, definitions=tuple(inlined))
    if of == "gradient":
        return _check_gradient(problem, candidate, rtol)
    if is_nonlinear:
        return _check_nonlinear(problem, candidate, rtol)
    if isinstance(candidate, FormulaCandidate):
        return _check_formula(problem, candidate)
    return _check_function(problem, candidate, rtol, stability)


def assert_solves(
    problem: object, claim: object, *, rtol: float = 1e-6, stability: bool = True
) -> None:
    """Raise `AssertionError`, with the verdict as its `verdict`, unless `claim` is correct."""
    __tracebackhide__ = True
    try:
        verdict = check(problem, claim, rtol=rtol, stability=stability)
    except ProblemError as problem_error:
        raise problem_error.with_traceback(None) from None
    if not verdict:
        error = AssertionError(verdict)
        error.verdict = verdict  # type: ignore[attr-defined]
        raise error


def _check_formula(problem: ProblemDefinition, formula: FormulaCandidate) -> Verdict:
    base_sizes = choose_base_sizes(problem)
    runner = CaseRunner(problem, formula, partial(criteria.compute_exact_reference, problem))
    expressions = [problem.objective, *problem.constraints, *formula.expressions]
    run = VerificationRun(problem, MINIMISER, runner, base_sizes)
    run.check_exact_cases(well_conditioned.generate_formula_cases(problem, base_sizes, expressions))
    return run.build_verdict()


def _check_function(
    problem: ProblemDefinition, function: FunctionCandidate, rtol: float, stability: bool
) -> Verdict:
    base_sizes, roles = choose_base_sizes(problem, EXTRA_ROWS), find_roles(problem)
    repeated_case = irregular.create_float_case(roles, "random data", base_sizes[0])
    for limit in _CONDITION_LIMITS:
        exact = partial(criteria.compute_accuracy_reference, problem, max_condition=limit)
        runner = CaseRunner(roles.problem, function, exact, rtol)
        approximate = partial(
            numerical.compute_numerical_reference, problem, rtol=rtol, max_condition=limit
        )
        float_runner = replace(runner, compute_reference=approximate)
        run = VerificationRun(problem, MINIMISER, runner, base_sizes)
        run.check_repeated_calls(RepeatedCallRunner(problem, float_runner, function, repeated_case))
        run.check_exact_cases(well_conditioned.generate_well_conditioned_cases(roles, base_sizes))
        if run.verdict is not None or len(run.outcomes) > 1:
            break
    run.check_precision(float_runner, irregular.generate_precision_cases(roles, base_sizes[1]))
    run.check_float_cases(float_runner, _generate_float_cases(run, roles, function))
    remark = _check_stability(run, roles) if stability else "Stability was not tested."
    weights = [v.name for v in roles.problem.data if v not in problem.data]
    weights += sorted(roles.unsymmetric_weights)
    assumption = f"Assumed positive or positive definite: {', '.join(weights)}." if weights else ""
    return run.build_verdict(assumption, remark)


def _generate_float_cases(
    run: VerificationRun, roles: DataRoles, function: FunctionCandidate
) -> Iterator[Case]:
    base = run.base_sizes[1]
    yield from irregular.generate_irregular_cases(roles, base)
    probe = irregular.create_float_case(roles, "", increase_row_counts(run.problem, base, 100))
    data = probe.generators[-1](probe.sizes, Random(0))
    is_dense = function.forms_square_matrix(data, 100)
    max_rows = irregular.QUADRATIC_ROWS if is_dense else irregular.MANY_ROWS
    yield from irregular.generate_large_cases(roles, base, max_rows)


def _check_stability(run: VerificationRun, roles: DataRoles) -> str:
    """Returns a remark for the verdict if no case could be run."""
    problem, (first, second, *_) = run.problem, run.base_sizes
    # A matrix with a dimension of 1 cannot be ill-conditioned, and large ones are slow.
    use_second = 1 in first.values() or estimate_cost(problem, second) < _MAX_STABILITY_CASE_COST
    sizes, outcome_count = second if use_second else first, len(run.outcomes)
    wide_sizes = [o.case.sizes for o in run.outcomes if _is_wide(problem, o.case.sizes, sizes)]
    wide_sizes = [wide for wide in wide_sizes if estimate_cost(problem, wide) <= MAX_EXACT_COST]
    reference = partial(criteria.compute_stability_reference, problem, max_condition=MAX_CONDITION)
    cases = generate_ill_conditioned_cases(roles, sizes, wide_sizes[:_MAX_WIDE_SIZE_COUNT])
    run.check_stability(replace(run.runner, compute_reference=reference), cases)
    if len(run.outcomes) > outcome_count:
        return ""
    return f"Stability was not tested: the condition number exceeded {MAX_CONDITION:g} on all data."


def _check_gradient(problem: ProblemDefinition, candidate: Candidate, rtol: float) -> Verdict:
    base_sizes = [choose_tall_sizes(problem, variant) for variant in range(3)]
    scope = Scope((*problem.unknowns, *problem.data), sizes=problem.sizes, fixed=problem.fixed)
    runner = CaseRunner(scope, candidate, partial(compute_exact_gradient, problem), rtol)
    run = VerificationRun(problem, GRADIENT, runner, base_sizes)
    if isinstance(candidate, FormulaCandidate):
        expressions = [problem.objective, *candidate.expressions]
        run.check_exact_cases(
            well_conditioned.generate_formula_cases(scope, base_sizes, expressions)
        )
        return run.build_verdict()
    reference = partial(numerical.compute_numerical_gradient, problem)
    float_runner = replace(runner, compute_reference=reference)
    # Large responses would overflow the functions of a nonlinear objective.
    vectors = tuple(v for v in scope.data if v.kind == "vector" and not v.traits)
    roles = DataRoles(replace(problem, data=scope.data), vectors if is_quadratic(problem) else ())
    case = irregular.create_float_case(roles, "random data", base_sizes[0])
    run.check_repeated_calls(RepeatedCallRunner(problem, float_runner, candidate, case))
    run.check_exact_cases(well_conditioned.generate_gradient_cases(scope, base_sizes))
    run.check_float_cases(float_runner, _generate_float_cases(run, roles, candidate))
    return run.build_verdict()


def _check_nonlinear(problem: ProblemDefinition, candidate: Candidate, rtol: float) -> Verdict:
    if problem.constraints or not _is_smooth(problem):
        raise UnsupportedError(
            "The minimiser of a nonlinear problem can be checked only if it is smooth and has no "
            "constraints. To check the gradient, pass of='gradient'."
        )
    base_sizes = [
        increase_row_counts(problem, choose_tall_sizes(problem, variant), 2 * EXTRA_ROWS)
        for variant in range(3)
    ]
    runner = CaseRunner(problem, candidate, partial(find_local_minimum, problem), rtol)
    run = VerificationRun(problem, LOCAL_MINIMISER, runner, base_sizes)
    curve_cases = list(nonlinear.generate_curve_cases(problem, base_sizes))
    sign_cases = nonlinear.generate_sign_cases(problem, base_sizes[0])
    if isinstance(candidate, FormulaCandidate):
        run.check_exact_cases(chain(curve_cases, sign_cases))
    else:
        reference = partial(
            numerical.find_numerical_minimum,
            problem,
            rtol=rtol,
            allows_search_failure=not candidate.takes_start,
        )
        float_runner = replace(runner, compute_reference=reference)
        calls = RepeatedCallRunner(problem, float_runner, candidate, curve_cases[0])
        run.check_repeated_calls(calls)
        run.check_exact_cases(curve_cases)
        replicate_cases = nonlinear.generate_replicate_cases(problem, base_sizes[0])
        scale_cases = nonlinear.generate_scale_cases(problem, base_sizes[0])
        run.check_float_cases(float_runner, chain(sign_cases, replicate_cases, scale_cases))
    return run.build_verdict(
        "The problem is nonlinear, so only local minima on well-conditioned data were tested."
    )


def _is_smooth(problem: ProblemDefinition) -> bool:
    for node in filter(problem.has_unknown, problem.objective.atoms(sp.Function, Entrywise)):
        function = find_applied_function(node)
        if function and function.is_piecewise_linear:
            return False
    return True


def _is_wide(problem: ProblemDefinition, sizes: SizeMap, base: SizeMap) -> bool:
    """Whether a matrix that is tall at `base` is wide at `sizes`, with more than one row."""
    shapes = ((*evaluate_shape(v, sizes), *evaluate_shape(v, base)) for v in problem.data)
    return any(1 < n < p and base_n > base_p for n, p, base_n, base_p in shapes)
