"""`derive.fit` keeps the precision, masks and labels of its columns."""

import copy
import pickle
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, Table
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose

import derive
import numeric

SAVED = Path(__file__).parents[2] / "saved"
EPOCH = 1_700_000_000_000_000_000
STEPS = np.array([0, 37, 101, 150, 222, 301, 377, 460, 512])
X = np.arange(9.0)
Y = np.array([1.1, 2.9, 5.2, 7.1, 8.8, 11.3, 12.9, 15.2, 16.8])
LABELS = ["low", "high", "mid"] * 3
ORDER = ["unused", "mid", "low", "high"]


@pytest.mark.parametrize("model", ["y ~ C + K", "y = a - b C + c K/2", "y ~ C + I(K - 273)"])
@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_float32_columns_that_differ_by_rounding_are_dependent(model, table):
    celsius = np.random.default_rng(0).uniform(10, 30, 9)
    data = {"C": np.float32(celsius), "K": np.float32(celsius + 273.15), "y": Y}
    with pytest.raises(numeric.DependenceError):
        derive.fit(model, table(data))


@pytest.mark.parametrize(
    ("model", "slope"),
    [
        ("y ~ t", 2),
        ("y = a - b t", -2),
        ("y = a + b t/1000", 2000),
        (f"y = a + b (t - {EPOCH})", 2),
        (f"y ~ I(t/10 - {EPOCH // 10})", 20),
    ],
)
@pytest.mark.parametrize("series", [list, pl.Series, pa.array, lambda v: pd.array(v, "Int64")])
def test_integers_beyond_float64_keep_every_digit(model, slope, series):
    times = [*(EPOCH + STEPS).tolist(), None]
    fit = derive.fit(model, {"t": series(times), "y": [*(2.0 * STEPS + 5), 0.0]})
    assert fit.params[1] == pytest.approx(slope, rel=1e-13)
    assert fit.predict({"t": [EPOCH + 3]}) == pytest.approx([11], abs=1e-6)


def test_integers_that_a_solver_would_round_are_refused():
    data = {"t": EPOCH + STEPS, "y": Y}
    for model in ("t ~ y", "y = a exp(k t)", "y = a + 2 t"):
        with pytest.raises(numeric.InputError, match="integers beyond 2⁵³"):
            derive.fit(model, data)
    assert_allclose(
        derive.fit(f"t - {EPOCH} ~ y", data).params, numeric.fit_simple(Y, STEPS).params
    )


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        pl.Series,
        pa.array,
        lambda times: pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("CET"),
        lambda times: list(pd.Series(times)),
        lambda times: times.astype(str),
    ],
)
def test_timestamps_keep_their_nanoseconds(convert):
    times = np.datetime64("2024-02-29T23:59:59.999999900") + STEPS.astype("timedelta64[ns]")
    fit = derive.fit("y ~ t", {"t": convert(times), "y": 2.0 * STEPS})
    assert fit["t"] == pytest.approx(2 * 86_400e9, rel=1e-13)
    assert fit.predict({"t": ["1600-01-01"]}) == pytest.approx(-154_923 * fit["t"], rel=1e-13)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([None, *LABELS[1:]]).dictionary_encode(),
        pa.DictionaryArray.from_arrays([3, 1, 2, 0, 1, 2, 0, 1, 2], [*LABELS[:3], None]),
        pl.Series([None, *LABELS[1:]], dtype=pl.Categorical),
        pd.Series([None, *LABELS[1:]], dtype="category"),
        MaskedColumn(LABELS, mask=X == 0),
        Masked(LABELS, mask=X == 0),
    ],
)
def test_null_labels_drop_their_rows(column):
    fit = derive.fit("y ~ x + g", {"x": X, "y": Y, "g": column})
    assert (fit.names, fit.rows_left_out) == (["intercept", "x", "g[low]", "g[mid]"], [0])
    assert_allclose(
        fit.params, derive.fit("y ~ x + g", {"x": X[1:], "y": Y[1:], "g": LABELS[1:]}).params
    )
    assert np.isnan(fit.predict({"x": X, "g": column})).tolist() == [True] + [False] * 8


