"""Compiled models and their derivatives, against 60-digit arithmetic."""

import mpmath
import numpy as np
import pytest
import sympy as sp

from derive.errors import StepCheckError
from derive.expressions import stabilization
from derive.fitting.nonlinear.formula import CompiledFormula
from derive.fitting.nonlinear.kernel import KernelSymbols
from derive.functions import FUNCTION_SPELLINGS

SYMBOLS = KernelSymbols.create_numbered(2, 0, 1)
(a, b), (x,) = SYMBOLS.params, SYMBOLS.columns
PARAMS = [1.5, 2.5]
TAILS = [-2000, -300, -1, 0.5, 300, 2000]


def assert_matches_reference(model, points, offset=0.0):
    """`offset` moves the reference off a point at which only the limit exists."""
    formula, columns = CompiledFormula(model, SYMBOLS), [np.array(points, float)]
    with np.errstate(all="ignore"):
        params = np.array(PARAMS)
        guarded, unguarded = np.empty((2, 3, len(points)))
        formula.guarded_kernel(params, [], columns, guarded)
        actual = [formula.get_value_kernel(formula.expression)(params, [], columns), *guarded[:-1]]
        formula.unguarded_kernel(params, [], columns, unguarded)
    unguarded = np.roll(unguarded, 1, axis=0)
    np.testing.assert_allclose(np.where(np.isnan(unguarded), actual, unguarded), actual, rtol=1e-11)
    f = sp.lambdify((a, b, x), model, "mpmath")
    with mpmath.workdps(60):
        arguments = [[*map(mpmath.mpf, PARAMS), mpmath.mpf(point) + offset] for point in points]
        orders = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
        exact = [[float(mpmath.diff(f, point, order)) for point in arguments] for order in orders]
    np.testing.assert_allclose(actual, exact, rtol=1e-11, atol=1e-20)


@pytest.mark.parametrize("name", sorted(set(FUNCTION_SPELLINGS.values()) - {"log10", "abs"}))
def test_jacobian_of_each_function(name):
    needs_argument_above_one = name in ("acosh", "asec", "acsc", "acoth")
    assert_matches_reference(
        a * getattr(sp, name)(b * x), [0.5, 0.9] if needs_argument_above_one else [0.1, 0.3]
    )


@pytest.mark.parametrize(
    "model",
    [
        a / (1 + sp.exp(-b * x)),
        a * sp.exp(b * x) / (1 + sp.exp(b * x)),
        a * sp.exp(b * x) / (1 + sp.exp(b * x)) ** 2,
        1 / (1 + sp.exp(a - x)) ** (1 / b),
        a * sp.log(1 + sp.exp(b * x)),
        a * sp.tanh(b * x),
        a / sp.cosh(b * x) ** 2,
        a * sp.Abs(x - b),
    ],
    ids=str,
)
def test_jacobian_is_finite_in_overflowing_tails(model):
    assert_matches_reference(model, TAILS)


@pytest.mark.parametrize(
    "model",
    [
        a * x**b,
        sp.exp(-((x / a) ** b)),
        x**b / (a**b + x**b),
        1 / (1 + (a / x) ** b),
        a * sp.exp(-b / x),
        a * sp.sin(b * x) / (b * x),
        a * x / (sp.exp(b * x) - 1),
        a * (1 - sp.exp(-b * x)) / x,
    ],
    ids=str,
)
def test_jacobian_has_its_limit_at_zero(model):
    assert_matches_reference(model, [0, 1e-9, 1e-4, 0.01, 2], offset=1e-30)


@pytest.mark.parametrize(
    ("rule", "model"),
    [
        ("_cancel_exponentials", a * sp.exp(b * x) / (1 + sp.exp(b * x))),
        ("_cancel_common_zeros", a * sp.sin(b * x) / x),
    ],
)
def test_incorrect_rewrite_raises_step_check_error(rule, model, monkeypatch):
    original = getattr(stabilization, rule)
    factor = 1 + sp.Rational(1, 10**20)
    monkeypatch.setattr(stabilization, rule, lambda product: original(product) * factor)
    with pytest.raises(StepCheckError, match="stabilised form"):
        CompiledFormula(model, SYMBOLS)


def test_absolute_value_of_an_exponential_stays_real():
    assert_matches_reference(a * sp.Abs(sp.exp(b * x), evaluate=False), [0.1, 0.3])
