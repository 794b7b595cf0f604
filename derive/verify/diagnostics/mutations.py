"""Mutations of an objective that model common mistakes, the most common first.

Each rule applies to any objective with a matching subexpression.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, combinations, pairwise

import sympy as sp

from derive.expressions import nodes
from derive.expressions.scalars import (
    add,
    create_power,
    divide,
    get_factors,
    get_terms,
    multiply,
    negate,
)
from derive.printing.printer import is_negative
from derive.printing.source import format_source
from derive.semantics.problem import ProblemDefinition, Variable, allocate_name

EVALUATION_ERRORS = (ArithmeticError, ValueError, KeyError)
"""A mutation may leave shapes that do not fit, or a function outside its domain."""
_TWO = sp.Integer(2)


@dataclass(frozen=True)
class Mutation:
    """`description` completes "the objective …"."""

    description: str
    problem: ProblemDefinition
    prints_objective: bool = True


def mutate_regularization(problem: ProblemDefinition) -> Iterator[Mutation]:
    yield from _mutate_scalars(problem)
    yield from _mutate_penalties(problem)
    yield from _add_intercepts(problem)


def generate_common(problem: ProblemDefinition) -> Iterator[Mutation]:
    yield from mutate_regularization(problem)
    yield from _mutate_arrays(problem)
    yield from _mutate_constraints(problem)
    yield from _mutate_operands(problem)
    yield from _swap_factors(problem)
    reciprocals = [divide(sp.S.One, size) for size in problem.sizes]
    for index in reversed(range(len(get_terms(problem.objective)))):
        for factor in (sp.S.Half, _TWO, *problem.sizes, *reciprocals):
            yield scale_term(problem, index, factor)


def generate_rare(problem: ProblemDefinition) -> Iterator[Mutation]:
    yield from _mutate_responses(problem)
    for first in chain(_mutate_penalties(problem), _add_intercepts(problem)):
        for second in _mutate_scalars(first.problem):
            description = f"{second.description}, and {first.description}"
            yield Mutation(description, second.problem, first.prints_objective)


def scale_term(problem: ProblemDefinition, index: int | None, factor: sp.Expr) -> Mutation:
    """Scale the objective's term at `index`, or the whole objective if `index` is None."""
    terms = [problem.objective] if index is None else list(get_terms(problem.objective))
    prefix = f"with the term {format_source(terms[index or 0])} " if terms[1:] else ""
    terms[index or 0] = multiply(factor, terms[index or 0])
    description = f"{prefix}multiplied by {format_expression(factor)}"
    return Mutation(description, _replace_objective(problem, add(*terms)))


def _mutate_scalars(problem: ProblemDefinition) -> Iterator[Mutation]:
    for variable in problem.data:
        if variable.kind == "scalar" and "integer" not in variable.traits:
            name = variable.symbol
            scaled = [divide(name, _TWO), multiply(_TWO, name), negate(name)]
            scaled += [f for n in problem.sizes for f in (multiply(n, name), divide(name, n))]
            for other in (*scaled, *(create_power(name, sp.S(k)) for k in (2, sp.S.Half, -1))):
                yield _replace_subexpression(problem, name, other)


def _mutate_penalties(problem: ProblemDefinition) -> Iterator[Mutation]:
    """Add an unknown to a penalty, exempt an entry from it, or penalise the sum of the entries."""
    for term in get_terms(problem.objective):
        weight = [factor for factor in get_factors(term) if not problem.has_unknown(factor)]
        if not weight or any(map(nodes.is_matrix, weight)):
            continue
        for unknown in problem.unknowns:
            name, square = unknown.name, _build_square(unknown.symbol)
            if not term.has(unknown.symbol):
                subject = f"the intercept {name}" if unknown.kind == "scalar" else name
                mutant = _add_term(problem, multiply(*weight, square))
                yield Mutation(f"with {subject} penalised too", mutant)
            elif unknown.kind == "vector":
                first_square = _build_square(nodes.create_entry(unknown.symbol, sp.S.Zero))
                mutant = _add_term(problem, negate(multiply(*weight, first_square)))
                description = f"with the first entry of {name}, the intercept, not penalised"
                yield Mutation(description, mutant, prints_objective=False)
                squared_sum = _build_square(nodes.Total(unknown.symbol))
                mutant = _add_term(problem, multiply(*weight, add(squared_sum, negate(square))))
                description = (
                    f"with {format_source(squared_sum)} in place of ||{name}||^2, as when "
                    f"{format_expression(multiply(*weight))} is added to every entry of a matrix, "
                    "and not to its diagonal alone"
                )
                yield Mutation(description, mutant, prints_objective=False)


