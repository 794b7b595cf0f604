"""Every text that an error message suggests is pasted back, and gives the intended reading."""

import random
import re

import numpy as np
import pytest
from sympy import Symbol
from sympy.matrices.expressions.matexpr import MatrixElement

import derive
from derive.functions import FUNCTION_SPELLINGS
from derive.printing.source import format_source
from derive.semantics.model_binding import ColumnResolver, read_model
from derive.semantics.problem_builder import read_problem

SUGGESTION = re.compile(
    r"(?:[Ww]rite|or|add|as|as in|mean|with) '(.+?)'(?=[.,?]| (?:or|to|for|if) |$)"
)
RNG = np.random.default_rng(0)
TABLE = {name: RNG.uniform(1, 2, 30) for name in ("x", "z", "w", "y", "t", "conc")}


def get_suggestions(parse, text):
    """Apply each suggestion to `text`. A clause is appended; other text replaces the carets."""
    with pytest.raises(derive.ProblemError) as caught:
        parse(text)
    _, carets, message = str(caught.value).split("\n", 2)
    before, after = text[: carets.index("^")], text[len(carets) :]
    return [
        f"{text} {advice}" if advice.startswith(("where ", "over ")) else before + advice + after
        for advice in SUGGESTION.findall(message)
    ]


def get_message(text):
    with pytest.raises(derive.ProblemError) as caught:
        read_problem(text)
    return str(caught.value).splitlines()[-1]


def format_problem(text):
    """Return the objective, and the kind of each variable that is not a scalar."""
    problem = read_problem(text)
    kinds = {name: v.kind for name, v in problem.variables.items() if v.kind != "scalar"}
    return format_source(problem.objective), kinds


def fit_table(model):
    return derive.fit(model, TABLE)


@pytest.mark.parametrize(
    ("model", "readings"),
    [
        ("a/k (1-exp(-k t))", ["a/(k*(1-exp(-k*t)))", "a*(1-exp(-k*t))/k"]),
        ("(a+t)/(k+t) (t-1) t^2", ["(a+t)/((k+t)*(t-1)*t^2)", "(a+t)*(t-1)*t^2/(k+t)"]),
        ("t/a/k t", ["t/a/(k*t)", "t*t/a/k"]),
        ("a/(k+t)^2 t", ["a/((k+t)^2*t)", "a*t/(k+t)^2"]),
        (r"a/k \left(t+1\right)", ["a/(k*(t+1))", "a*(t+1)/k"]),
        ("a e^-k (t-1)^2", ["a*exp(-k*(t-1)^2)", "a*exp(-k)*(t-1)^2"]),
        ("a (1+k)^2t", ["a*(1+k)^(2*t)", "a*(1+k)^2*t"]),
        ("a sin k t", ["a*sin(k)*t", "a*sin(k*t)"]),
        ("a sin^2(k t)", ["a*sin(k*t)^2"]),
        ("a/log7(k+t)", ["a*log(7)/log(k+t)"]),
        (r"a \log_7(k+t)", ["a*log(k+t)/log(7)"]),
        ("a lg(k+t)", ["a*log10(k+t)"]),
        ("a log1p(-k t)", ["a*log(1-k*t)"]),
        ("a expm1(k t)^2", ["a*(exp(k*t)-1)^2"]),
        ("a erfc(k t)", ["a*(1-erf(k*t))"]),
        ("a sinc(k+t)", ["a*sin(k+t)/(k+t)"]),
        ("a/pow(1+t, k+1)", ["a/(1+t)^(k+1)"]),
        ("a expp(t) + k", ["a*exp(t)+k", "a*expp*t+k", "a*expp+k"]),
        ("k + a(t)", ["k+a*t", "k+a"]),
        ("k + t/a(t)", ["k+t/(a*t)", "k+t/a"]),
        ("a exp(-kt) + k t", ["a*exp(-k*t)+k*t", "a*exp(-`kt`)+k*t"]),
        ("a t/kt^2 + k", ["a*t/(k*t^2)+k", "a*t/`kt`^2+k"]),
        ("a t 2^-kt + k", ["a*t*2^(-k*t)+k", "a*t*2^(-`kt`)+k"]),
        ("ax + a k", ["a*x+a*k", "`ax`+a*k"]),
        ("a x^1/2 + k", ["a*sqrt(x)+k", "a*x/2+k"]),
        ("a x^-1/2 + k", ["a/sqrt(x)+k", "a/x/2+k"]),
        ("a x^3/2 + k", ["a*x^(3/2)+k", "a*x^3*0.5+k"]),
        ("a x^1/k", ["a*x^(1/k)", "a*x/k"]),
        ("a e^-t/k", ["a*exp(-t/k)", "a*exp(-t)/k"]),
        ("a 10^t/20 + k", ["a*10^(t/20)+k", "a*(10^t)/20+k"]),
        ("a H(t - t0) + k", ["a*H*(t-t0)+k"]),
        (r"a \sigma(k x + 1)", ["a*sigma*(k*x+1)"]),
        (r"a \Phi\left((x - 1)/k\right)", ["a*Phi*((x-1)/k)"]),
        ("a u(k t)", ["a*u*k*t"]),
        ("a & k t", ["a*k*t"]),
    ],
)
def test_suggested_models_have_the_intended_values(model, readings):
    if {"log1p", "expm1", "erfc", "sinc"} & set(re.findall(r"\w+", model)) & {*FUNCTION_SPELLINGS}:
        pytest.skip("The function is in the registry, so it needs no equivalent formula.")
    suggestions = get_suggestions(read_problem, f"y = {model} over a, k")
    expected = [read_problem(f"y = {reading} over a, k").objective for reading in readings]
    assert [read_problem(text).objective.doit() for text in suggestions] == [
        objective.doit() for objective in expected
    ]


