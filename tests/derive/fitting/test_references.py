"""`derive.fit` against published results: NIST's sets, real tables, and cases/fits.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import derive
import numeric
from tests.numeric.optimize.nist import REAL, SIMULATED, count_digits, load_reference

CASES = json.loads((Path(__file__).parents[2] / "cases" / "fits.json").read_text(encoding="utf-8"))
CASES = {case["name"]: case for case in CASES}
INPUT_CONVERTERS = {
    "int-overflow": lambda data: {"x": np.int32(data["x"])},
    "float32": lambda data: {"x": pd.Series(data["x"], dtype="float32")},
    "column-y": lambda data: {"y": np.array(data["y"])[:, None]},
    "masked": lambda data: {"y": np.ma.masked_equal(data["y"], -999)},
    "index": lambda data: pd.DataFrame(reverse_weight_index(data)),
}


def reverse_weight_index(data):
    return {n: pd.Series(v, range(6, -1, -1) if n == "w" else None) for n, v in data.items()}


def assert_certified_digits(certified):
    for start in (certified.get_start(0), certified.get_start(1), None):
        fit = derive.fit(certified.model, certified.data, start=start)
        assert count_digits(fit.params, certified.values) >= 9
        if certified.name != "Lanczos1":  # Its residuals are rounding errors.
            assert count_digits(fit.stderr, certified.errors) >= 7
            assert count_digits(fit.rss, certified.rss) >= 8


@pytest.mark.parametrize("name", REAL)
def test_nist_from_both_starts_and_from_none(name, shared_data):
    assert_certified_digits(load_reference(name))


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_nist_from_both_starts_and_from_none(name):
    assert_certified_digits(load_reference(name))


@pytest.mark.parametrize("name", ["Filip", "Longley", "NoInt1", "Pontius", "Wampler5"])
def test_linear_equation_is_as_accurate_as_the_linear_solver(name, shared_data):
    certified = load_reference(name)
    assert count_digits(derive.fit(certified.model, certified.data).params, certified.values) >= 13


@pytest.mark.parametrize("name", [name for name in CASES if name != "dummy-trap"])
def test_cases(name):
    case = CASES[name]
    data, expected = case["data"], case["expected"]
    assert ("given_as" in case) == (name in INPUT_CONVERTERS)
    data = data | dict(INPUT_CONVERTERS[name](data)) if name in INPUT_CONVERTERS else data
    fit = derive.fit(case["model"], data, **case.get("options", {}))
    assert fit.names == list(expected["params"])
    actual = {key: getattr(fit, key) for key in expected if hasattr(fit, key)}
    if "prediction" in expected:
        actual["prediction"] = fit.predict(expected["predict_at"])
    if "prediction_halfwidth" in expected:
        lower, upper = fit.band({"x": [4], "w": [250_000]}, "prediction")
        actual["prediction_halfwidth"] = (upper - lower) / 2
    for key in expected.keys() - {"rtol", "note", "predict_at"}:
        values = expected[key]
        values = [float(v) for v in values.values()] if isinstance(values, dict) else values
        np.testing.assert_allclose(actual[key], values, rtol=expected["rtol"])


def test_misaligned_indexes_raise_input_error():
    with pytest.raises(numeric.InputError, match="index"):
        derive.fit("y ~ x", reverse_weight_index(CASES["index"]["data"]), weights="w")


def test_dummy_variable_trap_raises_dependence_error():
    case = CASES["dummy-trap"]
    with pytest.raises(numeric.DependenceError) as error:
        derive.fit(case["model"], case["data"])
    assert list(error.value.names) == case["expected"]["error_names"]


def test_the_summary_says_that_r2_is_uncentred():
    assert "uncentred" in str(derive.fit("y ~ 0 + x", CASES["r2-origin"]["data"]))


def test_penguins(shared_data):
    fit = derive.fit("body_mass_g ~ flipper_length_mm", shared_data / "tables" / "penguins.csv")
    assert (fit.n, len(fit.rows_left_out)) == (342, 2)
    assert count_digits(fit.params, [-5780.831358, 49.68556641]) > 9


def test_stack_loss(shared_data):
    fit = derive.fit("STACKLOSS ~ .", shared_data / "tables" / "stackloss.csv")
    assert count_digits(fit.params, [-39.91967442, 0.7156402005, 1.295286124, -0.1521225191]) > 9


def test_carbon_dioxide_by_date(shared_data):
    table = pd.read_csv(shared_data / "tables" / "co2.csv")
    assert "days since" not in str(derive.fit("co2 ~ date", table))
    table["date"] = pd.to_datetime(table["date"].astype(str), format="%Y%m%d")
    fit = derive.fit("co2 ~ date", table)
    assert fit.n == 2225
    assert count_digits(fit.params, [310.2080183, 0.003676783003]) > 9
    assert "days since 1958-03-29" in str(fit)
    seasons = derive.fit("co2 = a + b date + c date^2 + d sin(2 pi date / P + phi)", table)
    assert seasons["P"] == pytest.approx(365.25, abs=0.3)


def test_boston(shared_data):
    columns = numeric.read_table(shared_data / "tables" / "boston.csv")
    table = pd.DataFrame(dict(columns)).query("MEDV < 50")
    order = np.random.RandomState(42).permutation(490)
    test, train = table.iloc[order[:147]], table.iloc[order[147:]]
    fit = derive.fit("MEDV ~ .", train)
    exact = [37.55993342610523, -0.12381878117351285, -0.029973239830918433, -0.3753130106657602]
    assert count_digits(fit.params[[0, 1, 4, 13]], exact) > 12
    assert fit.score(test, test["MEDV"]) == pytest.approx(0.753844682585, abs=1e-12)
