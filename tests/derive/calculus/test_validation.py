"""Problems without a closed-form minimiser raise errors whose advice works when pasted."""

import re

import numpy as np
import pytest

import derive
from derive.calculus import step_verification
from derive.exact.linear_algebra import UndefinedError

RANK_DEFICIENT = [
    "(y - w' x)^2 over w",
    "(y - w' x)^2 over w where w: 3",
    "(y - w' x)^2 over w where w: 100",
    "(y - w' x - c)^2 over w, c",
    "(y - w' x)^2 + (z - w' u)^2 + (t - w' A x)^2 over w",
    " + ".join(f"(y{k} - w' x{k})^2" for k in range(9)) + " over w",
    "(y - w' x)^2 over w subject to 1' w = 1",
    "sum_i (y_i - w' x)^2 over w where x: p",
    "||(x x' + z z') b - y||^2 over b",
    "(mean(X b - y))^2 over b",
    "||B x - y||^2 + ||B u - z||^2 over B where B: q x p",
    "||X b - y||^2 over b where X: 50 x 100",
    "||X B - Y||^2 over B where X: 3 x 100",
    "(`a b` + c - y)^2 over `a b`, c",
]


def get_error_message(text):
    with pytest.raises(derive.ProblemError) as error:
        derive.minimize(text)
    return str(error.value)


def extract_suggestion(message):
    return re.search(r"(?:as in|such as) '(.*)'\.$", message)[1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("||X b - y||^2 + lam ||b||_1 over b", "L1"),
        ("||X b - y||^2 + lam sum(abs(b)) over b", "L1"),
        ("sum_i |m x_i - y_i| over m", "L1"),
        ("||X b - y||^2 over b subject to b >= 0", "inequality"),
        ("||A X + X B - C||^2 over X", "Sylvester"),
        ("||A X B - C||^2 + lam ||X||^2 over X where lam > 0", "Sylvester"),
        ("||M .* (X B - Y)||^2 over B", "Sylvester"),
        ("-||X b - y||^2 over b", "unbounded"),
        ("||b||^2 + y' c over b, c", "unbounded"),
        ("||X b + X c - y||^2 + ||d||^2 over b, c, d", "not unique: b, c can"),
        ("||U V' - Y||^2 over U, V", "quadratic"),
        ("||X b - y||^2 over b subject to b' b = 1", "linear"),
        ("(a exp(-k t) - y)^2 over a, k", "fewer squares"),
        ("w' x x' w - 2 g' w over w", "unbounded"),
        ("x' A x / (x' x) over x", "not quadratic in x: it divides by xᵀx"),
        ("c^2 over c subject to c 1 = y where y: n, c: scalar", "contradict"),
        ("||b||^2 over b subject to X b = y where X: 100 x 50", "more constraints"),
        ("c' w over w subject to 1' w = 1", "no square"),
        ("||X b - y|| over b", "not squared"),
        ("||X b - y||^2 over b subject to s = 0", "'s = 0' does not depend on the unknowns"),
        ("y = a + c x over a, c subject to a - a = 1", "does not depend on the unknowns"),
        ("y = a sqrt(-1 - x^2) + b over a, b", "undefined at typical data"),
        ("||b||^2 over b subject to 1' b = 1, 1' b = 2", "contradict"),
    ],
)
def test_no_closed_form_error_names_cause(text, reason):
    with pytest.raises(derive.NoClosedFormError, match=reason):
        derive.minimize(text)


@pytest.mark.parametrize(
    "text",
    [
        *RANK_DEFICIENT,
        "||B + B' - Y||^2 over B",
        "(tr(B) - t)^2 over B",
        "||B 1 - a||^2 + ||B' 1 - c||^2 over B where B: p x q",
        "y = a b x over a, b",
        "y = a exp(b + k t) over a, b, k",
        "y = a sin(x + p) + b cos(x) over a, p, b",
    ],
)
def test_structurally_singular_hessian_is_rejected(text):
    with pytest.raises(derive.NoClosedFormError, match="minimiser is not unique"):
        derive.minimize(text)


@pytest.mark.parametrize(
    "text",
    [
        "(y - w' x)^2 + (z - w' u)^2 over w where w: 2",
        "(y - w' x)^2 + ||L w||^2 over w",
        "||X X' a - y||^2 over a",
        "||X b - y||^2 over b where X: 100 x 100",
        "(X b - y)' (I - Z inv(Z' Z) Z') (X b - y) over b",
        "||b||^2 over b subject to sum(b) = 1 where b: 3",
        "y = a abs(x - c) + d x + f over a, c, d, f",
        "y = a exp(-k t) + b exp(-l t) + c exp(-m t) + d exp(-r t) over a, k, b, l, c, m, d, r",
    ],
)
def test_full_rank_problem_is_accepted(text):
    derivation = derive.minimize(text)
    assert list(derivation.solution) == [unknown.name for unknown in derivation.problem.unknowns]


@pytest.mark.parametrize(
    ("model", "dependent"),
    [
        ("a log(x) + b log10(x) + c", "a, b"),
        ("a log(x) + b log(2 x) + c", "a, b, c"),
        ("a sin(x)^2 + b cos(x)^2 + c", "a, b, c"),
        ("a sin(x + 1) + b sin(x) + c cos(x)", "a, b, c"),
        ("a exp(x) + b exp(-x) + c cosh(x)", "a, b, c"),
        ("a + b log(x - 1000) + c log10(x - 1000)", "b, c"),
    ],
)
def test_identity_between_functions_is_rejected(model, dependent):
    with pytest.raises(derive.NoClosedFormError, match=f"not unique: {dependent} can change"):
        derive.minimize(f"y = {model} over a, b, c")


