"""Random exact data that satisfy a problem's declarations, at unequal sizes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from itertools import count, cycle, islice
from random import Random

import numpy as np
import sympy as sp

from derive.exact import linear_algebra as linear
from derive.exact.breakpoints import find_sample_points
from derive.exact.data import ValueMapping, Values
from derive.exact.evaluator import Evaluator
from derive.exact.linear_algebra import Matrix, UndefinedError, Value
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.expressions.nodes import get_shape
from derive.semantics.problem import ProblemDefinition, Scope, Variable


@dataclass(frozen=True)
class Region:
    """Where entries are drawn: `low` to `high`, over `denominator`, and never zero.

    With `dominant`, square matrices get a dominant diagonal, so that xᵀAx is positive. With
    `singular`, `psd` matrices are singular. A variable in `points` takes those values instead.
    """

    low: int
    high: int
    denominator: int = 1
    dominant: bool = False
    singular: bool = False
    points: frozendict[str, tuple[Fraction, ...]] = frozendict()


_MAX_FULL_SIZE_UNKNOWNS = 4
_ADAPTED_ATTEMPTS = 20
INTEGER_REGION = Region(-29, 29)
UNIT_REGION = Region(1, 63, 64)
REGIONS = (
    INTEGER_REGION,
    Region(1, 29, dominant=True),
    UNIT_REGION,
    Region(65, 127, 64),
    Region(-63, -1, 64),
)
"""From the most general to those that suit a function's domain or an undeclared sign."""


def draw_values(
    variables: Iterable[Variable], known: ValueMapping, random: Random, region: Region
) -> Values:
    """`known`, which holds the sizes, with values for those of `variables` that it lacks."""
    drawn = {
        variable.name: _draw_value(
            variable, *evaluate_shape(variable, known), random=random, region=region
        )
        for variable in variables
        if variable.name not in known
    }
    return {**known, **drawn}


def evaluate_shape(variable: Variable, sizes: ValueMapping) -> tuple[int, int]:
    rows, columns = map(Evaluator(sizes).evaluate_size, variable.shape)
    return rows, columns


def list_size_symbols(scope: Scope) -> list[sp.Symbol]:
    """The symbols that determine shapes: sizes and polynomial degrees."""
    degrees = [variable.symbol for variable in scope.data if "integer" in variable.traits]
    return list(dict.fromkeys([*scope.sizes, *degrees, *scope.fixed]))


def choose_tall_sizes(problem: ProblemDefinition, variant: int) -> dict[str, int]:
    """Small sizes with more rows of data than unknown entries, and fewer constraints."""
    symbols = list_size_symbols(problem)
    unknown_sizes = {s for u in problem.unknowns for size in u.shape for s in size.free_symbols}
    row_counts = [side for item in problem.constraints for side in get_shape(item.lhs) if side != 1]
    row_counts += [sp.S.One for item in problem.constraints if 1 in get_shape(item.lhs)[:1]]
    constraint_sizes = {
        s for row_count in row_counts for s in row_count.free_symbols
    } - unknown_sizes
    sizes = {symbol.name: 1 + variant % 2 for symbol in constraint_sizes}
    constraint_count = sum(
        Evaluator(sizes).evaluate_size(h) for h in row_counts if not h.free_symbols & unknown_sizes
    )
    small = islice(
        cycle([2, 3, 4] if len(problem.unknowns) <= _MAX_FULL_SIZE_UNKNOWNS else [1, 1, 2]),
        variant % 3,
        None,
    )
    sizes |= {s.name: constraint_count + next(small) for s in symbols if s in unknown_sizes}
    rows = sum(max(evaluate_shape(unknown, sizes)) for unknown in problem.unknowns)
    remaining = [symbol for symbol in symbols if symbol.name not in sizes]
    return sizes | {symbol.name: rows + 1 + k % 4 for k, symbol in enumerate(remaining)}


def generate_adapted_regions(
    scope: Scope, expression: sp.Basic, random: Random
) -> Iterator[Region]:
    """Yield regions at the scales that the constants in `expression` imply, if it has functions.

    There are none or infinitely many. Since each variable's points were found with the others in
    the unit interval, every second region applies the points of only some variables.
    """
    sizes: Values = {size.name: 1 for size in list_size_symbols(scope)}
    variables = [variable for variable in scope.variables.values() if variable.name not in sizes]
    values = draw_values(variables, sizes, random, UNIT_REGION)
    points = {v.name: tuple(find_sample_points(expression, v, values)) for v in variables}
    for attempt in count() if any(points.values()) else ():
        names = (name for name in points if attempt % 2 == 0 or random.random() < 0.5)
        yield replace(UNIT_REGION, points=frozendict({name: points[name] for name in names}))


