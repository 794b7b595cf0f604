"""The rows of a table that a model is fitted to, and new points for the fitted model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from derive.fitting.columns import evaluate_column, list_columns
from derive.fitting.units import is_same_unit
from derive.semantics.design_terms import get_label
from derive.semantics.model_binding import ColumnReference
from derive.syntax.tree import Node
from numeric.data.arrays import Array, NumericArray, RowIndices
from numeric.data.categorical import MISSING_CODE
from numeric.data.dataset import Dataset, Points
from numeric.data.matrix import Matrix, get_point_columns, read_new_points
from numeric.data.observations import Observations
from numeric.data.validation import find_nonfinite_row, join_names, require_same_index
from numeric.data.weights import convert_to_weights
from numeric.errors import InputError
from numeric.io.datasets import FileDataset, find_column, load_dataset
lazy from derive.fitting.noise import NoiseModel


class Sample:
    """The rows among `rows` (None for all) that have no missing value and a nonzero weight."""

    def __init__(
        self,
        dataset: Dataset,
        points: Points,
        schema: ColumnSchema,
        response: Node,
        noise: NoiseModel | None,
        rows: RowIndices | None = None,
    ) -> None:
        self.dataset, self.response, self.noise, self.rows = dataset, response, noise, rows
        self.schema = schema
        self.points = points = points if rows is None else points.take(rows)
        nonfinite = [n for n, c in points.numbers.items() if find_nonfinite_row(c) is not None]
        masks = [np.isnan(points.numbers[name]) for name in nonfinite]
        masks += [codes == MISSING_CODE for codes in points.codes.values()]
        self.has_missing_values = any(mask.any() for mask in masks)
        noise_values = None if noise is None else noise.compute_values(points)
        self.has_zero_weights = False
        if noise and noise.option == "weights" and noise_values is not None:
            self.has_zero_weights = not noise_values.all()
            masks.append(noise_values == 0)
        self.dropped_rows: tuple[int, ...] = ()
        if self.has_missing_values or self.has_zero_weights:
            is_dropped = np.logical_or.reduce(masks)
            kept = np.flatnonzero(~is_dropped)
            rows = np.arange(points.row_count) if rows is None else rows
            self.rows, self.dropped_rows = rows[kept], tuple(rows[is_dropped].tolist())
            self.points = points.take(kept)
            noise_values = None if noise_values is None else noise_values[kept]
        if not self.points.row_count:
            names = ", ".join([*points.numbers, *points.codes])
            weight = "a weight and " * (noise is not None)
            raise InputError(f"No row has {weight}a value for each of {names}. Add data.")
        for name in nonfinite:
            self.require_finite(self.points.numbers[name], name)
        left_side = evaluate_column(response, self.points)
        self.y, self.weights = left_side.values, None
        if not isinstance(response, ColumnReference):
            self.require_finite(self.y, get_label(response), list_columns(response))
        left_side.require_float64_precision(get_label(response))
        if noise and noise_values is not None:
            name = noise.description
            self.require_finite(noise_values, name, noise.columns)
            self.weights = convert_to_weights(noise_values, noise.option, name, self.format_row)

    def build_observations(self, X: Matrix) -> Observations:
        known_sigma = self.noise is not None and self.noise.option == "sigma"
        response = get_label(self.response)
        return Observations(X, self.y, self.weights, known_sigma, response, self.dropped_rows)

    def require_finite(self, values: Array, name: str, inputs: tuple[str, ...] = ()) -> None:
        """`inputs` are the columns from which `values` was computed."""
        if (row := find_nonfinite_row(values)) is not None:
            operands = ", ".join(f"{n} = {self.points.numbers[n][row]:g}" for n in inputs)
            raise InputError(
                f"{name} is {'undefined' if math.isnan(values[row]) else 'infinite'} in "
                f"{self.format_row(row)}{f', where {operands}' if inputs else ''}. Correct or "
                f"remove the row{', or change the model' if inputs else ''}."
            )

    def format_row(self, row: int) -> str:
        return self.dataset.format_row(row if self.rows is None else int(self.rows[row]))


class ColumnSchema(NamedTuple):
    """The units, date origins and levels of the fitted columns, with which new points are read."""

    units: Mapping[str, str]  # an entry for each numeric column
    origins: Mapping[str, np.datetime64]
    code_by_label: Mapping[str, Mapping[str, int]]  # an entry for each categorical column

    @classmethod
    def from_points(cls, dataset: Dataset, points: Points) -> ColumnSchema:
        units = {name: dataset.get_unit(name) for name in points.numbers if name in dataset.names}
        origins = {n: dataset.find_earliest(n) for n in units if dataset.get_kind(n) == "date"}
        return cls(units, origins, {n: dataset.read_levels(n).code_by_label for n in points.codes})

    def read_points(self, dataset: Dataset, names: Sequence[str]) -> Points:
        if not names:
            return Points({}, {}, dataset.count_rows())
        sources = {name: find_column(dataset, name) for name in names}
        require_same_index(dataset.get_sources(sources.values()))
        columns = {n: self._read_numbers(dataset, n, sources[n]) for n in names if n in self.units}
        codes = {
            n: self._read_codes(dataset, n, sources[n]) for n in names if n in self.code_by_label
        }
        # A scalar beside a column, as in {"x": grid, "g": "a"}, applies to every row.
        scalars = [name for name in sources if dataset.is_scalar(sources[name])]
        return Points.align_columns(columns, codes, scalars)

    def list_labels(self, name: str) -> list[str]:
        """One spelling of each level, in the order of the codes."""
        return list({code: label for label, code in self.code_by_label[name].items()}.values())

    def _read_numbers(self, dataset: Dataset, name: str, source: str) -> NumericArray:
        is_date = dataset.get_kind(source) == "date"
        if is_date and name not in self.origins:
            raise InputError(f"'{source}' holds dates, but the fit was to numbers. Pass numbers.")
        # Numbers in memory are days since the origin, as `inverse` and the plots pass them.
        if name in self.origins and not is_date and isinstance(dataset, FileDataset):
            raise InputError(
                f"'{source}' holds no dates in the new points, but the fit was to dates. "
                "Write dates as 2024-01-31."
            )
        unit, expected = dataset.get_unit(source), self.units[name]
        if unit and expected and not is_same_unit(unit, expected):
            raise InputError(
                f"{name} is in {unit!r} in the new points, but in {expected!r} in the fit. "
                "Convert it, or spell the units alike if they are the same."
            )
        return dataset.read_numbers(source, self.origins.get(name))

    def _read_codes(self, dataset: Dataset, name: str, source: str) -> RowIndices:
        levels, index = dataset.read_levels(source), self.code_by_label[name]
        if unknown := [label for label in levels.labels if label not in index]:
            raise _build_level_error(name, unknown[0], self.list_labels(name))
        return levels.translate_codes(index)


class PointReader(NamedTuple):
    """Reads the columns `names` of new points, for one fit."""

    names: tuple[str, ...]  # in the order of an array's columns
    schema: ColumnSchema
    levels: Mapping[str, Mapping[str, int]] = {}  # the codes of the levels in the fit's own rows

    @classmethod
    def from_sample(cls, sample: Sample, names: tuple[str, ...]) -> PointReader:
        levels = {}
        for name, codes in sample.points.codes.items():
            keys = sample.dataset.read_levels(name).keys
            levels[name] = {str(keys[c]): c for c in np.flatnonzero(np.bincount(codes)).tolist()}
        return cls(names, sample.schema, levels)

    def __call__(self, new: object) -> Points:
        if isinstance(new, Points):
            columns = {name: new.columns[name] for name in self.names if name in new.columns}
            points = Points(columns, new.codes, new.row_count)
        else:
            points = self.schema.read_points(self.load_points(new), self.names)
        for name, levels in self.levels.items():
            is_known = np.isin(points.codes[name], [MISSING_CODE, *levels.values()])
            if len(unknown := points.codes[name][~is_known]):
                label = self.schema.list_labels(name)[unknown[0]]
                raise _build_level_error(name, label, levels)
        return points

    def load_points(self, new: object) -> Dataset:
        """Load a table, one labelled row, or an array with the columns `names`."""
        if isinstance(new, Dataset | Mapping):
            return load_dataset(new)
        if (columns := get_point_columns(new, self.names)) is not None:
            return load_dataset(columns)
        if len(self.names) <= 1:
            return Dataset({(*self.names, "x")[0]: new})
        block = read_new_points(new, self.names).parts[0]
        return Dataset(dict(zip(self.names, block.T, strict=True)))


def _build_level_error(name: str, label: str, known: Iterable[str]) -> InputError:
    return InputError(
        f"The fit has no row in which {name} is {label!r:.40}, so it cannot predict one. "
        f"Use one of {join_names(list(known))}, or remove the row."
    )
