"""Every container gives the same fit, and invalid input raises an error that names its cause."""

from decimal import Decimal

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked

import numeric
from numeric import fit_multiple, fit_polynomial, fit_ridge, fit_simple

A, B = [1, 2, 3, 4, 5, 6, 100], [3, 1, 4, 1, 5, 9, 2]
Y = [2.9, 5.2, 6.8, 9.4, 10.6, 13.9, 14.1]
X = np.column_stack([A, B]).astype(float)
TABLES = [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
COLUMNS = [tuple, pd.Series, pd.Index, pl.Series, pa.array, np.ma.array]
COLUMNS += [lambda v: np.array(v)[:, None], lambda v: [Decimal(str(entry)) for entry in v]]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def replace_entry(values, row, value):
    values = np.array(values, dtype=float)
    values[row] = value
    return values


@pytest.mark.parametrize("container", COLUMNS)
def test_column_containers_give_the_same_fit(container):
    fit = fit_simple(container(A), container(Y), weights=container(B))
    assert_close(fit.params, fit_simple(A, Y, weights=B).params)
    assert fit.names == ["intercept", "x"]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8", "f2", "f4", ">f8", "g", object])
def test_number_types_neither_overflow_nor_round(dtype):
    assert_close(fit_polynomial(np.array(A, dtype), Y, 3).params, fit_polynomial(A, Y, 3).params)
    assert_close(fit_multiple(X.astype(dtype), Y).params, fit_multiple(X, Y).params)


@pytest.mark.parametrize("container", TABLES)
def test_column_names_are_kept_and_matched_in_predict(container):
    fit = fit_multiple(container({"a": A, "b": B}), container({"mass": Y}))
    assert (fit.names, fit.labels.response) == (["intercept", "a", "b"], "mass")
    assert_close(fit.params, fit_multiple(X, Y).params)
    assert_close(
        fit.predict(container({"note": ["n"], "b": [2], "a": [10]})), fit.params @ [1, 10, 2]
    )
    with pytest.raises(numeric.InputError, match="no column 'b'"):
        fit.predict(container({"a": [10], "c": [2]}))


def test_predict_accepts_a_single_point():
    fit = fit_multiple({"a": A, "b": B}, Y)
    for point in ([10, 2], [[10, 2]], {"b": 2, "a": 10}, pd.Series({"b": 2, "a": 10})):
        assert_close(fit.predict(point), [fit.params @ [1, 10, 2]])
    with pytest.raises(numeric.InputError, match="no column 'a'"):
        fit.predict(pd.Series({"b": 2, "c": 10}))


@pytest.mark.parametrize(
    "container", [list, pl.Series, pa.array, lambda v: pd.Series(v, dtype="Int64")]
)
def test_nulls_are_refused_or_dropped(container):
    x = container([*A[:2], None, *A[3:]])
    with pytest.raises(numeric.InputError, match=r"x is missing \(NaN\) in row 2"):
        fit_simple(x, Y)
    fit = fit_simple(x, Y, missing="drop")
    assert_close(fit.params, fit_simple(np.delete(A, 2), np.delete(Y, 2)).params)
    assert fit.rows_left_out == [2]


def test_masked_entries_drop_their_rows():
    masked = np.ma.masked_equal(replace_entry(X, (1, 1), -999), -999)
    fit = fit_multiple(masked, np.ma.masked_invalid(replace_entry(Y, 4, np.inf)))
    assert fit.rows_left_out == [1, 4]
    assert_close(fit.params, fit_multiple(np.delete(X, [1, 4], 0), np.delete(Y, [1, 4])).params)


@pytest.mark.parametrize("columns", [2, 20])
def test_memory_layout_does_not_change_the_fit(columns):
    rng = np.random.default_rng(0)
    table, y = rng.standard_normal((20_011, columns)) + 5, rng.standard_normal(20_011)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(y)), table]), y)[0]
    strided = np.repeat(table[::-1], 2, axis=1)[::-1, ::2]
    for layout in (table, np.asfortranarray(table), strided, pd.DataFrame(table)):
        np.testing.assert_allclose(fit_multiple(layout, y).params, expected, atol=1e-13)


