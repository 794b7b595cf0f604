"""Levenberg-Marquardt within bounds. Accepts only steps that reduce `rss`; tests no optimality."""

import math

import numpy as np
from scipy.linalg.lapack import dgeqrf

from numeric.data.arrays import EPSILON, Array
from numeric.optimize.constraints import Bounds
from numeric.optimize.linearization import LeastSquaresObjective, Linearization, solve_upper

_INITIAL_DAMPING = 1e-3


def run_levenberg_marquardt(
    objective: LeastSquaresObjective,
    point: Linearization,
    bounds: Bounds | None,
    tolerance: float,
    max_steps: int,
    damping: float = 0.0,
) -> Linearization:
    """Iterate until ‖offset‖ ≤ `tolerance` ‖r‖, or until no step reduces `rss`."""
    scale, damping_growth = point.column_norms, 2.0
    for _ in range(max_steps):
        reduced = point.select_parameters(point.find_inactive(bounds)) if bounds else point
        predicted_reduction = reduced.offset_norm * reduced.offset_norm
        if predicted_reduction <= tolerance * tolerance * point.rss:
            break
        penalty = None
        if damping:
            scale = np.maximum(scale, point.column_norms)
            penalty = math.sqrt(damping) * np.where(scale > 0, scale, 1.0)
        if bounds is None and penalty is None:
            params = point.params - solve_upper(point.triangle, point.offset)
        else:
            if bounds:
                params = _take_bounded_step(point, penalty, bounds)
            else:
                params = point.params - _solve_damped(point.factor[:-1], penalty)
            change = point.triangle @ (params - point.params)
            predicted_reduction = -float(change.dot(2 * point.offset + change))
        trial = objective.linearize(params)
        if trial.rss < point.rss:
            gain = (point.rss - trial.rss) / predicted_reduction if predicted_reduction > 0 else 1.0
            point, damping, damping_growth = trial, _update_damping(damping, gain), 2.0
            continue
        rss_error = EPSILON * point.rss + objective.estimate_noise(point) * math.sqrt(point.rss)
        if abs(predicted_reduction) <= rss_error or damping > 1e30:
            break
        damping, damping_growth = damping * damping_growth or _INITIAL_DAMPING, 2 * damping_growth
    return point


def _update_damping(damping: float, gain: float) -> float:
    """`gain` is the ratio of the actual to the predicted reduction of an accepted step."""
    if not damping:
        return _INITIAL_DAMPING if gain < 0.1 else 0.0
    return damping * max(0.2, 1 - (2 * min(gain, 1.0) - 1) ** 3)


def _solve_damped(system: Array, penalty: Array | None) -> Array:
    """The x that minimises ‖A x − b‖² + ‖penalty · x‖², where `system` is [A b]."""
    row_count, size = len(system), system.shape[1] - 1
    stacked = np.zeros((row_count + size, size + 1), order="F")
    stacked[:row_count] = system
    if penalty is not None:
        np.fill_diagonal(stacked[row_count:], penalty)
    packed = dgeqrf(stacked, overwrite_a=True)[0]
    return solve_upper(packed[:size, :size], packed[:size, size])


def _take_bounded_step(point: Linearization, penalty: Array | None, bounds: Bounds) -> Array:
    """Step to the first bound, add it to the active set, and repeat with the other parameters."""
    free = np.flatnonzero(~bounds.is_binding(point.params, point.compute_gradient()))
    params = point.params.copy()
    while len(free):
        active_step = params - point.params
        active_step[free] = 0
        rhs = point.offset + point.triangle @ active_step
        system = np.column_stack([point.triangle[:, free], rhs])
        step = _solve_damped(system, None if penalty is None else penalty[free])
        target = point.params[free] - step
        clipped = np.clip(target, bounds.lower[free], bounds.upper[free])
        if (clipped == target).all() or not np.isfinite(target).all():
            params[free] = target
            break
        direction = target - params[free]
        fractions = np.where(clipped == target, 1.0, (clipped - params[free]) / direction)
        blocking = fractions.argmin()
        params[free] += fractions[blocking] * direction
        params[free[blocking]] = clipped[blocking]
        free = np.delete(free, blocking)
    return bounds.clip(params)
