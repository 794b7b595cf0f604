"""Chunks and Dask arrays give the fit of the same rows in memory."""

import weakref

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from astropy.utils.masked import Masked
from distributed import Client, LocalCluster, get_task_stream

import numeric
from tests.numeric.linear.problem_families import generate_conditioned_matrix
from tests.numeric.linear.reference import solve_exactly

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1000, 4)) + 3
Y = X @ [1, -2, 3, 0.5] + 7 + RNG.standard_normal(1000)
NOISE = RNG.uniform(0.2, 5, 1000)
EDGES = [0, 1, 1, 3, 400, 410, 1000]
OPTIONS = [{}, {"intercept": False}, {"lam": 30}, {"lam": 30, "penalize_intercept": True}]


def split_chunks(*arrays):
    return zip(*(np.split(array, EDGES) for array in arrays), strict=True)


def assert_same(actual, expected):
    assert (actual.names, actual.n) == (expected.names, expected.n)
    assert actual.rows_left_out == expected.rows_left_out
    for name in ("params", "stderr", "rss", "r2", "dof", "aic"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-11)
    np.testing.assert_allclose(actual.band(X[:3]), expected.band(X[:3]), rtol=1e-11)


@pytest.mark.parametrize("options", OPTIONS)
def test_chunks(options):
    expected = numeric.fit_ridge(X, Y, **{"lam": 0} | options)
    assert_same(numeric.fit_chunks(split_chunks(X, Y), **options), expected)


@pytest.mark.parametrize("noise", ["weights", "sigma"])
def test_weighted_chunks(noise):
    actual = numeric.fit_chunks(split_chunks(X, Y, NOISE), noise=noise)
    assert_same(actual, numeric.fit_multiple(X, Y, **{noise: NOISE}))


def test_missing_values_are_reported_or_dropped():
    y = np.where(np.isin(np.arange(1000), [0, 405]), np.nan, Y)
    actual = numeric.fit_chunks(split_chunks(X, y), missing="drop")
    assert_same(actual, numeric.fit_multiple(X, y, missing="drop"))
    with pytest.raises(numeric.InputError, match=r"In chunk 1: y is missing \(NaN\) in row 5"):
        numeric.fit_chunks([(X[1:400], y[1:400]), (X[400:], y[400:])])


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    actual = numeric.fit_chunks([(frame[:500], Y[:500]), (frame[500:][list("dcba")], Y[500:])])
    assert_same(actual, numeric.fit_multiple(frame, Y))


@pytest.mark.parametrize("drift", [0, 1e4])
def test_columns_near_a_million(drift):
    columns = 1e6 + X + np.outer(np.linspace(0, drift, 1000), [1, 0, 0, 0])
    y = Y + np.linspace(0, drift, 1000)
    actual, expected = numeric.fit_chunks(split_chunks(columns, y)), solve_exactly(columns, y)
    np.testing.assert_allclose(actual.params, expected.params, rtol=1e-12)
    np.testing.assert_allclose(actual.stderr, expected.stderr, rtol=1e-11)


def test_the_condition_number_is_not_squared():
    columns = generate_conditioned_matrix(np.random.default_rng(1), 1000, 4, 1e9)
    y = columns @ [1, 2, 3, 4]
    assert (
        solve_exactly(columns, y).compute_error(numeric.fit_chunks(split_chunks(columns, y)).params)
        < 1e9 * 1e-15
    )


def test_each_block_is_freed_before_the_next_is_allocated():
    def iter_blocks():
        for start in range(0, 1000, 100):
            block = X[start : start + 100].copy()
            alive = weakref.ref(block)
            yield block, Y[start : start + 100]
            del block
            assert alive() is None

    assert numeric.fit_chunks(iter_blocks()).n == 1000


def test_a_reused_buffer():
    def iter_blocks(buffer):
        for start in range(0, 1000, 100):
            buffer[:] = X[start : start + 100]
            yield buffer, Y[start : start + 100]

    assert_same(numeric.fit_chunks(iter_blocks(np.empty((100, 4)))), numeric.fit_multiple(X, Y))


@pytest.mark.parametrize("name", ["residuals", "leverage", "cooks_distance", "stderr_hc3"])
def test_row_statistics_raise_unavailable_error(name):
    actual = numeric.fit_chunks([(X, Y)])
    assert "intercept" in str(actual)
    with pytest.raises(numeric.UnavailableError, match="does not keep them"):
        getattr(actual, name)


@pytest.mark.parametrize(
    ("chunks", "options", "message"),
    [
        ([], {}, "no chunks"),
        (3, {}, "must be an iterable"),
        ((X, Y), {}, "Chunk 0 is not a pair"),
        ([(X, Y), (X[:, :2], Y)], {}, "The chunks differ"),
        ([(X, Y), (X, Y, NOISE)], {}, "and weights"),
        ([(X, Y), (X, Y[1:])], {}, "In chunk 1: X has 1000 rows but y has 999"),
        ([(X[:2], Y[:2]), (X[2:4], Y[2:4])], {}, "too few rows: 4 usable"),
        ([(X, Y)], {"lam": "auto"}, "Give one value"),
        ([(X, Y)], {"noise": "variance"}, "'weights' or 'sigma'"),
    ],
)
def test_bad_chunks(chunks, options, message):
    with pytest.raises(numeric.FitError, match=message):
        numeric.fit_chunks(chunks, **options)


@pytest.mark.parametrize("options", OPTIONS)
def test_dask_arrays_with_misaligned_chunks(options):
    options = {"lam": 0, "weights": NOISE} | options
    actual = numeric.fit_ridge(da.from_array(X, (130, 3)), da.from_array(Y, 77), **options)
    assert_same(actual, numeric.fit_ridge(X, Y, **options))


@pytest.mark.parametrize("y", [Y.tolist(), Y[:, None], pd.Series(Y)], ids=type)
def test_dask_predictors_with_in_memory_response(y):
    actual = numeric.fit_multiple(da.from_array(X, 300), y, sigma=np.float32(2))
    assert_same(actual, numeric.fit_multiple(X, Y, sigma=2))


def test_dask_predictors_with_a_masked_astropy_response():
    mask = np.arange(1000) % 7 == 0
    actual = numeric.fit_multiple(da.from_array(X, 300), Masked(Y, mask))
    assert_same(actual, numeric.fit_multiple(X, np.ma.masked_array(Y, mask)))


def test_bad_dask_arrays():
    lazy = da.from_array(X, 300)
    with pytest.raises(numeric.InputError, match="X has 1000 rows but y has 999"):
        numeric.fit_multiple(lazy, Y[1:])
    with pytest.raises(numeric.InputError, match="compute_chunk_sizes"):
        numeric.fit_multiple(lazy[lazy[:, 0] > 3], Y)


def test_a_distributed_cluster():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local["worker_dashboard_address"] = "127.0.0.1:0"
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        lazy, y = da.from_array(1e6 + X, (125, 4)), da.from_array(Y, 125)
        with get_task_stream() as stream:
            actual = numeric.fit_multiple(lazy, y)
        assert sum("merge" in str(task["key"]) for task in stream.data) == 7
        assert_same(actual, numeric.fit_multiple(1e6 + X, Y))
        assert_same(numeric.fit_ridge(lazy, y, 30), numeric.fit_ridge(1e6 + X, Y, 30))
        with pytest.raises(numeric.InputError, match=r"In chunk 2: y is infinite in row 10"):
            numeric.fit_multiple(lazy, np.where(np.arange(1000) == 260, np.inf, Y))