def test_inputs_are_not_modified():
    table, y, weights = arrays = X.copy(), np.array(Y), np.array(B, dtype=float)
    for array in arrays:
        array.flags.writeable = False
    for fit in (fit_ridge(table, y, "auto", weights=weights), fit_polynomial(table[:, 0], y, 2)):
        assert np.isfinite(fit.residuals).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_simple(A, Y[1:]), "x has 7 rows but y has 6"),
        (lambda: fit_simple(A, Y, weights=B[1:]), "y has 7 rows but weights has 6"),
        (lambda: fit_multiple({"a": A, "b": B[1:]}, Y), "'a' has 7 rows but 'b' has 6"),
        (lambda: fit_multiple(X.T, Y), "Transpose X"),
        (lambda: fit_multiple([[1, 2], [3]], [1, 2]), "rows of X differ in length"),
        (lambda: fit_multiple(X[None], Y), "Reshape"),
        (lambda: fit_simple(X, Y), "use fit_multiple"),
        (lambda: fit_simple(A, X), "one column at a time"),
        (
            lambda: fit_multiple(replace_entry(X, (3, 1), np.nan), Y),
            r"x2 is missing \(NaN\) in row 3",
        ),
        (lambda: fit_ridge(X, replace_entry(Y, 6, np.inf), 1), "y is infinite in row 6"),
        (lambda: fit_ridge(replace_entry(X, (0, 0), np.inf), Y, [1, 2]), "x1 is infinite in row 0"),
        (lambda: fit_polynomial(replace_entry(A, 2, np.nan), Y, 0), "in row 2"),
        (lambda: fit_polynomial(replace_entry(A, 2, -np.inf), Y, 3), "x is infinite in row 2"),
        (
            lambda: fit_simple(A, replace_entry(Y, 5, np.nan), weights=replace_entry(B, 0, 0)),
            "in row 5",
        ),
        (lambda: fit_simple([], []), "too few rows: 0 usable"),
        (lambda: fit_multiple(X[:2], Y[:2]), "2 usable, for 3 parameters"),
        (lambda: fit_polynomial(A, Y, 7), "7 usable, for 8 parameters"),
        (lambda: fit_polynomial(A, Y, 1.5), "Pass an integer from 0 to 100"),
        (lambda: fit_polynomial(A, Y, 0, intercept=False), "nothing to fit"),
        (lambda: fit_simple(A, Y, weights=replace_entry(B, 4, -1)), "weights is -1 in row 4"),
        (lambda: fit_simple(A, Y, sigma=replace_entry(B, 4, 0)), "sigma is 0 in row 4"),
        (lambda: fit_simple(A, Y, weights=B, sigma=B), "Both weights and sigma"),
        (lambda: fit_simple(A, Y, missing="omit"), "'raise' or 'drop'"),
        (lambda: fit_simple(A, Y, intercept="no"), "True or False"),
        (lambda: fit_simple(A, Y, intercept=np.array(A)), "True or False"),
        (lambda: fit_ridge(X, Y, 1, penalize_intercept="no"), "penalize_intercept is 'no'"),
        (lambda: fit_simple(A, Y, weights=np.zeros(7)), "of zero weight: 7"),
        (lambda: fit_ridge(X, Y, -1), "not negative"),
        (lambda: fit_ridge(X, Y, "best"), "or 'auto'"),
        (lambda: fit_ridge(X[:1], Y[:1], "auto"), "at least 2 rows"),
        (lambda: fit_multiple({"a": A, "s": list("abcdefg")}, Y), "Column 's' holds 'a' in row 0"),
        (lambda: fit_simple(A, np.array(Y) + 1j), "not a real number"),
        (lambda: fit_simple(pd.date_range("2020", periods=7), Y), "dates or durations"),
        (lambda: fit_simple(iter(A), Y), "Pass a list or an array"),
        (lambda: fit_multiple(scipy.sparse.csr_array(X), Y), r"X.toarray\(\)"),
        (lambda: fit_multiple(pl.DataFrame({"a": A}).lazy(), Y), "Collect it"),
        (lambda: fit_multiple(pd.DataFrame(X, columns=["a", "a"]), Y), "named 'a'"),
        (lambda: fit_multiple({"intercept": A}, Y), "intercept=False"),
        (lambda: fit_multiple(pd.DataFrame(X), pd.Series(Y)[::-1]), "indexes of X and y disagree"),
        (lambda: fit_multiple({"a": pd.Series(A), "b": pd.Series(B)[::-1]}, Y), "disagree"),
        (lambda: fit_multiple({"b": B, "a": pd.Series(A)}, pd.Series(Y)[::-1]), "disagree"),
        (lambda: fit_simple(A, np.array(Y) * 1e200), "Change the units"),
        (lambda: fit_simple(X[:, 0] * 1e-200, np.array(Y) * 1e130), "beyond the range of floats"),
        (lambda: fit_multiple(X, Y).predict(np.ones((2, 3))), "2 predictors"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(numeric.InputError, match=message):
        call()


def test_nan_in_a_large_matrix_is_located():
    rng = np.random.default_rng(0)
    table = replace_entry(rng.standard_normal((100_000, 3)), (77_777, 2), np.nan)
    with pytest.raises(numeric.InputError, match=r"x3 is missing \(NaN\) in row 77777"):
        fit_multiple(table, rng.standard_normal(100_000))


class MaskedWrapper:
    """An array-like that is no subclass of ndarray."""

    def __init__(self, values, mask):
        self.values, self.mask = values, mask

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize("masked", [Masked, MaskedColumn, MaskedWrapper])
def test_masks_of_other_libraries_drop_rows(masked):
    y = masked(replace_entry(Y, 4, -999), mask=np.arange(7) == 4)
    expected = fit_simple(np.delete(A, 4), np.delete(Y, 4))
    for fit in (fit_simple(A, y), fit_simple(A, {"y": y})):
        assert fit.rows_left_out == [4]
        assert_close(fit.params, expected.params)
    assert fit_multiple({"y": y, "b": B}, A).rows_left_out == [4]
    assert np.isnan(expected.predict(y)).tolist() == y.mask.tolist()


def test_masked_rows_inside_a_list_are_missing():
    rows = list(np.ma.masked_equal(replace_entry(X, (1, 1), -999), -999))
    assert fit_multiple(rows, Y, missing="drop").rows_left_out == [1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit_simple(A * u.m, Y),
        lambda: fit_simple(A, Y, sigma=B * u.mV),
        lambda: fit_simple(list(A * u.m), Y),
        lambda: fit_simple(A, Masked(Y * u.V)),
        lambda: fit_multiple({"a": MaskedColumn(A, unit="m")}, Y),
        lambda: fit_simple(A, Y).predict(2 * u.km),
        lambda: numeric.fit_curve(lambda x, a: a * x, A * u.m, Y, [1]),
    ],
)
def test_quantities_are_refused(call):
    with pytest.raises(numeric.InputError, match="has the unit"):
        call()


