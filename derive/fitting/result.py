"""Attach the model's text, its left side and the table's metadata to a solver's `Fit`."""

from dataclasses import dataclass

import numpy as np

from derive.fitting.columns import list_columns
from derive.fitting.sample import PointReader, Sample
from derive.semantics.design_terms import TermsModel
from derive.semantics.model_binding import BoundEquation, ColumnReference
from numeric.data.arrays import Array
from numeric.fit import Fit
from numeric.io.datasets import FileDataset
from numeric.notes import DroppedRowsNote
from numeric.results.estimate import FittedModel, Labels
lazy from derive.fitting.model_printer import EquationTemplate
lazy from derive.fitting.noise import NoiseModel

# A dataclass evaluates its annotations, which would force the lazy import. An alias does not.
type OptionalNoise = NoiseModel | None


@dataclass
class TableModel:
    """The `model` of a fit to a table."""

    solver_model: FittedModel
    parsed_model: BoundEquation | TermsModel
    noise: OptionalNoise
    reader: PointReader  # for the predictors

    def predict(self, new: object) -> Array:
        return self.solver_model.predict(new)

    def whiten_points(self, new: object) -> Array:
        return self.solver_model.whiten_points(new)

    @property
    def noise_columns(self) -> tuple[str, ...]:
        """The columns that `evaluate_noise` reads."""
        return () if self.noise is None else self.noise.columns

    def evaluate_noise(self, table: object) -> Array:
        """The sigma or weight of each row of `table`, on the left side's scale."""
        assert self.noise is not None
        points = PointReader(self.noise.columns, self.reader.schema)(table)
        return self.noise.compute_values(points).copy()


def attach_labels(fit: Fit, model: BoundEquation | TermsModel, sample: Sample) -> Fit:
    dataset = sample.dataset
    noise = None if sample.noise is None or sample.noise.is_array else sample.noise
    is_file = isinstance(dataset, FileDataset)
    unit_names = dataset.names if is_file else sample.schema.units
    units = {name: unit for name in unit_names if (unit := dataset.get_unit(name))}
    notes = list(dataset.notes)
    for name, origin in sample.schema.origins.items():
        day = np.datetime_as_string(origin, unit="auto").replace("T", " ")
        units[name] = f"days since {day}"
        notes.append(f"{name} is a date, counted in days since {day}.")
    if sample.dropped_rows and is_file:
        causes = ["a value is missing"] * sample.has_missing_values
        causes += ["the weight is 0"] * sample.has_zero_weights
        lines = dataset.format_rows(np.array(sample.dropped_rows))
        notes.append(DroppedRowsNote(f"Left out {lines}: {' or '.join(causes)}."))
    is_transformed = not isinstance(model.response, ColumnReference)
    labels = Labels(
        response=fit.labels.response,
        objective=fit.labels.objective,
        response_columns=list_columns(model.response) if is_transformed else (),
        predictors=model.predictors,
        units=units,
        noise_column=noise.description if noise else None,
        notes=(*notes, *fit.labels.notes),
        model=" ".join(model.text.split()),
        equation=EquationTemplate(model, latex=False) if isinstance(model, BoundEquation) else None,
        latex=EquationTemplate(model, latex=True) if isinstance(model, BoundEquation) else None,
    )
    reader = PointReader(model.predictors, sample.schema)
    return Fit(
        fit.estimate, TableModel(fit.require_model(), model, noise, reader), fit.rows, labels
    )
