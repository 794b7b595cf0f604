"""Worked examples: a derivation evaluated on small data."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

import derive
from tests.derive.problems import CASES, derived


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_solution_matches_reference(case):
    example = derived(case["problem"]).example(**case["data"])
    for name, expected in case["solution"].items():
        actual = np.array(example.solution[name], float).reshape(np.shape(expected))
        np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-15)
    assert "At these data" in str(example)


def test_decimals_are_converted_to_exact_fractions(golden):
    example = derived("line").example(x=[0.1, 0.2, 0.4], y=["1/3", Fraction(1, 2), 1])
    assert example.solution == {"m": sp.Rational(95, 42), "c": sp.Rational(1, 12)}
    golden("derivations/line-example.txt", f"{example}\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 1], "y": [1, 2]}, "not all equal"),
        ({"x": [1, 2, 3], "y": [1, 2]}, "length 2"),
        ({"x": [1, 2]}, "No data for y"),
        ({"x": [1, 2], "y": [1, float("nan")]}, "not a finite number"),
        ({"x": range(2000), "y": range(2000)}, "1,000 rows"),
    ],
)
def test_invalid_data_raise_problem_error(data, message):
    with pytest.raises(derive.ProblemError, match=message):
        derived("line").example(**data)


def test_violated_declaration_raises_data_error():
    with pytest.raises(derive.DataError, match="lam is declared positive"):
        derived("ridge").example(X=[[1]], y=[1], lam=0)
