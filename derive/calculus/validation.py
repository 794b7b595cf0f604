"""Reject problems that have no closed-form minimiser, with a message that names the cause."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from math import ceil
from random import Random
from statistics import mode

import numpy as np
import sympy as sp

from derive.canonical.canonical_problem import CanonicalProblem
from derive.canonical.degree import find_excess_degree
from derive.canonical.expansion import Algebra, expand_distributed
from derive.canonical.monomials import SCALAR
from derive.errors import NoClosedFormError, UnsupportedError
from derive.exact import linear_algebra as linear
from derive.exact import sampling
from derive.exact.data import Values
from derive.exact.linear_algebra import UndefinedError
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.expressions import nodes
from derive.expressions.nodes import find_applied_function
from derive.printing.document import Sentence, join_items
from derive.printing.source import format_source
from derive.printing.text import format_sentence
from derive.semantics.problem import ProblemDefinition, Variable

_MAX_REQUIRED_SIZE = 8
"""A minimiser that is unique at this size is accepted, since exact solves get slow above it."""


def validate_residual_count(canonical: CanonicalProblem) -> None:
    terms, unknown_count = canonical.nonlinear_terms, len(canonical.problem.unknowns)
    if len(terms) < unknown_count and not any(term.row_count for term in terms):
        raise NoClosedFormError(
            f"The objective has fewer squares ({len(terms)}) than unknowns ({unknown_count}), so "
            "the minimiser is not unique. To sum over the rows of the data, index them, as in "
            "'sum_i (a exp(-k t_i) - y_i)^2 over a, k'."
        )


def validate_term_sizes(canonical: CanonicalProblem) -> None:
    """Compare the numbers of entries at the declared sizes, which the samples scale down."""
    problem, algebra = canonical.problem, Algebra(canonical.problem)
    residuals = [t.residual for t in canonical.affine_terms if algebra.select_variable(t.residual)]
    has_quadratic_penalty = algebra.select_degree(canonical.polynomial_penalty, 2)
    if not residuals and not has_quadratic_penalty:
        raise NoClosedFormError(
            "The objective has no square of the unknowns, so it is constant or unbounded below. "
            "Square the residuals, as in '||X b - y||^2 over b'."
        )
    for constraint, equality in zip(problem.constraints, canonical.affine_equalities, strict=True):
        if not algebra.select_variable(equality):
            sides = " = ".join(map(format_source, constraint.args))
            names = ", ".join(unknown.name for unknown in problem.unknowns)
            raise NoClosedFormError(
                f"The constraint '{sides}' does not depend on the unknowns ({names}). Remove it, "
                "or write it in the unknowns."
            )
    if not problem.fixed:
        return
    sizes = {
        size: sp.Dummy(positive=True) for size in sampling.list_size_symbols(problem)
    } | problem.fixed
    unknown_count, residual_count, equality_count = (
        sp.Add(*(sp.Mul(*item.shape) for item in items)).subs(sizes)
        for items in (problem.unknowns, residuals, canonical.affine_equalities)
    )
    if (equality_count - unknown_count).is_positive:
        raise NoClosedFormError(
            "At the declared sizes there are more constraints than unknown entries, so they are "
            "contradictory or redundant. Remove some of them."
        )
    if (unknown_count - residual_count - equality_count).is_positive and not has_quadratic_penalty:
        raise NoClosedFormError(_describe_nonuniqueness(problem.unknowns))


def find_samples(canonical: CanonicalProblem) -> Iterator[tuple[Values, Oracle]]:
    """Return random data with a unique minimiser, or raise an error if typical data have none."""
    problem = canonical.problem
    samples = (sample[:2] for sample in sampling.generate_solvable_samples(problem))
    if not (first_samples := list(islice(samples, 2))):
        raise _diagnose_sizes(problem, dict(sampling.choose_tall_sizes(problem, 0)))
    _validate_generic_rank(canonical, [data for data, _ in first_samples])
    _validate_scalar_equations(canonical)
    oracle = first_samples[0][1]
    if len(linear.reduce_rows(oracle.constraints, oracle.targets)[2]) < len(oracle.constraints):
        raise UnsupportedError(
            "The constraints are linearly dependent, so their multipliers are not unique. Remove "
            "the redundant constraints."
        )
    return chain(first_samples, samples)


def validate_jacobian(problem: ProblemDefinition, jacobians: Iterable[linear.Matrix]) -> None:
    """Raise an error if the columns of each of the `jacobians` are linearly dependent."""
    null_vectors = []
    for jacobian in jacobians:
        if not (null_vectors := sampling.find_null_vectors(jacobian, is_gram=False)):
            return
    if null_vectors:
        dependent = problem.unknowns[np.flatnonzero(null_vectors[0])[-1]]
        raise NoClosedFormError(
            "The minimiser is not unique: for all data, the Jacobian's column for "
            f"'{dependent.name}' is a linear combination of the other columns. "
            "Remove that unknown, or supply it as data."
        )


def diagnose_degree(problem: ProblemDefinition) -> NoClosedFormError:
    """Return the error for a problem whose objective or constraints have too high a degree."""
    subexpressions = filter(problem.has_unknown, sp.preorder_traversal(problem.objective))
    if any(f and f.is_piecewise_linear for f in map(find_applied_function, subexpressions)):
        return NoClosedFormError(
            "An absolute value of the unknowns (an L1 term) is not quadratic, so no linear solve "
            "minimises it. Use a square, or an iterative solver such as scikit-learn's Lasso."
        )
    subject = "The objective is not quadratic"
    if (part := find_excess_degree(problem.objective, problem, 2)) is None:
        sides = sp.Tuple(*(side for constraint in problem.constraints for side in constraint.args))
        part, subject = find_excess_degree(sides, problem, 1), "A constraint is not linear"
    assert part is not None
    if isinstance(part, sp.Pow) and isinstance(part.base, nodes.SquaredNorm) and 0 < part.exp < 1:
        return NoClosedFormError(
            "A norm that is not squared is not quadratic. Square it, as in '||X b - y||^2 over b'."
        )
    unknowns = join_items([u.symbol for u in problem.unknowns if part.has(u.symbol)])
    cause = Sentence(t"it contains {part}")
    if isinstance(part, sp.Pow) and part.exp == -1:
        cause = Sentence(t"it divides by {part.base}")
    return NoClosedFormError(
        format_sentence(Sentence(t"{subject} in {unknowns}: {cause}."), problem)
        + " Fix some unknowns as data, or write a sum of squares in scalar unknowns without "
        "constraints, as in 'y = a exp(-k t) over a, k'."
    )


def _validate_generic_rank(canonical: CanonicalProblem, samples: list[Values]) -> None:
    """Reject a minimiser that is unique only at the smallest sizes, as that of (y − wᵀx)² is."""
    problem = canonical.problem
    bound = min(max(_count_vector_contractions(canonical), 1) + 1, _MAX_REQUIRED_SIZE)
    required = {
        s.name: min(bound, problem.fixed.get(s, bound)) for s in sampling.list_size_symbols(problem)
    }
    if any(all(data[name] >= size for name, size in required.items()) for data in samples):
        return
    for data in samples:
        # Scaling all sizes preserves their order, and so whether a data matrix is tall.
        factor = max(ceil(size / data[name]) for name, size in required.items())
        sizes: Values = {name: factor * data[name] for name in required}
        for oracle in _sample_oracles(problem, sizes):
            if isinstance(oracle, Oracle):
                hessian, gradient, _ = sampling.reduce_objective(oracle)
                if len(linear.reduce_rows(hessian, gradient)[2]) == len(hessian):
                    return
    raise _diagnose_sizes(problem, sizes)


def _validate_scalar_equations(canonical: CanonicalProblem) -> None:
    """No number of scalar squares and constraints determines an unknown of arbitrary size."""
    problem, degree = canonical.problem, Algebra(canonical.problem).compute_degree
    forms = [*(term.residual for term in canonical.affine_terms), *canonical.affine_equalities]
    sizes = sp.Tuple(*(size for unknown in problem.unknowns for size in unknown.shape))
    if (
        sizes.free_symbols - set(problem.fixed)
        and all(form.shape == SCALAR for form in forms)
        and 2 not in map(degree, canonical.polynomial_penalty)
    ):
        raise NoClosedFormError(_describe_nonuniqueness(problem.unknowns))


def _count_vector_contractions(canonical: CanonicalProblem) -> int:
    """Count the terms that use an unknown only through a vector or a trace, as xᵀw and Bx do.

    Along the contracted dimension, each adds at most one to the rank of the Hessian.
    """
    matrices = [u.symbol for u in canonical.problem.unknowns if u.kind == "matrix"]
    forms = [term.residual for term in canonical.affine_terms]
    forms += [canonical.polynomial_penalty, *canonical.affine_equalities]
    return sum(
        any(sum(atom.has_unknown for atom in trace.atoms) == 1 for trace in term.traces)
        or (any(a.base in matrices for a in term.atoms) and any(1 in a.shape for a in term.atoms))
        for form in forms
        for term in expand_distributed(form.expression, canonical.problem)
    )


def _sample_oracles(problem: ProblemDefinition, sizes: Values) -> Iterator[Oracle | str]:
    """For one sample in each region, yield its oracle, or a message if it has no feasible point."""
    random = Random(0)
    adapted = sampling.generate_adapted_regions(problem, problem.objective, random)
    for region in chain(sampling.REGIONS, islice(adapted, len(sampling.REGIONS))):
        try:
            oracle = Oracle(problem, sampling.draw_values(problem.data, sizes, random, region))
            oracle.find_feasible_set()
            yield oracle
        except UndefinedError as error:
            yield f"The objective is undefined at typical data: {error}."
        except NoUniqueMinimumError:
            yield "The constraints contradict each other. Remove or correct one."


def _diagnose_sizes(problem: ProblemDefinition, sizes: Values) -> NoClosedFormError:
    """Return the most frequent cause among the samples at which the objective is defined."""
    results = list(_sample_oracles(problem, sizes))
    messages = [_diagnose_hessian(item) for item in results if isinstance(item, Oracle)]
    failures = [item for item in results if isinstance(item, str)]
    return NoClosedFormError(mode(messages or failures))


def _diagnose_hessian(oracle: Oracle) -> str:
    hessian, gradient, basis = sampling.reduce_objective(oracle)
    _, right_side, pivots = linear.reduce_rows(hessian, gradient)
    if not linear.is_definite(hessian, strictly=False) or right_side[len(pivots) :].any():
        return (
            "The objective is unbounded below, so it has no minimum. Check the signs of its terms, "
            "and that each unknown is in a square."
        )
    directions = [abs(basis @ vector) for vector in sampling.find_null_vectors(hessian)]
    if not directions:
        return _describe_nonuniqueness(oracle.problem.unknowns)
    is_free = oracle.unpack_point(np.any([d * 10**40 > d.max() for d in directions], axis=0))
    unknowns = oracle.problem.unknowns
    return _describe_nonuniqueness([u for u in unknowns if np.asarray(is_free[u.name]).any()])


def _describe_nonuniqueness(unknowns: Sequence[Variable]) -> str:
    names = {format_source(unknown.symbol): unknown.kind for unknown in unknowns}
    squares = (f"{name}^2" if kind == "scalar" else f"||{name}||^2" for name, kind in names.items())
    return (
        f"The minimiser is not unique: {', '.join(names)} can change without changing the "
        "objective, because the Hessian's rank is below its size. Remove an unknown, add a "
        f"constraint, or add a penalty such as '+ {' + '.join(squares)}'."
    )