def generate_solvable_samples(
    problem: ProblemDefinition, seed: int = 0
) -> Iterator[tuple[Values, Oracle, Values]]:
    """Yield data at which the minimiser is unique, with their oracle and that minimiser.

    The iterator stops after many consecutive failures, as such data then probably do not exist.
    """
    random = Random(seed)
    adapted = generate_adapted_regions(
        problem, sp.Tuple(problem.objective, *problem.constraints), random
    )
    for sample_count in count():
        for data in _generate_attempts(problem, sample_count, adapted, random):
            try:
                oracle = Oracle(problem, data)
                minimiser = oracle.compute_minimiser()
            except UndefinedError, NoUniqueMinimumError:
                continue
            if not oracle.is_rounded or not find_null_vectors(reduce_objective(oracle)[0]):
                yield data, oracle, minimiser
                break
        else:
            return


def reduce_objective(oracle: Oracle) -> tuple[Matrix, Matrix, Matrix]:
    """Return the Hessian and the gradient on the feasible set, and that set's basis."""
    origin, basis = oracle.find_feasible_set()
    return *oracle.restrict_objective(origin, basis), basis


def find_null_vectors(matrix: Matrix, *, is_gram: bool = True) -> list[Matrix]:
    """Return a basis of the null space of A, given A, or AᵀA if `is_gram`.

    A column counts as dependent if it is within 1e-55 of the span of the previous ones, relative
    to its norm: rounding function values to 77 digits leaves such a remainder.
    """
    with localcontext(Context(prec=250)):
        entries = np.frompyfunc(lambda x: Decimal(x.numerator) / x.denominator, 1, 1)(matrix)
        gram = entries if is_gram else entries.T @ entries
        rows, null_vectors = np.hstack([gram, linear.create_identity(len(gram))]), []
        for k, row in enumerate(rows):
            if row[k] > Decimal("1e-110") * gram[k, k]:
                rows[k + 1 :] -= np.outer(rows[k + 1 :, k] / row[k], row)
            else:
                null_vectors.append(np.frompyfunc(Fraction, 1, 1)(row[len(gram) :, None]))
    return null_vectors


def _generate_attempts(
    problem: ProblemDefinition, variant: int, adapted: Iterator[Region], random: Random
) -> Iterator[Values]:
    """Yield data at tall sizes, then in the `adapted` regions, and then at random sizes."""
    sizes = choose_tall_sizes(problem, variant)
    for region in REGIONS * 2:
        yield draw_values(problem.data, sizes, random, region)
    # More rows reach more of the intervals between the breakpoints.
    doubled_sizes = {name: 2 * size for name, size in sizes.items()}
    for region in islice(adapted, _ADAPTED_ATTEMPTS * (5 if variant else 1)):
        yield draw_values(problem.data, doubled_sizes, random, region)
    for region in REGIONS * (38 if variant else 6):
        random_sizes = {name: random.randint(1, 7) for name in sizes}
        yield draw_values(problem.data, random_sizes, random, region)


def _draw_value(
    variable: Variable, rows: int, columns: int, *, random: Random, region: Region
) -> Value:
    traits = variable.traits
    if (points := region.points.get(variable.name)) and not variable.is_symmetric:
        entries = _draw_stratified(points, rows * columns, random).reshape(rows, columns)
        entries = abs(entries) if traits else entries
        return entries[0, 0] if variable.kind == "scalar" else entries
    if variable.kind == "scalar":
        # A scalar is never 1, which would hide a missing factor or a square.
        number = Fraction(_draw_entries(1, 1, random, region)[0, 0])
        number = number * Fraction(7, 31) if region.denominator == 1 else number
        return abs(number) if traits else number
    if "diagonal" in traits:
        entries = _draw_entries(rows, 1, random, region)
        return linear.create_diagonal(
            entries if traits <= {"diagonal", "symmetric"} else abs(entries)
        )
    if traits & {"spd", "psd"}:
        singular = region.singular and "spd" not in traits
        factor = _draw_entries(rows, rows - singular, random, Region(-5, 5))
        return np.asarray(factor @ factor.T + linear.create_identity(rows) * (not singular))
    matrix = _draw_entries(rows, columns, random, region)
    if "symmetric" in traits:
        matrix = matrix + matrix.T
    if region.dominant and variable.shape[0] == variable.shape[1] and variable.kind == "matrix":
        matrix = matrix + linear.create_identity(rows) * (2 * rows * region.high)
    return abs(matrix) if traits & {"positive", "nonnegative"} else matrix


def _draw_stratified(points: tuple[Fraction, ...], size: int, random: Random) -> Matrix:
    """Draw one entry from each of `size` equal parts of `points`, in random order."""
    indices = [random.randrange(k * len(points), (k + 1) * len(points)) for k in range(size)]
    random.shuffle(indices)
    return np.array([points[index // size] for index in indices], dtype=object)


def _draw_entries(rows: int, columns: int, random: Random, region: Region) -> Matrix:
    choices = [number for number in range(region.low, region.high + 1) if number]
    integers = np.array(random.choices(choices, k=rows * columns), dtype=object)
    entries = integers if region.denominator == 1 else integers * Fraction(1, region.denominator)
    return entries.reshape(rows, columns)