@pytest.mark.parametrize("masked", [Masked, MaskedColumn, np.ma.array])
@pytest.mark.parametrize("model", ["y ~ x", "y = a x^b + c"])
def test_masked_values_drop_their_rows(masked, model):
    fit = derive.fit(
        model, Table({"x": X + 1, "y": masked(np.where(X == 4, -999, Y), mask=X == 4)})
    )
    assert fit.rows_left_out == [4]
    assert_allclose(fit.params, derive.fit(model, {"x": X[X != 4] + 1, "y": Y[X != 4]}).params)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(LABELS, ORDER),
        pd.Series(pd.Categorical(LABELS, ORDER, ordered=True)),
        pl.Series(LABELS, dtype=pl.Enum(ORDER)),
        pa.array(pd.Categorical(LABELS, ORDER, ordered=True)),
    ],
)
def test_baseline_is_the_first_category(column):
    data = {"x": X, "y": Y, "g": column}
    fit = derive.fit("y ~ g", data)
    assert fit.names == ["intercept", "g[low]", "g[high]"]
    assert fit["intercept"] == pytest.approx(Y[2::3].mean())
    assert fit.predict({"g": ["high"]}) == pytest.approx([Y[1::3].mean()])
    assert list(derive.fit("y ~ x", data, by="g")) == ORDER[1:]


def test_pandas_row_with_integer_labels_is_read_by_label():
    frame = pd.DataFrame({0: X, 1: X**2, 2: Y})
    fit = derive.fit("`2` ~ `0` + `1`", frame)
    assert_allclose(fit.predict(frame.iloc[3][[2, 1, 0]]), [fit.params @ [1, 3, 9]])


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["1.10", "1.8", "1.9"], ["1.10", "1.8", "1.9"]),
        (["007", "7", "10"], ["007", "7", "10"]),
        (["0.5", "2.0", "10.0"], [0.5, 2, 10]),
        (["0,5", "2,0", "10,0"], [0.5, 2, 10]),
        (["1.5", "2.5", "ctrl"], ["1.5", "2.5", "ctrl"]),
        (["0.10", "0.25", "1.00"], [0.1, 0.25, 1]),
        ([str(2**53 + step) for step in range(3)], [2**53, 2**53 + 1, 2**53 + 2]),
    ],
)
def test_labels_in_a_file_are_compared_as_written(tmp_path, labels, keys):
    path = tmp_path / "groups.csv"
    path.write_text(
        "g;x;y\n"
        + "".join(f"{g};{x:.0f};{10 * y:.0f}\n" for g, x, y in zip(labels * 3, X, Y, strict=True))
    )
    fits = derive.fit("y ~ x", path, by="g")
    assert list(fits) == keys
    assert_allclose(fits[keys[1]].params, numeric.fit_simple(X[1::3], 10 * Y[1::3]).params)
    second_row = numeric.read_table(path).take([1])
    predicted = derive.analyze("y ~ x", path, by="g").predict(second_row).columns["predicted"]
    assert predicted == pytest.approx(fits[keys[1]].predict(second_row))
    assert derive.fit("y ~ C(g)", path).predict(second_row) == pytest.approx([10 * Y[1::3].mean()])


@pytest.mark.parametrize("series", [list, pl.Series, pa.array, lambda v: pd.array(v, "Int64")])
def test_large_integer_labels_with_nulls_stay_distinct(series):
    labels = [None, *[2**60, 2**60 + 1] * 4]
    fits = derive.fit("y ~ x", {"x": X, "y": Y, "g": series(labels)}, by="g")
    assert {key: fit.n for key, fit in fits.items()} == {2**60: 4, 2**60 + 1: 4}


def test_grouping_by_several_columns():
    data = {"x": X, "y": Y, "a": [*"qqqqpppp", None], "b": [2, 2, 1, 1, 1, 1, 1, 1, 1]}
    fits = derive.fit("y = m x", data, by=["a", "b"])
    assert (fits.by, list(fits)) == (("a", "b"), [("p", 1), ("q", 1), ("q", 2)])
    assert fits["q", 1]["m"] == pytest.approx(X[2:4] @ Y[2:4] / (X[2:4] @ X[2:4]))
    for by in ([], 3, ["a", 3]):
        with pytest.raises(numeric.InputError, match="by must be"):
            derive.fit("y ~ x", data, by=by)