def test_columns_named_unit_or_mask_are_ordinary_columns():
    frame = pd.DataFrame({"unit": A, "mask": np.array(B) > 2})
    assert_close(fit_multiple(frame, Y).params, fit_multiple(frame.to_numpy(float), Y).params)


def test_labelled_row_is_read_by_label():
    frame = pd.DataFrame(X)
    fit = fit_multiple(frame, Y)
    assert_close(fit.predict(frame.iloc[0][[1, 0]]), fit.predict(X[:1]))
    with pytest.raises(numeric.InputError, match="no column '0'"):
        fit.predict(pd.Series({1: 2.0, 5: 3.0}))
    named = fit_multiple({"a": A, "b": B}, Y)
    assert_close(named.predict(pd.Series(X[0])), fit.predict(X[:1]))
    row = next(pd.DataFrame({"b": B, "a": A}).itertuples(index=False))
    assert_close(named.predict(row), fit.predict(X[:1]))


@pytest.mark.parametrize(
    "container", [list, pl.Series, pa.array, lambda v: pd.Series(v, dtype="Int64")]
)
def test_large_integers_with_nulls_keep_every_digit(container):
    times = container([*(2**60 + step for step in A), None])
    fit = fit_simple(times, [*Y, 0], missing="drop")
    assert_close(fit.params[1], fit_simple(A, Y).params[1])
    with pytest.raises(numeric.InputError, match="y depends on integers beyond 2⁵³"):
        fit_simple([*Y, 0], times, missing="drop")
