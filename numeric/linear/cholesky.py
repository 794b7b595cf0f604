"""The fast route: Cholesky on the Gram matrix. It declines ill-conditioned problems."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from numeric.data.arrays import Array
from numeric.data.observations import Observations
from numeric.linear.basis import RidgeBasis
from numeric.linear.blocks import reduce_pairwise
from numeric.linear.gram_matrix import compute_gram_matrix
from numeric.linear.objective import LinearObjective, LinearSolution, estimate_gram_condition
from numeric.linear.qr import invert_triangle
from numeric.results.statistics import compute_row_norms

MAX_GRAM_CONDITION = 1e5  # the standard errors keep 10 digits
MAX_RIDGE_CANCELLATION = 1e3
MIN_SQUARES, MAX_SQUARES = 1e-200, 1e200


def solve_cholesky(
    objective: LinearObjective, data: Observations, *, is_small: bool = False
) -> LinearSolution | None:
    """Return None if the columns are ill conditioned, or their squares overflow or underflow."""
    sums = compute_gram_matrix(objective, data, is_small=is_small)
    gram, moments, squares = sums[:-1, :-1], sums[-1, :-1], float(sums[-1, -1])
    hessian = gram
    if objective.lam:
        penalty_gram = objective.penalty.T @ objective.penalty
        hessian = gram + penalty_gram
    diagonal = hessian.diagonal()
    if not (min(diagonal.min(), squares) > MIN_SQUARES and diagonal.max() + squares < MAX_SQUARES):
        return None
    norms = np.sqrt(diagonal)
    try:
        factor = invert_triangle(np.asarray(np.linalg.cholesky(hessian).T, dtype=float))
    except np.linalg.LinAlgError:
        return None
    condition = estimate_gram_condition(factor * norms[:, None])
    if not condition < MAX_GRAM_CONDITION:
        return None
    coefficients = factor @ (moments @ factor)
    rss = squares - float(coefficients @ (2 * moments - gram @ coefficients))
    is_centred = objective.basis.has_constant and not objective.penalize_intercept
    tss = max(squares - float(moments[0] / gram[0, 0] * moments[0]), 0.0) if is_centred else squares
    shrinkage = _factorize_semidefinite(factor.T @ gram @ factor) if objective.lam else None
    if shrinkage is not None and _has_gram_cancellation(objective, factor, shrinkage, gram):
        return None
    dof = None
    if objective.lam and len(norms) == len(data.y):
        dof = float(np.sum(penalty_gram @ factor * factor))  # n − tr(hat), without subtracting
    return LinearSolution(
        coefficients, factor, norms, condition, max(rss, 0.0), tss, shrinkage, dof
    )


def correct_solution(
    solution: LinearSolution, objective: LinearObjective, data: Observations
) -> LinearSolution:
    """Take one refinement step in float64, which reaches the accuracy of QR."""
    start, factor, penalty = solution.coefficients, solution.covariance_factor, objective.penalty
    sums = reduce_pairwise(np.add, _iter_residual_moments(objective.iter_blocks(data), start))
    whitened_step = (sums[:-1] - (penalty @ start) @ penalty) @ factor
    step = factor @ whitened_step
    change = whitened_step if solution.shrinkage is None else whitened_step @ solution.shrinkage
    rss = float(sums[-1] - 2 * step @ sums[:-1] + change @ change)
    return replace(solution, coefficients=start + step, rss=max(rss, 0.0))


def _iter_residual_moments(blocks: Iterable[Array], coefficients: Array) -> Iterator[Array]:
    combination = np.append(-coefficients, 1.0)
    for block in blocks:
        block[-1] = residuals = combination @ block
        yield block @ residuals


def _has_gram_cancellation(
    objective: LinearObjective, factor: Array, shrinkage: Array, gram: Array
) -> bool:
    """Whether the Gram matrix's rounding errors are large beside some ridge standard error.

    The penalty keeps such a fit well conditioned, so `gram_condition` does not detect it.
    """
    basis = objective.basis
    has_polynomials = bool((basis.base if isinstance(basis, RidgeBasis) else basis).polynomials)
    user_factor = basis.transform @ factor if has_polynomials else factor
    uncancelled = compute_row_norms(
        user_factor * compute_row_norms(factor.T * np.sqrt(gram.diagonal()))
    )
    return bool(
        (uncancelled > MAX_RIDGE_CANCELLATION * compute_row_norms(user_factor @ shrinkage)).any()
    )


def _factorize_semidefinite(matrix: Array) -> Array:
    try:
        return np.asarray(np.linalg.cholesky(matrix))
    except np.linalg.LinAlgError:
        # Scaled to a unit diagonal, so that small rows keep their relative accuracy.
        scales = np.sqrt(np.abs(matrix.diagonal()))[:, None]
        divisors = np.where(scales > 0, scales, 1)
        values, vectors = np.linalg.eigh(matrix / divisors / divisors.T)
        return np.asarray(scales * vectors * np.sqrt(np.maximum(values, 0)))
