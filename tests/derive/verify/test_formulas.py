"""Formulas for solutions and gradients, in text and in SymPy."""

import json
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

from derive.errors import LimitError, ProblemError, ReadError, ShapeError, UnsupportedError
from derive.verify import check, exact_minimiser
from derive.verify.diagnostics.hints import NO_MUTATION_HINT

CLAIMS = json.loads((Path(__file__).parents[2] / "cases" / "claims.json").read_text("utf-8"))
LINE = "m = (mean(x .* y) - mean(x) mean(y)) / (mean(x.^2) - mean(x)^2); c = mean(y) - m mean(x)"
DECAY = "y = a exp(-k t) over a, k"
RESIDUAL = "(y_i - a exp(-k t_i)) exp(-k t_i)"

n, p = sp.symbols("n p", positive=True, integer=True)
lam = sp.Symbol("lambda", positive=True)
X, y, b = sp.MatrixSymbol("X", n, p), sp.MatrixSymbol("y", n, 1), sp.MatrixSymbol("b", p, 1)


@pytest.mark.parametrize("case", CLAIMS, ids=lambda case: case.get("slip", case["formula"]))
def test_reference_claim_has_expected_verdict(case):
    verdict = check(case["problem"], case["formula"])
    assert verdict.status == case["status"]
    assert bool(verdict) == (case["status"] == "correct")
    if not verdict:
        assert NO_MUTATION_HINT not in verdict.hint
        assert sum(map(np.size, verdict.counterexample.values())) <= 8
        for name, exact in exact_minimiser(case["problem"], verdict.counterexample).items():
            assert np.array_equal(np.asarray(exact, dtype=float), verdict.expected[name])


@pytest.mark.parametrize(
    ("problem", "formula"),
    [
        ("ols", "G = X'X; b = inv(G) X'y"),
        ("ridge", "(X'y - X'X inv(X'X + lam I) X'y) / lam"),
        ("ridge", "inv(X'X + sqrt(lam)^2 I) X'y"),
        ("mean", "sum_{i=1}^N y_i / N"),
        ("kernel-ridge", "inv(K + lam I) y"),
        ("minimum-norm", "C' inv(C C') d"),
        ("two-sided", "inv(A'A) A' C B' inv(B B')"),
        ("ridge-polynomial", "V = polyvander(x, m); inv(V'V + lam I) V'y"),
        ("x' A x - 2 b' x over x where A: symmetric", "inv(A) b"),
        ("||X b - y||^2 over b where X: n x n", "inv(X) y"),
        ("mean((X b - y).^2) + ||b||^2 over b where X: 50 x 3", "inv(X'X + 50 I) X'y"),
        ("||X b - y||^2 over b where X: 50000 x 30", "inv(X'X) X'y"),
        ("sum_i (y_i - exp(a))^2 over a", "log(mean(y))"),
    ],
)
def test_equivalent_formula_is_correct(problem, formula):
    assert check(problem, formula)


def test_formula_undefined_on_wide_data_is_correct_and_reported():
    verdict = check("ridge", "inv(I + lam inv(X'X)) inv(X'X) X'y")
    assert verdict
    assert "has no value" in verdict.reason


def test_singular_psd_matrix_is_tested():
    """The formulas are equal wherever K has an inverse, and only the second survives without."""
    assert "has no value" in check("kernel-ridge", "inv(K K + lam K) K y").reason
    assert "has no value" not in check("kernel-ridge", "inv(K + lam I) y").reason


@pytest.mark.parametrize(
    "formula", ["inv(X) y", "X' inv(X X') y", "y", "inv(X'y y'X) X'y y'X inv(X'X) X'y"]
)
def test_formula_for_special_sizes_is_wrong(formula):
    verdict = check("ols", formula)
    assert verdict.status == "wrong"
    assert exact_minimiser("ols", verdict.counterexample)


@pytest.mark.parametrize(
    ("problem", "formula", "hint"),
    [
        ("ridge", "inv(X'X + lam/2 I) X'y", "with lam/2 in place of lam"),
        ("ridge", "inv(X'X + lam^2 I) X'y", "lam^2 in place of lam (it is squared)"),
        ("ridge", "inv(X'X - lam I) X'y", "the sign is reversed"),
        ("ridge", "inv(X'X + 3 n lam I) X'y", "multiplied by 3 n"),
        ("ridge", "inv(X'X + 1.000000000001 lam I) X'y", "multiplied by 1.000000000001"),
        ("ridge", "inv(X'X) X'y", "without the term lam ||b||^2"),
        ("||A w - t||^2 + mu w'w over w", "inv(2 A'A + mu I) 2 A't", "mu/2 in place of mu"),
        ("ridge-mean-loss", "inv(X'X + lam I) X'y", "lam/n in place of lam"),
        ("tikhonov", "inv(X'X + lam L'L) X'y", "without the term b0"),
        ("tikhonov", "b0 + inv(X'X + lam I) X'(y - X b0)", "without the factor L"),
        ("gls", "inv(X' S X) X' S y", "S in place of inv(S)"),
        ("weighted", "inv(X' W W X) X' W W y", "squared"),
        ("weighted-line", LINE, "1 in place of w_i"),
        ("constrained", "inv(X'X) X'y", "without the constraint C b = d"),
        ("line", "m = x'y / (x'x); c = mean(y) - m mean(x)", "without the term c"),
        ("line", LINE.replace("c = mean(y) - m", "c = -mean(y) + m"), "sign of c reversed"),
        ("ridge", "(X'X + lam I) X'y", "right with the inverse of X' X + lam I"),
        ("ridge", "inv(X'X / n + lam I) X'y", "right without the factor 1/n"),
        ("ols", "inv(X'X + 1e-300 I) X'y", "right without the term 1e-300 I"),
        ("gls", "inv(X' inv(S) X) X'y", "S y in place of y"),
        ("ridge-polynomial", "V = polyvander(x, m); inv(V'V + m lam I) V'y", "multiplied by m:"),
        ("1/2 x' Q x + g' x over x where Q: spd", "inv(Q) g", "sign of g' x reversed"),
        ("ols", "inv(X'X / n) X'y", "n times the right one"),
        ("x' A x - 2 b' x over x", "inv(A) b", "where A is symmetric"),
    ],
)
def test_hint_names_the_mutation(problem, formula, hint):
    assert hint in check(problem, formula).hint


