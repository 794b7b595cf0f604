"""Small exact cases. Those for functions are well conditioned, and exact as floats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from random import Random

import numpy as np
import sympy as sp

from derive.errors import LimitError
from derive.exact.data import Values
from derive.exact.sampling import (
    REGIONS,
    UNIT_REGION,
    Region,
    draw_values,
    generate_adapted_regions,
)
from derive.expressions.nodes import Entrywise
from derive.semantics.problem import Scope
from derive.verify.cases import (
    MAX_CASE_COST,
    Case,
    SizeMap,
    estimate_cost,
    format_named_shapes,
    generate_edge_sizes,
)
from derive.verify.cases.roles import DataRoles

SMALL_RANGE = Region(-127, 127, 64)
_EXTREME_REGIONS = (*[Region(-199, 199, 2)] * 6, *[Region(-199, 199, 2**48)] * 2)
_FUNCTION_REGIONS = (SMALL_RANGE, *REGIONS[2:], Region(1, 18, 2, dominant=True))
_ADAPTED_REGION_COUNT = 24
_RANDOM_SIZE_COUNT = 4


def generate_formula_cases(
    scope: Scope,
    base_sizes: Sequence[SizeMap],
    expressions: Sequence[sp.Basic],
    *,
    large_values: bool = False,
) -> Iterator[Case]:
    """Cases that draw `scope.data`, on which `expressions` will be evaluated.

    With `large_values`, functions also get large and tiny arguments, and those near constants.
    """
    _reject_literal_size_factors(scope, expressions)
    # Two rational functions that agree at a few random points are equal. Others, such as abs(x)
    # and x, can agree on a whole region.
    is_rational = not any(map(_has_function, expressions))
    regions = REGIONS if is_rational else _FUNCTION_REGIONS

    def create_case(sizes: SizeMap, regions: Sequence[Region]) -> Case:
        return Case("data", sizes, [partial(_draw_data, scope, region) for region in regions])

    yield from (create_case(sizes, [*regions, *regions]) for sizes in base_sizes)
    yield from (create_case(s, regions[:3]) for s in generate_edge_sizes(scope, base_sizes[0]))
    random = Random(0)
    for _ in range(_RANDOM_SIZE_COUNT):
        sizes = {name: random.randint(2, 5) for name in base_sizes[0]}
        if estimate_cost(scope, sizes) <= MAX_CASE_COST:
            yield create_case(sizes, regions[:3])
    if any("psd" in variable.traits for variable in scope.data):
        singular_regions = [replace(region, singular=True) for region in regions[:3]]
        yield from (create_case(sizes, singular_regions) for sizes in base_sizes[:2])
    if not is_rational:
        extra_regions = [*regions[1:4], *[SMALL_RANGE] * 6]
        if large_values:
            adapted = generate_adapted_regions(scope, sp.Tuple(*expressions), random)
            extra_regions += [*_EXTREME_REGIONS, *islice(adapted, _ADAPTED_REGION_COUNT)]
        yield from (create_case(base_sizes[0], [region]) for region in extra_regions)


def generate_gradient_cases(scope: Scope, base_sizes: Sequence[SizeMap]) -> Iterator[Case]:
    """Values of order 1, at which a floating-point gradient is accurate to rounding."""
    generators = [partial(_draw_data, scope, region) for region in (SMALL_RANGE, *REGIONS[2:])]
    for sizes in (*base_sizes, *generate_edge_sizes(scope, base_sizes[0])):
        yield Case("random data", sizes, generators)


def _draw_data(scope: Scope, region: Region, sizes: SizeMap, random: Random) -> Values:
    data = draw_values(scope.data, sizes, random, region)
    # Scalars are rounded, so that a counterexample is exact as floats.
    scalars = {name: value for name, value in data.items() if isinstance(value, Fraction)}
    if region.denominator > 1:
        return data | {name: Fraction(float(value)) for name, value in scalars.items()}
    return data | {name: Fraction(round(value * 64), 64) for name, value in scalars.items()}


def _reject_literal_size_factors(scope: Scope, expressions: Sequence[sp.Basic]) -> None:
    """Sizes in `scope.fixed` are tested at small values, which a literal factor cannot follow."""
    numbers = {max(abs(r.p), r.q) for e in expressions for r in e.atoms(sp.Rational)}
    for size in scope.fixed.values():
        if any(size <= 2 * number <= 8 * size for number in numbers):
            raise LimitError(
                f"The size {size} is too large for exact arithmetic, and a number here may depend "
                "on it. Write it as a name in the formula and in the declarations, as in "
                f"'{format_named_shapes(scope)}'."
            )


def _has_function(expression: sp.Basic) -> bool:
    powers = expression.atoms(sp.Pow, sp.HadamardPower)
    return expression.has(sp.Function, Entrywise) or not all(p.exp.is_Integer for p in powers)


_MIXED_REGIONS = (SMALL_RANGE, SMALL_RANGE, Region(-63, 63, 64))
_REGIONS = (*_MIXED_REGIONS, Region(8, 190, 64), UNIT_REGION, Region(65, 127, 64))
_MAX_TRIPLED_COST = 6_000


def generate_well_conditioned_cases(
    roles: DataRoles, base_sizes: Sequence[SizeMap]
) -> Iterator[Case]:
    problem, base = roles.problem, base_sizes[0]
    traits = {trait for variable in problem.data for trait in variable.traits}

    def create_case(label: str, sizes: SizeMap, singular: bool = False) -> Case:
        regions = [replace(r, singular=singular) for r in _REGIONS * (2 if sizes is base else 1)]
        return Case(label, sizes, [partial(draw_exact_data, roles, region) for region in regions])

    for sizes in (*base_sizes[:2], *generate_edge_sizes(problem, base)):
        yield create_case("random data", sizes)
    tripled = {name: 3 * size for name, size in base.items()}
    if tripled and "integer" not in traits and estimate_cost(problem, tripled) <= _MAX_TRIPLED_COST:
        yield create_case("random data", tripled)
    if "psd" in traits:
        yield from (create_case("singular data", sizes, singular=True) for sizes in base_sizes[:2])


def draw_exact_data(roles: DataRoles, region: Region, sizes: SizeMap, random: Random) -> Values:
    data: Values = dict(sizes)
    for variable in roles.problem.data:
        if (name := variable.name) in sizes:
            continue
        is_dominant = name in roles.unsymmetric_weights
        own_region = replace(region, dominant=is_dominant)
        own_region = UNIT_REGION if name in roles.proportions else own_region
        value = draw_values([variable], sizes, random, own_region)[name]
        if is_dominant and isinstance(value, np.ndarray):
            value = value - np.diag(value.diagonal()) * Fraction(31, 32)
        data[name] = value
    return data