def generate_factor(rng):
    """Return a random factor as (problem language, Python)."""
    first, second = rng.choices("axt", k=2)
    template = rng.choice(
        ["{}", "{}^2", "({}+{})", "({}-{}/3)^2", "exp(-{}/{})", "(-{})", "({}/{})"]
    )
    text = template.format(first, second)
    return text, text.replace("^", "**")


@pytest.mark.parametrize("seed", range(150))
def test_random_ambiguous_models_get_both_readings(seed):
    rng = random.Random(seed)
    (p, top), (q, bottom), (r, factor), (s, term) = (generate_factor(rng) for _ in range(4))
    if seed % 3:
        text = f"{s} - {p}/{q} {r}"
        readings = [f"{term} - {top}/({bottom}*{factor})", f"{term} - {top}/{bottom}*{factor}"]
    else:
        text = f"{s} + {p} e^-x {r}"
        readings = [f"{term} + {top}*exp(-x*{factor})", f"{term} + {top}*exp(-x)*{factor}"]
    values = {"a": 0.7, "x": 1.3, "t": 0.4, "y": 0.2}
    suggestions = get_suggestions(read_problem, f"y = {text} + a over a")
    for suggestion, reading in zip(suggestions, readings, strict=True):
        square = read_problem(suggestion).objective.function
        names = {e: values[e.parent.name] for e in square.atoms(MatrixElement)} | {Symbol("a"): 0.7}
        expected = (0.2 - eval(reading, {"exp": np.exp}, values) - 0.7) ** 2
        assert float(square.xreplace(names)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("1/2n ||b||^2 over b", ["1/(2*n) ||b||^2 over b", "(1/2)*n ||b||^2 over b"]),
        ("||Lb - b||^2 over b", ["||L*b - b||^2 over b", "||Lb - b||^2 over b where Lb: n"]),
        (
            "||X b - y||^2 / 2 sigma^2 over b",
            ["||X b - y||^2/(2*sigma^2) over b", "||X b - y||^2/2*sigma^2 over b"],
        ),
        (
            "sum_i (y_i - a)^2 / 2 v_i over a",
            ["sum_i (y_i - a)^2/(2*v_i) over a", "sum_i (y_i - a)^2/2*v_i over a"],
        ),
        ("b'b/2 pi v over b", ["b'b/(2*pi*v) over b", "b'b/2*pi*v over b"]),
        ("1/2 tau^2 b'b over b", ["1/(2*tau^2) b'b over b", "1/2*tau^2 b'b over b"]),
        ("e^-k t over k", ["exp(-k*t) over k", "exp(-k)*t over k"]),
        ("(b - y)^H (b - y) over b", ["(b - y)' (b - y) over b", "(b - y)^(H)*(b - y) over b"]),
        ("b^{t} b over b", ["b'b over b", "b^(t)*b over b"]),
        ("sum_i (y_i - a f(x_i^2))^2 over a", ["sum_i (y_i - a*f*x_i^2)^2 over a"]),
        ("sum_i (y_i - a K(x_i/h))^2 over a", ["sum_i (y_i - a*K*(x_i/h))^2 over a"]),
        (r"sum_i \rho(y_i - a)^2 over a", ["sum_i rho*(y_i - a)^2 over a"]),
        ("sum_i max_i (y_i - a)^2 over a", ["sum_i max_i*(y_i - a)^2 over a"]),
        ("max b'b over b", ["max*b'b over b"]),
        ("sum_ij (Y_ij - mu)^2 over mu", ["sum_ij*(Y_ij - mu)^2 over mu"]),
        ("Σ_k (y_k - mu)^2 over mu", ["`Σ_k`*(y_k - mu)^2 over mu"]),
        ("|A| b^2 over b", ["abs(A) b^2 over b", "||A|| b^2 over b"]),
        (
            "||b - y||^2 + (b_1 - 1)^2 over b",
            [
                "||b - y||^2 + (u' b - 1)^2 over b",
                "||b - y||^2 + (b_1 - 1)^2 over b where b_1: scalar",
            ],
        ),
        (
            "sum_k ||y_k - C x_k||^2 over C where y: n x q",
            [f"sum_k ||y_k - C x_k||^2 over C where y: n x q, C: {s}" for s in ("q", "q x p")],
        ),
        ("||b - y||^2 over bb", ["||b - y||^2 over b"]),
        ("||pinv(X) y - b||^2 over b", ["||inv(X'X) X' y - b||^2 over b"]),
        ("||X B - Y||_2^2 over B", ["||X B - Y||^2 over B"]),
        ("norm(X B - Y, 2)^2 over B", ["||X B - Y||^2 over B"]),
        (r"||X B - Y||^2_{2} over B", ["||X B - Y||^2 over B"]),
        (
            "sum_i (y_i - a f(x_i))^2 over a",
            ["sum_i (y_i - a*f*x_i)^2 over a", "sum_i (y_i - a*f_i)^2 over a"],
        ),
        (
            "||X b + c - y||^2 over b, c where X: m x q",
            [
                "||X b + c 1 - y||^2 over b, c where X: m x q",
                "||X b + c - y||^2 over b, c where X: m x q, c: m",
            ],
        ),
        (
            "||X B + C - Y||^2 over B, C",
            [
                "||X B + 1 C' - Y||^2 over B, C where C: k",
                "||X B + C - Y||^2 over B, C where C: n x k",
            ],
        ),
        (
            "||m x - y||^2 over m where y: n",
            [f"||m x - y||^2 over m where y: n, {name}: scalar" for name in "mx"],
        ),
        (
            "sum_i (m x_i - y_i)^2 + (m - z_i)^2 over m",
            ["sum_i (m x_i - y_i)^2 + (m - z_i)^2 over m where z_i: scalar"],
        ),
        ("sum_i (m i - t_i)^2 over m", ["sum_i (m u_i - t_i)^2 over m"]),
    ],
)
def test_suggested_problems_have_the_intended_reading(text, readings):
    suggestions = get_suggestions(read_problem, text)
    assert list(map(format_problem, suggestions)) == list(map(format_problem, readings))


