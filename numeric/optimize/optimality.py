"""Local minimisation that ends in a verified minimum, or in a diagnosis.

A point is a minimum if the Jacobian has full rank, the Hessian is positive definite, and Newton's
method contracts until the gradient is within rounding error. `rss` stops changing at about half
the digits of the parameters, so the Newton steps also supply the other half.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dsyev

from numeric.data.arrays import Array
from numeric.errors import ConvergenceError, DependenceError, FitError
from numeric.optimize.constraints import Bounds, Indices
from numeric.optimize.levenberg_marquardt import run_levenberg_marquardt
from numeric.optimize.linearization import (
    LeastSquaresObjective,
    Linearization,
    Minimum,
    SolverFailure,
    invert_jacobian_factor,
    solve_upper,
)

# Verification is first tried early in the descent, and later if that fails.
_DESCENT_TOLERANCES = (1e-3, 1e-6, 0.0, 0.0)
# The accepted range of the Hessian's eigenvalues, relative to JᵀJ.
_MIN_CURVATURE, _MAX_CURVATURE = 1e-3, 1e6
_MAX_NEWTON_STEPS = 40


def find_minimum(
    objective: LeastSquaresObjective, start: Array, damping: float = 0.0
) -> Minimum | SolverFailure:
    """The local minimum that `start` converges to."""
    bounds, point = objective.bounds, objective.linearize(start)
    max_steps = min(600, 50 + 2 * 10**7 // (objective.row_count * len(start)))
    for tolerance in _DESCENT_TOLERANCES if point.rss < math.inf else ():
        point = run_levenberg_marquardt(objective, point, bounds, tolerance, max_steps, damping)
        outcome = _verify_minimum(objective, point, bounds)
        if isinstance(outcome, Minimum):
            return outcome
        point = outcome
        if not tolerance and (minimum := _find_nonsmooth_minimum(objective, point, bounds)):
            return minimum
    return SolverFailure(_diagnose_failure(objective, start, point), point)


def _verify_minimum(
    objective: LeastSquaresObjective, point: Linearization, bounds: Bounds | None
) -> Minimum | Linearization:
    """The refined minimum, or else the point from which to continue the descent."""
    free, size = point.find_inactive(bounds), len(point.params)
    if free is not None and not len(free):
        return Minimum(point.params, point)
    reduced = point.select_parameters(free)
    inverse, condition = invert_jacobian_factor(reduced)
    noise, residual_norm = objective.estimate_noise(point), math.sqrt(point.rss)
    if reduced.offset_norm > 1e-2 * residual_norm + 100 * noise or objective.is_singular(condition):
        return point
    # Along the columns of R⁻¹ the Gauss-Newton Hessian is the identity, however the parameters
    # are scaled or correlated. `resolution` is the shortest step whose effect exceeds the noise.
    resolution = max(1e3 * noise, 1e2 * math.sqrt(noise * residual_norm)) or 1e-8
    step_norm = max(1e-4 * residual_norm, resolution)
    steps = _embed_steps(step_norm * inverse.T, free, size)
    if bounds is None:
        curvature = objective.compute_curvature(point.params, steps)
    else:
        # The model may be undefined outside the bounds.
        signs = np.where(bounds.is_feasible(point.params + 2 * steps), 1.0, -1.0)[:, None]
        curvature = objective.compute_curvature(point.params, steps * signs) * signs * signs.T
    eigenvalues, eigenvectors, failed = dsyev(curvature / (step_norm * step_norm))
    eigenvalues += 1.0
    if failed or not _MIN_CURVATURE < eigenvalues[0] <= eigenvalues[-1] < _MAX_CURVATURE:
        return _step_along_negative_curvature(objective, point, eigenvectors[:, 0] @ steps, bounds)
    relative_tolerance = min(1e-3, max(1e-7, 100 * objective.derivative_error * condition))
    tolerance = 10 * noise + residual_norm * relative_tolerance
    inverse_hessian = (eigenvectors / eigenvalues).dot(eigenvectors.T)
    outcome = _refine_by_newton(objective, point, bounds, free, inverse_hessian, tolerance)
    if isinstance(outcome, Linearization):
        return outcome
    # In a curved valley the steps stop contracting early, and a new Hessian continues them.
    offset_norm = outcome.linearization.select_parameters(free).offset_norm
    if (
        outcome.linearization is not point
        and offset_norm > _get_negligible_offset(objective, residual_norm) + noise
        and isinstance(closer := _verify_minimum(objective, outcome.linearization, bounds), Minimum)
    ):
        return closer
    if np.count_nonzero(_is_large_step(steps, point.params)):
        directions = np.vstack([np.diag(1 / reduced.column_norms), inverse.T])
        directions = _embed_steps(directions, free, size)
        if _is_plateau(objective, outcome, bounds, directions, resolution):
            return outcome.linearization
    return outcome


def _is_plateau(
    objective: LeastSquaresObjective,
    minimum: Minimum,
    bounds: Bounds | None,
    directions: Array,
    resolution: float,
) -> bool:
    """Whether a step that should change the residuals by `resolution` fails to increase `rss`.

    A term as small as the rounding error still has derivatives of full rank and a zero gradient,
    although its parameters are arbitrary.
    """
    steps = resolution * directions
    steps = steps[_is_large_step(steps, minimum.params).any(axis=1)]
    return any(
        objective.linearize(params).rss < minimum.rss + _MIN_CURVATURE * resolution**2
        for params in minimum.params + np.vstack([steps, -steps])
        if bounds is None or bounds.is_feasible(params)
    )


def _is_large_step(steps: Array, params: Array) -> NDArray[np.bool_]:
    return np.abs(steps / params) > 0.1


def _refine_by_newton(
    objective: LeastSquaresObjective,
    point: Linearization,
    bounds: Bounds | None,
    free: Indices | None,
    inverse_hessian: Array,
    tolerance: float,
) -> Minimum | Linearization:
    """Take Newton steps while they reduce ‖offset‖, which must end below `tolerance`."""
    residual_norm = math.sqrt(point.rss)
    target_offset = residual_norm * max(1e-12, objective.derivative_error)
    negligible_offset = _get_negligible_offset(objective, residual_norm)
    reduced = point.select_parameters(free)
    offset_norm, contraction = reduced.offset_norm, 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        step = solve_upper(reduced.triangle, inverse_hessian.dot(reduced.offset))
        params = point.params - _embed_steps(step, free, len(point.params))
        params = bounds.clip(params) if bounds else params
        if offset_norm <= negligible_offset and offset_norm * contraction <= target_offset:
            offset_norm = 0.0
            break
        trial = objective.linearize(params)
        reduced = trial.select_parameters(free)
        trial_norm = reduced.offset_norm
        if not trial_norm < 0.9 * offset_norm:
            params = point.params
            break
        point, offset_norm, contraction = trial, trial_norm, trial_norm / offset_norm
    if free is not None:
        # A bound that was binding at first may no longer be.
        reduced = point.select_parameters(point.find_inactive(bounds))
        offset_norm = max(offset_norm, reduced.offset_norm)
    return point if offset_norm > tolerance else Minimum(params, point)


def _get_negligible_offset(objective: LeastSquaresObjective, residual_norm: float) -> float:
    """The ‖offset‖ below which a step leaves the Jacobian unchanged."""
    return residual_norm * max(1e-8, 1e3 * objective.derivative_error)


def _embed_steps(steps: Array, free: Indices | None, size: int) -> Array:
    """Pad steps in the `free` parameters with zeros for the others."""
    if free is None:
        return steps
    embedded = np.zeros((*steps.shape[:-1], size))
    embedded[..., free] = steps
    return embedded


def _step_along_negative_curvature(
    objective: LeastSquaresObjective, point: Linearization, direction: Array, bounds: Bounds | None
) -> Linearization:
    """A point of lower `rss` along `direction`, or else `point`."""
    for multiple in (1e3, -1e3, 1e2, -1e2, 1e1, -1e1):
        params = point.params + multiple * direction
        trial = objective.linearize(bounds.clip(params) if bounds else params)
        if trial.rss < point.rss * (1 - 1e-12):
            return trial
    return point


def _find_nonsmooth_minimum(
    objective: LeastSquaresObjective, point: Linearization, bounds: Bounds | None
) -> Minimum | None:
    """A minimum where the gradient jumps across zero, as in abs(x - m) with m at one of the x."""
    bounds = bounds or Bounds.create_unbounded(len(point.params))
    for index, value in enumerate(point.params):
        if bounds.lower[index] < value < bounds.upper[index] and _is_kink(objective, point, index):
            pinned = bounds.pin_parameter(index, value)
            lower_point = run_levenberg_marquardt(objective, point, pinned, 1e-6, 100)
            outcome = _verify_minimum(objective, lower_point, pinned)
            if isinstance(outcome, Linearization):
                outcome = _find_nonsmooth_minimum(objective, outcome, pinned) or outcome
            if isinstance(outcome, Minimum) and _is_kink(objective, outcome.linearization, index):
                return outcome
    return None


def _is_kink(objective: LeastSquaresObjective, point: Linearization, index: int) -> bool:
    """Whether `rss` increases on both sides much faster than a smooth function could."""
    step_norm = max(1e-7 * math.sqrt(point.rss), 1e3 * objective.estimate_noise(point))
    step = np.zeros(len(point.params))
    step[index] = step_norm / point.column_norms[index]
    if not math.isfinite(step[index]):
        return False
    for sign in (1, -1):
        neighbor = objective.linearize(point.params + sign * step)
        slope = sign * neighbor.compute_gradient()[index] / point.column_norms[index]
        if not (slope > 100 * step_norm and neighbor.rss < point.rss * (1 + 1e-6)):
            return False
    return True


def _diagnose_failure(
    objective: LeastSquaresObjective, start: Array, point: Linearization
) -> FitError:
    """The error that explains why the descent from `start` stopped at `point`."""
    all_indices = np.arange(len(start))

    def format_values(indices: Iterable[int]) -> str:
        return ", ".join(f"{objective.names[i]}={point.params[i]:.6g}" for i in indices)

    exponents = np.log10(np.abs(point.params))
    if len(extreme := np.flatnonzero((point.params != 0) & (np.abs(exponents) > 295))):
        return ConvergenceError(
            f"No convergence: {_join_names(objective.names, extreme)} reached the limit of float64 "
            f"at {format_values(all_indices)}. If a predictor is far from 0, subtract an origin "
            "from it in the model; otherwise set `bounds` or `fixed`."
        )
    if point.rss == np.inf:
        return ConvergenceError(
            f"The model or its Jacobian is not finite at {format_values(all_indices)}. Set `start` "
            "where both are finite in every row, or fix a parameter at the edge of its domain."
        )
    free = point.find_inactive(objective.bounds)
    free = all_indices if free is None else free
    effects = point.column_norms * np.maximum(np.abs(point.params), np.abs(start))
    is_flat = (point.params != 0) & (effects < 1e3 * objective.estimate_noise(point))
    if len(flat := free[(is_flat | (point.column_norms == 0))[free]]):
        return ConvergenceError(
            f"No convergence: the model is flat in {_join_names(objective.names, flat)} at "
            f"{format_values(all_indices)}. Set `start`, `bounds` or `fixed`, or simplify the "
            "model."
        )
    indices, condition = _find_ill_determined(objective, point, free)
    names = _join_names(objective.names, indices)
    if objective.is_singular(condition):
        return DependenceError(
            f"Parameters {names} are not identifiable: their Jacobian columns are linearly "
            f"dependent at {format_values(indices)}. Fix or bound one, or simplify the model.",
            [objective.names[index] for index in indices],
        )
    return ConvergenceError(
        f"No convergence: {names} {'diverges' if len(indices) == 1 else 'diverge or coincide'} "
        f"({format_values(indices)}) while the residual sum of squares decreases. Set `start`, "
        "`bounds` or `fixed`, or choose another model."
    )


def _find_ill_determined(
    objective: LeastSquaresObjective, point: Linearization, free: Indices
) -> tuple[Indices, float]:
    """The parameters in the worst determined directions, and the condition number."""
    norms = point.column_norms[free]
    _, singular_values, directions = np.linalg.svd(point.triangle[:, free] / norms)
    conditions = singular_values[0] / singular_values
    is_null = [objective.is_singular(condition) for condition in conditions]
    if any(is_null):
        scores, threshold = np.hypot.reduce(np.abs(directions[is_null])), 1e-4
    else:
        stderr = np.hypot.reduce(np.abs(directions) / singular_values[:, None]) / norms
        scores, threshold = stderr / np.maximum(np.abs(point.params[free]), 1e-300), 0.1
    return free[~(scores < threshold * scores.max())], conditions[-1]


def _join_names(names: Sequence[str], indices: Indices) -> str:
    *leading, last = (names[index] for index in indices)
    return f"{', '.join(leading)} and {last}" if leading else last