def test_oversized_design_is_refused_before_it_is_allocated():
    rows = np.arange(400_000)
    data = {"x": np.sin(rows), "y": np.cos(rows), "g": rows % 2000}
    tracemalloc.start()
    with pytest.raises(
        derive.ProblemError, match=r"With g .* 2,001 columns; the limit is 250,000,000"
    ):
        derive.fit("y ~ x + C(g)", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * rows.nbytes


@pytest.mark.parametrize("model", ["y = b sqrt(x)", "y = b x - c", "y = b x + 1", "y ~ 0 + g"])
def test_r2_is_centred(model):
    fit = derive.fit(model, {"x": X, "y": Y, "g": LABELS})
    assert fit.r2_is_centred
    assert fit.r2 == pytest.approx(1 - fit.rss / np.sum((Y - Y.mean()) ** 2))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("model", ["log(N) = a - k t", "N = a exp(-k t)", "N ~ poly(t, 2)"])
def test_fits_survive_copying(clone, model):
    fit = derive.fit(model, SAVED / "counts.csv", sigma={"N": "sN"})
    assert str(clone(fit)) == str(fit)
    assert_allclose(clone(fit).band([1.0, 2.0]), fit.band([1.0, 2.0]), rtol=1e-14)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_grouped_fits_survive_copying(clone):
    data = {"x": X, "y": Y, "g": [*"aaaabbbb", "c"]}
    with pytest.warns(UserWarning, match="1 of 3 groups"):
        fits = derive.fit("y ~ x", data, by="g")
    copied = clone(fits)
    assert (copied.by, str(copied["b"])) == ("g", str(fits["b"]))
    assert str(copied.failures["c"]) == str(fits.failures["c"])
    assert [*copied, *copied.failures] == ["a", "b", "c"]


def test_suggested_terms_for_text_columns_are_accepted():
    data = {"x": X, "y": Y, "lot no": ["1.5", "2.5", "ctrl"] * 3}
    with pytest.raises(numeric.InputError, match=r"write C\(`lot no`\)"):
        derive.fit("y ~ `lot no`", data)
    assert derive.fit("y ~ C(`lot no`)", data).names[1:] == ["lot no[2.5]", "lot no[ctrl]"]
    data["lot no"] = LABELS
    with pytest.raises(numeric.InputError, match=r"'y ~ x \+ `lot no`'"):
        derive.fit("y = a `lot no`", data)
    assert derive.fit("y ~ x + `lot no`", data).names[2:] == ["lot no[low]", "lot no[mid]"]


def test_parquet_keeps_categories_and_large_integers(tmp_path):
    path = tmp_path / "table.parquet"
    labels = pl.Series(LABELS, dtype=pl.Enum(ORDER))
    pl.DataFrame({"t": EPOCH + STEPS, "g": labels, "y": 2.0 * STEPS}).write_parquet(path)
    fit = derive.fit("y ~ t + g", path)
    assert fit.names == ["intercept", "t", "g[low]", "g[high]"]
    assert fit["t"] == pytest.approx(2, rel=1e-13)


def test_batches_are_not_merged():
    fits = derive.fit("y ~ x", SAVED / "batches.csv", by="batch")
    assert [fits[label].n for label in ("1.1", "1.10")] == [3, 3]


def test_masked_rows_of_dask_blocks_are_dropped():
    x = np.arange(12.0)
    is_masked = np.isin(x, [3, 10])
    y = np.ma.array(np.where(is_masked, 1e3, 1 + 2 * x + np.cos(x)), mask=is_masked)
    lazy_x, lazy_y = da.from_array(x, chunks=4), da.from_array(y, chunks=5)
    expected = numeric.fit_simple(x[~is_masked], y.compressed()).params
    for fit in (
        numeric.fit_multiple(lazy_x, lazy_y),
        numeric.fit_simple(x, lazy_y),
        numeric.fit_multiple({"x": da.ma.masked_array(lazy_x, is_masked)}, y.data),
        numeric.fit_curve(lambda x, a, b: a + b * x, x, lazy_y, [0, 1]),
        derive.fit("y ~ x", {"x": lazy_x, "y": lazy_y}),
    ):
        assert fit.rows_left_out == [3, 10]
        assert fit.params == pytest.approx(expected)
