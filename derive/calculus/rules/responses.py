"""Identify the responses of a regression: the data that its noise model treats as random."""

from collections import Counter
from dataclasses import dataclass, replace

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.rules.stationarity import StationarySystem
from derive.canonical.canonical_problem import AffineLossTerm
from derive.canonical.definiteness import is_projection
from derive.canonical.degree import compute_degree
from derive.canonical.linear_forms import find_parts
from derive.canonical.polynomials import Polynomial, Term


@dataclass(frozen=True)
class Response:
    """The residual of `loss_term` is a model plus `coefficient` · `symbol`."""

    loss_term: AffineLossTerm
    symbol: sp.Expr
    coefficient: Term


def find_responses(builder: DerivationBuilder, system: StationarySystem) -> list[Response]:
    """Return the responses, or an empty list if the objective's form leaves them ambiguous."""
    select_constant = builder.algebra.select_constant
    data = [variable.symbol for variable in builder.scope.data]
    targeted = [
        term
        for term in system.loss_terms
        if any(constant.expression.has(*data) for constant in select_constant(term.residual))
    ]
    terms = [term for term in targeted if not _is_prior(builder, term)]
    if not terms and len(targeted) == 1 and _is_smoother(builder, system, targeted[0]):
        terms = targeted
    if any(_may_be_observation(builder, term, terms) for term in targeted if term not in terms):
        return []
    responses = list(filter(None, (_match_response(builder, term) for term in terms)))
    # One noise level must account for the scale of every data term.
    noise_models = {
        (r.loss_term.scale, abs(r.coefficient.number), bool(r.loss_term.weight.atoms))
        for r in responses
    }
    if len(responses) < len(terms) or len(noise_models) != 1:
        return []
    # In ‖z − y‖² + λ‖Lz − d‖², either y or d could be the response.
    if _has_multiplier(builder, terms[0]) and any(
        not _has_multiplier(builder, term) and not _is_ridge(builder, term)
        for term in system.loss_terms
    ):
        return []
    return responses if _are_only_in_residuals(builder, system, responses) else []


def _is_prior(builder: DerivationBuilder, term: AffineLossTerm) -> bool:
    """Return whether the residual has the form L (U − M) R, with the prior mean M."""
    linear = builder.algebra.select_variable(term.residual)
    parts = [part for u in builder.problem.unknowns for part in find_parts(linear, u) or ()]
    if len(linear) != 1 or len(parts) != 1:
        return False
    left, right = parts[0].left, parts[0].right
    return all(
        constant.atoms[: len(left.atoms)] == left.atoms
        and constant.T.atoms[: len(right.atoms)] == right.T.atoms
        and set(left.scalars) <= set(constant.scalars)
        for constant in builder.algebra.select_constant(term.residual)
    )


def _may_be_observation(
    builder: DerivationBuilder, prior: AffineLossTerm, data_terms: list[AffineLossTerm]
) -> bool:
    """Return whether `prior` may observe the unknown directly, as in ‖x − y‖² + ‖Ax − z‖².

    It may if it is weighted like a data term, or if its mean has the usual name of a response.
    """
    response = _match_response(builder, prior)
    if not response or _has_multiplier(builder, prior) or _has_prior_name(builder, prior):
        return False
    return _get_stem(response.symbol.name) in ("y", "Y", "z", "Z") or any(
        (term.scale, term.weight.atoms) == (prior.scale, prior.weight.atoms) for term in data_terms
    )


def _has_prior_name(builder: DerivationBuilder, term: AffineLossTerm) -> bool:
    """A name such as b0 or b_prior marks a prior mean of b, whatever the form."""
    stems = [_get_stem(symbol.name) for symbol in term.residual.expression.free_symbols]
    return any(stems.count(unknown.name) > 1 for unknown in builder.problem.unknowns)


def _get_stem(name: str) -> str:
    return name.rstrip("0123456789").partition("_")[0]


def _is_smoother(
    builder: DerivationBuilder, system: StationarySystem, term: AffineLossTerm
) -> bool:
    """Return whether `term` is the ‖z − y‖² of ‖z − y‖² + λ‖Dz‖², where y is no prior mean."""
    others = [other for other in system.loss_terms if other is not term]
    is_diagonal = all(
        atom.diagonal_of or "diagonal" in builder.scope.get_traits(atom.base)
        for atom in term.weight.atoms
    )
    return (
        bool(others)
        and all(_has_multiplier(builder, other) for other in others)
        and not _has_multiplier(builder, term)
        and not system.remainder
        and is_diagonal
        and not _has_prior_name(builder, term)
    )


def _has_multiplier(builder: DerivationBuilder, term: AffineLossTerm) -> bool:
    """Return whether a parameter multiplies `term`, as λ multiplies a penalty."""
    return any(power > 0 and base not in builder.scope.sizes for base, power in term.scale.scalars)


def _is_ridge(builder: DerivationBuilder, term: AffineLossTerm) -> bool:
    unknowns = [unknown.symbol for unknown in builder.problem.unknowns]
    return not term.weight.atoms and term.residual.expression in unknowns


def _match_response(builder: DerivationBuilder, term: AffineLossTerm) -> Response | None:
    """The constant part must be a multiple of one symbol, and the weight an inverse covariance."""
    constant, *others = builder.algebra.select_constant(term.residual)
    symbol = replace(constant, number=Term().number).expression
    is_plain = any(v.symbol == symbol and v.traits <= {"positive"} for v in builder.problem.data)
    is_invertible = not is_projection(term.weight.expression, builder.scope)
    if others or not (is_plain and is_invertible and term.weight.is_symmetric):
        return None
    return None if term.right_weight.atoms else Response(term, symbol, Term(constant.number))


def _are_only_in_residuals(
    builder: DerivationBuilder, system: StationarySystem, responses: list[Response]
) -> bool:
    parts: list[Polynomial | Term] = [system.remainder]
    for term in system.loss_terms:
        parts += [term.scale, term.weight, term.right_weight, term.residual]
    expanded = (builder.record.substitute_definitions(part.expression) for part in parts)
    use_counts = Counter(node for part in expanded for node in sp.preorder_traversal(part))
    # Verification varies the responses in the constant terms too, which the loss terms omit.
    problem = builder.problem
    variables = (*problem.unknowns, *(problem.variables[r.symbol.name] for r in responses))
    degree = compute_degree(problem.objective, replace(problem, unknowns=variables))
    return degree <= 2 and all(use_counts[response.symbol] == 1 for response in responses)
