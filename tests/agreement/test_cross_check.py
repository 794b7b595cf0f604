"""The generated solvers, the hand-written fits and the exact oracle, compared with each other."""

from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import derive
import numeric
from derive.verify import error_bound, relative_error
from derive.verify.strategies import problem_data

MARGIN = 100
"""How many times the first-order bound of a backward-stable solve an error may be."""


def move_intercept_last(fit):
    return fit.params[1:], fit.params[0]


HAND_WRITTEN = {
    "line": lambda x, y: numeric.fit_simple(x, y).params[::-1],
    "weighted-line": lambda x, y, w: numeric.fit_simple(x, y, weights=w).params[::-1],
    "parabola": lambda x, y: numeric.fit_polynomial(x, y, 2).params[::-1],
    "ols": lambda X, y: numeric.fit_multiple(X, y, intercept=False).params,
    "ols-intercept": lambda X, y: move_intercept_last(numeric.fit_multiple(X, y)),
    "weighted": lambda X, y, W: numeric.fit_multiple(X, y, intercept=False, weights=W).params,
    "chi-square": lambda X, y, s: numeric.fit_multiple(X, y, intercept=False, sigma=s).params,
    "ridge": lambda X, y, lam: numeric.fit_ridge(X, y, lam, intercept=False).params,
    "ridge-intercept": lambda X, y, lam: move_intercept_last(numeric.fit_ridge(X, y, lam)),
    "ridge-polynomial": lambda x, y, m, lam: (
        numeric.fit_polynomial(x, y, m, lam=lam, penalize_intercept=True).params
    ),
}


@cache
def compile_solver(name):
    return derive.minimize(name).solver()


def flatten_result(result):
    return np.hstack(result if isinstance(result, tuple) else [result])


def build_agreement_property(name, one, other, **options):
    """The property that both solvers are as near the oracle, and each other, as κ allows."""

    @settings(**options)
    @given(problem_data(name, max_condition=1e10))
    def assert_agreement(data):
        tolerance = MARGIN * error_bound(name, data)
        results = one(**data), other(**data)
        for result in results:
            assert relative_error(name, data, result) <= tolerance
        first, second = map(flatten_result, results)
        assert np.linalg.norm(first - second) <= 2 * tolerance * np.linalg.norm(first)

    return assert_agreement


@pytest.mark.parametrize("name", HAND_WRITTEN)
def test_generated_hand_written_and_exact_agree(name):
    build_agreement_property(name, compile_solver(name), HAND_WRITTEN[name], max_examples=20)()


def solve_with_half_penalty(X, y, lam):
    return HAND_WRITTEN["ridge"](X, y, lam / 2)


def solve_with_penalised_intercept(X, y, lam):
    return move_intercept_last(numeric.fit_ridge(X, y, lam, penalize_intercept=True))


def solve_normal_equations(X, y):
    return np.linalg.lstsq(X.T @ X, X.T @ y, rcond=0)[0]


@pytest.mark.parametrize(
    ("name", "faulty_solver"),
    [
        ("ridge", solve_with_half_penalty),
        ("ridge-intercept", solve_with_penalised_intercept),
        ("ols", solve_normal_equations),
    ],
)
def test_the_property_can_fail(name, faulty_solver):
    with pytest.raises(AssertionError):
        build_agreement_property(
            name, compile_solver(name), faulty_solver, phases=[Phase.generate]
        )()
