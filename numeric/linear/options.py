"""Validation of the options of the linear fits."""

import numbers
from typing import Any

import numpy as np

from numeric.data.arrays import Array, convert_to_float64
from numeric.errors import InputError
from numeric.linear.chebyshev import MAX_DEGREE


def parse_penalties(lam: Any) -> float | Array | None:
    """Return one penalty, several in ascending order, or None for "auto"."""
    if type(lam) in (int, float) and 0 <= lam < 1e300:
        return float(lam)
    if isinstance(lam, str) and lam == "auto":
        return None
    values = np.empty(0) if isinstance(lam, str) else convert_to_float64(lam, "lam")
    if values.ndim > 1 or not values.size or not ((values >= 0) & (values < 1e300)).all():
        raise InputError(
            f"lam is {lam!r:.60}. Pass a finite number that is not negative, "
            "a sequence of them, or 'auto'."
        )
    return np.unique(values) if values.ndim else float(values)


def validate_flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} is {value!r:.60}. Pass True or False.")
    return bool(value)


def get_intercept_name(intercept: object) -> str | None:
    return "intercept" if validate_flag("intercept", intercept) else None


def validate_degree(degree: Any) -> int:
    is_integer = isinstance(degree, numbers.Integral) and not isinstance(degree, bool)
    if not is_integer or not 0 <= int(degree) <= MAX_DEGREE:
        raise InputError(f"degree is {degree!r}. Pass an integer from 0 to {MAX_DEGREE}.")
    return int(degree)
