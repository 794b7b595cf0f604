"""Cases for nonlinear problems: data near a known curve, whose parameters they also hold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, partial
from random import Random

import numpy as np
import sympy as sp
from numpy.random import Generator
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.exact.data import Values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix, Scalar
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.exact.quadratic import NotQuadraticError
from derive.exact.sampling import UNIT_REGION, Region, draw_values, evaluate_shape
from derive.expressions import nodes
from derive.semantics.problem import ProblemDefinition, Variable
from derive.verify.cases import Case, SizeMap, find_unknown_sizes, increase_row_counts, irregular
from derive.verify.cases.roles import DataRoles
from derive.verify.cases.scaling import SCALE_HINT, generate_scalings
from derive.verify.values import FloatArray

type ResponseEdit = Callable[[FloatArray, Generator], None]
"""Edits responses of the shape (groups, 4 replicates, columns) in place."""

_PARAMETER_RANGE = Region(32, 128, 64)
_REGIONS = (Region(4, 256, 64), UNIT_REGION, Region(-128, 128, 64))
_NOISE_LEVELS = (1e-2, 1e-3, 1e-4)
_MAX_SIGN_CASES = 5
_SCALE_EXPONENTS = (3, 10)
_REPLICATE_RESIDUALS = np.array([[3], [-1], [-1], [-1]])
"""Zero in sum, so they move the minimum of a robust loss but not that of the squares."""


@dataclass(frozen=True)
class CurveSampler:
    """Draws data on a curve. The variables in `factors` are multiplied by them."""

    problem: ProblemDefinition
    region: Region
    noise: float
    factors: Mapping[str, Scalar] = frozendict()
    has_zero_row: bool = False

    def draw_exact(self, sizes: SizeMap, random: Random) -> Values:
        def add_noise(value: Fraction) -> Fraction:
            return Fraction(float(f"{float(value) * (1 + random.gauss(0, self.noise)):.5g}"))

        data, response = self._draw_curve(sizes, random)
        return data | {
            name: np.frompyfunc(add_noise, 1, 1)(convert_to_matrix(data[name])) for name in response
        }

    def draw_replicates(
        self, distinct_sizes: SizeMap, edit: ResponseEdit | None, sizes: SizeMap, random: Random
    ) -> Values:
        """Floats in which each group of four rows repeats one of a few distinct rows.

        The reference evaluates scalar functions exactly, so its cost depends on the distinct rows.
        """
        data, response = self._draw_curve(distinct_sizes, random)
        generator = np.random.default_rng(random.getrandbits(32))
        for variable in self.problem.data:
            if variable.kind != "scalar":
                array = np.ascontiguousarray(data[variable.name], dtype=float)
                if "diagonal" in variable.traits:
                    array = array.diagonal()[:, None]
                for axis, length in enumerate(evaluate_shape(variable, sizes)):
                    if 1 < array.shape[axis] < length:
                        array = array.take(np.arange(length) // 4 % array.shape[axis], axis)
                data[variable.name] = array
        for name in response:
            values = np.asarray(data[name], dtype=float)
            values *= 1 + np.round(generator.normal(0, self.noise, values.shape), 5)
            if edit and (row_count := len(values) // 4 * 4):
                edit(values[:row_count].reshape(-1, 4, values.shape[1]), generator)
        return data | sizes

    def _draw_curve(self, sizes: SizeMap, random: Random) -> tuple[Values, list[str]]:
        """Noise-free data, and the response's name in a list that is empty if there is none."""
        problem = self.problem
        data = draw_values(problem.unknowns, sizes, random, _PARAMETER_RANGE)
        scalars = [variable for variable in problem.data if variable.kind == "scalar"]
        data = draw_values(scalars, data, random, Region(1, 15, 256))
        data = draw_values(problem.data, data, random, self.region)
        data |= {name: data[name] * factor for name, factor in self.factors.items()}
        arrays = [v for v in problem.data if v.kind != "scalar" and not v.traits]
        for variable in arrays if self.has_zero_row else ():
            convert_to_matrix(data[variable.name])[0] = 0
        left_side = problem.response or problem.objective
        for variable in (v for v in reversed(arrays) if left_side.has(v.symbol)):
            with suppress(NotQuadraticError, NoUniqueMinimumError):
                curve = _fit_response(problem, variable, data)
                return data | {variable.name: curve}, [variable.name]
        return data, []


def generate_curve_cases(
    problem: ProblemDefinition, base_sizes: Sequence[SizeMap]
) -> Iterator[Case]:
    """Small exact cases with positive parameters."""
    samplers = [CurveSampler(problem, r, noise) for noise in _NOISE_LEVELS for r in _REGIONS]
    generators = [sampler.draw_exact for sampler in samplers]
    return (Case("data near a curve", sizes, generators) for sizes in base_sizes)


