"""Shared types, and validation of a solver's arguments and results."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Block = tuple[Array, Array]
_EPSILON = 2.0**-52


def _convert_to_floats(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO" and not np.ma.is_masked(value):
            return array.astype(float, copy=False)
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"{name} must hold real numbers, in rows of one length, with none missing.")


def _require_finite(name: str, array: Array) -> Array:
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} is not finite{f' at index {index}' if index else ''}.")
    return array


def _require_finite_solution(*solution: Any) -> None:
    if not all(np.isfinite(part).all() for part in solution):
        raise ValueError("The solution overflows float64 or divides by zero. Rescale the data.")


def _validate_array(name: str, value: ArrayLike, shape: list[str], sizes: dict[str, int]) -> Array:
    """Return `value` as finite floats. The first array that has a size records it in `sizes`."""
    array = _convert_to_floats(name, value)
    expected = tuple(map(sizes.setdefault, shape, array.shape, strict=False))
    if array.ndim != len(shape) or array.shape != expected or not array.size:
        dimensions = " x ".join(shape) + (f", here {expected}" if array.ndim == len(shape) else "")
        description = f"a non-empty {len(shape)}-D array ({dimensions})" if shape else "a scalar"
        raise ValueError(f"{name} must be {description}, but its shape is {array.shape}.")
    return _require_finite(name, array)


def _validate_scalar(name: str, value: ArrayLike) -> float:
    number: float = _validate_array(name, value, [], {}).flat[0]
    return number


def _validate_integer(name: str, value: ArrayLike, minimum: int = 0) -> int:
    number = _validate_scalar(name, value)
    if number < minimum or number != int(number):
        raise ValueError(f"{name} must be an integer >= {minimum}; got {number}.")
    return int(number)


def _require_declaration(condition: Any, declaration: str) -> None:
    if not np.asarray(condition).all():
        location = f" at index {np.argwhere(~condition)[0].tolist()}" if np.ndim(condition) else ""
        raise ValueError(f"The problem declares {declaration}, which the data violate{location}.")


def _accept_aliases(aliases: dict[str, str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Accept, through `**data`, the problem's names that are not valid Python identifiers."""

    def decorate_solver(solver: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(solver)
        def call_solver(*arguments: Any, **data: Any) -> Any:
            return solver(*arguments, **{aliases.get(key, key): data[key] for key in data})

        return call_solver

    return decorate_solver


def _build_uniqueness_error(cause: str, assumption: str) -> Exception:
    return np.linalg.LinAlgError(
        f"There is no unique minimiser: {cause}. The solution assumes that {assumption}. "
        "Add rows, remove an unknown, or increase the penalty."
    )


def _require_assumption(condition: Any, assumption: str) -> None:
    if not np.all(condition):
        raise _build_uniqueness_error("a weight or a curvature is not positive", assumption)