@pytest.mark.parametrize(
    ("term", "x", "column"),
    [
        ("abs(x - 100)", [98, 99, 101, 103], [2, 1, 1, 3]),
        ("tanh(x - 300)", [299, 300, 301, 302], np.tanh([-1, 0, 1, 2])),
        ("sqrt(x - 273)", [274, 277, 282, 289], [1, 2, 3, 4]),
        ("log(x - 1000)", [1001, 1002, 1003, 1005], np.log([1, 2, 3, 5])),
        ("exp(-(x - 500)^2)", [499, 500, 501, 502], np.exp([-1, 0, -1, -4])),
        ("asin((x - 500)/4)", [497, 500, 501, 502], np.arcsin([-0.75, 0, 0.25, 0.5])),
        ("sqrt(x^2 - 90000)", [325, 340, 375, 500], [125, 160, 225, 400]),
        ("sin(x/1e40)", [1e40, 2e40, 3e40, 5e40], np.sin([1, 2, 3, 5])),
    ],
)
def test_model_is_sampled_at_scale_of_its_constants(term, x, column):
    solve = derive.minimize(f"y = a {term} + b x + c over a, b, c").solver()
    a, b, c = solve(x=x, y=2 * np.array(column) + 3)
    np.testing.assert_allclose([a, b * x[0], c], [2, 0, 3], atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "y = a tanh(x - 80) + b over a, b",
        "y = a exp(t) + b exp(t^2) + c exp(t^3) over a, b, c",
        "y = a log(x - z - 1000) + b over a, b",
        "y = a abs(x - 100) + b abs(x - 200) + c abs(x - 300) + d x + f over a, b, c, d, f",
        "y = a abs(x) + b x + exp(k x) over a, b, k",
        "y = a exp(k x) + b tanh(x - 300) + c over a, k, b, c",
        "y = a sqrt(x - 273) exp(k x) over a, k",
        "y = a abs(x - b) + c abs(x - d) + f abs(x - g) + m x + k over a, b, c, d, f, g, k, m",
    ],
)
def test_identifiable_model_with_functions_is_accepted(text):
    assert ", ".join(derive.minimize(text).solution) == text.partition(" over ")[2]


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [
        ("((x - a)^2 - x^2)^2 over x", {"a": 6}, 3),
        ("y = (x + t)^2 - x^2 over x", {"t": [1, 2], "y": [7, 16]}, 3),
        ("sum_i ((x - a_i)^2 - x^2 - d_i)^2 over x", {"a": [1, 2], "d": [-5, -8]}, 3),
        ("(||x c - a||^2 - ||x c||^2)^2 over x where x: scalar", {"c": [1, 0], "a": [3, 3]}, 3),
    ],
)
def test_cancelling_squares_leave_quadratic_problem(text, data, expected):
    derivation = derive.minimize(text)
    assert derivation.example(**data).solution == {"x": expected}
    assert derivation.solver()(**data) == pytest.approx(expected)


@pytest.mark.parametrize("text", RANK_DEFICIENT)
def test_suggested_penalty_gives_unique_minimiser(text):
    penalty = extract_suggestion(get_error_message(text))
    derivation = derive.minimize(text.replace(" over ", f" {penalty} over "))
    assert derivation.assumptions == []


@pytest.mark.parametrize("text", ["1' (X b - y) over b", "||X b - y|| over b"])
def test_suggested_square_solves_least_squares(text):
    derivation = derive.minimize(extract_suggestion(get_error_message(text)))
    assert list(derivation.example(X=[[1], [2]], y=[1, 3]).solution["b"] * 5) == [7]


@pytest.mark.parametrize("text", ["(a exp(-k t) - y)^2 over a, k", "||U V' - Y||^2 over U, V"])
def test_suggested_model_fits_decay(text):
    solve = derive.minimize(extract_suggestion(get_error_message(text))).solver()
    t = np.linspace(0, 3, 8)
    np.testing.assert_allclose(solve(t=t, y=2 * np.exp(-t / 2), start=[1, 1]), [2, 0.5])


def test_unit_length_unknown_is_rejected_with_working_alternatives():
    with pytest.raises(derive.UnsupportedError, match="'b' is a vector of length 1"):
        derive.minimize("||X b - y||^2 + ||b||^2 over b where b: 1")
    scalar = derive.minimize("||x b - y||^2 + b^2 over b where b: scalar")
    vector = derive.minimize("||X b - y||^2 + ||b||^2 over b")
    assert scalar.example(x=[1, 2], y=[2, 5]).solution["b"] == 2
    assert list(vector.example(X=[[1], [2]], y=[2, 5]).solution["b"]) == [2]


def test_suggested_clauses_set_argument_order():
    with pytest.raises(derive.ReadError) as error:
        derive.minimize("||X b - y||^2", over=["b"])
    solve = derive.minimize(extract_suggestion(str(error.value))).solver()
    np.testing.assert_allclose(solve([[1], [2]], [1, 3]), [1.4])


def test_suggested_declarations_remove_assumptions(monkeypatch):
    def raise_undefined(verifier):
        raise UndefinedError

    text = "(b - y)' diag(w) (b - y) + b' inv(S) b over b"
    with monkeypatch.context() as patch:
        patch.setattr(step_verification._StepVerifier, "verify_statements", raise_undefined)
        declarations = extract_suggestion(get_error_message(text))
    assert derive.minimize(f"{text} {declarations}").assumptions == []
