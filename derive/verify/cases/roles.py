"""Classify the data of a quadratic problem by evaluating it; their names are not used."""

from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import product
from random import Random

import numpy as np

from derive.exact import linear_algebra as linear
from derive.exact.data import Values
from derive.exact.evaluator import convert_to_matrix
from derive.exact.linear_algebra import UndefinedError
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.exact.quadratic import NotQuadraticError
from derive.exact.sampling import (
    REGIONS,
    choose_tall_sizes,
    draw_values,
    generate_solvable_samples,
    reduce_objective,
)
from derive.expressions.scalars import get_terms
from derive.semantics.problem import ProblemDefinition, Variable


@dataclass(frozen=True)
class DataRoles:
    """In `problem`, weights and penalties are declared positive, as solvers take their roots.

    The minimiser is linear in the `responses`. `unsymmetric_weights` are matrices that need a
    dominant diagonal. `proportions` are scalars that must be below 1, as `a` in `(1 - a) ||r||^2`.
    """

    problem: ProblemDefinition
    responses: Sequence[Variable] = ()
    unsymmetric_weights: Set[str] = frozenset()
    proportions: Set[str] = frozenset()

    @property
    def coefficients(self) -> list[Variable]:
        """The data that determine the condition number."""
        data = self.problem.data
        return [v for v in data if v not in self.responses and "integer" not in v.traits]


def find_roles(problem: ProblemDefinition) -> DataRoles:
    data, _, _ = next(generate_solvable_samples(problem))
    responses: list[Variable] = []
    declared, unsymmetric_weights, proportions = [], set(), set()
    for variable in problem.data:
        name, traits = variable.name, variable.traits
        if not traits and _is_jointly_quadratic(problem, data, [*responses, variable]):
            responses.append(variable)
        elif variable.kind == "scalar" and "integer" not in traits:
            if not traits and _is_weight(problem, data, variable):
                traits = frozenset({"positive"})
            if not _is_convex(problem, data | {name: 2**30}):
                proportions.add(name)
        elif traits <= {"symmetric", "diagonal"} and _is_weight(problem, data, variable):
            if variable.kind == "vector" or "diagonal" in traits:
                traits |= {"positive"}
            elif traits:
                traits |= {"spd"}
            elif variable.shape[0] == variable.shape[1]:
                unsymmetric_weights.add(name)
        declared.append(replace(variable, traits=traits))
    problem = replace(problem, data=tuple(declared))
    return DataRoles(problem, responses, unsymmetric_weights, proportions)


@lru_cache(maxsize=32)
def is_quadratic(problem: ProblemDefinition) -> bool:
    for region in REGIONS:
        data = draw_values(problem.data, choose_tall_sizes(problem, 0), Random(0), region)
        try:
            return _is_jointly_quadratic(problem, data, [])
        except UndefinedError:
            continue
    return True


def build_joint_oracle(
    problem: ProblemDefinition, data: Values, responses: Sequence[Variable]
) -> Oracle:
    """The oracle whose unknowns are those of `problem`, followed by `responses`."""
    return Oracle(replace(problem, unknowns=(*problem.unknowns, *responses)), data)


def _is_jointly_quadratic(
    problem: ProblemDefinition, data: Values, responses: list[Variable]
) -> bool:
    try:
        build_joint_oracle(problem, data, responses)
    except NotQuadraticError:
        return False
    return True


def _is_convex(problem: ProblemDefinition, data: Values) -> bool:
    try:
        hessian, _, _ = reduce_objective(Oracle(problem, data))
    except UndefinedError, NoUniqueMinimumError:
        return False
    return linear.is_definite(hessian, strictly=False)


def _is_weight(problem: ProblemDefinition, data: Values, variable: Variable) -> bool:
    """Whether a negative value leaves a term of the objective undefined or not convex."""
    name, value = variable.name, convert_to_matrix(data[variable.name])
    is_dense = variable.kind == "matrix" and "diagonal" not in variable.traits
    negative = -value if is_dense else -abs(value)
    negative = negative[0, 0] if variable.kind == "scalar" else negative
    try:
        hessians = [Oracle(problem, data | {name: v}).hessian for v in (negative, -negative)]
    except UndefinedError:
        return True
    if np.array_equal(hessians[0].diagonal(), hessians[1].diagonal()):
        return False  # A design matrix enters the Hessian's diagonal squared.
    # A term may also hold other, convex parts, which only an extreme weight dominates.
    for term, scale in product(get_terms(problem.objective), (1, 2**30, Fraction(1, 2**30))):
        with suppress(UndefinedError):
            oracle = Oracle(replace(problem, objective=term), data | {name: negative * scale})
            if not linear.is_definite(oracle.hessian, strictly=False):
                return True
    return False
