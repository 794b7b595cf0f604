"""Select the cheapest route that meets the accuracy target of a linear fit."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from numeric.data.observations import Observations
from numeric.errors import DependenceError
from numeric.linear.basis import Basis, estimate_means
from numeric.linear.basis_transforms import select_ridge_basis
from numeric.linear.chebyshev import ChebyshevColumns
from numeric.linear.cholesky import correct_solution, solve_cholesky
from numeric.linear.dependence import find_dependent_columns, require_independent
from numeric.linear.error_estimates import (
    estimate_error_ratios,
    is_rss_below_rounding,
    needs_correction,
    require_weight_ratio,
)
from numeric.linear.iterative_refinement import (
    has_dof_cancellation,
    refine_on_triangle,
    refine_solution,
)
from numeric.linear.model import LinearModel
from numeric.linear.objective import LinearObjective, LinearSolution
from numeric.linear.qr import reduce_rows, solve_triangle
from numeric.results.estimate import compute_total_squares

# Up to this size a fit is refined to 13 digits; a larger one has the accuracy of QR.
MAX_REFINED_ENTRIES = 160_000
# Up to this size it is also refined where QR cannot decide whether its columns are dependent.
MAX_NEAR_SINGULAR_ENTRIES = 2_000_000
EXACT_FIT_TOLERANCE = 1e-12


def create_objective(
    data: Observations, degrees: Sequence[int], *, has_constant: bool, penalize_intercept: bool
) -> LinearObjective:
    """Return the objective with `lam` = 0, in a basis that is shifted and scaled to `data`."""
    if degrees:
        data.require_finite()
    polynomials = {
        j: ChebyshevColumns.from_data(data.X.get_column(j), degree, through_origin=not has_constant)
        for j, degree in enumerate(degrees)
        if degree > 1
    }
    shift, y_shift = np.zeros(len(data.X.names)), 0.0
    if has_constant and (polynomials or not penalize_intercept):
        with np.errstate(all="ignore"):
            shift, y_shift = estimate_means(data)
    basis = Basis(has_constant, shift, polynomials)
    return LinearObjective(basis, 0.0 if penalize_intercept else y_shift, 0.0, penalize_intercept)


def solve_objective(
    objective: LinearObjective, data: Observations, names: Sequence[str]
) -> LinearModel:
    """`names` labels the basis columns in a `DependenceError`."""
    # Non-finite values and overflow are detected in the sums.
    with np.errstate(all="ignore"):
        if objective.lam:
            objective = replace(objective, basis=select_ridge_basis(objective, data))
        solution = _solve_by_cheapest_route(objective, data)
        try:
            require_independent(solution, objective, data.X.get_epsilons(), names)
        except DependenceError:
            _diagnose_dependence(objective, data, names)
            raise
    if objective.penalize_intercept:
        solution = replace(solution, tss=compute_total_squares(data.y, data.weights))
    model = LinearModel(objective, solution)
    if data.weights is not None and is_rss_below_rounding(solution):
        error = np.abs(data.y - model.predict(data.X)).max()
        if error > EXACT_FIT_TOLERANCE * np.abs(data.y).max():
            require_weight_ratio(data.weights.min(), data.weights.max())
    return model


def _solve_by_cheapest_route(objective: LinearObjective, data: Observations) -> LinearSolution:
    row_count, basis = len(data.y), objective.basis
    entry_count = row_count * (len(basis.transform) - basis.has_constant)
    is_small = entry_count <= MAX_REFINED_ENTRIES
    solution = solve_cholesky(objective, data, is_small=is_small)
    if solution is None or has_dof_cancellation(solution, row_count):
        triangle = reduce_rows(objective, data)
        solution = solve_triangle(objective, triangle)
        is_near_singular = find_dependent_columns(solution).any()
        if is_small or (is_near_singular and entry_count <= MAX_NEAR_SINGULAR_ENTRIES):
            return refine_solution(solution, objective, data, math.inf)
        return refine_on_triangle(solution, objective, triangle, row_count)
    if is_small:
        before, after = estimate_error_ratios(solution, objective, row_count)
        if not after <= 1:
            return refine_solution(solution, objective, data, after if after > 1 else math.inf)
        is_inaccurate = before > 1 or objective.penalize_intercept
    else:
        is_inaccurate = needs_correction(solution, objective)
    return correct_solution(solution, objective, data) if is_inaccurate else solution


def _diagnose_dependence(
    objective: LinearObjective, data: Observations, names: Sequence[str]
) -> None:
    """Raise a more specific error if the cause is a polynomial's degree or the weights."""
    basis = objective.basis
    if isinstance(basis, Basis) and not objective.lam:
        for j, polynomial, columns in basis.iter_polynomials():
            values, name = np.unique(data.X.get_column(j)), names[basis.has_constant + j]
            max_degree = len(values) - 1 if basis.has_constant else np.count_nonzero(values)
            if polynomial.degree > max_degree:
                raise DependenceError(
                    f"{name} has only {len(values)} distinct value{'s' * (len(values) != 1)}, too "
                    f"few for degree {polynomial.degree}. Use degree {max_degree} or less, or set "
                    "lam > 0.",
                    [name, *names[columns]],
                ) from None
    if data.weights is not None:
        triangle = reduce_rows(objective, replace(data, weights=None))
        if not find_dependent_columns(solve_triangle(objective, triangle)).any():
            require_weight_ratio(data.weights.min(), data.weights.max())
