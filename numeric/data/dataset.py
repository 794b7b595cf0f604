"""Named columns of numbers, dates or text, each converted once, on first use."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import (
    Array,
    NumericArray,
    RowIndices,
    convert_numbers,
    flatten_column,
    unwrap_array,
)
from numeric.data.categorical import Levels, encode_levels, is_missing_label, reject_numeric_text
from numeric.data.containers import Mask, get_categories, get_unit
from numeric.data.validation import (
    format_row_index,
    format_row_indices,
    quote_column_name,
    require_same_index,
    require_same_length,
)
from numeric.errors import InputError

type ColumnKind = Literal["number", "date", "text"]
type OutputColumn = Array | NDArray[np.object_]

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d\.\d{6}(?P<ns>\d{1,3}))?.*)?")
_NAT = np.datetime64("NaT", "D")
_NANOSECONDS_PER_DAY = 86_400e9


@dataclass
class Points:
    """Numeric columns (float64) and categorical columns (level codes) of equal length."""

    columns: Mapping[str, NumericArray]
    codes: Mapping[str, RowIndices]
    row_count: int

    def __post_init__(self) -> None:
        self.numbers: dict[str, Array] = {n: column.values for n, column in self.columns.items()}

    @classmethod
    def align_columns(
        cls, columns: dict[str, NumericArray], codes: dict[str, RowIndices], scalars: Sequence[str]
    ) -> Points:
        """Validate the lengths. The columns named in `scalars` have one row, which is repeated."""
        lengths = {name: len(column.values) for name, column in columns.items()}
        lengths |= {name: len(column) for name, column in codes.items()}
        for name in scalars:
            del lengths[name]
        require_same_length(lengths)
        count = max(lengths.values(), default=1)
        for name in scalars:
            if name in columns:
                columns[name] = columns[name].map_rows(lambda values: values.repeat(count))
            if name in codes:
                codes[name] = codes[name].repeat(count)
        return cls(columns, codes, count)

    def __getitem__(self, name: str) -> Array:
        """With `columns`, this lets `get_columns` read the points as a frame."""
        return self.numbers[name]

    def take(self, rows: RowIndices) -> Points:
        columns = {n: column.map_rows(itemgetter(rows)) for n, column in self.columns.items()}
        return Points(columns, {name: codes[rows] for name, codes in self.codes.items()}, len(rows))


class _TypedColumn(NamedTuple):
    kind: ColumnKind
    values: NDArray[Any]
    mask: Mask | None = None
    categories: Sequence[Any] | None = None


class Dataset:
    """Columns in memory. `numeric.io.datasets` adds a file's units, labels and line numbers."""

    source = "the table"
    notes: tuple[str, ...] = ()

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.names = tuple(columns)
        self._sources = columns
        self._columns: dict[str, _TypedColumn] = {}
        self._levels: dict[str, Levels] = {}
        self._earliest: dict[str, np.datetime64] = {}

    def get_kind(self, name: str) -> ColumnKind:
        return self._load_column(name).kind

    def get_unit(self, name: str) -> str:
        source = self._sources[name]
        return "" if type(source) is np.ndarray else get_unit(source)

    def format_row(self, row: int) -> str:
        return format_row_index(row)

    def format_rows(self, rows: RowIndices) -> str:
        return format_row_indices(rows.tolist())

    def count_rows(self) -> int:
        """The length of every column that is not a scalar."""
        lengths = {n: len(self._load_column(n).values) for n in self.names if not self.is_scalar(n)}
        require_same_length(lengths)
        return max(lengths.values(), default=1)

    def is_scalar(self, name: str) -> bool:
        return not self._load_column(name).values.ndim

    def read_numbers(self, name: str, origin: np.datetime64 | None = None) -> NumericArray:
        """As float64, with NaN for a missing value. This may be the caller's own array.

        Dates become days since `origin`, which defaults to the earliest.
        """
        kind, values, mask, _ = self._load_column(name)
        if kind == "text":
            example = next(iter(self.read_levels(name).labels), "")
            spelling = quote_column_name(name)
            raise InputError(
                f"Column '{name}' holds text, such as {example!r:.40}, where numbers are required. "
                f"Convert it, group by it, or use it as a term: 'y ~ x + {spelling}'."
            )
        if kind == "date":
            values = _count_days(values, self.find_earliest(name) if origin is None else origin)
        if values.dtype == float and values.ndim == 1 and mask is None:
            return NumericArray(values)
        label = f"Column '{name}'"
        column = flatten_column(convert_numbers(values, mask, label), label)
        return column._replace(values=column.values.astype(float, copy=False))

    def find_earliest(self, name: str) -> np.datetime64:
        if name not in self._earliest:
            instants = self._load_column(name).values
            self._earliest[name] = np.fmin.reduce(instants, None, initial=_NAT)
        return self._earliest[name]

    def read_levels(self, name: str) -> Levels:
        if name not in self._levels:
            self._levels[name] = self._encode_levels(name)
        return self._levels[name]

    def read_labels(self, name: str) -> NDArray[np.object_]:
        """Each row's text, or None if it is missing."""
        levels = self.read_levels(name)
        return np.asarray(np.array([*levels.labels, None], object)[levels.codes], np.object_)

    def get_output_columns(self) -> dict[str, OutputColumn]:
        """Every column: as floats if that loses nothing, and otherwise as text."""
        columns: dict[str, OutputColumn] = {}
        for name in self.names:
            kind, values, *_ = self._load_column(name)
            is_numeric = kind == "number" and values.dtype.kind not in "bm"
            if is_numeric and (numbers := self.read_numbers(name)).remainders is None:
                columns[name] = numbers.values
            else:
                columns[name] = self.read_labels(name)
        return columns

    def require_categorical(self, name: str) -> None:
        """Validate a column that is taken as categorical only because it is text."""
        if self._load_column(name).categories is None:
            reject_numeric_text(self.read_levels(name), name)

    def select_points(
        self, numeric: Iterable[str], categorical: Iterable[str], extra: Dataset | None = None
    ) -> Points:
        """The given columns, and the numeric columns of `extra`, with their rows aligned."""
        columns = {name: self.read_numbers(name) for name in numeric}
        codes = {name: self.read_levels(name).codes for name in categorical}
        sources, scalars = self.get_sources([*columns, *codes]), []
        if extra is not None:
            columns |= {name: extra.read_numbers(name) for name in extra.names}
            sources |= extra.get_sources(extra.names)
            scalars = list(filter(extra.is_scalar, extra.names))
        require_same_index(sources)
        return Points.align_columns(columns, codes, scalars)

    def get_sources(self, names: Iterable[str]) -> dict[str, object]:
        """The caller's unconverted columns."""
        return {name: self._sources[name] for name in names}

    def _load_column(self, name: str) -> _TypedColumn:
        if name not in self._columns:
            self._columns[name] = _infer_column_type(self._sources[name], f"Column '{name}'")
        return self._columns[name]

    def _encode_levels(self, name: str) -> Levels:
        _, values, mask, categories = self._load_column(name)
        mask = None if mask is None else mask.ravel()
        return encode_levels(values.ravel(), mask, categories or ())


