"""Σ wᵢrᵢ² = rᵀ diag(w) r: write sums with matrices, and name the repeated subexpressions."""

from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import SumNotation
from derive.canonical.canonical_problem import AffineLossTerm, CanonicalProblem
from derive.canonical.definiteness import infer_sign
from derive.canonical.degree import cancel_squares
from derive.canonical.lowering import build_inner_product, lower_sums
from derive.canonical.polynomials import Polynomial, Term
from derive.canonical.square_completion import create_loss_term
from derive.expressions import nodes
from derive.expressions.scalars import create_power, get_factors, multiply

_ENTRYWISE_NODES = nodes.Column | nodes.Entrywise | sp.HadamardProduct | sp.HadamardPower

type _LossTerms = tuple[AffineLossTerm, ...]


def convert_to_matrix_form(builder: DerivationBuilder) -> CanonicalProblem:
    """Return the canonical problem in the new symbols, with its objective in matrices."""
    problem, notation = builder.problem, SumNotation(builder.problem, builder.row_index)
    if (quadratic := cancel_squares(problem.objective, problem)) != problem.objective:
        builder.add_objective_step("The squares cancel within the residual.", quadratic)
    lowered = lower_sums(quadratic, problem)
    uses_sums = (
        any(map(problem.has_unknown, problem.objective.atoms(sp.Sum, nodes.MatrixSum)))
        and all(unknown.kind == "scalar" for unknown in problem.unknowns)
        and notation.can_convert(builder.algebra.expand(lowered))
    )
    if uses_sums:
        builder.set_sum_notation(notation)
    objective, loss_terms = lowered, builder.canonical_problem.affine_terms
    for norm in filter(problem.has_unknown, lowered.atoms(nodes.SquaredNorm)):
        objective, loss_terms = _extract_weight(builder, norm, objective, loss_terms)
    constraints = (lower_sums(item, problem) for item in problem.constraints)
    symbols = dict(_define_symbols(builder, sp.Tuple(objective, *constraints)))
    objective = nodes.substitute(objective, symbols)
    if lowered != quadratic and not uses_sums:
        reason = "Stack the terms of each sum, to write it with vectors and matrices."
        builder.add_objective_step(reason, objective)
    elif builder.has_pending_definitions and uses_sums:
        builder.add_step("Name the weights.")
    elif builder.has_pending_definitions:
        builder.add_objective_step("Name the expressions that will be repeated.", objective)
    problem = replace(problem, data=builder.scope.data, objective=objective)
    canonical = replace(builder.canonical_problem, problem=problem, loss_terms=loss_terms)
    return _substitute_symbols(builder, canonical, symbols) if symbols else canonical


def _substitute_symbols(
    builder: DerivationBuilder, canonical: CanonicalProblem, symbols: dict[sp.Basic, sp.Basic]
) -> CanonicalProblem:
    # The terms hold diag(2w) as 2 diag(w), so with W = diag(2w) their diag(w) is W/2.
    for node, symbol in list(symbols.items()):
        for term in builder.algebra.expand(node):
            quotient = multiply(term.reciprocal.expression, symbol)
            symbols.setdefault(term.matrix_part.expression, quotient)

    def convert_form(form: Polynomial | Term) -> Polynomial:
        return builder.algebra.expand(nodes.substitute(form.expression, symbols))

    def convert_loss_term(term: AffineLossTerm) -> AffineLossTerm:
        factors = (term.scale, term.weight, term.right_weight)
        scale, weight, right_weight = (convert_form(factor).terms[0] for factor in factors)
        return create_loss_term(scale, weight, right_weight, convert_form(term.residual))

    return replace(
        canonical,
        loss_terms=tuple(map(convert_loss_term, canonical.affine_terms)),
        penalties=(convert_form(canonical.polynomial_penalty),),
        equalities=tuple(map(convert_form, canonical.affine_equalities)),
    )


def _extract_weight(
    builder: DerivationBuilder, norm: nodes.SquaredNorm, objective: sp.Expr, terms: _LossTerms
) -> tuple[sp.Expr, _LossTerms]:
    """Apply ‖d ∘ r‖² = rᵀ diag(d²) r to `norm`, in the `objective` and in its loss `terms`."""
    has_unknown, expand, vector = builder.scope.has_unknown, builder.algebra.expand, norm.matrix
    if isinstance(vector, sp.HadamardProduct):
        *scales, residual = sorted(vector.args, key=has_unknown)
    else:
        *others, residual = get_factors(vector)
        scales = [f.args[0] if isinstance(f, sp.DiagMatrix) else vector for f in others]
    if vector.cols != 1 or len(scales) != 1 or has_unknown(scales[0]):
        return objective, terms
    weight = sp.DiagMatrix(_compute_squares(builder, scales[0]))
    original, form = (expand(item).collect_terms() for item in (vector, residual))
    terms = tuple(
        create_loss_term(term.scale, expand(weight).terms[0], Term(), form)
        if term.residual == original and not term.weight.atoms
        else term
        for term in terms
    )
    product = build_inner_product(residual, [weight], residual)
    return nodes.substitute(objective, {norm: product}), terms


def _compute_squares(builder: DerivationBuilder, vector: sp.Expr) -> sp.Expr:
    entry = nodes.build_entry_formula(vector, builder.row_index)
    if entry is None:
        return sp.HadamardPower(vector, 2)
    (square,) = builder.algebra.expand(create_power(entry, sp.S(2)))
    return nodes.Column(square.expression, builder.row_index, vector.rows)


def _define_symbols(builder: DerivationBuilder, node: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield each outermost subexpression that gets a symbol, with its replacement."""
    uses_sums = builder.formatter.sum_notation is not None
    is_named = isinstance(node, _ENTRYWISE_NODES | sp.DiagMatrix | nodes.Vandermonde)
    if not is_named or builder.scope.has_unknown(node):
        for part in node.args:
            yield from _define_symbols(builder, part)
    elif isinstance(node, sp.DiagMatrix):
        vector, sign = node.args[0], infer_sign(node.args[0], builder.scope)
        traits = [sign] if sign in ("positive", "nonnegative") else []
        if not uses_sums:
            yield node, builder.define_symbol("WDU", node, "diagonal", *traits)
        elif not isinstance(vector, sp.MatrixSymbol):
            yield node, sp.DiagMatrix(builder.define_symbol("wuq", vector, *traits))
    elif isinstance(node, nodes.Vandermonde):
        yield node, builder.define_symbol(["V", "Phi"], node)
    elif not uses_sums:
        names = ["phi", "psi", "f", "g"] if node.cols == 1 else ["Phi", "Psi", "F", "G"]
        yield node, builder.define_symbol(names, node)
