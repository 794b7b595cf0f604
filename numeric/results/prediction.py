"""A fit at new points: predictions, bands, scores and inverse prediction."""

import math
from typing import Any

import numpy as np

from numeric.data.arrays import Array
from numeric.data.containers import get_columns
from numeric.data.matrix import read_float_column
from numeric.data.observations import build_observations
from numeric.data.validation import require_same_index
from numeric.data.weights import compute_row_weights
from numeric.errors import InputError, UnavailableError
from numeric.results import calibration, distributions
from numeric.results.estimate import FittedModel, NoiseSource, compute_total_squares
from numeric.results.statistics import Statistics, compute_row_norms

MAX_EXTRAPOLATION = 3


class Predictor(Statistics):
    """A `Fit` without its display methods."""

    def predict(self, new: Any) -> Array:
        """The fitted value at each new point. A table's columns are matched by name."""
        return self.require_model().predict(new)

    def score(self, new: Any, y: Any) -> float:
        """R² on other data: unweighted, and about the mean of this y."""
        require_same_index({"new": new, "y": y})
        self._require_fitted_scale(new, y)
        predicted = self.predict(new)
        if np.isnan(predicted).any() and not np.ma.is_masked(new):
            raise InputError(
                f"There is no prediction for row {np.isnan(predicted).argmax()} (counting from 0), "
                "which has a missing or impossible value. Leave the row out."
            )
        data = build_observations(np.ma.masked_where(np.isnan(predicted), predicted), y)
        if not len(data.y):
            raise InputError("There are no rows to score. Pass at least two.")
        errors, total = data.y - data.X.get_block()[:, 0], compute_total_squares(data.y, None)
        return 1 - float(errors @ errors) / total if total else math.nan

    def band(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
    ) -> tuple[Array, Array]:
        """The lower and upper limits of the curve or, for "prediction", of a new observation."""
        if kind not in ("confidence", "prediction"):
            raise InputError(f"kind must be 'confidence' or 'prediction', not {kind!r}.")
        centre = self.predict(new)
        noise_sd = (
            self._compute_noise_sd(new, len(centre), weights, sigma)
            if kind == "prediction"
            else 0.0
        )
        half_width = self._compute_half_width(new, noise_sd, level)
        return centre - half_width, centre + half_width

    def inverse(
        self, y: Any, level: float = 0.95, *, weights: Any = None, sigma: Any = None
    ) -> tuple[Any, Any, Any]:
        """The x at which a new reading y was taken, and its lower and upper limit.

        The limits are where the prediction band meets y, and infinite where it never does.
        """
        model, x = self.require_model(), self.require_rows().x
        if x is None:
            raise UnavailableError(
                "inverse() needs a fit with just one numeric predictor. Fit y against that alone."
            )
        readings = read_float_column(y, "y")
        if not np.isfinite(readings).all():
            raise InputError("inverse() requires finite readings; y contains NaN or infinity.")
        self._require_near_fitted_range(readings)
        noise_sd = self._compute_noise_sd(None, len(readings), weights, sigma)
        result = calibration.invert_curve(
            model.predict,
            lambda at: self._compute_half_width(at, noise_sd, level),
            readings,
            (float(x.min()), float(x.max())),
        )
        return (
            result
            if np.ndim(y)
            else (float(result[0][0]), float(result[1][0]), float(result[2][0]))
        )

    def require_model(self) -> FittedModel:
        if self.model is None:
            raise UnavailableError(
                "This requires a model, and fit_leastsq has only residuals. Use fit_curve."
            )
        return self.model

    def _require_near_fitted_range(self, readings: Array) -> None:
        """Refuse a reading so far from the data that it is probably on another scale."""
        y = self.require_rows().y
        assert y is not None
        low, high = float(y.min()), float(y.max())
        distances = np.maximum(low - readings, readings - high)
        # y = 0 asks for the x-intercept, as the method of standard additions does.
        is_far = (distances > MAX_EXTRAPOLATION * (high - low)) & (readings != 0)
        if is_far.any():
            response = self.labels.response
            raise InputError(
                f"inverse() got y={readings[is_far.argmax()]:g}, but the fit is of {response}, "
                f"whose data range from {low:g} to {high:g}. Pass a value of {response} within "
                f"{MAX_EXTRAPOLATION} times the width of that range from the data."
            )

    def _require_fitted_scale(self, new: Any, y: Any) -> None:
        """Refuse to score a fit of log(y) against the untransformed column y."""
        response, table = self.labels.response, get_columns(new) or {}
        if response in table:
            return
        for name in set(self.labels.response_columns) & set(table) - set(self.labels.predictors):
            if np.array_equal(table[name], y):
                raise InputError(
                    f"The fit is of {response}, but these are the values of {name}. "
                    f"Pass those of {response}."
                )

    def _compute_half_width(self, new: Any, noise_sd: Array | float, level: float) -> Array:
        curve_sd = self._noise_sd * compute_row_norms(
            self._apply_shrinkage(self.require_model().whiten_points(new))
        )
        return distributions.compute_critical_value(level, self._noise_dof) * np.hypot(
            curve_sd, noise_sd
        )

    def _compute_noise_sd(
        self, new: Any, row_count: int, weights: Any, sigma: Any
    ) -> Array | float:
        """Return the standard deviation of each new observation about the true curve."""
        require_same_index({"new": new, "weights": weights, "sigma": sigma})
        if weights is None and sigma is None and self.estimate.is_weighted:
            option = "sigma" if self.estimate.known_sigma else "weights"
            source = self.model if isinstance(self.model, NoiseSource) else None
            columns = source.noise_columns if source is not None else ()
            table = get_columns(new) or {}
            if not set(columns or [option]) <= set(table):
                listed = " and ".join(f"'{column}'" for column in columns or [option])
                alternative = f", or a table of new points with the column {listed}"
                raise InputError(
                    f"The fit used {option}, so a new observation requires its own {option}. "
                    f"Pass {option}={alternative * (new is not None)}."
                )
            values = source.evaluate_noise(new) if source is not None and columns else table[option]
            weights, sigma = (None, values) if option == "sigma" else (values, None)
        new_weights = compute_row_weights(row_count, weights, sigma)
        if new_weights is None:
            return self._noise_sd
        return (self._noise_sd if sigma is None else 1.0) / np.sqrt(new_weights)
