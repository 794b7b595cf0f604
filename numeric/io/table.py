"""Named columns with their units, and the source location of each row."""

import copy
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal
lazy from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from numeric.data.dataset import ColumnKind
from numeric.data.validation import join_names, quote_column_name
from numeric.errors import Remedy
from numeric.io.errors import MissingColumnError, quote_text
from numeric.io.options import Intervals

type RowIndices = Sequence[int] | NDArray[np.intp]

MAX_LISTED_RANGES = 8


@dataclass(frozen=True)
class SourceLocations:
    unit: Literal["line", "row", "file column"]
    numbers: NDArray[np.integer]

    def take(self, rows: RowIndices) -> SourceLocations:
        return SourceLocations(self.unit, self.numbers[np.asarray(rows, dtype=np.intp)])

    def find_rows(self, intervals: Intervals) -> NDArray[np.intp]:
        is_selected = np.zeros(len(self.numbers), dtype=bool)
        for first, last in intervals:
            is_selected[slice(*np.searchsorted(self.numbers, [first, last + 1]))] = True
        return np.flatnonzero(is_selected)

    def format_row(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def format_rows(self, rows: RowIndices) -> str:
        """Return a list such as "lines 3 to 9, 12 and 40", truncated if it is long."""
        numbers = np.unique(self.take(rows).numbers)
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1)[:MAX_LISTED_RANGES] + 1)
        items = []
        for run in runs[:MAX_LISTED_RANGES]:
            items += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else [str(n) for n in run]
        if len(runs) > MAX_LISTED_RANGES:
            items.append(f"{len(runs[-1]):,} more")
        listed = items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
        return f"{self.unit}{'s' * (len(numbers) > 1)} {listed}"

    def create_selection_remedy(self, rows: RowIndices, meaning: str) -> Remedy:
        """Return the remedy that selects `rows`. A range spans the numbers that no row has."""
        indices = np.asarray(rows, dtype=np.intp)
        breaks = np.flatnonzero(np.diff(indices) > 1)
        firsts = self.numbers[indices[np.r_[0, breaks + 1]]]
        lasts = self.numbers[indices[np.r_[breaks, -1]]]
        ranges = ",".join(f"{first}:{last}" for first, last in zip(firsts, lasts, strict=True))
        return Remedy({"columns" if self.unit == "file column" else "lines": ranges}, meaning)


class LazyArray:
    """A cached call. Unlike a closure, it can be pickled."""

    def __init__(self, function: Callable[..., np.ndarray], *arguments: object) -> None:
        self._function = function
        self._arguments = arguments

    @cached_property
    def array(self) -> np.ndarray:
        return self._function(*self._arguments)

    def take(self, rows: NDArray[np.intp]) -> LazyArray:
        return LazyArray(LazyArray._index_rows, self, rows)

    def _index_rows(self, rows: NDArray[np.intp]) -> np.ndarray:
        subset: np.ndarray = self.array[rows]
        return subset


@dataclass(frozen=True)
class TableColumn:
    """A column that raises its parse errors only when it is accessed."""

    kind: ColumnKind
    values: LazyArray
    labels: LazyArray
    cells: LazyArray | None  # for output; None for a name that several columns share
    unit: str = ""
    heading: str = ""  # as written in the file
    categories: tuple[str, ...] = ()
    is_parseable: bool = True  # false for numbers with an invalid or ambiguous cell

    @classmethod
    def from_array(cls, array: np.ndarray) -> TableColumn:
        kinds: dict[str, ColumnKind] = {"M": "date", "O": "text", "U": "text"}
        kind, values = kinds.get(array.dtype.kind, "number"), LazyArray(np.asanyarray, array)
        labels = values if kind == "text" else LazyArray(format_labels, array)
        return cls(kind, values, labels, values if array.dtype.kind == "f" else labels)

    def take(self, rows: NDArray[np.intp]) -> TableColumn:
        values, labels = self.values.take(rows), self.labels.take(rows)
        cells = self.cells.take(rows) if self.cells else None
        return replace(self, values=values, labels=labels, cells=cells)