def _infer_column_type(source: object, label: str) -> _TypedColumn:
    if type(source) is np.ndarray and source.dtype.kind in "fiub":
        return _TypedColumn("number", source)
    values, mask = unwrap_array(source, label)
    categories = get_categories(source)
    if values.dtype.kind == "M":
        return _TypedColumn("date", values if mask is None else np.where(mask, _NAT, values))
    first = None
    if values.dtype.kind in "OUST":
        values = values.astype(object)
        if mask is not None:
            values[mask] = None
        first = next((entry for entry in values.flat if not is_missing_label(entry)), None)
    dates = _parse_dates(values) if isinstance(first, str | date | np.datetime64) else None
    if dates is not None:
        return _TypedColumn("date", dates)
    is_text = categories is not None or isinstance(first, str | bytes)
    return _TypedColumn("text" if is_text else "number", values, mask, categories)


def _parse_dates(entries: NDArray[np.object_]) -> NDArray[np.datetime64] | None:
    """Dates and ISO 8601 text as UTC datetime64; None if any entry is neither."""
    instants: list[np.datetime64] = []
    for entry in entries.flat:
        nanoseconds = getattr(entry, "nanosecond", 0)  # `datetime` stops at microseconds
        if is_missing_label(entry):
            entry, nanoseconds = _NAT, 0
        elif isinstance(entry, str) and (match := _ISO_DATE.fullmatch(entry)):
            try:
                entry = datetime.fromisoformat(entry)
            except ValueError:
                return None
            nanoseconds = int((match["ns"] or "").ljust(3, "0"))
        if isinstance(entry, datetime) and entry.tzinfo:
            entry = entry.astimezone(UTC).replace(tzinfo=None)
        if isinstance(entry, date):
            entry = np.datetime64(entry, "us")
        if not isinstance(entry, np.datetime64):
            return None
        instants.append(entry + np.timedelta64(nanoseconds, "ns") if nanoseconds else entry)
    return np.reshape(instants, entries.shape)


def _count_days(instants: NDArray[np.datetime64], origin: np.datetime64) -> Array:
    """Seconds and their fractions are subtracted separately: nanoseconds overflow in 292 years."""
    seconds, origin_seconds = instants.astype("datetime64[s]"), origin.astype("datetime64[s]")
    fractions = ((instants - seconds) - (origin - origin_seconds)) / np.timedelta64(1, "ns")
    nanoseconds = (seconds - origin_seconds) / np.timedelta64(1, "s") * 1e9 + fractions
    return np.asarray(nanoseconds / _NANOSECONDS_PER_DAY)
