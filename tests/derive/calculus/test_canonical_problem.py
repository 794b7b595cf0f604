"""The canonical form preserves the objective, completes its squares and selects its class."""

from random import Random
from unittest.mock import Mock

import pytest

import derive
from derive.canonical import canonicalize
from derive.canonical.canonical_problem import ProblemClass
from derive.canonical.canonicalize import canonicalize_problem
from derive.canonical.definiteness import infer_definiteness
from derive.exact.evaluator import Evaluator
from derive.exact.sampling import (
    INTEGER_REGION,
    choose_tall_sizes,
    draw_values,
    generate_solvable_samples,
)
from derive.printing.source import format_source
from derive.semantics.problem_builder import read_problem
from tests.derive.codegen.objectives import OBJECTIVES


def canonicalize_text(text):
    return canonicalize_problem(read_problem(text))


def draw_data(problem):
    """Return data at which the objective is defined. Not every objective has a unique minimiser."""
    for data, _, _ in generate_solvable_samples(problem):
        return data
    return draw_values(problem.data, choose_tall_sizes(problem, 0), Random(1), INTEGER_REGION)


@pytest.mark.parametrize("text", OBJECTIVES)
def test_terms_differ_from_objective_by_constant(text):
    problem = read_problem(text)
    form = canonicalize_problem(problem)
    total = sum(
        (r.expand_product(r.residual, r.residual) for r in form.affine_terms),
        form.polynomial_penalty,
    ).expression
    data = draw_data(problem)
    points = [
        Evaluator(draw_values(problem.unknowns, data, Random(seed), INTEGER_REGION))
        for seed in (2, 3)
    ]
    differences = [evaluate(total) - evaluate(problem.objective) for evaluate in points]
    assert points[0].are_equal(*differences)


@pytest.mark.parametrize(
    ("text", "residuals"),
    [
        ("b' X' X b - 2 y' X b + y' y over b", ["X b - y"]),
        ("b' b - 2 y' X b + b' X' X b over b", ["b", "X b - y"]),
        (
            "n c^2 + 2 c 1' X b + b' X' X b - 2 y' (X b + c 1) over b, c where y: n",
            ["X b + c 1 - y"],
        ),
        ("||X b||^2 - 2 b' X' y + lam ||b||^2 over b", ["X b - y", "b"]),
        ("b' X' W X b - 2 y' W X b over b where W: spd", ["X b - y"]),
        ("b' X' W X b - y' W X b - b' X' W y over b", ["X b - y"]),
        ("tr(B' X' X B) - 2 tr(Y' X B) over B", ["X B - Y"]),
        ("b' X' X b + 2 b' X' Z u + u' Z' Z u - 2 y' (X b + Z u) over b, u", ["X b + Z u - y"]),
        ("sum_i (m^2 x_i^2 - 2 m x_i y_i + y_i^2) over m", ["m x - y"]),
        ("(y - X b)' W (X b - y) over b", ["X b - y"]),
        ("w' (X b - y).^2 over b", ["X b - y"]),
        ("b' (X' X + lam I) b - 2 (X' y + lam g)' b over b", ["X b - y", "b - g"]),
    ],
)
def test_expanded_square_is_completed(text, residuals):
    form = canonicalize_text(text)
    assert [format_source(term.residual.expression) for term in form.affine_terms] == residuals
    assert not form.polynomial_penalty


def test_linear_term_is_not_divided_by_nonnegative_penalty():
    form = canonicalize_text("||X b - y||^2 + lam ||b||^2 + g' b over b where lam >= 0")
    assert format_source(form.polynomial_penalty.expression) == "g' b"


@pytest.mark.parametrize(
    ("weight", "declarations", "sign"),
    [
        ("inv(S)", "S: spd", "positive"),
        ("inv(S + s I)", "S: psd, s > 0", "positive"),
        ("(S + T)", "S: psd, T: psd", "nonnegative"),
        ("(S - T)", "S: spd, T: spd", "unknown"),
        ("S T", "S: spd, T: spd", "unknown"),
        ("diag(w) W", "w > 0, W: diagonal, W >= 0", "nonnegative"),
        ("W", "W: diagonal", "unknown"),
    ],
)
def test_weight_sign_follows_from_declarations(weight, declarations, sign):
    problem = read_problem(f"(b - y)' {weight} (b - y) over b where {declarations}")
    [term] = canonicalize_problem(problem).affine_terms
    assert infer_definiteness(term.weight, problem) == sign


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ridge", ProblemClass.QUADRATIC),
        ("x' A x + g' x over x subject to 1' x = 1", ProblemClass.QUADRATIC),
        ("y = a + b exp(-t) over a, b", ProblemClass.QUADRATIC),
        ("y = a b x over a, b", ProblemClass.NONLINEAR_LEAST_SQUARES),
        ("y = exp(k x) over k", ProblemClass.NONLINEAR_LEAST_SQUARES),
        ("y = exp(k x) over k subject to k = 1", ProblemClass.GENERAL),
        ("sum_i (exp(k x_i) - y_i)^2 + exp(k) over k", ProblemClass.GENERAL),
        ("||X b - y||^2 over b subject to b' b = 1", ProblemClass.GENERAL),
        ("||U V' - Y||^2 over U, V", ProblemClass.GENERAL),
    ],
)
def test_class_follows_from_form(text, expected):
    assert canonicalize_text(text).problem_class is expected


@pytest.mark.parametrize(
    ("text", "equation"),
    [
        ("sum_i w_i (x_i' b - y_i)^2 over b where X: n x p", "XᵀWXb = XᵀWy"),
        ("(X b - y)' diag(2 w) (X b - y) over b", "XᵀWXb = XᵀWy"),
        ("||d .* (X b - y)||^2 over b", "XᵀWXb = XᵀWy"),
        ("||polyvander(x, m) b - y||^2 over b", "VᵀVb = Vᵀy"),
    ],
)
def test_named_subexpressions_reuse_canonical_terms(text, equation, monkeypatch):
    complete_squares = Mock(wraps=canonicalize.complete_squares)
    monkeypatch.setattr(canonicalize, "complete_squares", complete_squares)
    assert equation in str(derive.minimize(text))
    complete_squares.assert_called_once()