@pytest.mark.parametrize(
    "text",
    [
        "sum_i (y_i - a f(x_i))^2 over a",
        r"\sum_n (t_n - w^T \phi(x_n))^2 over w",
        r"\sum_n (t_n - w \phi \left( x_n \right))^2 over w",
        "sum_i (y_i - a φ(x_i))^2 over a",
        "||X b - g(y)||^2 over b",
        "(y[k] - a)^2 over a",
        "y = a f(t, a) over a",
        "Var[y - a] over a",
    ],
)
def test_name_applied_to_a_lone_operand_is_rejected(text):
    assert "is not a function" in get_message(text)


@pytest.mark.parametrize("operator", ["E{{{}}}", "E({})", "1/2 E{}", r"\mathbb{{E}} {}"])
@pytest.mark.parametrize("square", ["(y - w' x)^2", "||y - X w||^2"])
def test_expectation_without_square_brackets_is_rejected(operator, square):
    text = operator.format(square) + " over w"
    product, _ = get_suggestions(read_problem, text)
    assert read_problem(product).variables["E"].kind == "scalar"


@pytest.mark.parametrize(
    "objective",
    [
        "lam(b'b)",
        "λ(b^2) + μ(b - m)^2",
        "||A(b - m)||^2 + ||H(b - m)||^2 + ||E(b - m)||^2 + ||A(B b)||^2",
        "lam/2 ||b||^2",
        "lam^2/2 b'b",
        "(1 - alpha)/2 b^2",
        "1/2 m b^2",
        "1/s^2 (b - y)^2 + b^2/2 + b^3/6",
        "sum_i w_i/2 (y_i - b/2 t_i^2)^2",
        "ρ(b - m)^2 + ρ",
        "||b - b_0||^2 + ||b - b1||^2 + ||X b - b2||^2",
        "||X b + b_0 1 - y||^2",
        "b' Σ_y b + ||X(X'X)^-1 b||^2",
    ],
)
def test_conventional_product_is_accepted(objective):
    assert read_problem(f"{objective} over b").unknowns