def _add_intercepts(problem: ProblemDefinition) -> Iterator[Mutation]:
    intercept = Variable(sp.Symbol(allocate_name(["c", "c0"], problem.names)))
    for part in _list_subexpressions(problem.objective):
        if isinstance(part, sp.Add) and problem.has_unknown(part) and part is not problem.objective:
            rows, columns = nodes.get_shape(part)
            column = [nodes.create_ones(rows)] if nodes.is_matrix(part) else []
            if columns == 1:
                extended = add(*part.args, multiply(intercept.symbol, *column))
                mutant = _replace_subexpression(problem, part, extended).problem
                mutant = replace(mutant, unknowns=(*problem.unknowns, intercept))
                yield Mutation(f"with an intercept {intercept.name} added", mutant)


def _mutate_arrays(problem: ProblemDefinition) -> Iterator[Mutation]:
    """Square, invert, drop or take the root of a weight, or transpose a matrix."""
    parts = _list_subexpressions(problem.objective)
    for variable in problem.data:
        name = variable.symbol
        if variable.kind == "vector":
            entries = [part for part in parts if getattr(part, "parent", None) == name]
            raise_to = create_power if entries else sp.HadamardPower
            for use in entries or [part for part in parts if part == name]:
                others = [raise_to(use, sp.S(exponent)) for exponent in (2, sp.S.Half, -1, -2)]
                for other in (*others, sp.S.One if entries else nodes.create_ones(name.rows)):
                    yield _replace_subexpression(problem, use, other)
        elif variable.kind == "matrix" and name.rows == name.cols:
            if (inverse := sp.Inverse(name)) in parts:
                for other in (name, multiply(inverse, inverse), sp.Identity(name.rows)):
                    yield _replace_subexpression(problem, inverse, other)
            others = [multiply(name, name), inverse, sp.Identity(name.rows)]
            if "diagonal" in variable.traits:
                others.append(sp.HadamardPower(name, sp.S.Half))
            else:
                others.append(sp.DiagMatrix(sp.matrices.expressions.DiagonalOf(name)))
            for other in others + [nodes.transpose(name)] * (not variable.is_symmetric):
                yield _replace_subexpression(problem, name, other)


def _mutate_constraints(problem: ProblemDefinition) -> Iterator[Mutation]:
    for constraint in problem.constraints:
        others = tuple(other for other in problem.constraints if other is not constraint)
        changes = {f"without the constraint {format_source(constraint)}": others}
        for right in (sp.S.Zero, negate(constraint.rhs)):
            new, old = format_source(right), format_source(constraint.rhs)
            changed = (*others, nodes.create_equation(constraint.lhs, right))
            changes[f"with {new} in place of {old} in the constraint"] = changed
        for description, changed in changes.items():
            mutant = replace(problem, constraints=changed)
            yield Mutation(description, mutant, prints_objective=False)


def _mutate_operands(problem: ProblemDefinition) -> Iterator[Mutation]:
    """Drop or negate a term of each sum, and drop a factor of each product."""
    for part in _list_subexpressions(problem.objective):
        items = part.args if isinstance(part, sp.Add | sp.Mul) else ()
        # Last term first: negating the first term gives the same result, but as a maximum.
        for index, item in reversed(list(enumerate(items))):
            before, after = part.args[:index], part.args[index + 1 :]
            name = format_source(negate(item) if is_negative(item) else item)
            others = {}
            if isinstance(part, sp.Add):
                others[f"without the term {name}"] = add(*before, *after)
                others[f"with the sign of {name} reversed"] = add(*before, negate(item), *after)
            elif not (problem.has_unknown(item) or item == -1 or (index and not _is_square(item))):
                others[f"without the factor {name}"] = multiply(*before, *after)
            for description, other in others.items():
                if nodes.get_shape(other) == nodes.get_shape(part) or problem.has_unknown(part):
                    yield _replace_subexpression(problem, part, other, description)


def _mutate_responses(problem: ProblemDefinition) -> Iterator[Mutation]:
    """Apply a weight to only one side of the normal equations, as in inv(X' W X) X'y."""
    parts = _list_subexpressions(problem.objective)
    sums = (p for p in parts[1:] if isinstance(p, sp.Add) and problem.has_unknown(p))
    terms = (term for total in sums for term in total.args if not problem.has_unknown(term))
    for response in dict.fromkeys(negate(term) if is_negative(term) else term for term in terms):
        if not response.is_Number:
            for weighted in _generate_weighted_forms(response, problem, parts):
                yield _replace_subexpression(problem, response, weighted)


