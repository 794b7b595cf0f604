"""Inverse prediction, by bisection on the fitted curve and on its prediction band."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import Array
from numeric.errors import InputError, UnavailableError

type CurveFunction = Callable[[Array], Array]
type Predicate = Callable[[Array], NDArray[np.bool_]]

GRID_POINTS = 513
BATCH_SIZE = 4096  # readings that are compared with the grid at once
# Steps outwards, in units of the data's range. Beyond the last, a limit is infinite.
STEPS = 2.0 ** np.arange(-12, 41)


def invert_curve(
    curve: CurveFunction, half_width: CurveFunction, y: Array, span: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """For each y, return the x at which `curve` equals it, and where the band's limits do."""
    width = span[1] - span[0] or abs(span[0]) or 1.0

    def is_outside_band(x: Array) -> NDArray[np.bool_]:
        return np.abs(curve(x) - y) >= half_width(x)

    # The search may leave the model's domain, where every predicate is false.
    with np.errstate(all="ignore"):
        batches = np.array_split(y, len(y) // BATCH_SIZE + 1)
        x = np.concatenate([_find_root(curve, batch, span, width) for batch in batches])
        if np.isnan(half_width(x)).any():
            return x, x * np.nan, x * np.nan
        return (
            x,
            _find_boundary(is_outside_band, x, -width),
            _find_boundary(is_outside_band, x, width),
        )


def _find_root(curve: CurveFunction, y: Array, span: tuple[float, float], width: float) -> Array:
    grid = np.linspace(*span, GRID_POINTS)
    values = curve(grid)
    signs = np.sign(values - y[:, None])
    signs_differ = signs[:, :-1] * signs[:, 1:] < 0
    crossings = signs_differ.sum(axis=1) + (signs == 0).sum(axis=1)
    if (crossings > 1).any():
        raise UnavailableError(
            f"The fit has the value {y[crossings.argmax()]:g} at more than one x, so its inverse "
            "is not unique. Fit a range of x over which the curve is monotonic."
        )

    def create_crossing_test(node: int) -> Predicate:
        return lambda x: np.sign(curve(x) - y) * signs[:, node] <= 0

    interval_index = (signs * signs[:, :1] <= 0).argmax(axis=1)
    x = _bisect_boundary(
        create_crossing_test(0), grid[np.maximum(interval_index - 1, 0)], grid[interval_index]
    )
    if crossings.all():
        return x
    left = _find_boundary(create_crossing_test(0), np.full_like(y, span[0]), -width)
    right = _find_boundary(create_crossing_test(-1), np.full_like(y, span[1]), width)
    # Beyond the data, continue from the end whose value is nearer to y.
    x = np.where(crossings, x, np.where(abs(values[0] - y) < abs(values[-1] - y), left, right))
    is_root = np.abs(curve(x) - y) <= 1e-6 * (np.abs(y) + np.ptp(values))  # excludes poles
    if not (result := is_root & np.isfinite(x)).all():
        raise InputError(
            f"The fit never reaches {y[result.argmin()]:g}. Over the data it runs from "
            f"{values.min():g} to {values.max():g}: pass a value in or near that range."
        )
    return x


def _find_boundary(predicate: Predicate, start: Array, direction: float) -> Array:
    """Return the nearest point beyond `start` at which `predicate` is true, or infinity."""
    inner, outer = start, np.full_like(start, np.nan)
    for step in STEPS:
        trial = start + step * direction
        outer = np.where(np.isnan(outer) & predicate(trial), trial, outer)
        inner = np.where(np.isnan(outer), trial, inner)
        if not np.isnan(outer).any():
            break
    is_unbounded = np.isnan(outer)
    return np.where(
        is_unbounded,
        direction * np.inf,
        _bisect_boundary(predicate, inner, np.where(is_unbounded, inner, outer)),
    )


def _bisect_boundary(predicate: Predicate, false_at: Array, true_at: Array) -> Array:
    for _ in range(100):
        middle = (false_at + true_at) / 2
        if ((middle == false_at) | (middle == true_at)).all():
            break
        is_true = predicate(middle)
        false_at, true_at = np.where(is_true, false_at, middle), np.where(is_true, middle, true_at)
    return true_at
