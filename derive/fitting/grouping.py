"""Fit one model to each group of a table's rows."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from numeric.data.arrays import RowIndices
from numeric.data.categorical import MISSING_CODE
from numeric.data.dataset import Dataset
from numeric.errors import FitError, InputError
from numeric.fit import Fit
from numeric.io.datasets import find_column

type GroupColumns = str | Sequence[str]


class GroupFailedWarning(UserWarning):
    """Some groups have no fit. The result's `failures` holds their errors."""


class Grouping:
    """The levels of the columns `by`. The keys are tuples unless `by` is one name."""

    def __init__(self, dataset: Dataset, by: GroupColumns) -> None:
        names: Sequence[Any] = by if isinstance(by, list | tuple) else [by]
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"by must be a column's name or a list of names; got {by!r:.60}.")
        self.names = tuple(find_column(dataset, name) for name in names)
        self.by = self.names[0] if isinstance(by, str) else self.names
        levels = [dataset.read_levels(name) for name in self.names]
        self._keys = [column.keys for column in levels]
        self._label_indexes = [column.code_by_label for column in levels]

    def split_rows(self, dataset: Dataset) -> dict[Any, RowIndices]:
        """Each group's rows, in the order of the levels. A missing or unknown label has none."""
        names = [find_column(dataset, name) for name in self.names]
        dataset.select_points((), names)  # checks that the columns align
        pairs = zip(names, self._label_indexes, strict=True)
        codes = np.array(
            [dataset.read_levels(name).translate_codes(index) for name, index in pairs]
        )
        order = np.lexsort(codes[::-1])
        order = order[(codes[:, order] != MISSING_CODE).all(axis=0)]
        starts = np.flatnonzero(np.diff(codes[:, order], prepend=MISSING_CODE).any(axis=0))
        columns = [
            [keys[code] for code in first_codes]
            for keys, first_codes in zip(self._keys, codes[:, order[starts]].tolist(), strict=True)
        ]
        keys = columns[0] if isinstance(self.by, str) else zip(*columns, strict=True)
        return dict(zip(keys, np.split(order, starts[1:]), strict=False))


class Groups(dict[Any, Fit]):
    """The fits by group. Indexing a group that failed raises its error."""

    def __init__(self, by: GroupColumns) -> None:
        self.by = by
        self.failures: dict[Any, FitError] = {}

    def __missing__(self, key: Hashable) -> Fit:
        raise self.failures.get(key) or KeyError(key)


def fit_groups(
    grouping: Grouping, members: Mapping[Any, RowIndices], fit_rows: Callable[[RowIndices], Fit]
) -> Groups:
    fits, names = Groups(grouping.by), ", ".join(grouping.names)
    if not members:
        raise InputError(f"No row has a value for {names}, so there are no groups.")
    for key, rows in members.items():
        try:
            fits[key] = fit_rows(rows)
        except FitError as error:
            fits.failures[key] = error
    if not fits.failures:
        return fits
    key, first = next(iter(fits.failures.items()))
    if not fits:
        first.reason = f"No group could be fitted. Where {names} is {key}: {first.reason}"
        first.args = (first.reason,)
        raise first
    count = f"{len(fits.failures)} of {len(members)} groups"
    message = f"{count} could not be fitted: see `failures`. Where {names} is {key}: {first}"
    warnings.warn(message, GroupFailedWarning, stacklevel=4)
    return fits
