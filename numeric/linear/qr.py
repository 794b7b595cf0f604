"""The stable route: Householder QR, reduced over blocks of rows. SciPy is too slow to import."""

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import EPSILON, Array
from numeric.data.observations import Observations
from numeric.errors import InputError
from numeric.linear.blocks import reduce_pairwise
from numeric.linear.objective import LinearObjective, LinearSolution, estimate_gram_condition
from numeric.results.statistics import compute_row_norms

RESPONSE_NORM_RANGE = (1e-140, 1e140)
COLUMN_NORM_RANGE = (1e-290, 1e290)
MAX_DIRECT_INVERSE_SIZE = 64


def reduce_rows(objective: LinearObjective, data: Observations) -> Array:
    """Return R of [columns, y − y_shift], which has the same least-squares solution as the data."""
    triangles = (compute_triangle(block.T) for block in objective.iter_blocks(data))
    triangle = reduce_pairwise(compute_triangle, triangles)
    if not np.isfinite(triangle).all():
        data.require_finite()
    return triangle


def solve_triangle(objective: LinearObjective, triangle: Array) -> LinearSolution:
    _require_safe_norms(triangle)
    columns, y, penalty = triangle[:, :-1], triangle[:, -1], objective.penalty
    padded_penalty = np.column_stack([penalty, np.zeros(len(penalty))])
    upper, norms = factorize_scaled(np.vstack([triangle, padded_penalty]))
    # Back substitution is backward stable; multiplying by the inverse is not.
    coefficients = np.linalg.solve(upper[:-1, :-1], upper[:-1, -1]) * norms[-1] / norms[:-1]
    scaled_factor, norms = invert_triangle(upper[:-1, :-1]), norms[:-1]
    factor = scaled_factor / norms[:, None]
    residuals = y - columns @ coefficients if objective.lam else y[len(norms) :]
    centred_y = y[int(objective.basis.has_constant) :]
    return LinearSolution(
        coefficients,
        factor,
        norms,
        estimate_gram_condition(scaled_factor),
        rss=float(residuals @ residuals),
        tss=float(centred_y @ centred_y),
        shrinkage=(columns @ factor).T if objective.lam else None,
    )


def compute_triangle(*stacked: Array) -> Array:
    """Return R of the vertically stacked matrices."""
    return np.asarray(np.linalg.qr(np.vstack(stacked) if stacked[1:] else stacked[0], mode="r"))


def factorize_sorted_rows(rows: Array) -> tuple[NDArray[np.intp], Array, Array]:
    """Return the row order, Q and R. Descending order keeps small rows' relative accuracy."""
    order = np.argsort(-np.abs(rows).max(axis=1, initial=0.0))
    return order, *np.linalg.qr(rows[order])


def factorize_scaled(rows: Array) -> tuple[Array, Array]:
    """Return R of the columns scaled to unit norm, and their norms.

    A diagonal far below rounding level is appended, so that R is invertible even for dependent
    columns, which can then be identified from its inverse.
    """
    norms = compute_row_norms(rows.T)
    norms[norms == 0] = 1
    return compute_triangle(rows / norms, np.eye(len(norms)) * (EPSILON / 64)), norms


def invert_triangle(upper: Array) -> Array:
    if len(upper) <= MAX_DIRECT_INVERSE_SIZE:
        return np.asarray(np.linalg.inv(upper))
    half = len(upper) // 2
    inverse = np.zeros(upper.shape)
    inverse[:half, :half] = invert_triangle(upper[:half, :half])
    inverse[half:, half:] = invert_triangle(upper[half:, half:])
    inverse[:half, half:] = -(inverse[:half, :half] @ upper[:half, half:]) @ inverse[half:, half:]
    return inverse


def _require_safe_norms(triangle: Array) -> None:
    all_norms = compute_row_norms(triangle.T)
    for label, norms, (low, high) in (
        ("A predictor", all_norms[:-1], COLUMN_NORM_RANGE),
        ("y", all_norms[-1:], RESPONSE_NORM_RANGE),
    ):
        if not ((norms == 0) | ((low < norms) & (norms < high))).all():
            raise InputError(
                f"{label}, with any weights, varies on a scale outside {low:g} to {high:g}, where "
                "the sums of the fit would overflow or underflow. Change the units."
            )
