"""Equivalent spellings, parse errors and input limits."""

import pytest

import derive
from derive.printing.source import format_source
from derive.semantics.problem_builder import read_problem
from derive.syntax import limits

RIDGE = "||X beta - y||^2 + lam ||beta||^2 over beta"


@pytest.mark.parametrize(
    "text",
    [
        "minimize ‖Xβ − y‖² + λ‖β‖² over β".replace("Xβ", "X β"),
        r"\|X\beta - y\|_2^2 + \lambda \lVert \beta \rVert^2 over \beta",
        r"\left\|\mathbf{X} \cdot \beta - \mathbf{y}\right\|^{2} + lambda\|\beta\|^2 over beta",
        "norm(X @ beta - y)**2 + lam*sum_squares(beta)\nover beta",
        "J = ||X beta - y||^2 + lam ||beta||^2 over beta",
        "minimize J(beta) = norm(X beta - y)^2 + lam norm(beta)^2 over beta",
        r"$\min_{\beta} \|X\beta - y\|_2^2 + \lambda\|\beta\|_2^2$",
        "min ||X beta - y||^2 + lam ||beta||^2 over beta",
        "arg min ||X beta - y||^2 + lam ||beta||^2 over beta",
        r"\min\|X\beta - y\|^2 + \lambda\|\beta\|^2 over \beta",
        "argmin_beta ||X beta - y||^2 + lam ||beta||^2",
    ],
)
def test_equivalent_spellings_parse_equal(text):
    assert read_problem(text) == read_problem(RIDGE)


@pytest.mark.parametrize("operator", ["'", "^T", ".T", "ᵀ", r"^\top", r"^{\top}"])
def test_transpose_spellings_parse_equal(operator):
    assert read_problem(f"b{operator} S^{{-1}} b over b") == read_problem("b' inv(S) b over b")


@pytest.mark.parametrize(
    ("text", "objective"),
    [
        ("lam/2 ||b||^2 over b", "lam / 2 ||b||^2"),
        ("-x^2 + 2x over x", "-x^2 + 2 x"),
        ("0.1 (x - pi)^2 over x", "0.1 (x - pi)^2"),
        ("sum_i |m x_i - y_i|^2 + m over m", "sum_i (m x_i - y_i)^2 + m"),
        ("sum_i (x_i b - y_i)^2 over b where X: n x p", "sum_i (X_i' b - y_i)^2"),
        ("b' (sum_i x_i x_i') b over b where X: n x p", "b' (sum_i X_i X_i') b"),
        ("||E b_0 - gamma||^2 over b_0", "||E b_0 - gamma||^2"),
        ("y = a e^(-k t) over a, k", "sum_i (y_i - a exp(-k t_i))^2"),
        ("y(t) = a e^(-k t) over a, k", "sum_i (y_i - a exp(-k t_i))^2"),
        ("minimize y = a t over a", "sum_i (y_i - a t_i)^2"),
        ("log(y) = a t over a", "sum_i (log(y_i) - a t_i)^2"),
        ("y = a b^T over a, b", "sum_i (y_i - a b^T_i)^2"),
        ("S = sum_i (y_i - a)^2 over a", "sum_i (y_i - a)^2"),
        ("f(x) = (x - 3)^2 over x", "(x - 3)^2"),
        (r"y = a \sqrt[3]{x} over a", "sum_i (y_i - a x_i^(1/3))^2"),
        (r"y = a / \sqrt[m]{x + 1}^2 over a, m", "sum_i (y_i - a / ((x_i + 1)^(1/m))^2)^2"),
        ("y = a sqrt[x + 1] t over a", "sum_i (y_i - a sqrt(x_i + 1) t_i)^2"),
        ("y = min + a x over a, min", "sum_i (y_i - (`min` + a x_i))^2"),
        ("(a - x̄ - ȳ - xbar)^2 over a", "(a - xbar - ybar - xbar)^2"),
        ("sum_i x_i y_i / (1 + sum_i x_i) a over a", "(sum_i x_i y_i) / (1 + sum_i x_i) * a"),
        ("y = a t^2/2 + t^1.5/2 over a", "sum_i (y_i - (a t_i^2 / 2 + t_i^(3/2) / 2))^2"),
        ("min -a + a^2 over a", "-a + a^2"),
        ("Q = w' S w over w", "w' S w"),
        (r"\|b - \hat{\beta}_0 - \bar x\|^2 over b", "||b - betahat_0 - xbar||^2"),
    ],
)
def test_parsed_objective(text, objective):
    assert format_source(read_problem(text).objective) == objective


