"""Dependent columns are refused by name, and nothing else is."""

import numpy as np
import pytest

import numeric
from tests.numeric.linear.reference import solve_exactly


def build_dependent_tables(n):
    rng = np.random.default_rng(n)
    a, b, other = rng.standard_normal((3, n))
    celsius, day = np.round(rng.uniform(10, 30, n), 1), a > 0
    return {
        "total = a + b": {"a": a, "other": other, "b": b, "total": a + b},
        "K = 273.15 intercept + C": {"C": celsius, "other": other, "K": celsius + 273.15},
        "C = -273.15 intercept + K": {"K": celsius + 273.15, "C": celsius, "other": other},
        "F = 32 intercept + 1.8 C": {"C": np.float32(celsius), "F": np.float32(1.8 * celsius + 32)},
        "night = intercept - day": {"other": other, "day": day, "night": ~day},
        "gap = a - b": {"a": a + 1e9, "b": b + 1e9, "gap": (a + 1e9) - (b + 1e9)},
        "nm = 1e+09 m": {"m": a, "nm": a * 1e9},
        "flat = 0.1 intercept": {"other": other, "flat": np.full(n, 0.1)},
        "zero = 0": {"zero": np.zeros(n), "other": other},
    }


@pytest.mark.parametrize("n", [12, 300, 90_000])
@pytest.mark.parametrize("relation", build_dependent_tables(3))
def test_error_states_the_linear_relation(relation, n):
    table, y = build_dependent_tables(n)[relation], np.sin(np.arange(n))
    for fit in (lambda: numeric.fit_chunks([(table, y)]), lambda: numeric.fit_multiple(table, y)):
        with pytest.raises(numeric.DependenceError, match="or set lam > 0") as raised:
            fit()
        assert f": {relation}." in str(raised.value)
        assert set(raised.value.names) == set(relation.split()) & {"intercept", *table}


def test_indicators_of_many_sorted_groups():
    rng = np.random.default_rng(0)
    X = np.eye(401)[np.sort(rng.integers(401, size=6000))]
    with pytest.raises(numeric.DependenceError, match="x401 = intercept - x1 - x2") as raised:
        numeric.fit_multiple(X, rng.standard_normal(6000))
    assert len(raised.value.names) == 402


@pytest.mark.parametrize("repeats", [1, 1200])
def test_columns_that_differ_by_more_than_rounding_are_kept(repeats):
    a, b, c, y = np.random.default_rng(0).standard_normal((4, 50))
    X = np.column_stack([a, b, a + b + 2e-14 * c])
    actual = numeric.fit_multiple(np.tile(X, (repeats, 1)), np.tile(y, repeats))
    assert solve_exactly(X, y).compute_error(actual.params) < 1e-13


def test_a_polynomial_needs_enough_distinct_values():
    x, y = np.repeat([2020, 2021, 2022], 4), np.arange(12.0)
    assert numeric.fit_polynomial(x, y, 2).dof == 9
    with pytest.raises(numeric.DependenceError, match=r"only 3 distinct values.*degree 2 or less"):
        numeric.fit_polynomial(x, y, 3)


def test_penalty_resolves_dependence_unless_below_rounding():
    x, y = np.arange(8.0), np.sqrt(np.arange(8.0))
    X = np.column_stack([x, x])
    assert (
        solve_exactly(X, y, lam=1e-12).compute_error(numeric.fit_ridge(X, y, 1e-12).params) < 1e-13
    )
    with pytest.raises(numeric.DependenceError, match="lam = 1e-40 is too small"):
        numeric.fit_ridge(X, y, 1e-40)
