"""Cases that test stability: ill-conditioned data, residuals near zero and tiny penalties."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

import numpy as np
from numpy.random import Generator

from derive.errors import DataError
from derive.exact.data import Values, bind_data, stack_values
from derive.expressions.scalars import get_terms
from derive.semantics.problem import Variable
from derive.verify.cases import Case, SizeMap
from derive.verify.cases.roles import DataRoles, build_joint_oracle
from derive.verify.cases.well_conditioned import SMALL_RANGE, draw_exact_data
from derive.verify.comparison import UnsuitableDataError
from derive.verify.comparison.criteria import StackedProblem, compute_intermediate_condition
from derive.verify.values import Arguments, FloatArray, convert_to_floats

MAX_CONDITION = 1e8
_MAX_LARGE_RESIDUAL_CONDITION = 3e5
"""With large residuals, QR itself has few correct digits beyond this."""
_INTERMEDIATE_CONDITIONS = (6e6, 6e5, 2e4)
"""For solvers that switch to a stable method at too high a threshold."""
_MAX_ATTEMPTS = 8
_MAX_INDIVIDUAL_TARGETS = 3


@dataclass(frozen=True)
class PerturbationPlan:
    """`perturb` is applied to the data named in `targets`.

    `scaling` is a variable's name and the power of the condition number to multiply it by. If it
    is None, all scalars are made tiny.
    """

    label: str
    perturb: Perturbation
    targets: Collection[str]
    scaling: tuple[str, int] | None = None
    has_large_residuals: bool = False

    def draw_data(
        self, roles: DataRoles, max_condition: float, sizes: SizeMap, random: Random
    ) -> Values:
        """Data with a condition number up to `max_condition`, and near it if the plan reaches it.

        The perturbation is reduced where the problem amplifies it, as a polynomial does.
        """
        problem = roles.problem
        digits = target_digits = 0.96 * math.log10(max_condition)
        for _ in range(_MAX_ATTEMPTS):
            arguments = self._draw_perturbed(roles, digits, sizes, random)
            try:
                data = sizes | bind_data(problem, arguments)
                stacked = StackedProblem(problem, data)
                condition = max(stacked.condition, compute_intermediate_condition(problem, data))
            except ArithmeticError, DataError:
                condition = math.inf
            if condition <= max_condition:
                break
            digits *= max(target_digits / math.log10(condition), 0.3)
        else:
            raise UnsuitableDataError(f"the condition number exceeds {max_condition:g}")
        if self.has_large_residuals or not roles.responses:
            return data
        generator = np.random.default_rng(random.getrandbits(32))
        # Residuals this small add no more to QR's error than the rounding of the data does.
        residual_scale = stacked.norm / stacked.condition
        responses = _draw_consistent_responses(roles, data, residual_scale, generator)
        return sizes | bind_data(problem, arguments | responses)

    def _draw_perturbed(
        self, roles: DataRoles, digits: float, sizes: SizeMap, random: Random
    ) -> Arguments:
        generator = np.random.default_rng(random.getrandbits(32))
        data = draw_exact_data(roles, SMALL_RANGE, sizes, random)
        arguments = convert_to_floats(roles.problem.data, data)
        for variable in roles.coefficients:
            value = np.asarray(arguments[variable.name])
            if variable.name in roles.unsymmetric_weights:
                variable = replace(variable, traits=frozenset({"spd"}))
            if variable.name in self.targets:
                value = self.perturb(variable, value, digits, generator)
            # A power of two keeps the fractions short.
            exponent = round(self._get_scaling_power(variable) * digits * math.log2(10))
            arguments[variable.name] = value * 2.0**exponent
        return arguments

    def _get_scaling_power(self, variable: Variable) -> int:
        if self.scaling:
            return self.scaling[1] if variable.name == self.scaling[0] else 0
        return -2 if variable.kind == "scalar" else 0


def generate_plans(roles: DataRoles) -> Iterator[PerturbationPlan]:
    arrays = [variable for variable in roles.coefficients if variable.kind != "scalar"]
    weights = [variable.name for variable in arrays if variable.traits]
    designs = [variable.name for variable in arrays if not variable.traits] or weights
    matrices = [v.name for v in arrays if v.name in designs and v.kind == "matrix"]
    scalars = [variable.name for variable in roles.coefficients if variable.kind == "scalar"]
    uncentred = PerturbationPlan("uncentred data", _add_large_mean, designs)
    nearly_singular = PerturbationPlan("ill-conditioned data", _make_nearly_singular, designs)
    primary = nearly_singular if matrices else uncentred
    yield primary
    if matrices:
        yield uncentred
    yield replace(primary, has_large_residuals=True)
    yield PerturbationPlan("badly scaled data", _scale_columns_unevenly, designs)
    yield PerturbationPlan("tiny data", _scale_down, designs)
    for name in matrices[:_MAX_INDIVIDUAL_TARGETS] if len(matrices) > 1 else ():
        yield replace(primary, targets=[name])
        if roles.problem.constraints:
            # Constraints can fix a few small singular directions; here all but one are small.
            yield replace(uncentred, targets=[name])
    if weights and weights != designs:
        yield PerturbationPlan("unevenly weighted data", _scale_weights_unevenly, weights)
        yield replace(uncentred, targets=weights)
    term_weights = (scalars + weights)[:_MAX_INDIVIDUAL_TARGETS]
    for name in term_weights if len(term_weights) > 1 or scalars else ():
        for power in (-2, 2) if len(term_weights) > 1 else (2,):
            if power < 0 or name not in roles.proportions:
                yield replace(primary, scaling=(name, power))
    if len(get_terms(roles.problem.objective)) > 1:
        # Relative to large data, even a penalty without a weight is tiny.
        perturb = _add_large_mean if roles.problem.constraints else primary.perturb
        for name in (matrices or designs)[:2]:
            yield PerturbationPlan("ill-conditioned data of large norm", perturb, [name], (name, 1))


def generate_ill_conditioned_cases(
    roles: DataRoles, base: SizeMap, wide_sizes: Sequence[SizeMap]
) -> Iterator[Case]:
    """Every plan at the `base` sizes, and the first three at each of `wide_sizes`."""
    plans = list(generate_plans(roles))
    for sizes, selected in [(base, plans), *((sizes, plans[:3]) for sizes in wide_sizes)]:
        for plan in selected:
            condition = _MAX_LARGE_RESIDUAL_CONDITION if plan.has_large_residuals else MAX_CONDITION
            yield Case(plan.label, sizes, [partial(plan.draw_data, roles, condition)])
        for condition in _INTERMEDIATE_CONDITIONS:
            yield Case(plans[0].label, sizes, [partial(plans[0].draw_data, roles, condition)])


def _draw_consistent_responses(
    roles: DataRoles, data: Values, residual_scale: float, generator: Generator
) -> Arguments:
    """Responses that a random feasible point fits, with residuals of about `residual_scale`.

    A stable solver's error is then O(κε), not O(κ²ε). With residuals of exactly zero a prior's
    mean would be the minimiser, which would hide errors in the step from it.
    """
    oracle = build_joint_oracle(roles.problem, data, roles.responses)
    count = len(stack_values(oracle.zeros, [unknown.name for unknown in roles.problem.unknowns]))
    constraints, targets = oracle.constraints.astype(float), oracle.targets.astype(float)[:, 0]
    point = generator.normal(size=oracle.entry_count)
    point += _solve_minimum_norm(constraints, targets - constraints @ point)
    hessian, slope = oracle.hessian.astype(float), oracle.linear_term.astype(float)[:, 0]
    # An objective that is linear in the responses has no minimum; make the point stationary.
    rows = slice(count, None) if hessian[count:, count:].any() else slice(count)
    equations = np.vstack([hessian[rows], constraints])
    residuals = np.concatenate([-slope[rows], targets]) - equations @ point
    point[count:] += _solve_minimum_norm(equations[:, count:], residuals)
    weights = np.sqrt(abs(hessian.diagonal()[count:]))
    noise_scales = np.where(weights > 0, residual_scale / np.maximum(weights, residual_scale), 0)
    point[count:] += noise_scales * generator.normal(size=len(noise_scales))
    return convert_to_floats(roles.responses, oracle.unpack_point(point.astype(object)))


def _solve_minimum_norm(matrix: FloatArray, rhs: FloatArray) -> FloatArray:
    """Rows are scaled first, or `lstsq` would drop those of a tiny penalty."""
    scales = abs(matrix).max(axis=1, initial=0)
    nonzero = scales > 0
    scaled = matrix[nonzero] / scales[nonzero, None]
    return np.asarray(np.linalg.lstsq(scaled, rhs[nonzero] / scales[nonzero])[0])


type Perturbation = Callable[[Variable, FloatArray, float, Generator], FloatArray]
"""Makes one array ill-conditioned. Its float argument is log10 of the condition number."""


def generate_conditioned_matrix(
    rows: int, columns: int, digits: float, random: Generator
) -> FloatArray:
    """A matrix whose singular values decrease geometrically from 1 to 10^-digits."""
    rank = min(rows, columns)
    left, right = (np.linalg.qr(random.normal(size=(size, rank)))[0] for size in (rows, columns))
    return np.asarray(left * np.logspace(0, -digits, rank) @ right.T)


def _make_nearly_singular(
    variable: Variable, value: FloatArray, digits: float, random: Generator
) -> FloatArray:
    if value.ndim < 2:
        return value
    if not variable.is_symmetric:
        return generate_conditioned_matrix(len(value), value.shape[1], digits, random)
    factor = generate_conditioned_matrix(len(value), len(value), digits / 2, random)
    product = factor @ factor.T
    return np.asarray((product + product.T) / 2)


def _add_large_mean(
    variable: Variable, value: FloatArray, digits: float, random: Generator
) -> FloatArray:
    return value if variable.is_symmetric else min(1, digits) + value * 10**-digits / 2


def _scale_columns_unevenly(
    variable: Variable, value: FloatArray, digits: float, random: Generator
) -> FloatArray:
    if variable.is_symmetric:
        return value
    if value.ndim == 1:
        return value * 10**digits
    return np.asarray(value * np.logspace(digits / 2, -digits / 2, value.shape[1]))


def _scale_down(
    variable: Variable, value: FloatArray, digits: float, random: Generator
) -> FloatArray:
    return value * 10**-digits


def _scale_weights_unevenly(
    variable: Variable, value: FloatArray, digits: float, random: Generator
) -> FloatArray:
    """One weight far above the rest and one far below, or an ill-conditioned covariance."""
    if value.ndim == 2:
        return _make_nearly_singular(variable, value, digits, random)
    powers = random.permutation([2 * digits, -2 * digits, *[0] * len(value)][: len(value)])
    return np.asarray(value * 10.0**powers)
