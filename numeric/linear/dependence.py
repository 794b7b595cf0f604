"""Detection of linear dependence: among the columns, and between them and the constant."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import EPSILON, Array
from numeric.data.observations import Observations
from numeric.errors import DependenceError
from numeric.linear.basis import Basis, RidgeBasis
from numeric.linear.objective import LinearObjective, LinearSolution
from numeric.linear.qr import compute_triangle, factorize_scaled, reduce_rows

DEPENDENCE_ULPS = 4
# QR's relative error in each term of an exact relation. For indicator columns the rounding errors
# have one sign, so they accumulate.
QR_ROUNDING = 256 * EPSILON
MAX_LISTED_TERMS = 12
MAX_CONSTANT_DISTANCE = 1e-5


def require_independent(
    solution: LinearSolution, objective: LinearObjective, epsilons: Array, names: Sequence[str]
) -> None:
    """`epsilons` has the machine epsilon of each predictor's original type."""
    basis, norms = objective.basis, solution.norms
    min_distances = norms * (DEPENDENCE_ULPS * EPSILON)
    if isinstance(basis, Basis) and not objective.lam:
        linear = basis.linear_slice
        input_errors = DEPENDENCE_ULPS * epsilons * basis.estimate_user_norms(norms)[linear]
        min_distances[linear] = np.maximum(min_distances[linear], input_errors)
    # A row of the covariance factor has the norm 1 / (the column's distance from the others).
    ratios = (solution.covariance_factor * min_distances[:, None]) ** 2
    is_dependent = find_dependent_columns(solution)
    if ratios.sum(axis=1).max() < 1 and not is_dependent.any():
        return
    if not isinstance(basis, Basis) or objective.lam:
        raise DependenceError(
            f"The predictors are linearly dependent, and lam = {objective.lam:g} is too small for "
            "their scale to determine the coefficients. Increase lam, or remove redundant columns."
        )
    # The factor is triangular, so its leading columns are those of the fit to the leading terms.
    index = int(((ratios.cumsum(axis=1).max(axis=0) < 1) & ~is_dependent).argmin())
    user_factor = basis.transform @ solution.covariance_factor
    raise _build_dependence_error(user_factor, index, basis.estimate_user_norms(norms), names)


def find_dependent_columns(solution: LinearSolution) -> NDArray[np.bool_]:
    """Mark each column whose distance from the preceding ones is below QR's rounding error."""
    if solution.extended is not None or solution.gram_condition < 1e12:
        return np.zeros(len(solution.norms), dtype=bool)
    return np.asarray(QR_ROUNDING * (solution.norms @ np.abs(solution.covariance_factor)) >= 1)


def has_implicit_intercept(basis: Basis | RidgeBasis, data: Observations) -> bool:
    """Whether the columns span a constant, as a full set of indicators does."""
    row_count = len(data.y)
    if row_count <= basis.width:
        return False
    # A sample rules out most designs at a cost that does not grow with `row_count`.
    rows = slice(None, None, max(row_count // (basis.width + 4), 1))
    sample = np.ones((basis.width + 1, len(data.y[rows])))
    basis.fill_columns(data.X, rows, sample[:-1])
    if abs(compute_triangle(sample.T)[-1, -1]) > MAX_CONSTANT_DISTANCE * math.sqrt(row_count):
        return False
    ones = replace(data, y=np.ones(row_count), weights=None)
    return has_constant_in_span(
        reduce_rows(LinearObjective(basis, 0.0), ones), data.X.get_epsilons()
    )


def has_constant_in_span(triangle: Array, epsilons: Array) -> bool:
    """Whether the last column of `triangle`, the constant, is a combination of the others."""
    if len(triangle) < triangle.shape[1]:
        return False
    upper, _ = factorize_scaled(triangle)
    combination = np.linalg.solve(upper[:-1, :-1], upper[:-1, -1])
    rounding = QR_ROUNDING + DEPENDENCE_ULPS * epsilons.max(initial=0.0)
    tolerance = min(rounding * np.abs(combination).sum(), MAX_CONSTANT_DISTANCE)
    return bool(abs(upper[-1, -1]) < tolerance)


def _build_dependence_error(
    factor: Array, index: int, norms: Array, names: Sequence[str]
) -> DependenceError:
    """Column `index` of `factor` is the null vector of the user's columns."""
    null_vector = factor[:index, index]
    sizes = np.abs(null_vector) * norms[:index]
    errors = 8 * np.abs(factor[:index, :index]).max(axis=1, initial=0.0)
    is_involved = (sizes > 1e-12 * sizes.max(initial=0.0)) & (abs(null_vector) > errors)
    involved = np.flatnonzero(is_involved).tolist()
    coefficients = -null_vector / factor[index, index]
    terms = [
        _format_term(coefficients[j], names[j], is_first=j == involved[0])
        for j in involved[:MAX_LISTED_TERMS]
    ]
    if len(involved) > MAX_LISTED_TERMS:
        terms.append(f"+ ... ({len(involved) - MAX_LISTED_TERMS} more)")
    relation = f"{names[index]} = {' '.join(terms) or '0'}"
    return DependenceError(
        f"The predictors are not independent: {relation}.\n"
        f"Drop {'one of them' if terms else 'it'}, or set lam > 0.",
        [names[j] for j in (*involved, index)],
        relation,
    )


def _format_term(coefficient: float, name: str, *, is_first: bool) -> str:
    magnitude = f"{abs(coefficient):.6g}"
    signs = ("", "-") if is_first else ("+ ", "- ")
    return signs[int(coefficient < 0)] + (name if magnitude == "1" else f"{magnitude} {name}")
