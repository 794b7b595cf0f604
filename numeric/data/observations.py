"""The rows of a fit: predictors, response and weights, validated against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from numeric.data.arrays import Array
from numeric.data.containers import Mask, compute_dask, get_columns, get_mask
from numeric.data.matrix import Matrix, convert_to_matrix, get_series_name, read_column
from numeric.data.validation import (
    format_row_index,
    require_finite,
    require_same_index,
    require_same_length,
)
from numeric.data.weights import broadcast_noise, convert_to_weights, select_noise_option
from numeric.errors import InputError


@dataclass(frozen=True)
class Observations:
    """The rows that a fit uses. The arrays may be the caller's own: copy any that is stored."""

    X: Matrix
    y: Array
    weights: Array | None  # all positive; 1/sigma² where sigma was given
    known_sigma: bool
    response: str
    rows_left_out: tuple[int, ...] = ()

    @property
    def log_weights(self) -> float:
        """The sum of the weights' logarithms, a term of the likelihood."""
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    def require_finite(self) -> None:
        """Report the first value that is NaN or infinite."""
        start = 0
        for part in self.X.parts:
            if not np.isfinite(part).all():
                index = int(np.isfinite(part).all(axis=0).argmin())
                require_finite(part[:, index], self.X.names[start + index], self.format_row)
            start += part.shape[1]
        require_finite(self.y, self.response, self.format_row)

    def format_row(self, row: int) -> str:
        """The location of `row` in the caller's data, which include the dropped rows."""
        for dropped in self.rows_left_out:
            row += dropped <= row
        return format_row_index(row)


def build_observations(
    X: object,
    y: object,
    *,
    weights: object = None,
    sigma: object = None,
    missing: str = "raise",
    check_finite: bool = True,
) -> Observations:
    """Convert and validate a fit's data. Masked rows and rows of zero weight are dropped.

    A solver that detects NaN in its own sums can save a pass over X and y with
    `check_finite=False`, and call `require_finite` when it finds one.
    """
    if missing not in ("raise", "drop"):
        raise InputError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    option, noise = select_noise_option(weights, sigma)
    X, y, noise = map(compute_dask, (X, y, noise))
    require_same_index({"X": X, "y": y, option: noise})
    table = get_columns(X)
    if isinstance(X, dict):
        require_same_index({f"X[{key!r}]": X[key] for key in X} | {"y": y, option: noise})
    predictors, response = convert_to_matrix(X if table is None else table), read_column(y, "y")
    response.require_float64_precision("y")
    y_values, row_count = response.values.astype(float, copy=False), len(response.values)
    if predictors.row_count != row_count == len(predictors.names) > 1:
        raise InputError(
            f"X has shape {(predictors.row_count, row_count)} but y has {row_count} rows. "
            "Transpose X, so that it has one row for each observation."
        )
    x_label = "X" if len(predictors.names) > 1 else "x"
    require_same_length({x_label: predictors.row_count, "y": row_count})
    data = Observations(predictors, y_values, None, sigma is not None, get_series_name(y, "y"))
    noise_values = None if noise is None else broadcast_noise(noise, option, row_count)

    masks = _list_masks(X, table) + _list_masks(y) + _list_masks(noise)
    if missing == "drop":
        masks += [np.isnan(part) for part in predictors.parts if part.dtype.kind == "f"]
        masks += [np.isnan(column) for column in (y_values, noise_values) if column is not None]
    if noise_values is not None and option == "weights":
        masks.append(noise_values == 0)
    row_masks = [m.any(axis=tuple(range(1, m.ndim))) for m in masks if m.any()]
    if row_masks:
        keep = ~np.logical_or.reduce(np.broadcast_arrays(*row_masks, np.zeros(row_count, bool)))
        dropped = tuple(np.flatnonzero(~keep).tolist())
        data = replace(data, X=predictors.filter_rows(keep), y=data.y[keep], rows_left_out=dropped)
        noise_values = None if noise_values is None else noise_values[keep]
    if noise_values is not None:
        row_weights = convert_to_weights(noise_values, option, option, data.format_row)
        data = replace(data, weights=row_weights)
    if check_finite:
        data.require_finite()
    return data


def _list_masks(values: object, columns: Mapping[str, object] | None = None) -> list[Mask]:
    """The masks of an array, or of a table's columns."""
    if values is None or type(values) in (np.ndarray, list):
        return []
    arrays = (columns or get_columns(values) or {"": values}).values()
    return [mask for array in arrays if (mask := get_mask(compute_dask(array))) is not None]
