"""Binding equations and terms to a table, and the options of `derive.fit`."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.optimize import curve_fit, lsq_linear

import derive
import numeric

RNG = np.random.default_rng(0)
T, Z, G = np.linspace(0.2, 6, 30), RNG.uniform(1, 2, 30), np.tile(["b", "a", "c"], 10)
Y = 3 * np.exp(-0.8 * T) + 0.5 + RNG.normal(0, 0.02, 30)
DATA = {"t": T, "z": Z, "g": G, "y": Y}
DECAY = "y = a exp(-k t) + c"
ONES = np.ones(30)


def evaluate_decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def fit_with_scipy(f=evaluate_decay, start=(3, 1, 0.5), t=T, y=Y, **options):
    return curve_fit(f, t, y, start, ftol=1e-15, xtol=1e-15, **options)


def assert_matches(fit, params, cov=None):
    np.testing.assert_allclose(fit.params, params, rtol=1e-6)
    if cov is not None:
        np.testing.assert_allclose(fit.cov, cov, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (DECAY, ["a", "k", "c"]),
        ("y = a e^(-k t) + c", ["a", "k", "c"]),
        (r"y = \alpha e^{-\lambda t} + β", ["alpha", "lam", "beta"]),
        ("y = E exp(-S t) + I", ["E", "S", "I"]),
        ("Y = a*exp(-k*T) + c over a, k, c", ["a", "k", "c"]),
    ],
)
def test_equivalent_spellings_give_the_same_fit(model, names):
    fit = derive.fit(model, DATA)
    assert fit.names == names
    assert_matches(fit, *fit_with_scipy())


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames_give_the_same_fit(table):
    fit = derive.fit(DECAY, table(DATA))
    assert_matches(fit, *fit_with_scipy())
    np.testing.assert_allclose(fit.predict(table(DATA)), evaluate_decay(T, *fit.params))


def test_left_side_accepts_an_expression_in_quoted_columns():
    fit = derive.fit("log(`signal (V)`) = a - k `t/s`", {"signal (V)": Y, "t/s": T})
    slope, intercept = np.polyfit(T, np.log(Y), 1)
    assert_matches(fit, [intercept, -slope])


def test_name_with_a_start_shadows_a_column():
    assert_matches(derive.fit("y = a exp(-z t) + c", DATA, start={"z": 1}), *fit_with_scipy())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y = a exp(-kt) + c", "write 'k t'"),
        ("y = a / k t", "two readings"),
        ("y = a t + conk", "'conk' is not a column, but 'conc' is"),
        ("y = a t + Conc", "'Conc' is not a column, but 'conc' is"),
        ("y = a t + b over a", "list it after 'over'"),
        ("y = a t over a, b", "'b' is not in the model"),
        ("y = a exp(-k x)", "No name here is a column"),
        ("y = t z", "nothing to fit"),
        ("y = a t where a > 0", "bounds"),
        ("y = a expo(t)", "expo"),
        ("y = __import__('os')", "__import__|_"),
        ("w = a t", "left side"),
        ("y ~ a t", "every name is a column"),
        ("y ~ t/z", "two readings"),
        ("y ~ (t + z)^2", "two readings"),
        ("y ~ t - z", r"I\(t - z\)"),
        ("y ~ y + t", "predict itself"),
        ("y ~ poly(t, 0)", "integer degree"),
    ],
)
def test_invalid_model_is_rejected(model, message):
    with pytest.raises(derive.ProblemError, match=message):
        derive.fit(model, DATA | {"conc": Z})


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("t + z", {"intercept": ONES, "t": T, "z": Z}),
        (".", {"intercept": ONES, "t": T, "z": Z}),
        (". - z", {"intercept": ONES, "t": T}),
        ("0 + t", {"t": T}),
        ("t - 1", {"t": T}),
        ("1", {"intercept": ONES}),
        ("t*z", {"intercept": ONES, "t": T, "z": Z, "t:z": T * Z}),
        ("poly(t, 3)", {"intercept": ONES, "t": T, "t^2": T**2, "t^3": T**3}),
        ("t^2 + log(z)", {"intercept": ONES, "t^2": T**2, "log(z)": np.log(Z)}),
        ("I(t / z)", {"intercept": ONES, "I(t / z)": T / Z}),
        ("g", {"intercept": ONES, "g[b]": G == "b", "g[c]": G == "c"}),
        ("0 + C(g)", {f"g[{level}]": level == G for level in "abc"}),
        ("t + t:g", {"intercept": ONES, "t": T} | {f"t:g[{v}]": T * (v == G) for v in "bc"}),
    ],
)
def test_terms_expand_to_the_expected_design(terms, columns):
    fit = derive.fit(f"y ~ {terms}", DATA)
    design = np.column_stack(list(columns.values())).astype(float)
    assert fit.names == list(columns)
    assert_matches(fit, np.linalg.lstsq(design, Y)[0])
    np.testing.assert_allclose(fit.predict(DATA), design @ fit.params)


def test_predict_rejects_an_unknown_level():
    with pytest.raises(numeric.InputError, match="Use one of a, b, c"):
        derive.fit("y ~ t + g", DATA).predict({"t": [1], "g": ["d"]})


@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_weights_are_rescaled_and_sigma_is_not(option):
    data = DATA | {"weights": Z**-2, "sigma": Z}
    fit = derive.fit(DECAY, data, **{option: option})
    assert_matches(fit, *fit_with_scipy(sigma=Z, absolute_sigma=option == "sigma"))


def test_fixed_parameter_has_zero_stderr_and_no_degree_of_freedom():
    fit = derive.fit(DECAY, DATA, fixed={"c": 0.4})
    params, cov = fit_with_scipy(lambda t, a, k: evaluate_decay(t, a, k, 0.4), (3, 1))
    assert_matches(fit, [*params, 0.4], np.pad(cov, (0, 1)))
    assert fit.dof == 28


def test_fixed_rate_gives_a_linear_fit():
    params, cov = fit_with_scipy(lambda t, a, c: evaluate_decay(t, a, 0.7, c), (3, 1))
    fit = derive.fit(DECAY, DATA, fixed={"k": 0.7})
    assert_matches(fit, np.insert(params, 1, 0.7))
    np.testing.assert_allclose(fit.stderr[[0, 2]], np.sqrt(cov.diagonal()), rtol=1e-5)


@pytest.mark.parametrize(("name", "pair", "limit"), [("k", (None, 0.6), 0.6), ("c", (0.7, 2), 0.7)])
def test_active_bound_is_reported(name, pair, limit):
    fit = derive.fit(DECAY, DATA, bounds={name: pair})
    assert_matches(fit, derive.fit(DECAY, DATA, fixed={name: limit}).params)
    assert fit.at_bound == [name]
    assert "bound" in str(fit)


def test_inactive_bound_does_not_change_the_fit():
    fit = derive.fit(DECAY, DATA, bounds={"k": (0, None), "a": (0, 10)})
    assert_matches(fit, *fit_with_scipy())
    assert fit.at_bound == []


def test_bounded_terms_match_lsq_linear():
    fit = derive.fit("y ~ t + z", DATA, bounds={"t": (-0.1, None), "z": (0, 1)})
    limits = [-np.inf, -0.1, 0], [np.inf, np.inf, 1]
    exact = lsq_linear(np.column_stack([ONES, T, Z]), Y, limits, method="bvls")
    assert_matches(fit, exact.x)
    assert fit.rss == pytest.approx(2 * exact.cost)


def test_bands_match_fit_curve_and_inverse_round_trips():
    fit, new = derive.fit(DECAY, DATA), np.array([0.5, 2.0])
    plain = numeric.fit_curve(evaluate_decay, T, Y, [1, 1, 1])
    for kind in ("confidence", "prediction"):
        np.testing.assert_allclose(fit.band(new, kind), plain.band(new, kind), rtol=1e-8)
    assert fit.inverse(fit.predict([2.0])[0])[0] == pytest.approx(2)


def test_groups_are_fitted_independently():
    fits = derive.fit(DECAY, DATA, by="g")
    assert list(fits) == ["a", "b", "c"]
    for level, fit in fits.items():
        assert_matches(fit, *fit_with_scipy(t=T[level == G], y=Y[level == G]))


def test_failed_group_does_not_discard_the_others():
    with pytest.warns(UserWarning, match="1 of 2 groups"):
        fits = derive.fit(DECAY, DATA | {"g": ["few"] * 2 + ["many"] * 28}, by="g")
    assert list(fits) == ["many"]
    with pytest.raises(numeric.InputError, match="only 2 rows"):
        fits["few"]


def test_missing_values_drop_rows_only_in_used_columns():
    is_missing = np.arange(30) == 4
    fit = derive.fit(DECAY, DATA | {"t": np.where(is_missing, np.nan, T), "z": Z * np.nan})
    assert fit.rows_left_out == [4]
    assert_matches(fit, *fit_with_scipy(t=T[~is_missing], y=Y[~is_missing]))


def test_dates_count_days_from_the_earliest():
    days = [datetime.date(2024, 2, 27) + datetime.timedelta(n) for n in (3, 0, 5, 9)]
    fit = derive.fit("y = a exp(k day)", {"day": days, "y": 2 * np.exp([0.3, 0, 0.5, 0.9])})
    assert_matches(fit, [2, 0.1])
    assert "days since 2024-02-27" in str(fit)
    assert fit.predict({"day": [datetime.date(2024, 3, 8)]}) == pytest.approx(2 * np.e)


def test_fit_copies_its_data_and_can_be_pickled():
    data = {"t": T.copy(), "y": Y.copy()}
    fit = derive.fit(DECAY, data)
    data["t"][:] = data["y"][:] = 0
    for copy in (fit, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(copy.residuals, Y - evaluate_decay(T, *fit.params), atol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [1, 1, 1]}, "dict by parameter name"),
        ({"start": {"q": 1}}, "the parameters are a, k, c"),
        ({"start": {"k": np.nan}}, "finite"),
        ({"start": {"k": -1}, "bounds": {"k": (0, None)}}, "outside its bounds"),
        ({"bounds": {"k": 0}}, "pair"),
        ({"fixed": {"a": 1, "k": 1, "c": 1}}, r"fixed holds every parameter \(a, k, c\)"),
        ({"weights": "z", "sigma": "z"}, "Both"),
        ({"sigma": -Z}, "positive"),
        ({"sigma": "sd"}, "sd"),
        ({"lam": 1}, "'~'"),
        ({"data": DATA | {"t": G}}, "holds text"),
        ({"data": DATA | {"t": T[:5]}}, "5"),
        ({"data": DATA | {"y": Y * np.inf}}, "infinite in row 0"),
        ({"data": np.ones((3, 2))}, "dict of columns"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(numeric.InputError, match=message):
        derive.fit(**{"model": DECAY, "data": DATA} | options)


@pytest.mark.parametrize("left", ["V(t)", "V(t; a, tau)", "`V`(t)"])
def test_left_side_accepts_function_notation(left):
    t = np.arange(1.0, 7)
    fit = derive.fit(f"{left} = a exp(-t / tau)", {"t": t, "V": 5 * np.exp(-t / 4)})
    np.testing.assert_allclose(fit.params, [5, 4])


def test_score_rejects_the_untransformed_response():
    table = {"x": np.arange(1.0, 7), "y": 3 * np.arange(1.0, 7) ** 2}
    fit = derive.fit("log(y) ~ log(x)", table)
    assert fit.score(table, np.log(table["y"])) == pytest.approx(1)
    with pytest.raises(numeric.InputError, match=r"those of log\(y\)"):
        fit.score(table, table["y"])
