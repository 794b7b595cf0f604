"""Hypothesis strategies, for properties of your own against `derive.verify.exact_minimiser`."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from random import Random

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from derive.errors import DataError, ProblemError
from derive.exact.data import Values
from derive.semantics.problem import ProblemDefinition
from derive.verify.cases import (
    EXTRA_ROWS,
    DataGenerator,
    SizeMap,
    choose_base_sizes,
    generate_edge_sizes,
    inline_literal_sizes,
)
from derive.verify.cases.ill_conditioned import generate_conditioned_matrix, generate_plans
from derive.verify.cases.roles import DataRoles, find_roles
from derive.verify.cases.well_conditioned import SMALL_RANGE, draw_exact_data
from derive.verify.comparison.criteria import WELL_CONDITIONED_LIMIT, compute_stability_reference
from derive.verify.reference import require_quadratic, resolve_problem
from derive.verify.strategies.objectives import objectives
from derive.verify.values import Arguments, FloatArray, convert_to_floats

__all__ = ["matrices", "objectives", "problem_data"]


_SEEDS = st.integers(0, 2**32 - 1)


def matrices(
    rows: int, columns: int, *, max_condition: float = 1e8, max_scale: float = 1.0
) -> st.SearchStrategy[FloatArray]:
    """Matrices whose condition number is up to `max_condition`, and whose largest singular value
    lies between 1/`max_scale` and `max_scale`.
    """

    def build_matrix(digits: float, scale: float, seed: int) -> FloatArray:
        matrix = generate_conditioned_matrix(rows, columns, digits, np.random.default_rng(seed))
        return np.asarray(matrix * 10**scale)

    scale_digits = _count_digits(max_scale, "max_scale")
    digits = st.floats(0, _count_digits(max_condition, "max_condition"))
    return st.builds(build_matrix, digits, st.floats(-scale_digits, scale_digits), _SEEDS)


def problem_data(problem: object, *, max_condition: float = 1e8) -> st.SearchStrategy[Arguments]:
    """Data for a quadratic problem, as a solver takes them, at which it has one minimiser.

    They are tall, wide or of one column, and random, uncentred, badly scaled, unevenly weighted or
    ill-conditioned. The stacked, whitened problem's condition number is up to `max_condition`.
    """
    _count_digits(max_condition, "max_condition")
    roles, size_maps = _prepare_problem(inline_literal_sizes(resolve_problem(problem)))
    return _draw_arguments(roles, size_maps, max_condition)


@st.composite
def _draw_arguments(
    draw: st.DrawFn, roles: DataRoles, size_maps: list[SizeMap], max_condition: float
) -> Arguments:
    sizes = draw(st.sampled_from(size_maps))
    plan = draw(st.sampled_from(list(generate_plans(roles))))
    plan = replace(plan, has_large_residuals=draw(st.booleans()))
    min_condition = min(max_condition, WELL_CONDITIONED_LIMIT)
    condition = min_condition * (max_condition / min_condition) ** (draw(st.integers(0, 10)) / 10)
    generate_data = partial(plan.draw_data, roles, condition)
    if data := _draw_suitable_data(roles.problem, generate_data, sizes, draw(_SEEDS)):
        return convert_to_floats(roles.problem.data, data)
    reject()


@lru_cache(maxsize=32)
def _prepare_problem(problem: ProblemDefinition) -> tuple[DataRoles, list[SizeMap]]:
    """The roles, and the sizes at which the minimiser is unique."""
    require_quadratic(problem)
    base_sizes, roles = choose_base_sizes(problem, EXTRA_ROWS), find_roles(problem)
    generate_data = partial(draw_exact_data, roles, SMALL_RANGE)
    size_maps = [*base_sizes[:2], *generate_edge_sizes(problem, base_sizes[0])]
    suitable = [s for s in size_maps if _draw_suitable_data(problem, generate_data, s, 0)]
    return roles, suitable or base_sizes


def _draw_suitable_data(
    problem: ProblemDefinition, generate_data: DataGenerator, sizes: SizeMap, seed: int
) -> Values | None:
    try:
        compute_stability_reference(problem, data := generate_data(sizes, Random(seed)), math.inf)
    except ArithmeticError, DataError:
        return None
    return data


def _count_digits(number: float, name: str) -> float:
    if not 1 <= number < math.inf:
        raise ProblemError(f"{name} must be a finite number of at least 1; got {number!r}.")
    return math.log10(number)
