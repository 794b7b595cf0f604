"""Estimates of a solution's rounding error, which decide whether it is refined."""

import math

import numpy as np

from numeric.data.arrays import EPSILON
from numeric.errors import InputError
from numeric.linear.basis import Basis
from numeric.linear.extended_precision import EXTENDED_EPSILON
from numeric.linear.objective import LinearObjective, LinearSolution
from numeric.results.statistics import compute_row_norms

TARGET_ERROR = 1e-13
# Up to this size refinement is cheap, so the target applies to each coefficient separately, but
# not below `STDERR_FLOOR` standard errors.
MAX_COMPONENTWISE_ENTRIES = 5000
STDERR_FLOOR = 10
# tss/rss beyond which rss loses digits: as a difference of sums, and as a sum of residuals.
MAX_TSS_RATIO_FROM_SUMS = 1e5
MAX_TSS_RATIO_FROM_RESIDUALS = 1e10
MAX_UNCORRECTED_CONDITION = 16
MAX_WEIGHT_RATIO = 1e16


def needs_correction(solution: LinearSolution, objective: LinearObjective) -> bool:
    """Whether a solution from the Gram matrix alone may be less accurate than one from QR."""
    return (
        solution.gram_condition > MAX_UNCORRECTED_CONDITION
        or solution.tss > MAX_TSS_RATIO_FROM_SUMS * solution.rss
        or objective.penalize_intercept
    )


def estimate_error_ratios(
    solution: LinearSolution, objective: LinearObjective, row_count: int
) -> tuple[float, float]:
    """Estimate error / target for a Cholesky solution, before and after `correct_solution`.

    The target is `TARGET_ERROR` times the largest column-scaled coefficient.
    """
    basis = objective.basis
    if not isinstance(basis, Basis) or not solution.rss:
        return math.inf, math.inf
    params = basis.transform @ solution.coefficients
    params[0] += objective.y_shift
    norms = solution.norms
    if objective.lam:
        norms = np.sqrt(np.maximum(norms**2 - (objective.penalty**2).sum(axis=0), 0))
    params, user_norms = np.abs(params), basis.estimate_user_norms(norms)
    abs_transform = np.abs(basis.transform)
    sensitivities = abs_transform @ (1 / solution.norms)  # to the scaled working coefficients

    condition, tss_ratio = solution.gram_condition, solution.tss / solution.rss
    scale = math.hypot(*(solution.coefficients * solution.norms).tolist()) + math.sqrt(solution.tss)
    # In long sums of a few distinct values, the rounding errors are correlated.
    summation_factor = 2 + min(row_count, 1024) / 32
    corrected_error = condition**0.5 * scale + 2 * condition * math.sqrt(solution.rss)
    gain = (sensitivities * user_norms).max() / (params * user_norms).max()
    before, after = summation_factor * condition * scale * gain, corrected_error * gain
    if row_count * basis.width <= MAX_COMPONENTWISE_ENTRIES:
        noise_sd = math.sqrt(solution.rss / row_count)
        stderr = compute_row_norms(basis.transform @ solution.covariance_factor) * noise_sd
        magnitudes = np.maximum(params, STDERR_FLOOR * stderr)
        # The rows' rounding errors average out, but those of the transform do not.
        errors = sensitivities * (corrected_error / row_count**0.5)
        errors += 2 * abs_transform @ np.abs(solution.coefficients)
        before *= max((sensitivities / magnitudes).max() / gain, 1)
        after = max(after, (errors / magnitudes).max())
    unit = EPSILON / TARGET_ERROR
    return (
        max(float(before) * unit, tss_ratio * summation_factor / MAX_TSS_RATIO_FROM_SUMS),
        max(float(after) * unit, tss_ratio / MAX_TSS_RATIO_FROM_RESIDUALS),
    )


def is_rss_below_rounding(solution: LinearSolution) -> bool:
    """Whether the rounding errors of the heaviest rows may affect the leading digits of `rss`."""
    rounding = EPSILON if solution.extended is None else EXTENDED_EPSILON
    return solution.rss <= (1e6 * rounding) ** 2 * solution.tss


def require_weight_ratio(lowest: float, highest: float) -> None:
    if highest > MAX_WEIGHT_RATIO * float(lowest):
        raise InputError(
            f"The weights range from {lowest:.3g} to {highest:.3g}, and the result depends on rows "
            "that are below the rounding error of the heaviest ones. For such data the ratio of "
            f"weights is limited to {MAX_WEIGHT_RATIO:g}, and that of sigma to its square root."
        )