@pytest.mark.parametrize(
    "text",
    [
        "||X b - y||^2 over b subject to b_1 + b_2 = 1",
        "1/2 (||X b - y||^2 + lam b₁^2) over b",
        "||X B - Y||^2 + (B_12 - c)^2 over B, c",
        "||X b - y||^2 + ||b_1 - b_2||^2 over b",
        "||X b - y||^2 + lam b_0^2 over b",
        "sum_i (b_i - y_i)^2 + b_p^2 over b",
    ],
)
def test_entry_of_an_unknown_is_rejected(text):
    assert "not an entry of" in get_message(text)


def test_suggested_entry_constrains_the_unknown():
    text, _ = get_suggestions(read_problem, "||b - y||^2 over b subject to b_1 = 0")
    assert derive.minimize(text).solver()(y=[3.0, 4.0], u=[1.0, 0.0]) == pytest.approx([0, 4])


def test_rows_make_a_capital_factor_a_matrix():
    _, text, _ = get_suggestions(read_problem, "sum_k ||y_k - H x||^2 over x")
    assert format_problem(text)[1] == {"x": "vector", "y": "matrix", "H": "matrix"}


def test_quoting_one_use_keeps_a_joined_name():
    _, text = get_suggestions(read_problem, "(x - xb)' inv(B) (x - xb) over x")
    assert format_problem(text)[1] == {"x": "vector", "xb": "vector", "B": "matrix"}


def test_joined_names_are_rejected_in_identities():
    def check_square(text):
        return derive.check_identity("(a + b)^2", text)

    product, name = get_suggestions(check_square, "a^2 + 2ab + b^2")
    assert check_square(product) and not check_square(name)


def test_bracketed_denominator_ends_the_sum():
    slope = "sum_i (x_i - x̄)(y_i - ȳ) / (sum_i (x_i - xbar)^2)"
    assert derive.minimize("line").check(f"m = {slope}; c = ybar - m xbar")


def test_application_is_rejected_in_formulas_and_models():
    with pytest.raises(derive.ReadError, match=r"write 'X \(y\)'"):
        derive.minimize("ols").check("X(y)")
    with pytest.raises(derive.ReadError, match=r"write 'f \(x\)'"):
        fit_table("y = a f(x)")


@pytest.mark.parametrize(
    "operator", ["E[{}]", "E [{}]", r"\mathbb{{E}}\left[{}\right]", r"\mathbb{{E}}({})"]
)
def test_expectation_is_rejected_with_both_readings(operator):
    text = operator.format("(y - w' x)^2") + " over w"
    product, _ = get_suggestions(read_problem, text)
    assert format_problem(product)[0] == "E * (y - w' x)^2"
    example = SUGGESTION.findall(get_message(text))[1]
    assert format_problem(f"{example} over w")[1] == {"w": "vector", "y": "vector", "x": "matrix"}


@pytest.mark.parametrize("model", ["a(1 - t)", "a (t)", "a[1 - exp(-t)]", "2(t) a", "E(a - t)"])
def test_products_with_brackets_are_accepted(model):
    assert "(" not in "".join(read_problem(f"y = {model} over a").variables)


def test_function_values_can_be_passed_as_rows():
    _, text = get_suggestions(read_problem, r"\sum_n (t_n - w^T \phi(x_n))^2 over w")
    assert format_problem(text)[1] == {"w": "vector", "t": "vector", "phi": "matrix"}


