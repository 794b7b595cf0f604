"""L U R = T gives U = L⁻¹ T R⁻¹: solve for one unknown, and substitute it into the others."""

from dataclasses import replace

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.rules.stationarity import StationarySystem, add_equations_step
from derive.canonical.definiteness import infer_definiteness
from derive.canonical.expansion import expand_distributed
from derive.canonical.linear_forms import find_parts, group_parts, partition_terms
from derive.canonical.monomials import SCALAR
from derive.canonical.polynomials import Polynomial, Term
from derive.errors import NoClosedFormError, UnsupportedError
from derive.expressions import nodes
from derive.expressions.scalars import divide, multiply
from derive.printing.document import Sentence
from derive.printing.text import format_sentence
from derive.semantics.problem import Variable


def solve_by_elimination(
    builder: DerivationBuilder, system: StationarySystem, *, is_definite: bool
) -> dict[str, sp.Expr]:
    """Eliminate matrices first and multipliers last. A definite Hessian has invertible pivots."""
    equations = dict(system.equations)
    order = sorted(system.unknowns, key=lambda u: ("matrix", "vector", "scalar").index(u.kind))
    *eliminated, last = (*order, *system.multipliers)
    may_be_singular = bool(system.cancelled_factors or system.multipliers) and not is_definite
    values: dict[sp.Basic, sp.Basic] = {}
    for unknown in (*eliminated, last):
        pivot_equation, symbol = equations.pop(unknown.name), unknown.symbol
        if may_be_singular:
            _add_pivot_assumptions(builder, pivot_equation, unknown)
        values[symbol] = _isolate_unknown(builder, pivot_equation, unknown, named=bool(equations))
        reason = Sentence(t"Solve for {symbol}." if equations else "Solve.")
        builder.add_solution_step(reason, [(symbol, values[symbol])])
        for name, form in equations.items():
            simplified = _substitute_product(builder, form, pivot_equation, unknown).expression
            equations[name] = _substitute_value(builder, simplified, symbol, values[symbol])
        if equations:
            text = f"Put this in the other equation{'s' if len(equations) > 1 else ''}."
            add_equations_step(builder, text, equations.values(), system.variables)
    if len(eliminated) == 1 and last in system.multipliers:
        symbol = eliminated[0].symbol
        form = _substitute_value(builder, values[symbol], last.symbol, values.pop(last.symbol))
        values[symbol] = builder.formatter.format_terms(form.move_positive_first())
    if eliminated:
        remark = ": each line uses those above it" if len(values) > 1 else ""
        builder.add_solution_step(f"Substitute back{remark}.", reversed(values.items()))
    solved: dict[sp.Basic, sp.Basic] = {}
    for symbol, value in reversed(values.items()):
        solved[symbol] = nodes.substitute(value, solved)
    return {unknown.name: solved[unknown.symbol] for unknown in system.unknowns}


def invert_matrix(
    builder: DerivationBuilder, value: Polynomial | Term, named: bool = False
) -> Term:
    """If `named`, define a symbol for `value`, unless it is one already."""
    formatter = builder.formatter
    factor, matrix = formatter.apply_notation(value).move_positive_first().extract_common_factor()
    atoms = matrix.terms[0].atoms
    if len(matrix) == 1 and not atoms:
        return factor.reciprocal * Term(shape=matrix.shape)
    if len(matrix) == 1 and len(atoms) == 1:
        base = atoms[0].base
        base = base.arg if isinstance(base, sp.Inverse) else sp.Inverse(base)
        return factor.reciprocal * Term.from_atom(replace(atoms[0], base=base, diagonal_of=()))
    formula = formatter.format_factor(matrix)
    if not nodes.is_matrix(formula):
        return factor.reciprocal * Term.from_power(formula, -1) * Term(shape=matrix.shape)
    if named:
        traits = ["symmetric"] if matrix.equals(matrix.T) else []
        formula = builder.define_symbol("AHMG", formula, *traits)
    return factor.reciprocal * builder.algebra.expand(sp.Inverse(formula)).terms[0]


