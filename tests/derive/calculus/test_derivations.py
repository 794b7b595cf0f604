"""Derivations have the correct solution, the textbook form and the expected assumptions."""

from fractions import Fraction
from itertools import islice

import numpy as np
import pytest
import sympy as sp

import derive
from derive.exact.data import bind_data, convert_to_arguments
from derive.exact.evaluator import Evaluator
from derive.exact.sampling import generate_solvable_samples
from tests.derive.problems import CASES, NONLINEAR, UNUSUAL, derived


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_solution_matches_reference(case):
    derivation = derived(case["problem"])
    problem = derivation.problem
    evaluate = Evaluator(bind_data(problem, case["data"]))
    actual = convert_to_arguments(
        problem.unknowns, {n: evaluate(e) for n, e in derivation.solution.items()}
    )
    assert list(actual) == list(case["solution"])
    for name, expected in case["solution"].items():
        np.testing.assert_allclose(np.array(actual[name], float), expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("text", UNUSUAL)
def test_solution_matches_oracle_at_new_data(text):
    derivation = derived(text)
    ((data, oracle, minimiser),) = islice(generate_solvable_samples(derivation.problem, seed=7), 1)
    if derivation.problem.fixed:  # The public formulas have these sizes as numbers.
        record = derivation._record
        solution = {n: record.substitute_definitions(e) for n, e in record.solution.items()}
    else:
        solution = derivation.solution
    evaluate = Evaluator(data)
    evaluate.is_rounded = oracle.is_rounded
    for name, formula in solution.items():
        assert evaluate.are_equal(evaluate(formula), minimiser[name])


@pytest.mark.parametrize(
    "name", ["ridge", "line", "ridge-intercept", "kalman-update", "constrained"]
)
def test_text_matches_golden_file(name, golden):
    golden(f"derivations/{name}.txt", f"{derived(name)}\n")


def test_nonlinear_model_matches_golden_file(golden):
    derivation = derived("y = a exp(-k t) + c over a, k, c")
    golden("derivations/decay.txt", f"{derivation}\n")
    assert list(derivation.gradient) == list(derivation.solution) == ["a", "k", "c"]


@pytest.mark.parametrize("text", NONLINEAR)
def test_nonlinear_gradient_matches_central_difference(text):
    derivation = derived(text)
    problem, step = derivation.problem, Fraction(1, 10**20)
    values = {"n": 2, "x0": Fraction(1, 9)}
    for number, variable in enumerate(problem.variables.values()):
        column = np.array([[Fraction(1, 3)], [Fraction(2, 5)]]) + Fraction(number, 50)
        values.setdefault(
            variable.name, Fraction(7 + number, 9) if variable.kind == "scalar" else column
        )
    for name, gradient in derivation.gradient.items():
        forward, backward = (
            Evaluator(values | {name: values[name] + h})(derivation.objective)
            for h in (step, -step)
        )
        assert abs((forward - backward) / (2 * step) - Evaluator(values)(gradient)) < 1e-30


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("lam ||w||^2 + ||t - Phi w||^2 over w where lam > 0", "w = (λI + ΦᵀΦ)⁻¹Φᵀt"),
        ("3 ||A x - b||^2 + 6 k ||x||^2 over x where k > 0", "x = (AᵀA + 2kI)⁻¹Aᵀb"),
        ("ridge-mean-loss", "b = (XᵀX + n λI)⁻¹Xᵀy"),
        ("y = a + b t over a, b", "b = (Σᵢ (tᵢ − t̄)(yᵢ − ȳ)) / (Σᵢ (tᵢ − t̄)²)"),
        ("minimum-norm", "b = Cᵀ(CCᵀ)⁻¹d"),
        ("two-sided", "X = (AᵀA)⁻¹AᵀCBᵀ(BBᵀ)⁻¹"),
        ("als-step", "U = YV(VᵀV + λI)⁻¹"),
        ("kernel-ridge", "a = (K + λI)⁻¹y"),
        ("gls", "Cov(b) = σ²(XᵀS⁻¹X)⁻¹"),
        ("x' A x - 2 b' x over x", "x = 2(A + Aᵀ)⁻¹b"),
    ],
)
def test_result_has_textbook_form(text, line):
    assert line in str(derived(text))