@pytest.mark.parametrize(
    ("text", "marked_text", "hint"),
    [
        ("||X b - y||^2 + lam ||Lb||^2 over b", "Lb", "write 'L b'"),
        ("1/2n ||X b - y||^2 over b", "1/2n", "'1/(2 n)'"),
        ("||m x - y||^2 over m", "m", "where m: scalar"),
        ("||X b + c - y||^2 over b, c", "c", "'c 1'"),
        ("sum_i (m x_i - y_i)^2 + (m - z_i)^2 over m", "z_i", "outside sum_i"),
        ("||X b - foo(y)||^2 over b", "foo(y)", "not a function"),
        ("J = (X b - y)^T (X b - y) over b", "^T", "two readings"),
        ("y = a log7(x) over a", "log7(x)", "log(x) / log(7)"),
        ("sum_i (x_{i+1} - x_i)^2 over x", "_", "||D x||^2"),
        ("sum_i (m - sum_i y_i)^2 over m", "sum_i", "another index"),
        ("||X b - y||^2 + (lam b'b over b", "(", "not closed"),
        ("||X b - y||^2 over b given X", "y", "neither an unknown nor given"),
        ("||X b - y||^2 over b where X: spdd", "spdd", "neither a size nor a trait"),
        ("||X b - y||^2 over b where X: n x p, y: p", "y", "do not fit"),
        ("X b - y over b where X: n x p", "X b - y", "must be a scalar"),
        ("__import__('os') over b", "_", "expected"),
    ],
)
def test_error_has_carets_and_a_hint(text, marked_text, hint):
    with pytest.raises(derive.ProblemError) as caught:
        read_problem(text)
    line, carets, message = str(caught.value).split("\n", 2)
    assert line[carets.index("^") : len(carets)] == marked_text
    assert hint in message


def test_misspelt_catalogue_name_gets_a_suggestion():
    with pytest.raises(derive.ReadError, match="Did you mean 'ridge'"):
        read_problem("rigde")


TOO_MANY_UNKNOWNS = [f"a{k}" for k in range(limits.MAX_UNKNOWNS + 1)]


@pytest.mark.parametrize(
    "text",
    [
        "x^2 + " * 2000 + "x over x",
        "(" * 100 + "x" + ")" * 100 + " over x",
        "-" * 500 + "x over x",
        "sin " * 2000 + "x over x",
        " + ".join(f"{name}^2" for name in TOO_MANY_UNKNOWNS)
        + " over "
        + ", ".join(TOO_MANY_UNKNOWNS),
        "x^2 over x subject to " + ", ".join(["x = 1"] * (limits.MAX_CONSTRAINTS + 1)),
        "x^2 + 9^9^9 over x",
        "x^2 + y^((1e9*1e9)^30) over x",
        "x^2 + ((y^99)^99)^99 over x",
        "1e99999 x^2 over x",
        "||b||^2 over b where b: 99999999999",
        "||" + "(A + x I) " * 14 + "y||^2 over x where x: scalar",
    ],
    ids=range(12),
)
def test_input_over_a_limit_is_rejected(text):
    with pytest.raises(derive.ProblemError, match=r"limit|may|quadratic"):
        derive.minimize(text)


def test_inferred_size_is_not_named_like_a_sum_index():
    assert [size.name for size in read_problem("sum_n (y_n - a)^2 over a").sizes] == ["N"]
