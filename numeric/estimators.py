"""The linear fits as scikit-learn estimators. This module needs the `sklearn` extra."""

import math
import numbers
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from numeric.data.arrays import Array
from numeric.data.observations import Observations, build_observations
from numeric.errors import DependenceError, InputError
from numeric.fit import Fit
from numeric.linear.design import fit_design
from numeric.linear.minimum_norm import solve_minimum_norm
from numeric.linear.options import validate_flag

__all__ = ["LinearRegression", "Ridge"]

# float32 is not converted, because its precision decides which columns are dependent.
FLOAT_TYPES = (np.float64, np.float32)
MAX_DENSIFIED_ENTRIES = 250_000_000


def _densify_matrix(X: Any) -> Array:
    if issparse(X) and math.prod(X.shape) > MAX_DENSIFIED_ENTRIES:
        raise InputError(
            f"X is sparse with shape {X.shape}, and these estimators solve a dense problem of at "
            f"most {MAX_DENSIFIED_ENTRIES:,} entries. Use scikit-learn's sparse solvers."
        )
    return np.asarray(X.toarray() if issparse(X) else X)


class _LinearEstimator(MultiOutputMixin, RegressorMixin, BaseEstimator):
    fit_intercept: bool
    # For y of shape (n, 1), scikit-learn gives `Ridge` a 1-D `coef_` and the others a 2-D one.
    _keeps_single_target_axis = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Set `coef_`, `intercept_` and `fit_`: the `Fit`, or a list of them for a 2-D y."""
        lam = self._validate_penalty()
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=FLOAT_TYPES, multi_output=True, y_numeric=True
        )
        X = _densify_matrix(X)
        solved = [
            self._fit_target(self._load_observations(X, column, sample_weight), lam)
            for column in y.reshape(len(y), -1).T
        ]
        intercepts, coefficients, fits = zip(*solved, strict=True)
        has_target_axis = y.ndim == 2 and (y.shape[1] > 1 or self._keeps_single_target_axis)
        self.intercept_ = (
            np.array(intercepts) if y.ndim == 2 and self.fit_intercept else intercepts[0]
        )
        self.coef_ = np.array(coefficients) if has_target_axis else coefficients[0]
        self.fit_ = list(fits) if y.ndim == 2 else fits[0]
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=FLOAT_TYPES, reset=False)
        coefficients, fits = np.asarray(self.coef_), self._get_fits()
        if issparse(X) or not self._has_fitted_coefficients(fits):
            return np.asarray(X @ coefficients.T + self.intercept_)
        # A `Fit` predicts accurately even where the intercept and the other terms cancel.
        columns = [fit.predict(X) for fit in fits]
        return np.column_stack(columns) if coefficients.ndim == 2 else np.asarray(columns[0])

    def __getstate__(self) -> dict[str, Any]:
        """Exclude the training rows, which a stored model must not disclose."""
        state = dict(super().__getstate__())
        if isinstance(fits := state.get("fit_"), list):
            state["fit_"] = [fit and replace(fit, rows=None) for fit in fits]
        elif fits is not None:
            state["fit_"] = replace(fits, rows=None)
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_fits(self) -> list[Fit]:
        fits = getattr(self, "fit_", None)
        return [fit for fit in (fits if isinstance(fits, list) else [fits]) if fit is not None]

    def _has_fitted_coefficients(self, fits: list[Fit]) -> bool:
        """Whether `coef_` and `intercept_` still equal the parameters of `fits`."""
        slopes = [fit.params[fit.estimate.intercept is not None :] for fit in fits]
        intercepts = np.array([fit.params[0] if fit.estimate.intercept else 0.0 for fit in fits])
        return np.array_equal(slopes, np.atleast_2d(self.coef_)) and bool(
            np.all(intercepts == self.intercept_)
        )

    def _validate_penalty(self) -> float:
        return 0.0

    def _load_observations(self, X: Array, y: Array, weights: Any) -> Observations:
        data = build_observations(X, y, weights=weights, check_finite=False)
        if not len(data.y):
            raise InputError("Every weight is zero. Give some rows a positive weight.")
        names = tuple(getattr(self, "feature_names_in_", ()))
        return replace(data, X=replace(data.X, names=names, is_named=True)) if names else data

    def _fit_target(self, data: Observations, lam: float) -> tuple[float, Array, Fit | None]:
        has_intercept, names = validate_flag("fit_intercept", self.fit_intercept), data.X.names
        cause = f"There are only {len(data.y)} rows for {len(names) + has_intercept} parameters."
        if lam or len(data.y) >= len(names) + has_intercept:
            intercept = "(intercept)" if "intercept" in names else "intercept"
            try:
                fit = fit_design(
                    data, names=names, intercept=intercept if has_intercept else None, lam=lam
                )
            except DependenceError as error:
                if lam:
                    raise
                cause = f"The predictors are not independent: {error.relation}."
            else:
                return fit[intercept] if has_intercept else 0.0, fit.params[has_intercept:], fit
        warnings.warn(
            f"{cause} coef_ is the minimum-norm solution, and fit_ is None. "
            "For a unique solution, drop predictors or use Ridge.",
            stacklevel=2,
        )
        return *solve_minimum_norm(data, has_intercept), None


class LinearRegression(_LinearEstimator):
    """Least squares, as in `fit_multiple`.

    Pipelines often make dependent columns, so these get a warning and the minimum-norm solution.
    """

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept


class Ridge(_LinearEstimator):
    """Minimise ‖y − c − Xb‖² + alpha ‖b‖². `alpha` is the `lam` of `fit_ridge`."""

    _keeps_single_target_axis = False

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def _validate_penalty(self) -> float:
        if not isinstance(self.alpha, numbers.Real) or not 0 <= float(self.alpha) < math.inf:
            raise InputError(
                f"alpha is {self.alpha!r}. Pass one finite number that is not negative. "
                "To choose among several, use GridSearchCV or numeric.fit_ridge."
            )
        return float(self.alpha)