@pytest.mark.parametrize(
    "text",
    [
        "sum_k lam_k ||A_k x - b_k||^2 over x",
        "sum_k ||A_k x - b_k||^2 over x where x: p",
        "sum_k ||A_k x - b||^2 over x where x: p, b: p",
        "sum_k (y_k - H_k x)' inv(R_k) (y_k - H_k x) over x",
        "sum_k x' A_k x - 2 b' x over x",
    ],
)
def test_sum_over_matrices_is_rejected(text):
    with pytest.raises(derive.UnsupportedError, match="A sum over matrices is not supported"):
        read_problem(text)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("sum_k lam_k ||A_k x - b_k||^2 over x", "A"),
        ("sum_{i=1}^N ||x_i - mu||^2 over mu", "x"),
        ("sum_i (y_i - x_i b)^2 + lam ||b||^2 over b where lam > 0", "x"),
        ("sum_i (y_i - X_i b)^2 over b", "X"),
        ("sum_i (y_i - 2 X_i b)^2 over b", "X"),
        (r"\sum_i (y_i - \mathbf{x}_i w)^2 over w", "x"),
    ],
)
def test_indexed_name_in_vector_notation_needs_a_declaration(text, name):
    entries, rows, _ = get_suggestions(read_problem, text)
    assert format_problem(entries)[1][name] == "vector"
    assert format_problem(rows)[1][name] == "matrix"


@pytest.mark.parametrize(
    "text",
    [
        "sum_i (Y_i - a X_i - c)^2 over a, c",
        "sum_i ||x_i' b - y_i||^2 + ||c||^2 over b, c",
        "||X b - y||_2^2 over b",
    ],
)
def test_unambiguous_entries_and_norms_are_accepted(text):
    assert derive.minimize(text).steps


@pytest.mark.parametrize(
    "text",
    [
        r"sum_i \sum_{i<j} (a x_i - x_j)^2 over a",
        r"\sum_{i,j} (a x_i - x_j)^2 over a",
        "sum_i (a x_j - y_i)^2 over a",
        "sum_i (a X_ij - y_i)^2 over a",
    ],
)
def test_unbound_index_is_rejected(text):
    assert re.search("one index|outside sum_j", get_message(text))


@pytest.mark.parametrize(
    "text", [r"A \ b", r"A\ b", r"A \\ b", r"A \ -b", r"(A)\(b\)", "A $ b", "A & b"]
)
def test_layout_mark_between_operands_is_rejected(text):
    with pytest.raises(derive.ReadError, match="is not an operator"):
        derive.check_identity(text, "A b")


def test_left_division_suggestions_solve_the_system():
    _, square, tall = SUGGESTION.findall(get_message(r"||A \ b - x||^2 over x"))
    assert derive.check_identity(f"A ({square})", "b", where="A: n x n")
    assert derive.minimize("||A x - b||^2 over x").check(tall)


def test_layout_marks_elsewhere_are_ignored():
    text = r"\[ \|X b - y\|^2 \\ &+ \lambda \, \|b\|^2 \] \ over \ b"
    assert read_problem(text) == read_problem("||X b - y||^2 + lam ||b||^2 over b")


def test_matrix_two_norm_is_rejected_in_identities():
    with pytest.raises(derive.ReadError, match="spectral norm"):
        derive.check_identity("||A||_2^2", "tr(A'A)")


@pytest.mark.parametrize(("sign", "traits"), [(">", "spd"), (">=", "psd")])
def test_sign_of_a_matrix_has_two_declarations(sign, traits):
    problem = "b' W b over b where "
    declarations = SUGGESTION.findall(get_message(f"{problem}W {sign} 0"))
    assert [read_problem(problem + text).variables["W"].traits for text in declarations] == [
        {traits},
        {"diagonal", "positive" if sign == ">" else "nonnegative"},
    ]


