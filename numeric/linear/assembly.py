"""Conversion of a solved linear model to a `Fit`, in the caller's names and order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from numeric.data.arrays import Array
from numeric.data.matrix import Matrix, convert_to_matrix, read_new_points
from numeric.data.observations import Observations
from numeric.data.snapshot import Snapshot
from numeric.errors import InputError
from numeric.fit import Fit
from numeric.linear.model import LinearModel
from numeric.results.estimate import Estimate, Labels, RidgePath, format_objective

type DesignReader = Callable[[object], tuple[Array | Matrix, Array | float]]


@dataclass(frozen=True)
class ParameterLayout:
    """The names of the solved coefficients, and the order in which all are reported."""

    solved: Sequence[str]
    order: Sequence[str]
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.solved:
            raise InputError("There is nothing to fit. Add a predictor, or keep the intercept.")
        if len(set(self.solved)) < len(self.solved):
            name = next(name for name in self.solved if self.solved.count(name) > 1)
            raise InputError(
                f"Two terms are named '{name}'. Rename the column or, if it is your own "
                "column of ones, pass intercept=False."
            )

    def reorder_rows(self, rows: Array, *, with_fixed_values: bool = False) -> Array:
        """Map one row for each solved name to one row for each reported name."""
        if self.order == self.solved:
            return rows
        indices = {name: i for i, name in enumerate(self.order)}
        arranged = np.zeros((len(self.order), *rows.shape[1:]))
        arranged[[indices[name] for name in self.solved]] = rows
        for name, value in self.fixed.items() if with_fixed_values else ():
            arranged[indices[name]] = value
        return arranged


class SampleMetadata(NamedTuple):
    """What a fit reports about its rows, whether or not it stores them."""

    row_count: int
    response: str
    predictors: tuple[str, ...]
    is_weighted: bool
    known_sigma: bool
    log_weights: float
    rows_left_out: tuple[int, ...]

    @classmethod
    def from_data(cls, data: Observations) -> Self:
        is_weighted = data.weights is not None
        noise = is_weighted, data.known_sigma, data.log_weights
        return cls(len(data.y), data.response, data.X.names, *noise, data.rows_left_out)

    def require_enough_rows(self, param_count: int, *, is_penalised: bool) -> None:
        if self.row_count >= (1 if is_penalised else param_count):
            return
        remedy = "Add rows, drop terms, or set lam > 0."
        remedy = remedy if self.row_count else "Pass some data."
        if self.rows_left_out:
            count = len(self.rows_left_out)
            remedy = f"Left out as missing, masked or of zero weight: {count}. {remedy}"
        raise InputError(
            f"There are too few rows: {self.row_count} usable, for {param_count} "
            f"parameter{'s' * (param_count != 1)}. {remedy}"
        )


class NullModel(NamedTuple):
    """The sums of squares with which R² and the F test compare a fit."""

    tss: float  # of the response
    is_centred: bool
    rss: float  # of the response less any offset; about its mean if `has_constant`
    has_constant: bool


@dataclass(frozen=True)
class ColumnReader:
    """Reads new points that have the same columns as the fitted data."""

    names: tuple[str, ...]
    by_name: bool

    def __call__(self, new: Any) -> tuple[Matrix, float]:
        return read_new_points(new, self.names, by_name=self.by_name), 0.0


@dataclass(frozen=True)
class LinearPredictor:
    model: LinearModel
    read_points: DesignReader

    def predict(self, new: Any) -> Array:
        columns, offset = self.read_points(new)
        values = self.model.predict(convert_to_matrix(columns))
        values += offset
        return values

    def whiten_points(self, new: Any) -> Array:
        return self.model.whiten_rows(convert_to_matrix(self.read_points(new)[0]))


@dataclass(frozen=True)
class LinearRows:
    """The rows of a linear fit. Each access verifies that they are unmodified."""

    model: LinearModel
    snapshot: Snapshot  # its y is the response less any offset
    predictor: Array | int | None  # its values, or its column index
    response: Array | None = None  # stored only where there is an offset

    @property
    def x(self) -> Array | None:
        if isinstance(self.predictor, int):
            return self.snapshot.get_observations().X.get_column(self.predictor).copy()
        return self.predictor

    @property
    def y(self) -> Array:
        return (
            self.snapshot.get_observations().y if self.response is None else self.response
        ).copy()

    @property
    def weights(self) -> Array | None:
        weights = self.snapshot.get_observations().weights
        return None if weights is None else weights.copy()

    @property
    def residuals(self) -> Array:
        data = self.snapshot.get_observations()
        return self.model.compute_residuals(data.X, data.y)

    @property
    def whitened_jacobian(self) -> Array:
        return self.model.whiten_rows(self.snapshot.get_observations().X)


def assemble_linear_fit(
    model: LinearModel,
    layout: ParameterLayout,
    metadata: SampleMetadata,
    null_model: NullModel,
    read_points: DesignReader,
    rows: LinearRows | None = None,
    path: RidgePath | None = None,
) -> Fit:
    objective, solution = model.objective, model.solution
    intercept = layout.solved[0] if objective.basis.has_constant else None
    with np.errstate(all="ignore"):
        params = model.compute_params()
    if not np.isfinite(params).all():
        raise InputError(
            "The coefficients are beyond the range of floats. Change the unit of y or of the "
            "predictors."
        )
    if path is not None:
        path = replace(path, params=layout.reorder_rows(path.params.T, with_fixed_values=True).T)
    if (sampling_factor := solution.sampling_factor) is not None:
        sampling_factor = layout.reorder_rows(sampling_factor)
    estimate = Estimate(
        tuple(layout.order),
        layout.reorder_rows(params, with_fixed_values=True),
        layout.reorder_rows(model.compute_covariance_factor()),
        metadata.row_count,
        solution.rss,
        tss=null_model.tss,
        is_centred=null_model.is_centred,
        null_rss=null_model.rss,
        null_param_count=int(null_model.has_constant),
        intercept=intercept,
        is_weighted=metadata.is_weighted,
        known_sigma=metadata.known_sigma,
        log_weights=metadata.log_weights,
        lam=objective.lam,
        shrinkage=solution.shrinkage,
        dof=solution.dof,
        sampling_factor=sampling_factor,
        path=path,
        fixed=tuple(layout.fixed),
        rows_left_out=metadata.rows_left_out,
    )
    text = format_objective(metadata.is_weighted, metadata.known_sigma)
    if objective.lam:
        scope = f", {'with' if objective.penalize_intercept else 'without'} the intercept in b"
        text += f" + λ ‖b‖², λ = {objective.lam:.6g}{scope if intercept else ''}"
    labels = Labels(metadata.response, metadata.predictors, objective=text)
    return Fit(estimate, LinearPredictor(model, read_points), rows, labels)
