"""Convert lists, arrays and series to arrays of real numbers, with NaN for a missing value."""

import numbers
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numeric.data.containers import (
    Mask,
    compute_dask,
    get_mask,
    get_unit,
    unwrap_series,
    wrap_series,
)
from numeric.errors import InputError

type Array = NDArray[np.float64]
type RowIndices = NDArray[np.intp]

EPSILON = float(np.finfo(float).eps)
INTEGER_EPSILON = 2.0**-64
MAX_EXACT_INTEGER = 2**53
MAX_ROUNDING_PER_RANGE = 1e-9


class NumericArray(NamedTuple):
    """Real numbers, with the precision in which they were given."""

    values: NDArray[Any]
    remainders: Array | None = None  # the exact value minus its float64, for integers beyond 2⁵³
    epsilon: float = EPSILON  # the relative spacing of the source's dtype

    def map_rows(self, select: Callable[[NDArray[Any]], NDArray[Any]]) -> NumericArray:
        """Apply an indexing or reshaping function to the values and their remainders."""
        remainders = None if self.remainders is None else select(self.remainders)
        return NumericArray(select(self.values), remainders, self.epsilon)

    def require_float64_precision(self, label: str) -> None:
        """For computations that ignore `remainders`: reject values that those would change."""
        if self.remainders is None:
            return
        error = np.abs(self.remainders).max(initial=0)
        low, high = float(np.nanmin(self.values)), float(np.nanmax(self.values))
        if error > MAX_ROUNDING_PER_RANGE * (high - low):
            raise InputError(
                f"{label} depends on integers beyond 2⁵³, and float64 rounds it by up to {error:g} "
                f"in a range of {high - low:g}. Subtract the first value from those integers."
            )


def unwrap_array(values: Any, label: str) -> tuple[NDArray[Any], Mask | None]:
    """`values` as a plain array of any dtype, and the mask of its nulls and masked entries."""
    if type(values) is np.ndarray:
        return values, None
    if isinstance(values, list | tuple | deque):
        return _convert_sequence(values, label), None
    values = compute_dask(values)
    if (series := wrap_series(values)) is not None:
        return unwrap_series(series)
    if type(values).__module__.startswith(("pandas", "polars")) and hasattr(values, "to_numpy"):
        return np.asarray(values.to_numpy()), None  # several times faster than `__array__`
    array = np.asarray(values.magnitude if hasattr(type(values), "magnitude") else values)
    if array.ndim == 0 and array.dtype == object and isinstance(values, Iterable):
        remedy = f"{label}.toarray()" if hasattr(values, "toarray") else "a list or an array"
        raise InputError(f"{label} is a {type(values).__name__}. Pass {remedy}.")
    return array, get_mask(values)


def _convert_sequence(values: Sequence[object], label: str) -> NDArray[Any]:
    types = set(map(type, values))
    if types == {float}:
        return np.fromiter(values, float, len(values))
    if any(issubclass(item, np.ndarray) and item is not np.ndarray for item in types):
        # NumPy would discard the items' masks and units.
        values = [read_numeric_array(item, label).values for item in values]
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {label} differ in length. Make them equal.") from None
    # NumPy promotes a list of mixed types to text, or to floats that round large integers.
    is_rounded = int in types and array.dtype == float and (abs(array) > MAX_EXACT_INTEGER).any()
    if is_rounded or (len(types) > 1 and array.dtype.kind in "US"):
        return np.array(values, dtype=object)
    return array


def convert_numbers(array: NDArray[Any], mask: Mask | None, label: str) -> NumericArray:
    """The result of `unwrap_array` as real numbers: in their own dtype and uncopied if possible."""
    if array.dtype.kind in "mM":
        raise InputError(
            f"{label} holds dates or durations, which have no numeric value without a unit. "
            "Convert them to a unit of your choice, such as days since the first."
        )
    if array.dtype.kind not in "fiub":
        array, mask = _convert_objects(array.astype(object), mask, label)
    values = array if mask is None else np.where(mask, np.nan, array)
    if array.dtype.kind == "f":
        epsilon = EPSILON if array.itemsize >= 8 else float(np.finfo(array.dtype).eps)
        return NumericArray(values, None, epsilon)
    integers = array if mask is None else np.where(mask, 0, array)
    if array.itemsize < 8 or not array.size:
        return NumericArray(values)
    if max(int(integers.max()), -int(integers.min())) <= MAX_EXACT_INTEGER:
        return NumericArray(values)
    low_bits = integers % 2048  # the other 53 bits are a float64
    remainders = (integers - low_bits).astype(float) - integers.astype(float) + low_bits
    return NumericArray(values, remainders, INTEGER_EPSILON)


def read_numeric_array(values: object, label: str) -> NumericArray:
    """For the fits of arrays, which keep no units and therefore reject quantities."""
    if type(values) is np.ndarray and values.dtype == float:
        return NumericArray(values)
    if unit := get_unit(values):
        raise InputError(
            f"{label} has the unit {unit!r}, which this function would discard. Pass its magnitude "
            "(`.value` in astropy), with y and sigma in one unit, or use derive.fit."
        )
    return convert_numbers(*unwrap_array(values, label), label)


def convert_to_float64(values: object, label: str) -> Array:
    """`values` as float64, in their own shape. The result may be the caller's own array."""
    return read_numeric_array(values, label).values.astype(float, copy=False)


def flatten_column(column: NumericArray, label: str) -> NumericArray:
    """An (n, 1) array becomes 1-D, and a scalar becomes one row."""
    shape = column.values.shape
    if shape[1:] not in ((), (1,)):
        raise InputError(
            f"{label} must be one column of numbers, but its shape is {shape}. "
            "Pass one column at a time."
        )
    return column if len(shape) == 1 else column.map_rows(np.ravel)


def is_null(entry: object) -> bool:
    # NaN and NaT differ from themselves; pandas' NA and NumPy's `masked` compare to no boolean.
    return entry is None or str(entry == entry) in ("False", "<NA>", "--")


def _convert_objects(
    entries: NDArray[np.object_], mask: Mask | None, label: str
) -> tuple[NDArray[Any], Mask]:
    nulls = np.array([is_null(entry) for entry in entries.flat], bool).reshape(entries.shape)
    nulls = nulls if mask is None else nulls | mask
    entries = np.where(nulls, 0, entries)
    if all(isinstance(item, numbers.Integral) and abs(int(item)) < 2**63 for item in entries.flat):
        return entries.astype(np.int64), nulls
    values = [_convert_real(entry, label, index) for index, entry in np.ndenumerate(entries)]
    return np.reshape(values, entries.shape), nulls


def _convert_real(entry: Any, label: str, index: tuple[int, ...]) -> float:
    # Decimal is a Number, but neither Real nor Complex.
    is_real = isinstance(entry, numbers.Real | np.bool_) or (
        isinstance(entry, numbers.Number) and not isinstance(entry, numbers.Complex)
    )
    if not is_real:
        location = f" in row {index[0]}" if index else ""
        raise InputError(
            f"{label} holds {entry!r:.60}{location}, which is not a real number. "
            "Convert it to numbers, or remove it."
        )
    try:
        return float(entry)
    except OverflowError:
        return np.inf
