"""Any two expressions."""

import ast

import pytest
import sympy as sp

from derive.errors import ProblemError, ReadError, ShapeError
from derive.verify import check_identity


@pytest.mark.parametrize(
    ("left", "right", "where"),
    [
        ("inv(X'X + lam I) X'", "X' inv(X X' + lam I)", "lam > 0"),
        ("inv(A + u v')", "inv(A) - inv(A) u v' inv(A) / (1 + v' inv(A) u)", ""),
        ("tr(A B)", "tr(B A)", ""),
        ("x' A y", "y' A x", "A: symmetric"),
        ("sum_i (x_i - mean(x))^2", "x'x - n mean(x)^2", "x: n"),
        ("sum(x)", "100 mean(x)", "x: 100"),
        ("sum_i (x_i - xbar)", "0", ""),
        (r"\sum_i (x_i - \bar x)(y_i - \bar y)", "x'y - n xbar ybar", "x: n"),
        ("tr(A + B)", "tr(A) + tr(B)", ""),
        ("inv(A) A", "I", ""),
        ("sqrt(x^2)", "x", "x > 0"),
        ("abs(a + 100)", "a + 100", "a > 0"),
        ("log((a - 1000)^3)", "3 log(a - 1000)", ""),
        ("sin(x)^2 + cos(x)^2 - 1", "0", ""),
        ("cosh(x' A y)^2 - sinh(x' A y)^2", "1", ""),
        ("log(a b)", "log(a) + log(b)", "a: scalar, b: scalar"),
    ],
)
def test_true_identities(left, right, where):
    assert check_identity(left, right, where)
    assert check_identity(right, left, where)


@pytest.mark.parametrize(
    ("left", "right", "where", "hint"),
    [
        ("A B", "B A", "", "in the other order"),
        ("A B", "B A", "A: n x p, B: p x n", "only if n = p"),
        ("x' A y", "y' A x", "", "A is symmetric"),
        ("X inv(X'X) X'", "I", "", "square data"),
        ("X' inv(X X') X", "I", "", ""),
        ("inv(A + B)", "inv(A) + inv(B)", "", ""),
        ("inv(X'X) X'", "2 inv(X)", "", "multiplied by 2"),
        ("sum_i (x_i - xbar)", "0", "xbar: scalar", ""),
        ("sqrt(x^2)", "x", "", "x is positive"),
        ("abs(x - 10)", "10 - x", "x: scalar", ""),
        ("abs(a - 100)", "100 - a", "", ""),
        ("abs(a + 3e7)", "a + 3e7", "", ""),
        ("abs(a - 1e-5)", "a - 1e-5", "a > 0", ""),
        ("sum_i abs(x_i - 5000)", "sum_i (5000 - x_i)", "x: n", ""),
        ("sqrt((a - 1000 b)^2)", "1000 b - a", "a > 0, b > 0", ""),
        ("exp(x)^2", "1.000000000001 exp(2 x)", "", "multiplied by 1.000000000001"),
        ("1e-40 sin(x)", "2e-40 sin(x)", "", "multiplied by 2"),
    ],
)
def test_false_identities(left, right, where, hint):
    verdict = check_identity(left, right, where)
    assert verdict.status == "wrong"
    assert hint in verdict.hint
    assert verdict.counterexample


@pytest.mark.parametrize(
    ("left", "right", "where"),
    [
        ("inv(X'X) X'", "inv(X)", ""),
        ("inv(X) y", "X' inv(X X') y", ""),
        ("inv(A B) / lam", "inv(lam B) inv(A)", "lam > 0"),
        ("inv(X'X) X'y", "inv(X) y", "y: 12"),
    ],
)
def test_implicit_square_matrix_is_rejected_with_a_working_declaration(left, right, where):
    with pytest.raises(ShapeError, match="agree for square") as error:
        check_identity(left, right, where)
    declaration = ast.literal_eval(str(error.value).partition("where=")[2].rstrip("."))
    assert check_identity(left, right, declaration)


@pytest.mark.parametrize(("left", "right"), [(r"A \ b", "A b"), ("||A||_2^2", "tr(A'A)")])
def test_ambiguous_notation_is_rejected(left, right):
    with pytest.raises(ProblemError):
        check_identity(left, right)


def test_sympy_assumptions_act_as_declarations():
    x, positive = sp.Symbol("x", real=True), sp.Symbol("x", positive=True)
    assert not check_identity(sp.Abs(x), x)
    assert check_identity("abs(x)", positive)


def test_incomparable_sides_raise():
    with pytest.raises(ShapeError, match="differ in shape"):
        check_identity("x'x", "x x'")
    with pytest.raises(ReadError, match="the text ends"):
        check_identity("x +", "x")
