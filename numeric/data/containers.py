"""Adapters for the containers that callers pass: data frames, series, masked arrays, quantities."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw

from numeric.errors import InputError

type Mask = NDArray[np.bool_]

_ARRAY_TYPES = (np.ndarray, np.void)
_BUILTIN_TYPES = (list, tuple, range, str, int, float)
_IN_MEMORY_TYPES = (np.ndarray, type(None), *_BUILTIN_TYPES)
_FLOAT64_DTYPES = ("Float64", "double")


class _FrameColumns(Mapping[str, Any]):
    """A frame's columns by name, each extracted on first use."""

    def __init__(self, frame: Any, keys: Sequence[Hashable]) -> None:
        self._frame, self._keys = frame, {str(key): key for key in keys}
        self._extracted: dict[str, Any] = {}
        if len(self._keys) < len(keys):
            name, _ = Counter(map(str, keys)).most_common(1)[0]
            raise InputError(f"Several columns are named '{name}'. Rename or drop them.")

    def __getitem__(self, name: str) -> Any:
        if name not in self._extracted:
            self._extracted[name] = self._frame[self._keys[name]]
        return self._extracted[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def get_columns(table: Any) -> Mapping[str, Any] | None:
    """The unconverted columns of a frame, mapping or record array; None for anything else."""
    if isinstance(table, _ARRAY_TYPES):
        fields = table.dtype.names
        return {name: table[name] for name in fields} if fields else None
    if type(table) is list:
        return None
    if isinstance(table, Mapping):
        has_text_keys = set(map(type, table)) <= {str}
        return table if has_text_keys else _FrameColumns(table, list(table))
    if hasattr(type(table), "collect"):
        raise InputError("The table is lazy, and holds no rows yet. Collect it first.")
    # narwhals lacks Arrow record batches and astropy tables. In Arrow, `columns` are the data.
    for attribute in ("column_names", "columns"):
        if (keys := _get_declared_attribute(table, attribute)) is not None:
            return _FrameColumns(table, list(keys))
    return None


def is_dask(values: object) -> bool:
    return not isinstance(values, _IN_MEMORY_TYPES) and hasattr(type(values), "__dask_graph__")


def compute_dask(values: Any) -> Any:
    """A Dask collection in memory, with the masks that `np.asarray` would discard."""
    return values.compute() if is_dask(values) else values


def wrap_series(values: Any) -> nw.Series[Any] | None:
    """`values` as a narwhals series; None if it is no series, or NumPy converts it without loss."""
    if isinstance(values, _BUILTIN_TYPES):
        return None
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) or str(dtype or getattr(values, "type", "")) in _FLOAT64_DTYPES:
        return None
    pandas, pyarrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    elif pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    series: object = nw.from_native(values, allow_series=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def unwrap_series(series: nw.Series[Any]) -> tuple[NDArray[Any], Mask | None]:
    """The values in their own dtype, and the nulls. NaN in place of a null would round integers."""
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):
        return np.array(series.to_list(), dtype=object), None
    # Arrow's null count omits the nulls among a dictionary's values.
    if dtype != nw.Categorical and not series.null_count():
        return series.to_numpy(), None
    is_null = series.is_null()
    present, mask = series.filter(~is_null).to_numpy(), is_null.to_numpy()
    values = np.zeros((len(mask), *present.shape[1:]), present.dtype)
    values[~mask] = present
    return values, mask


def get_categories(values: object) -> Sequence[Hashable] | None:
    """A categorical column's declared order (empty if it has none); None for other columns."""
    series = wrap_series(values)
    if series is None or series.dtype not in (nw.Categorical, nw.Enum):
        return None
    if isinstance(series.dtype, nw.Enum):
        return series.dtype.categories
    native = series.to_native()
    if series.implementation.is_pandas_like():
        return list(getattr(native.dtype, "categories", ()))
    if series.implementation.is_pyarrow() and native.type.ordered:
        return list(native.combine_chunks().dictionary.to_pylist())
    return ()


def get_mask(values: Any) -> Mask | None:
    """The mask of a NumPy or astropy masked array, or of any wrapper with a boolean `mask`."""
    attribute = (
        _get_declared_attribute(values, "mask") if _can_carry_metadata(values.__class__) else None
    )
    if attribute is None or callable(attribute):
        return None
    mask = np.asarray(attribute)
    return np.broadcast_to(mask, np.shape(values)) if mask.dtype == bool and mask.any() else None


def get_unit(values: Any) -> str:
    """The unit of an astropy, pint or unyt quantity; empty if there is none."""
    if not _can_carry_metadata(values.__class__):
        return ""
    unit = _get_declared_attribute(values, "unit")
    unit = _get_declared_attribute(values, "units") if unit is None else unit
    return "" if unit is None or str(unit) == "dimensionless" else str(unit)


@lru_cache(maxsize=64)
def _can_carry_metadata(container_type: type) -> bool:
    """Containers of the listed libraries have no mask or unit; `unit` may be a time resolution."""
    return not container_type.__module__.startswith(("builtins", "pandas", "polars", "pyarrow"))


def _get_declared_attribute(values: object, name: str) -> Any:
    """Bypasses `__getattr__`, through which a data frame would return a column of that name."""
    if hasattr(type(values), name) or name in getattr(values, "__dict__", ()):
        return getattr(values, name)
    return None
