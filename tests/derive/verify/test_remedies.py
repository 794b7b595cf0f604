"""Each text that a message or a hint shows gives the intended result when it is pasted."""

import re

import numpy as np
import pytest

from derive.errors import LimitError, ReadError, UnsupportedError
from derive.verify import check
from tests.derive.verify.correct_solvers import solve_by_lstsq


def extract_remedy(error_class, pattern, *arguments):
    with pytest.raises(error_class) as error:
        check(*arguments)
    return re.search(pattern, str(error.value))[1]


@pytest.mark.parametrize(
    ("problem", "formula", "clauses"),
    [
        ("ridge", "inv(X'X + lam/2 I) X'y", "where lam > 0"),
        ("ridge", "inv(X'X + lam^2 I) X'y", "where lam > 0"),
        ("ridge", "inv(X'X + 3 n lam I) X'y", "where X: n x p, lam > 0"),
        ("gls", "inv(X' S X) X' S y", "where S: spd"),
        ("gls", "inv(X' inv(S) X) X'y", "where S: spd"),
        ("weighted", "inv(X' W W X) X' W W y", "where W: diagonal, W > 0"),
        ("chi-square", "inv(X' diag(1 ./ s) X) X' diag(1 ./ s) y", "where s > 0"),
    ],
)
def test_formula_minimises_the_objective_in_its_hint(problem, formula, clauses):
    objective = check(problem, formula).hint.splitlines()[1]
    assert check(f"{objective} over b {clauses}", formula)


@pytest.mark.parametrize("problem", ["||X b - y||^2 over b", "||X b - `net mass`||^2 over b"])
def test_given_clause_resolves_unmatched_parameters(problem):
    clause = extract_remedy(ReadError, "as in '(.*)'", problem, solve_by_lstsq)
    assert check(f"{problem} {clause}", solve_by_lstsq, stability=False)


def test_parameter_names_resolve_unmatched_parameters():
    problem = "sum_i (c - y_i)^2 over c"
    names = extract_remedy(ReadError, "Name its parameters (.*), or", problem, lambda z: z.mean())
    assert check(problem, eval(f"lambda {names}: y.mean()"), stability=False)


@pytest.mark.parametrize(
    "claim", ["inv(A'A / 90000) A'y / 90000", lambda A, y: solve_by_lstsq(A, y)]
)
def test_named_sizes_resolve_the_size_limit(claim):
    problem = "||A b - y||^2 over b where "
    declaration = extract_remedy(LimitError, "as in '(.*)'", problem + "A: 90000 x 40", claim)
    assert check(problem + declaration, claim, stability=False)


def test_gradient_option_checks_a_nonsmooth_problem():
    problem, gradient = "||X b - y||^2 + sum(abs(b)) over b", "2 X'(X b - y) + b ./ abs(b)"
    option = extract_remedy(UnsupportedError, r"pass (.*)\.", problem, "X'y")
    assert check(problem, gradient, **eval(f"dict({option})"))


def test_formula_template_accepts_the_solution():
    template = extract_remedy(ReadError, "Write '(.*)'", "line", "mean(y)")
    slope = "(mean(x .* y) - xbar ybar) / (mean(x.^2) - xbar^2)"
    assert check("line", template.replace("…", "{}").format(slope, "ybar - m xbar"))


def test_return_value_in_the_hint_is_accepted():
    expression = re.search(r"Return a tuple (\(.*\))", check("line", lambda x, y: 0.0).hint)[1]

    def fit_line(x, y):
        return eval(expression, dict(zip("mc", np.polyfit(x, y, 1), strict=True)))

    assert check("line", fit_line, stability=False)
