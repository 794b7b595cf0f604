"""The options `weights` and `sigma`, converted to positive weights."""

from typing import Any, Literal

import numpy as np

from numeric.data.arrays import Array
from numeric.data.matrix import read_float_column
from numeric.data.validation import (
    RowFormatter,
    format_row_index,
    require_finite,
    require_same_length,
)
from numeric.errors import InputError

type NoiseOption = Literal["weights", "sigma"]


def select_noise_option[T](weights: T, sigma: T) -> tuple[NoiseOption, T]:
    """The option that was given and its value, which is None if neither was."""
    if weights is not None and sigma is not None:
        raise InputError(
            "Both weights and sigma were given. Pass sigma for known standard deviations, "
            "or weights if the noise level is to be estimated."
        )
    return ("weights", weights) if sigma is None else ("sigma", sigma)


def broadcast_noise(noise: Any, option: NoiseOption, row_count: int) -> Array:
    values = read_float_column(noise, option)
    if len(values) == 1 and np.ndim(noise) == 0:
        return np.full(row_count, values[0])
    require_same_length({"y": row_count, option: len(values)})
    return values


def convert_to_weights(
    values: Array, option: NoiseOption, name: str, format_row: RowFormatter
) -> Array:
    """Validate the values of `option`, which messages call `name`."""
    require_finite(values, name, format_row)
    if len(values) and values.min() <= 0:
        row = int(np.argmax(values <= 0))
        raise InputError(
            f"{name} is {values[row]:g} in {format_row(row)}, but {option} must be positive. "
            "Correct or remove the row."
        )
    if option == "weights":
        return values
    if len(values) and not 1e-150 < values.min() <= values.max() < 1e150:
        raise InputError("sigma must lie between 1e-150 and 1e150. Change the unit of y.")
    return 1 / values**2


def compute_row_weights(row_count: int, weights: object, sigma: object) -> Array | None:
    """The weights of new points, from whichever option is given."""
    option, noise = select_noise_option(weights, sigma)
    if noise is None:
        return None
    values = broadcast_noise(noise, option, row_count)
    return convert_to_weights(values, option, option, format_row_index)