def test_nonlinear_formula_is_compared_with_local_minimum():
    assert check("sum_i (y_i - exp(a))^2 over a", "mean(log(y))").status == "wrong"
    assert not check("sum_i (y_i - exp(a))^2 over a", "1.000000000001 log(mean(y))")


@pytest.mark.parametrize(
    ("problem", "formula", "hint"),
    [
        ("ridge", "2 X'(X b - y) + 2 lam b", None),
        ("ridge", 2 * X.T * (X * b - y) + 2 * lam * b, None),
        ("constrained", "2 X'(X b - y)", None),
        ("line", "m = 2 sum_i (m x_i + c - y_i) x_i; c = 2 sum_i (m x_i + c - y_i)", None),
        (DECAY, f"a = -2 sum_i {RESIDUAL}; k = 2 sum_i a t_i {RESIDUAL}", None),
        (DECAY, f"a = -2 sum_i {RESIDUAL}; k = -2 sum_i a t_i {RESIDUAL}", "k is -1 times"),
        ("ridge", "X'(X b - y) + lam b", "multiplied by 1/2"),
        ("x' A x - 2 b' x over x", "2 A x - 2 b", "where A is symmetric"),
    ],
)
def test_gradients(problem, formula, hint):
    verdict = check(problem, formula, of="gradient")
    assert verdict.status == ("wrong" if hint else "correct")
    assert (hint or "") in verdict.hint


def test_sympy_claims():
    assert check("ridge", (X.T * X + lam * sp.Identity(p)).inv() * X.T * y)
    assert check("ridge", {"b": X.T * (X * X.T + lam * sp.Identity(n)) ** -1 * y})
    assert check("ols", sp.Eq(b, (X.T * X).inv() * X.T * y))
    assert "lam/2" in check("ridge", (X.T * X + lam / 2 * sp.Identity(p)).inv() * X.T * y).hint


def test_sympy_claim_may_use_size_aliases():
    A, t = sp.MatrixSymbol("X", p, n), sp.MatrixSymbol("y", p, 1)
    assert check("ridge-mean-loss", (A.T * A + p * lam * sp.Identity(n)).inv() * A.T * t)
    assert not check("ridge-mean-loss", (A.T * A + n * lam * sp.Identity(n)).inv() * A.T * t)
    i, count = sp.symbols("i N")
    assert check("mean", sp.Sum(sp.IndexedBase("y")[i], (i, 1, count)) / count)


@pytest.mark.parametrize(
    ("problem", "claim", "error", "message"),
    [
        ("ols", "inv(X'X) X'y +", ReadError, "the text ends"),
        ("ols", "inv(X'X) X'z", ReadError, "has no 'z'"),
        ("ols", "X'X", ShapeError, "must be a vector"),
        ("ols", "b", ReadError, "is an unknown"),
        ("ols", "X = X'X; inv(X) y", ReadError, "given by the problem"),
        ("ols", "__import__('os')", ReadError, "expected"),
        ("ols", np.ones(3), ReadError, "not its result"),
        ("line", "mean(y)", ReadError, "m = …; c = …"),
        ("line", "m = 1", ReadError, "no formula for c"),
        ("line", "m = 1; m = 2; c = 0", ReadError, "two formulas"),
        ("g' b over b", "g", UnsupportedError, "No data were found"),
        ("||X b - y||^2 + sum(abs(b)) over b", "X'y", UnsupportedError, "smooth"),
        ("mean((X b - y).^2) over b where X: 90000 x 40", "X'y / 90000", LimitError, "as a name"),
    ],
)
def test_invalid_claim_or_problem_raises(problem, claim, error, message):
    with pytest.raises(error, match=message):
        check(problem, claim)


@pytest.mark.parametrize("options", [{"of": "hessian"}, {"rtol": 0}, {"rtol": float("nan")}])
def test_invalid_option_raises(options):
    with pytest.raises(ProblemError, match=next(iter(options))):
        check("ols", "inv(X'X) X'y", **options)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("line-through-origin", "sum_i x_i y_i / sum_i x_i^2"),
        ("ols", r"\hat{b} = (X^TX)^{-1}X^Ty"),
        (
            "line",
            r"\hat m = \sum_i (x_i - \bar x)(y_i - \bar y) / \sum_i (x_i - \bar{x})^2;"
            r"\hat c = \bar y - \hat m \bar x",
        ),
        ("line-through-origin", "xbar = x'x; m = x'y / xbar"),
    ],
)
def test_textbook_notation_is_accepted(name, formula):
    assert check(name, formula)