@pytest.mark.parametrize(
    ("text", "assumptions"),
    [
        ("ridge", []),
        ("ridge-intercept", []),
        ("smoother", []),
        ("ols", ["X has full column rank"]),
        ("ols-intercept", ["[X, 1] has full column rank"]),
        ("line", ["the xᵢ are not all equal"]),
        ("mixed-model", ["X has full column rank"]),
        ("tikhonov", ["[X; L] has full column rank"]),
        ("ridge-polynomial", ["V has full column rank, or λ > 0"]),
        ("two-sided", ["A has full column rank and B has full row rank"]),
        (
            "||X b + c 1 - y||^2 over b, c subject to 1' b = 1",
            ["[X, 1; 1ᵀ, 0] has full column rank"],
        ),
        ("||X' B' - Y||^2 over B", ["X has full row rank"]),
        ("||X b - y||^2 - lam ||b||^2 over b where lam > 0", ["XᵀX − λI is positive definite"]),
        ("(X b - y)' W (X b - y) over b where W: diagonal", ["XᵀWX is positive definite"]),
    ],
)
def test_assumptions_match_expected(text, assumptions):
    assert derived(text).assumptions == assumptions


def test_results_support_xreplace_and_doit():
    derivation = derived("ridge-intercept")
    X, y, lam = (variable.symbol for variable in derivation.problem.data)
    sizes = dict(zip(X.shape, (3, 1), strict=True))
    data = {
        X: sp.ImmutableMatrix([1, 2, 4]),
        y: sp.ImmutableMatrix([1, 3, 4]),
        lam: sp.Rational(1, 3),
    }
    explicit = {sp.OneMatrix(3, 1): sp.ImmutableMatrix.ones(3, 1), sp.Identity(1): sp.eye(1)}
    actual = {
        name: e.xreplace(data | sizes).xreplace(explicit).doit()
        for name, e in derivation.solution.items()
    }
    assert actual["b"].as_explicit()[0, 0] == sp.Rational(13, 15)
    assert actual["c"] == sp.Rational(29, 45)


def test_minimize_accepts_sympy_expressions():
    n, p, i = sp.symbols("n p i", integer=True)
    X, b, y = sp.MatrixSymbol("X", n, p), sp.MatrixSymbol("b", p, 1), sp.MatrixSymbol("y", n, 1)
    lam = sp.Symbol("lam", positive=True)
    r = X * b - y
    ridge = derive.minimize(
        sp.Trace(r.T * r) + lam * sp.Trace(b.T * b), over=[b], given=[X, y, lam]
    )
    assert ridge.solution["b"].free_symbols >= {X, y, lam}
    assert ridge.assumptions == []
    assert ridge.example(X=[[1], [2]], y=[1, 3], lam=2).solution["b"][0] == 1

    m, c, x, z = sp.Symbol("m"), sp.Symbol("c"), sp.IndexedBase("x"), sp.IndexedBase("z")
    line = sp.Sum((m * x[i] + c - z[i]) ** 2, (i, 1, n))
    assert derive.minimize(line, [m, c]).example(x=[0, 1], z=[2, 5]).solution == {"m": 3, "c": 2}
    constrained = derive.minimize(line, [m, c], subject_to=[sp.Eq(c, 1)])
    assert constrained.example(x=[0, 1], z=[2, 5]).solution == {"m": 4, "c": 1}
    with pytest.raises(derive.ReadError, match="over="):
        derive.minimize(line)


def test_solution_with_named_weights_passes_its_own_check():
    derivation = derive.minimize("sum_i (y_i - a x_i)^2/s_i^2 over a")
    assert "Column" not in str(derivation.solution["a"])
    derivation.assert_solves(derivation.solution)


def test_distant_narrow_peaks_are_derived():
    derivation = derive.minimize("y = a exp(-(x - 486)^2) + b exp(-(x - 656)^2) over a, b")
    assert derivation.solver()(x=[486, 656], y=[2, 3]) == pytest.approx((2, 3))
