"""Predictions with 95% confidence and prediction intervals at the rows of a table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from derive.fitting.table_fits import TableFits, format_group_label
from numeric.data.arrays import Array, RowIndices
from numeric.data.containers import Mask
from numeric.data.dataset import Dataset, OutputColumn, Points
from numeric.errors import InputError
from numeric.fit import Fit
from numeric.io.datasets import find_column, match_column
from numeric.io.writer import convert_to_records, format_csv

INTERVAL_COLUMNS = ("confidence_lower", "confidence_upper", "prediction_lower", "prediction_upper")


@dataclass(frozen=True, eq=False)
class Predictions:
    """`columns` has those of the new points, then the predicted value and its intervals."""

    columns: Mapping[str, OutputColumn]
    notes: list[str]

    def to_csv(self) -> str:
        return format_csv(self.columns)

    def to_records(self) -> list[dict[str, float | str | None]]:
        return convert_to_records(self.columns)


def predict_points(fits: TableFits, dataset: Dataset) -> Predictions:
    reader, labels = fits.model.reader, fits.first.fit.labels
    points = reader(dataset)
    notes: list[str] = []
    if dataset is not fits.dataset:
        notes += dataset.notes
        for name, column in points.numbers.items():
            _reject_rows(dataset, name, column, np.isinf(column), "finite")
    noise = _evaluate_noise(fits, dataset, notes)
    source_rows, rows_by_label, columns = _assign_groups(fits, dataset)
    values = np.full((3 if noise is None else 5, len(source_rows)), np.nan)
    for label, rows in rows_by_label.items():
        if label in fits.results:
            # The modulo repeats a scalar, which has one row.
            subset = points.take(source_rows[rows] % points.row_count)
            fit = fits.results[label].fit
            values[:3, rows] = fit.predict(subset), *fit.band(subset)
            if noise is not None:
                subset_noise = noise[source_rows[rows] % len(noise)]
                values[3:, rows] = _compute_prediction_band(fit, subset, subset_noise)
    if len(unpredicted := np.unique(source_rows[np.isnan(values[0])])):
        notes.append(
            f"There is no prediction for {dataset.format_rows(unpredicted)} of {dataset.source}: a "
            "value is missing or outside the model's domain"
            f"{', or the group has no fit' if fits.by else ''}."
        )
    # The column's name shows when the response is an expression, such as log(y).
    predicted = f"predicted {labels.response}" if labels.response_columns else "predicted"
    outputs = dict(zip([predicted, *INTERVAL_COLUMNS], values, strict=False))
    given = dataset.get_output_columns()
    # As floats, the labels 1.1 and 1.10 would be equal.
    for name in [*fits.by, *points.codes]:
        if source := match_column(dataset, name):
            given[source] = dataset.read_labels(source)
    for name, given_column in given.items():
        while name in outputs or name in columns:
            name += "_given"
        columns[name] = given_column[source_rows % len(given_column)]
    return Predictions(columns | outputs, notes)


def _evaluate_noise(fits: TableFits, dataset: Dataset, notes: list[str]) -> Array | None:
    """Return each point's sigma or weight. If they are unknown, append the reason to `notes`."""
    model, fit = fits.model, fits.first.fit
    if not fit.estimate.is_weighted:
        return np.ones(1)
    missing = [name for name in model.noise_columns if not match_column(dataset, name)]
    if missing or model.noise is None:
        option = "sigma" if fit.estimate.known_sigma else "weights"
        advice = f"Add {'those columns' if missing[1:] else 'that column'} to {dataset.source}."
        notes.append(
            "There are no prediction intervals, because they depend on each new point's "
            f"{' and '.join(missing) or option}. "
            + (advice if missing else f"Pass {option} as a column's name or an expression.")
        )
        return None
    noise, name = model.evaluate_noise(dataset), model.noise.description
    if dataset is not fits.dataset:  # Only the fitted table may exclude a row by a zero weight.
        _reject_rows(dataset, name, noise, np.isinf(noise), "finite")
        _reject_rows(dataset, name, noise, noise <= 0, "positive")
    return noise


def _reject_rows(
    dataset: Dataset, name: str, values: Array, is_invalid: Mask, requirement: str
) -> None:
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"{name} is {values[row]:g} on {dataset.format_row(row)} of {dataset.source}, but must "
            f"be {requirement} or missing."
        )


def _assign_groups(
    fits: TableFits, dataset: Dataset
) -> tuple[RowIndices, dict[str, RowIndices], dict[str, OutputColumn]]:
    """Return each output row's row in `dataset`, each group's output rows, and columns to prepend.

    Points that have none of the `by` columns are repeated for every group.
    """
    count = dataset.count_rows()
    all_rows = np.arange(count)
    if fits.grouping is None:
        return all_rows, {"": all_rows}, {}
    if any(match_column(dataset, name) for name in fits.by):
        members = fits.grouping.split_rows(dataset)
        if all(dataset.is_scalar(find_column(dataset, name)) for name in fits.by):
            members = dict.fromkeys(members, all_rows)
        return all_rows, {format_group_label(key): rows for key, rows in members.items()}, {}
    rows = {label: all_rows + index * count for index, label in enumerate(fits.results)}
    first_rows = np.repeat([result.rows[0] for result in fits.results.values()], count)
    columns: dict[str, OutputColumn] = {n: fits.dataset.read_labels(n)[first_rows] for n in fits.by}
    return np.tile(all_rows, len(rows)), rows, columns


def _compute_prediction_band(fit: Fit, points: Points, noise: Array) -> Array:
    rows = np.flatnonzero(noise > 0)
    weights, sigma = (None, noise[rows]) if fit.estimate.known_sigma else (noise[rows], None)
    band = np.full((2, len(noise)), np.nan)
    band[:, rows] = fit.band(points.take(rows), "prediction", weights=weights, sigma=sigma)
    return band