class Table(Mapping[str, np.ndarray]):
    """A mapping from column name to array.

    A column holds numbers (NaN where a cell is missing), datetime64 (NaT), or `str` objects
    (None). Accessing a column with an invalid or ambiguous cell raises `TableError`. `notes`
    describes how the file was read. `alternatives` pairs each other reading of the file with the
    column names that it gives, for the error about a missing column.
    """

    def __init__(
        self,
        columns: Mapping[str, np.ndarray | TableColumn],
        *,
        source: str = "",
        notes: Sequence[str] = (),
        locations: SourceLocations | None = None,
        alternatives: Sequence[tuple[Remedy, Sequence[str]]] = (),
    ) -> None:
        self._columns = {
            name: column if isinstance(column, TableColumn) else TableColumn.from_array(column)
            for name, column in columns.items()
        }
        self.source = source
        self.notes = tuple(notes)
        self._alternatives = alternatives
        if locations is None:
            row_count = len(next(iter(self.values()), ()))
            locations = SourceLocations("row", np.arange(row_count))
        self._locations = locations

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[self.find_column_name(name)].values.array

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        title = f"Table of {self.n_rows:,} rows with the columns {self._format_names()}."
        return "\n".join([title, *self.notes])

    @property
    def n_rows(self) -> int:
        return len(self._locations.numbers)

    @cached_property
    def kinds(self) -> dict[str, ColumnKind]:
        return {name: column.kind for name, column in self._columns.items()}

    @cached_property
    def units(self) -> dict[str, str]:
        return {name: column.unit for name, column in self._columns.items() if column.unit}

    @cached_property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """The labels of each categorical Parquet column, in their declared order."""
        columns = self._columns.items()
        return {name: column.categories for name, column in columns if column.categories}

    def match_column_name(self, name: str) -> str | None:
        """Return the one column name that matches `name`, ignoring case and an appended unit."""
        matches = self._list_matches(name)
        return matches[0] if len(matches) == 1 else None

    def find_column_name(self, name: str) -> str:
        """As `match_column_name`, but raise `MissingColumnError` in place of returning None."""
        if (match := self.match_column_name(name)) is None:
            raise self.create_missing_column_error(str(name))
        return match

    def is_parseable(self, name: str) -> bool:
        """Return False for a column of numbers that has an invalid or ambiguous cell."""
        return self._columns[self.find_column_name(name)].is_parseable

    def labels(self, name: str) -> NDArray[np.object_]:
        """Return any column as group labels: each cell as written, or None if it is missing."""
        return self._columns[self.find_column_name(name)].labels.array

    def get_output_columns(self) -> dict[str, np.ndarray]:
        """Return every column for output: plain numbers as floats, and all else as text."""
        return {name: column.cells.array for name, column in self._columns.items() if column.cells}

    def place(self, row: int) -> str:
        """Return the source location of a row index, such as "line 8"."""
        return self._locations.format_row(row)

    def places(self, rows: RowIndices) -> str:
        """Return the source locations of row indices, such as "lines 6, 7 and 8"."""
        return self._locations.format_rows(rows)

    def take(self, rows: RowIndices) -> Table:
        """Return a table of these rows, which keep their source locations."""
        indices = np.asarray(rows, dtype=np.intp)
        subset = copy.copy(self)
        subset._columns = {name: column.take(indices) for name, column in self._columns.items()}
        subset._locations = self._locations.take(indices)
        return subset

    def _format_names(self) -> str:
        return join_names([quote_text(name) for name in self._columns])

    def _list_matches(self, name: str) -> list[str]:
        if name in self._columns:
            return [name]
        key = _fold_case(str(name))
        return [
            known
            for known, column in self._columns.items()
            if key in (_fold_case(known), _fold_case(column.heading or known))
        ]

    def create_missing_column_error(self, name: str) -> MissingColumnError:
        key = _fold_case(name)
        remedies = [remedy for remedy, names in self._alternatives if key in map(_fold_case, names)]
        names_by_key = {_fold_case(known)[:100]: known for known in self._columns}
        close_keys = [] if remedies else get_close_matches(key[:100], names_by_key, n=1)
        nearest = self._list_matches(name) or [names_by_key[close_key] for close_key in close_keys]
        sentences = [
            f"There is no column {quote_text(name)}{f' in {self.source}' if self.source else ''}.",
            f"Did you mean {' or '.join(map(quote_column_name, nearest))}?" if nearest else "",
            f"The columns are {self._format_names()}.",
        ]
        return MissingColumnError(" ".join(filter(None, sentences)), remedies=remedies)


def format_labels(values: np.ndarray) -> NDArray[np.object_]:
    """Return the shortest text of each number or date, or None for a missing value."""
    levels, codes = np.unique(np.ma.getdata(values), return_inverse=True)
    if values.dtype.kind == "M":
        texts = np.datetime_as_string(levels, unit="auto").tolist()
    else:
        texts = [str(level + 0).removesuffix(".0") for level in levels]
    labels: NDArray[np.object_] = np.array(
        [None if text in ("nan", "NaT") else text for text in texts], object
    ).take(codes)
    labels[np.ma.getmaskarray(values)] = None
    return labels


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
