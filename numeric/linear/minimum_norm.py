"""The minimum-norm least-squares solution, which scikit-learn expects for dependent columns."""

import numpy as np

from numeric.data.arrays import EPSILON, Array
from numeric.data.observations import Observations
from numeric.linear.basis import Basis, estimate_means
from numeric.linear.dependence import DEPENDENCE_ULPS
from numeric.linear.objective import LinearObjective
from numeric.linear.qr import factorize_sorted_rows, reduce_rows
from numeric.results.statistics import compute_row_norms


def solve_minimum_norm(data: Observations, has_intercept: bool) -> tuple[float, Array]:
    """Return the intercept, which is excluded from the norm, and the coefficients."""
    shift, y_shift = estimate_means(data) if has_intercept else (np.zeros(len(data.X.names)), 0.0)
    basis, first = Basis(has_intercept, shift), int(has_intercept)
    triangle = reduce_rows(LinearObjective(basis, y_shift), data)
    columns, y = triangle[first:, first:-1], triangle[first:, -1]
    # Each column is scaled by its rounding error, so that the rank does not depend on units.
    norms = compute_row_norms(triangle[:, :-1].T)
    errors = basis.estimate_user_norms(norms)[first:] * data.X.get_epsilons()
    errors += 8 * EPSILON * norms[first:]
    errors[errors == 0] = 1
    left, singular_values, right = np.linalg.svd(columns / errors, full_matrices=False)
    is_kept = singular_values > DEPENDENCE_ULPS * len(errors) ** 0.5
    order, directions, upper = factorize_sorted_rows((right[is_kept] * errors).T)
    projections = y @ left[:, is_kept] / singular_values[is_kept]
    coefficients = np.empty(len(errors))
    coefficients[order] = directions @ np.linalg.solve(upper.T, projections)
    if not has_intercept:
        return 0.0, coefficients
    means = triangle[0, 1:] / triangle[0, 0] + np.append(shift, y_shift)
    return float(means[-1] - means[:-1] @ coefficients), coefficients
