"""Load a path, a `Table`, a mapping or a data frame as a `Dataset`, and look up its columns."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import RowIndices
from numeric.data.categorical import Levels, encode_levels, encode_numeric_labels
from numeric.data.containers import get_columns
from numeric.data.dataset import ColumnKind, Dataset, OutputColumn
from numeric.errors import InputError
from numeric.io.table import Table
lazy from numeric.io.reader import read_table


class FileDataset(Dataset):
    """A table from a file, whose reader has already determined and validated the column types."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self.table, self.source, self.notes = table, table.source, table.notes

    def get_kind(self, name: str) -> ColumnKind:
        return self.table.kinds[name]

    def get_unit(self, name: str) -> str:
        return self.table.units.get(name, "")

    def format_row(self, row: int) -> str:
        return self.table.place(row)

    def format_rows(self, rows: RowIndices) -> str:
        return self.table.places(rows)

    def read_labels(self, name: str) -> NDArray[np.object_]:
        return self.table.labels(name)

    def get_output_columns(self) -> dict[str, OutputColumn]:
        return self.table.get_output_columns()

    def count_rows(self) -> int:
        return self.table.n_rows

    def is_scalar(self, name: str) -> bool:
        return False

    def require_categorical(self, name: str) -> None:
        pass

    def get_sources(self, names: Iterable[str]) -> dict[str, object]:
        return {}

    def _encode_levels(self, name: str) -> Levels:
        if self.get_kind(name) == "date":
            return super()._encode_levels(name)
        categories = self.table.categories.get(name, ())
        levels = encode_levels(self.table.labels(name), None, categories)
        # A label such as "ctrl" among numbers leaves all of them as text.
        if self.get_kind(name) == "number" and not categories and self.table.is_parseable(name):
            return encode_numeric_labels(levels, self.table[name])
        return levels


def load_dataset(data: object) -> Dataset:
    if type(data) is not dict:
        if isinstance(data, Dataset):
            return data
        if isinstance(data, str | os.PathLike):
            data = read_table(data)
        if isinstance(data, Table):
            return FileDataset(data)
    columns = get_columns(data)
    if not columns:
        raise InputError(
            "data must be a path, a dict of columns or a data frame, with a name for each column, "
            f"as in {{'x': x, 'y': y}}; got {type(data).__name__}."
        )
    return Dataset(columns)


def get_name_lookup(dataset: Dataset) -> Table:
    """A table with the dataset's column names. Its rules for matching them apply to all data."""
    if isinstance(dataset, FileDataset):
        return dataset.table
    return Table(dict.fromkeys(dataset.names, np.empty(0)))


def match_column(dataset: Dataset, name: str) -> str | None:
    """The column that `name` denotes, ignoring letter case."""
    return name if name in dataset.names else get_name_lookup(dataset).match_column_name(name)


def find_column(dataset: Dataset, name: str) -> str:
    """As `match_column`, but raises `MissingColumnError` if there is none."""
    return name if name in dataset.names else get_name_lookup(dataset).find_column_name(name)
