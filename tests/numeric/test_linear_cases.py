"""The linear cases of cases/fits.json, given to the array functions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import numeric

CASES = json.loads((Path(__file__).parents[1] / "cases" / "fits.json").read_text(encoding="utf-8"))
CASES = {case["name"]: case for case in CASES}
LINEAR = [name for name, case in CASES.items() if "~" in case["model"]]


def fit_case(case, **given):
    data, options = case["data"] | given, dict(case.get("options", {}))
    options |= {key: data[options[key]] for key in ("weights", "sigma") if key in options}
    options |= {"missing": "drop"} if None in case["data"]["y"] else {}
    terms = case["model"].removeprefix("y ~ ").split(" + ")
    if terms in (["poly(x,2)"], ["x", "x**2"]):
        return numeric.fit_polynomial(data["x"], data["y"], 2, **options)
    table = {term: data[term] for term in terms if term != "0"}
    return numeric.fit_ridge(table, data["y"], intercept="0" not in terms, **{"lam": 0} | options)


def assert_matches(fit, expected):
    assert fit.names == list(expected["params"])
    for name in expected.keys() & {"params", "stderr", "rss", "dof", "r2", "rows_left_out"}:
        values = expected[name]
        values = [float(v) for v in values.values()] if isinstance(values, dict) else values
        np.testing.assert_allclose(getattr(fit, name), values, rtol=1e-11)
    if "predict_at" in expected:
        np.testing.assert_allclose(fit.predict(expected["predict_at"]), expected["prediction"])


@pytest.mark.parametrize(
    "name", [n for n in LINEAR if "given_as" not in CASES[n] and "params" in CASES[n]["expected"]]
)
def test_plain_cases(name):
    assert_matches(fit_case(CASES[name]), CASES[name]["expected"])


def test_integers_whose_powers_overflow():
    case = CASES["int-overflow"]
    assert_matches(fit_case(case, x=np.int32(case["data"]["x"])), case["expected"])


def test_masked():
    case = CASES["masked"]
    assert_matches(fit_case(case, y=np.ma.masked_equal(case["data"]["y"], -999)), case["expected"])


def test_indexes_that_disagree_are_refused_with_a_remedy_that_works():
    case = CASES["index"]
    x, y = pd.Series(case["data"]["x"]), pd.Series(case["data"]["y"])
    w = pd.Series(case["data"]["w"], index=range(6, -1, -1))
    with pytest.raises(numeric.InputError, match=r"weights.reindex\(X.index\)"):
        numeric.fit_simple(x, y, weights=w)
    assert_matches(numeric.fit_simple(x, y, weights=w.reindex(x.index)), case["expected"])


def test_full_indicator_set_with_intercept_is_refused():
    with pytest.raises(numeric.DependenceError) as raised:
        fit_case(CASES["dummy-trap"])
    assert list(raised.value.names) == CASES["dummy-trap"]["expected"]["error_names"]


def test_the_weighted_band():
    case = CASES["weighted-band"]
    fit = numeric.fit_simple(case["data"]["x"], case["data"]["y"], weights=case["data"]["w"])
    lower, upper = fit.band(4, "prediction", weights=250_000)
    np.testing.assert_allclose((upper - lower) / 2, case["expected"]["prediction_halfwidth"])
