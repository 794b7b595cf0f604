"""Find the values of a variable at which the functions of an expression change behaviour.

Every registered function has its kinks, poles and domain boundaries where its argument is −1, 0 or
1, and is not saturated between them. For sqrt(x − 273), those breakpoints are 272, 273 and 274.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from itertools import islice, pairwise

import sympy as sp

from derive.exact.data import Values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Scalar, UndefinedError
from derive.expressions.nodes import find_applied_function
from derive.semantics.problem import Variable

type _PointEvaluator = Callable[[sp.Basic, Fraction], Scalar | None]

_THRESHOLDS = (-1, 0, 1)
_SEARCH_GRID = [sign * Fraction(10) ** power for sign in (-1, 1) for power in range(-99, 100, 6)]
_BISECTION_STEPS = 64
_MAX_CROSSINGS = 4
"""Per argument and threshold, since an oscillating argument has infinitely many."""
_POINTS_PER_INTERVAL = 16


def find_sample_points(expression: sp.Basic, variable: Variable, values: Values) -> list[Fraction]:
    """Return sorted points between and around the breakpoints, inside the functions' domains.

    `values` holds the sizes, and the values at which the other variables are fixed.
    """
    values = {index.name: 0 for index in expression.atoms(sp.Symbol)} | values
    evaluate = cache(partial(_evaluate_at, variable.name, values))
    parts = dict.fromkeys(p for p in sp.postorder_traversal(expression) if p.has(variable.symbol))
    calls = [p for p in parts if _is_call(p) and not (p.args[1:] and p.args[1] in (1, 2))]
    # An inner argument comes first: its breakpoints locate the narrow peak of exp(−(x − 500)²).
    inner_calls = [p for p in parts if _is_call(p) and any(call.has(p) for call in calls)]
    breakpoints: set[Fraction] = set()
    for argument in dict.fromkeys(a for call in inner_calls for a in call.args if a in parts):
        grid = sorted({*_SEARCH_GRID, *breakpoints})
        for threshold in _THRESHOLDS:
            crossings = _find_crossings(evaluate, argument, threshold, grid)
            breakpoints.update(islice(crossings, _MAX_CROSSINGS))
    points = _subdivide_intervals(sorted(breakpoints)) if breakpoints else []
    for call in calls:
        # A call that is undefined at all points is restricted by another variable.
        points = [point for point in points if evaluate(call, point) is not None] or points
    return points


def _is_call(node: sp.Basic) -> bool:
    is_power = isinstance(node, sp.Pow | sp.HadamardPower)
    return is_power or find_applied_function(node) is not None


def _evaluate_at(name: str, values: Values, node: sp.Basic, x: Fraction) -> Scalar | None:
    """Return the first entry of `node` where each entry of `name` is `x`, or None if undefined."""
    evaluate = Evaluator(values | {name: values[name] * 0 + x})
    try:
        entry: Scalar = convert_to_matrix(evaluate(node))[0, 0]
    except UndefinedError:
        return None
    return entry


def _find_crossings(
    evaluate: _PointEvaluator, argument: sp.Basic, threshold: int, grid: list[Fraction]
) -> Iterator[Fraction]:
    """Yield the points at which `argument` crosses `threshold`, by increasing magnitude."""

    def is_above(x: Fraction) -> bool | None:
        value = evaluate(argument, x)
        return None if value is None else value > threshold

    for low, high in sorted(pairwise(grid), key=lambda pair: abs(pair[0])):
        if {is_above(low), is_above(high)} == {False, True}:
            for _ in range(_BISECTION_STEPS):
                middle = (low + high) / 2
                low, high = (middle, high) if is_above(middle) == is_above(low) else (low, middle)
            yield Fraction(float(middle))


def _subdivide_intervals(breakpoints: list[Fraction]) -> list[Fraction]:
    margin = breakpoints[-1] - breakpoints[0] or abs(breakpoints[0])
    bounds = [breakpoints[0] - margin, *breakpoints, breakpoints[-1] + margin]
    offsets = [Fraction(2 * k + 1, 2 * _POINTS_PER_INTERVAL) for k in range(_POINTS_PER_INTERVAL)]
    return [low + (high - low) * offset for low, high in pairwise(bounds) for offset in offsets]
