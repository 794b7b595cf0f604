"""Levenberg-Marquardt on many curves at once. The last axis of every array indexes the curves."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from derive.codegen.runtime.arguments import _EPSILON, Array, _convert_to_floats, _validate_array

type Linearizer = Callable[..., list[list[Any]]]
_CONVERGED = 0
_NOT_FINITE = 1
_STALLED = 2
_ITERATION_LIMIT = 3
_RANK_DEFICIENT = 4
_NOT_MINIMUM = 5
_FAILURE_MESSAGES = {
    _NOT_FINITE: "the residuals or their derivatives are not finite at `start`",
    _STALLED: "no step reduces the residual sum of squares, but the gradient is not zero",
    _ITERATION_LIMIT: "the iteration limit was reached, so a parameter may diverge",
    _RANK_DEFICIENT: "the Jacobian does not have full column rank",
    _NOT_MINIMUM: "the Hessian at the stationary point is not positive definite",
}


def _run_levenberg_marquardt(
    linearize: Linearizer,
    start: Array,
    data: list[Any],
    observations: list[Any],
    tolerance: float,
    max_iterations: int,
    initial_damping: float = 1e-3,
) -> tuple[Array, Array]:
    """Return the parameters and a status code for each curve.

    The magnitude of the `observations` sets the rounding level. A curve has converged when a
    Gauss-Newton step would change the fit by less than `tolerance` times the residual.
    """
    x, active = start.copy(), np.arange(start.shape[1])
    data = [np.atleast_1d(column) for column in data]
    gram, data_norm = _compute_gram(linearize, x, data, active), np.zeros(len(active))
    for values in map(np.atleast_1d, observations):
        data_norm += np.vecdot(values, values)
    is_finite, status = np.isfinite(gram).all(axis=(0, 1)), np.full(len(active), _ITERATION_LIMIT)
    solution, final_gram, final_noise = x.copy(), gram.copy(), data_norm.copy()
    scale, damping = _get_diagonal(gram), np.where(is_finite, initial_damping, np.inf)
    last_decrement = data_norm + np.inf
    for iteration in range(max_iterations):
        rss, diagonal = gram[-1, -1], _get_diagonal(gram)
        noise = (4 * _EPSILON) ** 2 * (data_norm + (diagonal * x**2).sum(axis=0))
        scale = np.maximum(scale / 2, diagonal)
        step, predicted = _compute_step(gram, damping * scale)
        is_stalled, threshold = damping > 1e20, 1e-14 * rss + noise
        if (is_stalled | (predicted <= threshold)).any():
            newton_step, decrement = _compute_step(gram, 1e-15 * diagonal)
            is_stationary = (decrement <= tolerance**2 * rss) | (decrement >= last_decrement)
            is_converged = (is_stalled | is_stationary) & (decrement <= threshold)
            is_active, last_decrement = ~(is_converged | is_stalled), decrement
            finished = np.flatnonzero(~is_active)
            curves = active[finished]
            solution[:, curves] = (x + newton_step)[:, finished]
            status[curves] = np.where(is_converged[finished], _CONVERGED, _STALLED)
            final_gram[..., curves], final_noise[curves] = gram[..., finished], noise[finished]
            select = functools.partial(np.compress, is_active, axis=-1)
            state = active, x, gram, data_norm, noise
            active, x, gram, data_norm, noise = map(select, state)
            state = scale, damping, last_decrement, step, predicted
            scale, damping, last_decrement, step, predicted = map(select, state)
            if not len(active):
                break
        rss, predicted = gram[-1, -1], predicted + damping * (scale * step**2).sum(axis=0)
        trial = _compute_gram(linearize, x + step, data, active)
        if iteration >= 8:
            # Slow convergence indicates curved level sets, which a shorter second step follows.
            step += _compute_step(trial, 100 * damping * scale)[0]
            trial = _compute_gram(linearize, x + step, data, active)
        # Near a minimum, the change in the sum of squares is below its rounding error.
        rounding = 8 * _EPSILON * rss + np.sqrt(rss) * np.sqrt(noise)
        ratio = (rss - trial[-1, -1] + rounding) / (predicted + rounding)
        is_accepted = (ratio > 1e-4) & np.isfinite(trial.sum(axis=(0, 1)))
        x, gram = np.where(is_accepted, x + step, x), np.where(is_accepted, trial, gram)
        multiplier = np.where(is_accepted, np.maximum(0.1, 1 - (2 * ratio - 1) ** 3), 4)
        damping = np.maximum(damping * multiplier, 1e-15)
    status[~is_finite] = _NOT_FINITE
    return solution, _verify_minima(linearize, solution, data, final_gram, final_noise, status)


def _compute_gram(
    linearize: Linearizer, x: Array, data: list[Array], curves: Any, first_row: int = 0
) -> Array:
    """The lower triangle of [J r]'[J r] for the given curves, from `first_row` down."""
    pairs = [(i, j) for i in range(first_row, len(x) + 1) for j in range(i + 1)]
    sums = np.zeros((len(pairs), len(curves)))
    # A chunk of this many curves fits in the cache.
    chunk_size = max(1, 16_000 // max((column.shape[-1] for column in data), default=1))
    for first in range(0, len(curves), chunk_size):
        chunk = slice(first, first + chunk_size)
        selection = curves[chunk]
        if selection[-1] - selection[0] < len(selection):
            selection = slice(selection[0], selection[-1] + 1)  # A contiguous range needs no copy.
        inputs = [column[selection] if column.ndim == 2 else column for column in data]
        for group in linearize(*x[:, chunk, None], *inputs):
            rows = group[-1].shape[-1:]
            columns = [c if np.shape(c)[-1:] == rows else c * np.ones(rows) for c in group]
            products = np.empty_like(sums[:, chunk])
            for index, (i, j) in enumerate(pairs):
                products[index] = np.vecdot(columns[i], columns[j])
            sums[:, chunk] += products
    gram = np.zeros((len(x) + 1, len(x) + 1, len(curves)))
    gram[tuple(zip(*pairs, strict=True))] = sums
    return gram


def _get_diagonal(gram: Array) -> Array:
    return gram.diagonal().T[:-1].copy()


def _factor_batch(matrix: Array, shift: Any) -> Array:
    """The Cholesky factors of `matrix` + diag(`shift`), with NaN where it is not definite."""
    lower = np.zeros((len(matrix), *shift.shape))
    for j in range(len(shift)):
        column = matrix[j:, j] - np.einsum("ikc,kc->ic", lower[j:, :j], lower[j, :j])
        column[0] += shift[j]
        lower[j:, j] = column / np.sqrt(column[0])
    return lower


def _solve_transposed(lower: Array, rhs: Array) -> Array:
    """Solve lower' x = rhs."""
    x = np.zeros_like(rhs)
    for j in reversed(range(len(x))):
        x[j] = (rhs[j] - np.einsum("kc,kc->c", lower[j + 1 : len(x), j], x[j + 1 :])) / lower[j, j]
    return x


def _compute_step(gram: Array, damping: Array) -> tuple[Array, Array]:
    """The step of (J'J + diag(damping)) step = -J'r, and -step'J'r."""
    lower = _factor_batch(gram, damping + 1e-300)
    return _solve_transposed(lower, -lower[-1]), (lower[-1] ** 2).sum(axis=0)


def _verify_minima(
    linearize: Linearizer, x: Array, data: list[Array], gram: Array, noise: Array, status: Array
) -> Array:
    """Return `status`, with a failure for each stationary point that is not a strict minimum."""
    has_full_rank = np.isfinite(_factor_batch(gram, -1e-14 * _get_diagonal(gram))).all(axis=(0, 1))
    is_unfinished = (status == _NOT_FINITE) | (status == _ITERATION_LIMIT)
    status = np.where(has_full_rank | is_unfinished, status, _RANK_DEFICIENT)
    curves = np.flatnonzero(status == _CONVERGED)
    gram, x, count = gram[..., curves], x[:, curves], len(x)
    lower = _factor_batch(gram, np.zeros_like(x))
    # Along these axes J'J is the identity, so differences of J'r give the Hessian accurately.
    units = np.eye(count)[..., None] + np.zeros_like(x)
    axes = np.array([_solve_transposed(lower, unit) for unit in units])
    length = 1e-4 * np.sqrt(gram[-1, -1]) + 1e4 * np.sqrt(noise[curves]) + 1e-150
    points = (x + length * axis for axis in axes)
    gradients = [_compute_gram(linearize, point, data, curves, count)[-1, :-1] for point in points]
    hessian = np.einsum("ikc,jkc->ijc", np.array(gradients), axes) / length
    hessian = (hessian + hessian.transpose(1, 0, 2)) / 2
    is_definite = np.isfinite(_factor_batch(hessian, np.full_like(x, -1e-3))).all(axis=(0, 1))
    status[curves[~(is_definite & (np.trace(hessian) < 1e6))]] = _NOT_MINIMUM
    return status


def _fit_curve(
    linearize: Linearizer, start: Array, data: list[Any], observations: list[Any]
) -> list[float]:
    """Retry with more damping, which keeps the first steps out of regions where J vanishes."""
    for damping in (1e-3, 1e-1, 1e2):
        x, [status] = _run_levenberg_marquardt(
            linearize, start[:, None], data, observations, 1e-12, 1000, damping
        )
        if status == _CONVERGED:
            return [float(value) for value in x[:, 0]]
    cause = _FAILURE_MESSAGES[status]
    raise np.linalg.LinAlgError(f"The fit did not converge: {cause}. Try another `start`.")


def _fit_curves(
    linearize: Linearizer, start: Array, data: list[Any], observations: list[Any]
) -> list[Any]:
    x, status = _run_levenberg_marquardt(linearize, start.T, data, observations, 1e-7, 150)
    return [*np.where(status == _CONVERGED, x, np.nan), status == _CONVERGED]


def _validate_starts(start: ArrayLike, count: int, sizes: dict[str, int]) -> Array:
    """Return `start` with one row for each curve."""
    sizes["parameters"] = count
    start = _validate_curves("start", start, "parameters", sizes)
    if "number of curves" not in sizes:
        raise ValueError("solve_many requires a 2-D argument, with one row per curve.")
    return np.broadcast_to(start, (sizes["number of curves"], count))


def _map_over_curves(function: Callable[..., Any], *vectors: Array) -> Any:
    if all(vector.ndim == 1 for vector in vectors):
        return function(*vectors)
    curve_count = max(len(vector) for vector in vectors if vector.ndim == 2)
    rows = (np.broadcast_to(vector, (curve_count, vector.shape[-1])) for vector in vectors)
    return np.array(list(map(function, *rows, strict=False))).reshape(curve_count, -1)


def _validate_curves(name: str, value: ArrayLike, size_name: str, sizes: dict[str, int]) -> Array:
    """Accept one shared row, or one row per curve. A NaN in the latter fails only that curve."""
    array = _convert_to_floats(name, value)
    if array.ndim < 2:
        return _validate_array(name, array, [size_name], sizes)
    _validate_array(name, np.broadcast_to(0.0, array.shape), ["number of curves", size_name], sizes)
    return array


def _replace_nan(product: Any) -> Any:
    """Replace NaN by 0 in a chain-rule product: 0 * inf arises where the model has saturated."""
    has_nan = np.isnan(np.vdot(product, product))
    return np.where(np.isnan(product), 0.0, product) if has_nan else product
