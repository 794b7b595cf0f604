"""The fit of an equation that is nonlinear in its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from derive.fitting.nonlinear.compiled_model import CompiledModel, EquationModel, ModelObjective
from derive.fitting.nonlinear.initial_guesses import GuessSampler
from derive.fitting.nonlinear.symmetries import (
    find_alternative_minima,
    find_excluded_branch,
    minimize_on_branch,
    select_canonical_minimum,
)
from derive.fitting.options import FitOptions
from derive.fitting.sample import PointReader, Sample
from derive.semantics.model_binding import BoundEquation
from numeric.data.arrays import Array
from numeric.data.matrix import Matrix
from numeric.fit import Fit
from numeric.nonlinear import create_block_data, create_curve_fit, validate_row_count
from numeric.optimize.constraints import parse_constraints
from numeric.optimize.multistart import SearchEvent, SearchNote, find_global_minimum
from numeric.optimize.problem import Problem, ProblemSolution, create_solution
from numeric.optimize.variable_projection import Columns, SeparableObjective
from numeric.results.estimate import Labels, compute_total_squares, format_objective


def fit_equation(model: BoundEquation, sample: Sample, options: FitOptions) -> Fit:
    constraints = parse_constraints(model.parameters, options.bounds, options.fixed, options.start)
    row_count = sample.points.row_count
    validate_row_count(row_count, constraints)
    data = sample.build_observations(Matrix((), (), row_count))
    columns: Columns = [sample.points.numbers[name].copy() for name in model.predictors]
    residual_model, block = EquationModel(model), create_block_data(columns, data)
    start = {
        i: options.start[n] for i, n in enumerate(constraints.free_names) if n in options.start
    }
    with np.errstate(all="ignore"):
        objective = residual_model.create_objective(block, constraints)
        tss = compute_total_squares(data.y, data.weights)
        minimum, notes = find_global_minimum(objective, GuessSampler, start, tss)
        minimum = select_canonical_minimum(objective, minimum, start)
        branch = find_excluded_branch(objective, minimum.linearization, start) if start else None
        if branch is not None and (
            bounded := minimize_on_branch(objective, branch, minimum.rss, tss)
        ):
            notes = [note for note in notes if note.event is SearchEvent.RESIDUAL_STRUCTURE]
            notes.append(SearchNote(SearchEvent.LOWER_ON_OTHER_BRANCH, minimum.rss))
            minimum = bounded
        solution = create_solution(objective, minimum)
    reader = PointReader.from_sample(sample, model.predictors)
    curve = _EquationCurve(objective.kernels, minimum.params, reader)
    description = format_objective(data.weights is not None, data.known_sigma)
    labels = Labels(data.response, objective=description, notes=tuple(notes))
    problem = Problem.from_model(residual_model, block, constraints)
    x = columns[0] if len(columns) == 1 else None
    points, find = (columns, row_count), partial(_find_alternatives, problem, solution.params)
    return create_curve_fit(problem, solution, curve, data, tss, points, x, labels, find)


def find_common_branch_starts[Key](fits: Mapping[Key, Fit]) -> dict[Key, dict[str, float]]:
    """Starts for the groups that evaded a bound by symmetry, if other groups had no need to."""
    starts, has_canonical_group = {}, False
    with np.errstate(all="ignore"):
        for key, fit in fits.items():
            objective, params = _restore_objective(fit.problem, fit.params)
            branch = find_excluded_branch(objective, objective.linearize(params), {})
            tss = fit.estimate.tss or 0.0
            if branch is None:
                has_canonical_group = True
            elif minimum := minimize_on_branch(objective, branch, fit.rss, tss):
                starts[key] = dict(zip(objective.names, minimum.params.tolist(), strict=True))
    return starts if has_canonical_group else {}


def _find_alternatives(problem: Problem, params: Array) -> list[ProblemSolution]:
    with np.errstate(all="ignore"):
        objective, params = _restore_objective(problem, params)
        minima = find_alternative_minima(objective, params)
        return [create_solution(objective, minimum) for minimum in minima]


def _restore_objective(problem: Problem, params: Array) -> tuple[ModelObjective, Array]:
    """The objective of an equation's problem, and the free entries of `params`."""
    objective = problem.create_objective()
    assert isinstance(objective, SeparableObjective)
    return objective, params[problem.constraints.free_indices]


@dataclass(frozen=True)
class _EquationCurve:
    """Its points are the predictor columns and the row count, as a model may have no predictor."""

    model: CompiledModel
    params: Array
    reader: PointReader

    def convert_points(self, new: Any) -> tuple[Columns, int]:
        points = self.reader(new)
        return list(points.numbers.values()), points.row_count

    def evaluate_values(self, points: tuple[Columns, int]) -> Array:
        return self.model.evaluate_values(self.params, *points)

    def evaluate_jacobian(self, points: tuple[Columns, int]) -> Array:
        out = np.empty((len(self.params) + 1, points[1]))
        self.model.fill_guarded_jacobian(self.params, points[0], out)
        return out[:-1].T