@pytest.mark.parametrize(
    ("text", "template", "objective"),
    [
        ("sum_i (x_{i+1} - x_i)^2 over x", "{} over x", "||D x||^2"),
        ("sum_k ||A_k x||^2 over x", "{} over x", "||A1 x - b1||^2 + ||A2 x - b2||^2"),
        ("y ~ x", "{}", "sum_i (y_i - (m x_i + c))^2"),
        ("rigde_", "{}", "||X b - y||^2"),
        ("||b||^2", "||b||^2 {}", "||b||^2"),
        ("||b||_W^2 over b", "{} over r", "r' W r"),
        ("J = a^T(t) over a", "y = a{} over a", "sum_i (y_i - a^T_i)^2"),
        (r"\sum_{i<j} x_i over x", "{} x_i^2 over x", "sum_i x_i^2"),
        ("(X b - y)^2 over b", "(X b - y)^2 over b {}", "(X b - y)^2"),
        ("||b||^2 over b subject to b", "||b||^2 over b subject to {}", "||b||^2"),
    ],
)
def test_example_in_message_is_valid(text, template, objective):
    example = re.findall(
        r" '([^ ].*?)'(?=[.,?]| or |$)", get_message(text).split(" is not in ")[-1]
    )[-1]
    assert format_source(read_problem(template.format(example)).objective) == objective


def test_declaration_examples_are_valid():
    examples = re.findall(r"'(.+?)'", get_message("||b||^2 over b where"))
    objective = "||X b + c 1 - y||^2 + lam b' (S + K + A + W) b over b, c"
    problem = read_problem(f"{objective} where {', '.join(examples)}")
    assert [problem.variables[name].traits for name in "SKAW"] == [
        {trait} for trait in ("spd", "psd", "symmetric", "diagonal")
    ]


@pytest.mark.parametrize(
    ("model", "readings"),
    [
        ("w + x - z", [["w", "I(x - z)"]]),
        ("x:w - I(z^2)", [["I(x*w - (z^2))"]]),
        ("w + x/z", [["w", "I(x/z)"], ["w", "x", "x:z"]]),
        ("(x + z)^2", [["I((x + z)^2)"], ["x", "z", "x:z"]]),
        ("x:x", [["I(x*x)"]]),
        ("log7(x + z)", [["I((log((x + z)) / log(7)))"]]),
        ("w(x)", [["I(w (x))"], ["w"]]),
    ],
)
def test_suggested_terms_have_the_intended_columns(model, readings):
    suggestions = get_suggestions(fit_table, f"y ~ {model}")
    assert [list(fit_table(text).names)[1:] for text in suggestions] == readings


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("y = a conk + c x", [["a", "c"], ["a", "conk", "c"]]),
        ("y = kt + c x", [["k", "c"], ["kt", "c"]]),
    ],
)
def test_suggestions_for_a_guessed_parameter(model, parameters):
    def get_parameters(text):
        return list(read_model(text, ColumnResolver(list(TABLE), str)).parameters)

    assert list(map(get_parameters, get_suggestions(get_parameters, model))) == parameters


@pytest.mark.parametrize(
    ("text", "hint", "corrected"),
    [
        ("||x b||^2 over b where x: n, b: n", ".*", "||x .* b||^2 over b where x: n, b: n"),
        ("||b / s||^2 over b where s: n", "./", "||b ./ s||^2 over b where s: n"),
        ("sum(b^2) over b where b: n", ".^", "sum(b.^2) over b where b: n"),
        ("||A^0.5 b||^2 over b where A: spd", ".^", "||A.^0.5 b||^2 over b where A: spd"),
        ("||b - c||^2 over b where b: n, c: scalar", "c 1", "||b - c 1||^2 over b where c: scalar"),
        (
            "b' (A + c) b over b where A: spd, c: scalar",
            "c I",
            "b' (A + c I) b over b where A: spd",
        ),
        ("||b||_1 over b", "||…||^2", "||b||^2 over b"),
        ("(b' b over b", "Add ')'", "(b' b) over b"),
        ("sum_i (y - a)^2 over a", "x_i", "sum_i (y_i - a)^2 over a"),
        ("J = (b - y)^T (b - y) over b", "omit the left side", "(b - y)^T (b - y) over b"),
        ("y = a x^T (1 - x) over a", "^(T)", "y = a x^(T) (1 - x) over a"),
    ],
)
def test_suggested_operator_corrects_the_problem(text, hint, corrected):
    assert hint in get_message(text)
    assert derive.minimize(corrected).steps


@pytest.mark.parametrize(
    ("model", "example", "names"),
    [("2:x", "I(2 x)", ["I(2 x)"]), ("poly(x)", "poly(x, 3)", ["x", "x^2", "x^3"])],
)
def test_example_term_is_valid(model, example, names):
    with pytest.raises(derive.ReadError, match=re.escape(example)):
        fit_table(f"y ~ {model}")
    assert list(fit_table(f"y ~ {example}").names) == ["intercept", *names]