def _generate_weighted_forms(
    response: sp.Expr, problem: ProblemDefinition, parts: list[sp.Basic]
) -> Iterator[sp.Expr]:
    rows = nodes.get_shape(response)[0]
    exponents = [sp.S(k) for k in (-1, 1, 2, -2, -sp.S.Half, sp.S.Half)]
    for variable in (v for v in problem.data if v.traits - {"integer"}):
        name = variable.symbol
        if variable.kind == "scalar" or rows == 1:
            uses = [p for p in parts if p == name or getattr(p, "parent", None) == name]
            for use in (use for use in uses if not nodes.is_matrix(use)):
                powers = (use if k == 1 else create_power(use, k) for k in exponents)
                yield from (multiply(weight, response) for weight in powers)
        elif variable.shape == nodes.get_shape(response):
            powers = (name if k == 1 else sp.HadamardPower(name, k) for k in exponents)
            yield from (sp.HadamardProduct(weight, response, evaluate=False) for weight in powers)
        elif variable.shape == (rows, rows):
            roots = [sp.HadamardPower(name, sp.S.Half)] * ("diagonal" in variable.traits)
            for weight in (name, *roots):
                yield from (multiply(w, response) for w in (sp.Inverse(weight), weight))


def mutate_inverses(problem: ProblemDefinition) -> Iterator[Mutation]:
    """Remove an inverse, or invert up to three consecutive factors of a product."""
    for part in _list_subexpressions(problem.objective):
        if isinstance(part, sp.Inverse):
            yield _replace_subexpression(problem, part, part.arg)
        items = part.args if isinstance(part, sp.MatMul) else ()
        for start, end in combinations(range(len(items) + 1), 2):
            inner = multiply(*items[start:end])
            if end - start <= 3 and nodes.is_matrix(inner) and _is_square(inner):
                inverted = multiply(*items[:start], sp.Inverse(inner), *items[end:])
                description = f"with the inverse of {format_expression(inner)}"
                yield _replace_subexpression(problem, part, inverted, description)


def _swap_factors(problem: ProblemDefinition) -> Iterator[Mutation]:
    for part in _list_subexpressions(problem.objective):
        items = part.args if isinstance(part, sp.MatMul) else ()
        for index, (one, other) in enumerate(pairwise(items)):
            if nodes.is_matrix(one) and _is_square(one) and one.shape == nodes.get_shape(other):
                swapped = multiply(*items[:index], other, one, *items[index + 2 :])
                names = f"{format_source(one)} and {format_source(other)}"
                description = f"with {names} in the other order"
                yield _replace_subexpression(problem, part, swapped, description)


def _replace_subexpression(
    problem: ProblemDefinition, old: sp.Expr, new: sp.Expr, description: str = ""
) -> Mutation:
    mutant = _replace_objective(problem, nodes.substitute(problem.objective, {old: new}))
    return Mutation(description or _describe_replacement(old, new), mutant)


def _describe_replacement(old: sp.Expr, new: sp.Expr) -> str:
    description = f"with {format_expression(new)} in place of {format_expression(old)}"
    exponent = getattr(new, "exp", None) if new.args[:1] == (old,) else None
    if exponent == 2 or new == multiply(old, old):
        return f"{description} (it is squared)"
    if exponent == -1 or (isinstance(old, sp.Inverse) and new == old.arg):
        return f"{description} (an inverse too many or too few)"
    return f"{description} (the sign is reversed)" if new == negate(old) else description


def _is_square(expression: sp.Expr) -> bool:
    return len(set(nodes.get_shape(expression))) == 1


def _replace_objective(problem: ProblemDefinition, objective: sp.Expr) -> ProblemDefinition:
    expressions = sp.Tuple(objective, *problem.constraints)
    unknowns = tuple(unknown for unknown in problem.unknowns if expressions.has(unknown.symbol))
    return replace(problem, objective=objective, unknowns=unknowns)


def _add_term(problem: ProblemDefinition, term: sp.Expr) -> ProblemDefinition:
    return _replace_objective(problem, add(*get_terms(problem.objective), term))


def _build_square(expression: sp.Expr) -> sp.Expr:
    is_matrix = nodes.is_matrix(expression)
    return nodes.SquaredNorm(expression) if is_matrix else create_power(expression, _TWO)


def _list_subexpressions(expression: sp.Basic) -> list[sp.Basic]:
    """Distinct subexpressions, outermost first, excluding shapes and the limits of sums."""
    if isinstance(expression, sp.MatrixSymbol | sp.OneMatrix | sp.Identity | sp.Tuple):
        return [expression]
    inner = (part for argument in expression.args for part in _list_subexpressions(argument))
    return list(dict.fromkeys([expression, *inner]))


def format_expression(expression: sp.Expr) -> str:
    return format_source(expression).replace(" / ", "/")