def _substitute_value(
    builder: DerivationBuilder, expression: sp.Expr, symbol: sp.Expr, value: sp.Expr
) -> Polynomial:
    """Sums of data are distributed, so that their terms can be collected."""
    substituted = nodes.substitute(expression, {symbol: value})
    return expand_distributed(substituted, builder.scope).collect_terms()


def _substitute_product(
    builder: DerivationBuilder, form: Polynomial, pivot_equation: Polynomial, unknown: Variable
) -> Polynomial:
    """Substitute U R = L⁻¹ T or L U = T R⁻¹, which avoids a factor next to its own inverse."""
    groups = group_parts(find_parts(form, unknown) or []) if unknown.kind == "matrix" else []
    if len(groups) != 1 or (group := groups[0]).transposed:
        return form
    left, right = _find_pivots(builder, pivot_equation, unknown)
    target, others = -partition_terms(pivot_equation, unknown)[1], partition_terms(form, unknown)[1]
    if any(term.atoms for term in right) and group.right.equals(right):
        return group.left * invert_matrix(builder, left, named=True) * target + others
    scale, matrix = group.left.extract_common_factor()
    pivot_scale, pivot_matrix = left.extract_common_factor()
    if any(term.atoms for term in left) and matrix.equals(pivot_matrix):
        ratio = scale * pivot_scale.reciprocal
        return target * invert_matrix(builder, right, named=True) * group.right * ratio + others
    return form


def _add_pivot_assumptions(builder: DerivationBuilder, form: Polynomial, unknown: Variable) -> None:
    left, right = _find_pivots(builder, form, unknown)
    for pivot in (-left if left.is_negative else left, right):
        is_inverse = len(pivot) == 1 and all(atom.base.is_Inverse for atom in pivot.terms[0].atoms)
        if not is_inverse and infer_definiteness(pivot, builder.scope) != "positive":
            formula = builder.formatter.format_terms(pivot)
            builder.add_assumptions(Sentence(t"{formula} is invertible"))


def _isolate_unknown(
    builder: DerivationBuilder, form: Polynomial, unknown: Variable, *, named: bool
) -> sp.Expr:
    formatter, format_terms = builder.formatter, builder.formatter.format_terms
    left, right = _find_pivots(builder, form, unknown)
    target = -partition_terms(form, unknown)[1]
    if left.is_negative:
        left, target = -left, -target
    target = formatter.apply_notation(target).move_positive_first()
    if unknown.shape == SCALAR and target:
        denominator = format_terms(left.move_positive_first())
        if denominator.is_Number:
            return format_terms(target * left.terms[0].reciprocal)
        return divide(format_terms(target), denominator)
    before, after = (invert_matrix(builder, pivot, named=named) for pivot in (left, right))
    if len(target) <= 1:
        return format_terms(Polynomial.from_term(before) * target * after)
    scale = format_terms(before.coefficient * after.coefficient)
    factors = [formatter.format_factor(side.matrix_part) for side in (before, after)]
    return multiply(scale, factors[0], format_terms(target), factors[1])


def _find_pivots(
    builder: DerivationBuilder, form: Polynomial, unknown: Variable
) -> tuple[Polynomial, Polynomial]:
    """Return L and R, with L U R equal to the terms of `form` in `unknown`."""
    groups = group_parts(find_parts(form, unknown) or [])
    if len(groups) == 1 and not groups[0].transposed:
        return groups[0].left, groups[0].right
    equation = builder.formatter.format_equation(form, builder.scope.unknowns)
    sentence = Sentence(t"The equation for {unknown.symbol}, {equation},")
    subject = format_sentence(sentence, builder.scope)
    if len(groups) > 1:
        raise NoClosedFormError(
            f"{subject} is a Sylvester equation: its terms share neither a left nor a right "
            "factor, so no product of matrices solves it. Use a numerical solver, such as "
            "scipy.linalg.solve_sylvester, or give all terms the same factor on one side."
        )
    raise UnsupportedError(f"{subject} does not have the form L U R = T that the rules require.")
