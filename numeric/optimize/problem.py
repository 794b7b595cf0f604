"""A least-squares problem: residual blocks over one parameter vector, with constraints."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
lazy from scipy.linalg.lapack import dtrtri

from numeric.data.arrays import Array
from numeric.errors import InputError
from numeric.optimize.constraints import Constraints
from numeric.optimize.linearization import (
    LeastSquaresObjective,
    Linearization,
    Minimum,
    SolverFailure,
    factor_qr,
    invert_jacobian_factor,
)
lazy from numeric.optimize.optimality import find_minimum


@dataclass(frozen=True)
class BlockData[Predictors]:
    """The rows of a block. The arrays must not be shared with the caller of the fit."""

    predictors: Predictors
    response: Array
    sqrt_weights: Array | None = None

    def apply_weights(self, values: Array) -> Array:
        """Scale `values` in place. Their last axis is over the rows."""
        if self.sqrt_weights is not None:
            values *= self.sqrt_weights
        return values

    def compute_response_norm(self) -> float:
        weighted = self.response if self.sqrt_weights is None else self.response * self.sqrt_weights
        return math.sqrt(weighted.dot(weighted))


class ResidualModel[Data](Protocol):
    """How a block's residuals depend on its data and its parameters."""

    def create_objective(self, data: Data, constraints: Constraints) -> LeastSquaresObjective:
        """`constraints` covers the block's own parameters, in the model's order."""


@dataclass(frozen=True)
class ResidualBlock[Data]:
    """Parameter k of `model` is entry `parameter_indices[k]` of the problem's vector."""

    model: ResidualModel[Data]
    data: Data
    parameter_indices: tuple[int, ...]


class ProblemSolution(NamedTuple):
    """`covariance_factor` is F with F Fᵀ = (JᵀJ)⁻¹. A fixed parameter's row in it is zero."""

    params: Array
    covariance_factor: Array
    rss: float
    at_bound: tuple[str, ...]


@dataclass(frozen=True)
class Problem:
    """Immutable, so any number of threads may solve it."""

    residual_blocks: tuple[ResidualBlock[Any], ...]
    constraints: Constraints

    @classmethod
    def from_model[Data](
        cls, model: ResidualModel[Data], data: Data, constraints: Constraints
    ) -> Problem:
        """A problem of one block that reads every parameter."""
        indices = tuple(range(len(constraints.names)))
        return cls((ResidualBlock(model, data, indices),), constraints)

    def fix_parameters(self, values: Mapping[str, float]) -> Problem:
        return replace(self, constraints=self.constraints.fix_parameters(values))

    def solve(self, start: Array) -> ProblemSolution:
        """The verified local minimum from `start`, whose entries for fixed values are ignored."""
        constraints, start = self.constraints, np.asarray(start, dtype=float)
        if start.shape != (len(constraints.names),):
            raise InputError(
                f"start has shape {start.shape}, but requires one value for each of "
                f"{', '.join(constraints.names)}."
            )
        start = start[constraints.free_indices]
        with np.errstate(all="ignore"):
            objective = self.create_objective()
            if not len(start):
                return create_solution(objective, Minimum(start, objective.linearize(start)))
            bounds = objective.bounds
            outcome = objective.find_local_minimum(bounds.clip(start) if bounds else start)
            return create_solution(objective, outcome)

    def create_objective(self) -> LeastSquaresObjective:
        block, *others = self.residual_blocks
        if not others and block.parameter_indices == tuple(range(len(self.constraints.names))):
            return block.model.create_objective(block.data, self.constraints)
        return _StackedObjective(self)


def create_solution(
    objective: LeastSquaresObjective, outcome: Minimum | SolverFailure
) -> ProblemSolution:
    """Raises a failure's error. A parameter on a bound counts as free, unless J is singular."""
    if isinstance(outcome, SolverFailure):
        raise outcome.error
    point, size, constraints = outcome.linearization, len(outcome.params), objective.constraints
    factor = dtrtri(point.triangle)[0] if size else np.zeros((0, 0))
    at_bound: tuple[str, ...] = ()
    if objective.bounds:
        active = objective.bounds.find_active(outcome.params)
        at_bound = tuple(objective.names[index] for index in active)
        if objective.is_singular(invert_jacobian_factor(point)[1]):
            inactive = np.setdiff1d(np.arange(size), active)
            factor = np.zeros((size, len(inactive)))
            if len(inactive):
                factor[inactive] = dtrtri(point.select_parameters(inactive).triangle)[0]
    if constraints.fixed:
        free_rows, factor = factor, np.zeros((len(constraints.names), factor.shape[1]))
        factor[constraints.free_indices] = free_rows
    params = constraints.expand_parameters(outcome.params)
    return ProblemSolution(params, factor, outcome.rss, at_bound)


class _StackedObjective(LeastSquaresObjective):
    """The sum of the blocks' objectives. Each is reduced to its triangular factor first."""

    def __init__(self, problem: Problem) -> None:
        constraints = problem.constraints
        columns = {name: column for column, name in enumerate(constraints.free_names)}
        self._parts = [
            block.model.create_objective(
                block.data, constraints.select_parameters(block.parameter_indices)
            )
            for block in problem.residual_blocks
        ]
        self._columns = [[columns[name] for name in part.names] for part in self._parts]
        response_norm = math.hypot(*(part.response_norm for part in self._parts))
        super().__init__(constraints, sum(part.row_count for part in self._parts), response_norm)

    @property
    def measured_noise(self) -> float:
        return math.hypot(*(part.measured_noise for part in self._parts))

    def linearize(self, params: Array) -> Linearization:
        factors = []
        for part, columns in zip(self._parts, self._columns, strict=True):
            factors.append(np.zeros((len(params) + 1, len(columns) + 1)))
            np.add.at(factors[-1], [*columns, -1], part.linearize(params[columns]).factor.T)
        self.derivative_error = max(part.derivative_error for part in self._parts)
        return Linearization(params, factor_qr(np.hstack(factors)))

    def compute_curvature(self, params: Array, steps: Array) -> Array:
        curvature = np.zeros((len(steps), len(steps)))
        for part, columns in zip(self._parts, self._columns, strict=True):
            if columns:
                curvature += part.compute_curvature(params[columns], steps[:, columns])
        return curvature

    def find_local_minimum(self, start: Array) -> Minimum | SolverFailure:
        return find_minimum(self, start)
