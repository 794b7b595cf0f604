"""Test cases for each form of problem, and the sizes at which they are generated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from math import prod
from random import Random

import sympy as sp

from derive.errors import UnsupportedError
from derive.exact.data import ValueMapping, Values
from derive.exact.sampling import (
    choose_tall_sizes,
    evaluate_shape,
    generate_solvable_samples,
    list_size_symbols,
)
from derive.expressions import nodes
from derive.semantics.problem import ProblemDefinition, Scope, Variable
from derive.syntax.lexer import quote_name

type SizeMap = dict[str, int]
type DataGenerator = Callable[[SizeMap, Random], Values]
"""Returns the sizes together with data of those sizes."""

EXTRA_ROWS = 3
"""Enough for random data to be well conditioned."""
MAX_CASE_COST = 30_000
MAX_EXACT_COST = 300_000
"""About 20 unknown entries, or 2,000 rows of 10 columns."""


@dataclass(frozen=True)
class Case:
    """`generators` are tried in order, until one gives data that have a reference solution.

    `hint` names the mistakes that this case detects and that random data do not.
    """

    label: str
    sizes: SizeMap
    generators: Sequence[DataGenerator]
    hint: str = ""


def choose_base_sizes(problem: ProblemDefinition, extra_rows: int = 0) -> list[SizeMap]:
    """Two or three size maps at which the minimiser is unique: tall, if the problem allows."""
    costs = (estimate_cost(problem, choose_tall_sizes(problem, variant)) for variant in (1, 2))
    count = 1 + len(list(takewhile(lambda cost: cost <= MAX_CASE_COST, costs)))
    samples = [data for data, _, _ in islice(generate_solvable_samples(problem), count)]
    if not samples:
        raise UnsupportedError(
            "No data were found at which this problem has a unique minimiser, so the claim was "
            "not checked. Look for an undetermined unknown, or a term with the wrong sign."
        )
    names = [size.name for size in list_size_symbols(problem)]
    sizes = [{name: int(data[name]) for name in names} for data in samples]
    sizes = [increase_row_counts(problem, sample_sizes, extra_rows) for sample_sizes in sizes]
    return sizes if sizes[1:] else [*sizes, increase_row_counts(problem, sizes[0], 1)]


def increase_row_counts(problem: ProblemDefinition, sizes: SizeMap, extra_rows: int) -> SizeMap:
    """Add `extra_rows` to each size that is not a dimension of an unknown or a constraint."""
    parts = [*(u.symbol for u in problem.unknowns), *(c.lhs for c in problem.constraints)]
    kept = {s.name for part in parts for size in nodes.get_shape(part) for s in size.free_symbols}
    return {name: size + extra_rows * (name not in kept) for name, size in sizes.items()}


def find_unknown_sizes(scope: Scope) -> set[str]:
    return {s.name for u in scope.unknowns for size in u.shape for s in size.free_symbols}


def generate_edge_sizes(scope: Scope, base: SizeMap) -> Iterator[SizeMap]:
    """Each size in turn as the largest and as the smallest, and then all sizes equal."""
    seen = [base]
    column_sizes = {s.name for v in scope.variables.values() for s in v.shape[1].free_symbols}
    unknown_sizes = find_unknown_sizes(scope)
    degrees = {variable.name for variable in scope.data}
    dimensions = [name for name in base if name not in degrees]
    small = {name: min(size, 2 if name in unknown_sizes else 3) for name, size in base.items()}
    candidates = [
        *(base | {name: max(base.values()) + 1} for name in base if name in unknown_sizes),
        *(small | {name: 5} for name in base if name in unknown_sizes),
        *(base | {n: 1 - (n in degrees)} for n in base if n in column_sizes | unknown_sizes),
        *(base | {n: 1 + (n not in unknown_sizes and base[n] > 2)} for n in dimensions),
        {name: 3 - (name in degrees) for name in base},
    ]
    max_cost = max(MAX_CASE_COST, 2 * estimate_cost(scope, base))
    for sizes in candidates:
        if sizes not in seen and estimate_cost(scope, sizes) <= max_cost:
            seen.append(sizes)
            yield sizes


def estimate_cost(scope: Scope, sizes: ValueMapping) -> int:
    """The approximate number of exact operations that the oracle performs."""
    shapes = {name: evaluate_shape(variable, sizes) for name, variable in scope.variables.items()}
    entry_count = max(1, sum(prod(shapes[unknown.name]) for unknown in scope.unknowns))
    row_count = max((max(shape) for shape in shapes.values()), default=1)
    inversion_cost = sum(rows**3 for rows, columns in shapes.values() if rows == columns)
    return row_count * entry_count**2 + entry_count**4 + inversion_cost


def can_use_literal_sizes(problem: ProblemDefinition) -> bool:
    """Whether exact arithmetic is fast enough at the sizes that `problem` gives as numbers."""
    literal = inline_literal_sizes(problem)
    cost = estimate_cost(literal, choose_tall_sizes(literal, 0)) if problem.fixed else 0
    return cost <= MAX_EXACT_COST


def format_named_shapes(scope: Scope) -> str:
    """Declarations of the data's shapes, with names in place of large literal sizes."""
    arrays = (variable for variable in scope.data if variable.kind != "scalar")
    shapes = {quote_name(v.name): v.shape if v.kind == "matrix" else v.shape[:1] for v in arrays}
    return ", ".join(f"{name}: {' x '.join(map(str, shape))}" for name, shape in shapes.items())


def substitute_literal_sizes(expression: sp.Basic, scope: Scope) -> sp.Basic:
    """Replace the symbols in `scope.fixed` with their values."""
    return nodes.substitute(expression, {s: sp.Integer(n) for s, n in scope.fixed.items()})


def inline_literal_sizes(problem: ProblemDefinition) -> ProblemDefinition:
    def substitute_shapes(group: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(replace(v, symbol=substitute_literal_sizes(v.symbol, problem)) for v in group)

    return replace(
        problem,
        data=substitute_shapes(problem.data),
        unknowns=substitute_shapes(problem.unknowns),
        sizes=tuple(size for size in problem.sizes if size not in problem.fixed),
        fixed={},
        objective=substitute_literal_sizes(problem.objective, problem),
        constraints=tuple(substitute_literal_sizes(c, problem) for c in problem.constraints),
    )
