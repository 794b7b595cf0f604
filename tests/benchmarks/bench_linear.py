"""Linear fits, with their standard errors, beside peers that give only the coefficients."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
import scipy.stats
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

import numeric
from tests.benchmarks.harness import Process, compare_timings
from tests.numeric.linear.problem_families import generate_conditioned_matrix


def run_benchmarks():
    for part in PARTS:
        part()


def time_dense():
    _time_multiple("10⁴×20", *_generate_data(10**4, 20), target=2)
    tenth = _time_multiple("10⁵×10", *_generate_data(10**5, 10))
    _time_multiple("10⁶×10", *_generate_data(10**6, 10), target=4, tenth=tenth)
    tenth = _time_multiple("2·10⁴×100", *_generate_data(20_000, 100))
    _time_multiple("2·10⁵×100", *_generate_data(200_000, 100), target=5, tenth=tenth)


def time_many_columns():
    _time_multiple("2·10⁴×1,000", *_generate_data(20_000, 1000), target=2)


def time_small():
    X, y = _generate_data(100, 3)
    _time_multiple(
        "100×3",
        X,
        y,
        target=2,
        peers={"LinearRegression": _create_estimator_peer(LinearRegression, X, y)},
    )
    X = 1e3 + generate_conditioned_matrix(np.random.default_rng(0), 150, 4, 1e3)
    y = X.sum(axis=1) + 1e-6 * _generate_data(150, 1)[1]
    peers = {"LinearRegression": _create_estimator_peer(LinearRegression, X, y)}
    _time_multiple("150×4, refined in extended precision", X, y, peers=peers)
    _time_multiple("1,000×10", *_generate_data(1000, 10))


def time_line():
    tenth = None
    for label, n, target in (("10⁶", 10**6, None), ("10⁷", 10**7, 3)):
        X, y = _generate_data(n, 1)
        x = X.ravel()
        tenth = compare_timings(
            f"A line through {label} points",
            lambda x=x, y=y: _get_params(numeric.fit_simple(x, y)),
            {"linregress": lambda x=x, y=y: scipy.stats.linregress(x, y)[1::-1]},
            agree=_are_close,
            target=target,
            floor=lambda x=x, y=y: (x @ x, x @ y),
            tenth=tenth,
        )


def time_ridge():
    for label, shape, target in (
        ("2·10⁵×100", (200_000, 100), 1.5),
        ("200×10⁴", (200, 10**4), None),
    ):
        X, y = _generate_data(*shape)
        compare_timings(
            f"Ridge, {label}",
            lambda X=X, y=y: _get_params(numeric.fit_ridge(X, y, 3.0)),
            {"Ridge": _create_estimator_peer(lambda: Ridge(3.0), X, y)},
            agree=_are_close,
            target=target,
            floor=lambda X=X: X.T @ X if len(X) > X.shape[1] else X @ X.T,
        )
    (X, y), lams = _generate_data(20_000, 50), np.geomspace(1e-3, 1e3, 100)
    compare_timings(
        "100 values of λ by leave-one-out, 2·10⁴×50",
        lambda: _get_params(numeric.fit_ridge(X, y, lams)),
        {"RidgeCV": _create_estimator_peer(lambda: RidgeCV(lams), X, y)},
        agree=_are_close,
        target=12,
        floor=lambda: X.T @ X,
    )


def time_input_types():
    rng = np.random.default_rng(1)
    X, y = _generate_data(500_000, 12)
    names = [f"c{j}" for j in range(12)]
    _time_multiple("5·10⁵×12, weighted", X, y, weights=rng.uniform(0.1, 10, len(y)))
    _time_multiple("5·10⁵×12, Fortran order", np.asfortranarray(X), y)
    _time_multiple("5·10⁵×12, pandas", pd.DataFrame(X, columns=names), pd.Series(y))
    _time_multiple("5·10⁵×12, polars", pl.DataFrame(X, schema=names), pl.Series(y))
    _time_multiple("5·10⁵×12, integers", (100 * X).astype(np.int32), y)


def time_ill_conditioned():
    rng = np.random.default_rng(2)
    for label, n, p in (("5,000×20", 5000, 20), ("5·10⁵×12", 500_000, 12), ("10⁵×100", 10**5, 100)):
        for condition_label, condition in (("10²", 1e2), ("10⁸", 1e8)):
            X = generate_conditioned_matrix(rng, n, p, condition) * n**0.5
            y = X @ rng.standard_normal(p) + rng.standard_normal(n) / condition
            # LinearRegression drops the weak directions, so its answer is another.
            peers = _create_lstsq_peers(X, y)
            _time_multiple(f"{label}, condition number {condition_label}", X, y, peers=peers)


def time_polynomials():
    rng = np.random.default_rng(3)
    for label, n, degree in (("50", 50, 3), ("10⁴", 10**4, 9), ("10⁶", 10**6, 5)):
        x = rng.uniform(0, 2, n)
        y = np.sin(3 * x) + 0.1 * rng.standard_normal(n)
        arguments = (x, y, degree)
        compare_timings(
            f"Degree {degree} through {label} points",
            lambda arguments=arguments: _get_params(numeric.fit_polynomial(*arguments)),
            {"polyfit": lambda arguments=arguments: np.polyfit(*arguments)[::-1]},
            agree=_are_close,
        )


def time_imports():
    peer = {"sklearn.linear_model": Process(sys.executable, "-c", "import sklearn.linear_model")}
    first_fit = "import numeric; numeric.fit_simple([1, 2, 3], [2, 4, 7]).stderr"
    for work, code in (("`import numeric`", "import numeric"), ("and a first fit", first_fit)):
        compare_timings(work, Process(sys.executable, "-c", code), peer, agree=str.__eq__, target=3)


PARTS = [
    time_dense,
    time_many_columns,
    time_small,
    time_line,
    time_ridge,
    time_input_types,
    time_ill_conditioned,
    time_polynomials,
    time_imports,
]


def _generate_data(n, p):
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p))
    return X, 3 + X @ rng.standard_normal(p) + rng.standard_normal(n)


def _time_multiple(work, X, y, *, weights=None, peers=None, **options):
    every_peer = _create_lstsq_peers(X, y, weights)
    every_peer["LinearRegression"] = _create_estimator_peer(
        LinearRegression, X, y, sample_weight=weights
    )
    array = np.asarray(X, dtype=float)
    return compare_timings(
        work,
        lambda: _get_params(numeric.fit_multiple(X, y, weights=weights)),
        peers or every_peer,
        agree=_are_close,
        floor=lambda: array.T @ array,
        **options,
    )


def _create_lstsq_peers(X, y, weights=None):
    """Their column of ones and their weighting are done beforehand, and are not timed."""
    A, b = np.column_stack([np.ones(len(y)), X]), np.asarray(y)
    if weights is not None:
        A, b = A * np.sqrt(weights)[:, None], b * np.sqrt(weights)
    return {
        "lstsq": lambda: np.linalg.lstsq(A, b)[0],
        "gelsy": lambda: scipy.linalg.lstsq(A, b, lapack_driver="gelsy")[0],
    }


def _create_estimator_peer(estimator, X, y, **options):
    def fit():
        model = estimator().fit(X, y, **options)
        return np.append(model.intercept_, model.coef_)

    return fit


def _get_params(fit):
    assert fit.stderr.min() > 0
    return fit.params


def _are_close(ours, theirs):
    return np.abs(ours - theirs).max() < 1e-6 * np.abs(ours).max()