def generate_sign_cases(problem: ProblemDefinition, base: SizeMap) -> Iterator[Case]:
    """Each parameter negated in turn, then all, and then the data."""
    parameters = [unknown.name for unknown in problem.unknowns]
    groups = [[name] for name in parameters[:_MAX_SIGN_CASES]] + [parameters]
    labelled = {f"data near a curve of negative {', '.join(names)}": names for names in groups}
    labelled["negative data"] = [v.name for v in problem.data if not v.traits]
    for label, names in labelled.items():
        samplers = [CurveSampler(problem, r, 1e-3, dict.fromkeys(names, -1)) for r in _REGIONS]
        yield Case(label, base, [sampler.draw_exact for sampler in samplers], irregular.SIGN_HINT)


def generate_scale_cases(problem: ProblemDefinition, base: SizeMap) -> Iterator[Case]:
    for label, exponents in generate_scalings(DataRoles(problem), _SCALE_EXPONENTS):
        factors = {name: Fraction(2) ** exponent for name, exponent in exponents.items()}
        samplers = [CurveSampler(problem, region, 1e-3, factors) for region in _REGIONS]
        yield Case(label, base, [sampler.draw_exact for sampler in samplers], SCALE_HINT)


def generate_replicate_cases(problem: ProblemDefinition, base: SizeMap) -> Iterator[Case]:
    """Cases in floats with zeros, repeated rows, large residuals, many rows and many columns."""

    def create_case(
        label: str,
        hint: str,
        edit: ResponseEdit | None = None,
        distinct_sizes: SizeMap = base,
        extra_rows: int = 0,
        has_zero_row: bool = False,
    ) -> Case:
        taller = increase_row_counts(problem, distinct_sizes, 1)
        sizes = {n: s if taller[n] == s else 4 * s + extra_rows for n, s in distinct_sizes.items()}
        samplers = [CurveSampler(problem, r, 1e-2, {}, has_zero_row) for r in _REGIONS]
        generators = [partial(s.draw_replicates, distinct_sizes, edit) for s in samplers]
        return Case(label, sizes, generators, hint)

    cases = [
        create_case("data containing large residuals", irregular.OUTLIER_HINT, _add_residuals),
        create_case("data containing noisy responses", irregular.OUTLIER_HINT, _scale_responses),
        create_case("data containing outliers", irregular.OUTLIER_HINT, _add_outliers),
        create_case("data containing zero rows", irregular.ZERO_HINT, has_zero_row=True),
        create_case("data containing zero responses", irregular.ZERO_HINT, _insert_zero_responses),
        create_case("data containing repeated rows", irregular.DUPLICATE_HINT, _repeat_responses),
        create_case("data near a curve", irregular.SIZE_HINT, extra_rows=irregular.MANY_ROWS),
    ]
    for name in sorted(find_unknown_sizes(problem) - problem.variables.keys())[:1]:
        wide = increase_row_counts(problem, base | {name: 32}, 50)
        cases.append(create_case("data near a curve", irregular.SIZE_HINT, distinct_sizes=wide))
    return (case for case in cases if irregular.is_within_size_limits(problem, case.sizes))


def _insert_zero_responses(groups: FloatArray, _: Generator) -> None:
    groups[::2] *= 1 - _REPLICATE_RESIDUALS / 3


def _repeat_responses(groups: FloatArray, _: Generator) -> None:
    groups[::2, 1:] = groups[::2, :1]


def _add_residuals(groups: FloatArray, generator: Generator) -> None:
    scales = max(1, abs(groups).max()) * generator.uniform(1, 4, (len(groups), 1, 1))
    groups += _REPLICATE_RESIDUALS * scales


def _scale_responses(groups: FloatArray, generator: Generator) -> None:
    """Residuals proportional to the response, so that its logarithm stays defined."""
    groups *= 1 + _REPLICATE_RESIDUALS * generator.uniform(-0.25, 0.5, (len(groups), 1, 1))


def _add_outliers(groups: FloatArray, _: Generator) -> None:
    groups[1:2] += _REPLICATE_RESIDUALS * 20 * max(1, abs(groups).max())


def _fit_response(problem: ProblemDefinition, response: Variable, data: Values) -> Matrix:
    """The response that minimises the objective. A left side such as log(y) is then inverted."""
    objective, left_side = problem.objective, problem.response
    inversion = _invert_left_side(left_side, response.symbol) if left_side is not None else None
    if inversion:
        objective = nodes.substitute(objective, {left_side: inversion[0]})
    oracle = Oracle(replace(problem, objective=objective, unknowns=(response,)), data)
    evaluate = Evaluator(data | oracle.compute_minimiser())
    return convert_to_matrix(evaluate(inversion[1] if inversion else response.symbol))


@lru_cache(maxsize=32)
def _invert_left_side(left_side: sp.Expr, response: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The response's entry, and the column that maps values of the left side to responses."""
    entry = next(e for e in left_side.atoms(MatrixElement) if e.parent == response)
    if left_side == entry:
        return None
    unknown = sp.Dummy()
    try:
        inverse = sp.solve(left_side.xreplace({entry: unknown}) - entry, unknown)[-1]
    except NotImplementedError, IndexError:
        return None
    return entry, nodes.Column(inverse, entry.i, response.rows)
