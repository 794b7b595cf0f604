"""The public linear fits.

Each takes `weights`, which multiply the squared residuals, or `sigma`, known standard deviations.
A NaN is an error unless `missing="drop"`.
"""

from dataclasses import replace
from typing import Any

from numeric.data.containers import is_dask
from numeric.data.matrix import Matrix
from numeric.data.observations import Observations, build_observations
from numeric.errors import InputError
from numeric.fit import Fit
from numeric.linear.assembly import ColumnReader
from numeric.linear.dask_reduction import reduce_dask
from numeric.linear.design import fit_design
from numeric.linear.options import get_intercept_name, validate_degree
from numeric.linear.streaming import fit_blocks


def fit_simple(
    x: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
) -> Fit:
    """Fit the line y = intercept + slope · x. The slope is named after x."""
    data = _load_single_predictor(x, y, weights, sigma, missing)
    return fit_design(data, names=data.X.names, intercept=get_intercept_name(intercept))


def fit_multiple(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
) -> Fit:
    """Fit y to the columns of an array, a table or a Dask array.

    Linearly dependent columns raise `DependenceError`. For those, use `fit_ridge`.
    """
    return fit_ridge(X, y, 0, intercept=intercept, weights=weights, sigma=sigma, missing=missing)


def fit_polynomial(
    x: Any,
    y: Any,
    degree: int,
    *,
    lam: Any = 0,
    intercept: bool = True,
    penalize_intercept: bool = False,
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
) -> Fit:
    """Fit the coefficients of 1, x, x², ... in the caller's x. `lam` penalises exactly these.

    Where x is far from 0 they cancel, so evaluate the curve with `predict`, not from `params`.
    """
    degree, data = validate_degree(degree), _load_single_predictor(x, y, weights, sigma, missing)
    (name,) = data.X.names
    names = [name, *(f"{name}^{power}" for power in range(2, degree + 1))]
    options: dict[str, Any] = {"names": names, "degrees": [degree]}
    if degree == 0:
        data.require_finite()
        options = {
            "names": [],
            "x": data.X.get_column(0),
            "read": _ConstantReader((name,), data.X.is_named),
        }
        data = replace(data, X=Matrix((), (), data.X.row_count))
    fit = fit_design(
        data,
        intercept=get_intercept_name(intercept),
        lam=lam,
        penalize_intercept=penalize_intercept,
        **options,
    )
    return fit if degree else fit.replace_labels(predictors=(name,))


def fit_ridge(
    X: Any,
    y: Any,
    lam: Any,
    *,
    intercept: bool = True,
    penalize_intercept: bool = False,
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
) -> Fit:
    """Minimise ‖y − c − Xb‖² + λ‖b‖². The columns are not rescaled.

    For a sequence or "auto", λ is the value with the least exact leave-one-out error.
    """
    if is_dask(X):
        return fit_blocks(
            lambda: reduce_dask(X, y, weights, sigma, missing), lam, intercept, penalize_intercept
        )
    data = build_observations(
        X, y, weights=weights, sigma=sigma, missing=missing, check_finite=False
    )
    return fit_design(
        data,
        names=data.X.names,
        intercept=get_intercept_name(intercept),
        lam=lam,
        penalize_intercept=penalize_intercept,
    )


class _ConstantReader(ColumnReader):
    """Reads new points for a polynomial of degree 0, which requires only their count."""

    def __call__(self, new: Any) -> tuple[Matrix, float]:
        return Matrix((), (), super().__call__(new)[0].row_count), 0.0


def _load_single_predictor(x: Any, y: Any, weights: Any, sigma: Any, missing: str) -> Observations:
    data = build_observations(
        x, y, weights=weights, sigma=sigma, missing=missing, check_finite=False
    )
    if len(data.X.names) != 1:
        raise InputError(
            f"x must be one column, but it has {len(data.X.names)}. "
            "For several predictors, use fit_multiple."
        )
    if data.X.is_named or data.X.names == ("x",):
        return data
    return replace(data, X=replace(data.X, names=("x",)))
