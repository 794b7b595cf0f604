"""Functions: the three verdicts, how they are called, and what a failure reports."""

import functools
import warnings
from collections import namedtuple

import numpy as np
import pytest
from scipy.optimize import curve_fit, leastsq, nnls

from derive.errors import LimitError, ReadError
from derive.verify import assert_solves, check, relative_error
from tests.derive.verify.correct_solvers import KERNELS, build_solvers, solve_by_lstsq

SOLVERS = build_solvers(solve_by_lstsq)
solve_ridge = SOLVERS["ridge"]
DECAY = "y = a exp(-k t) + c over a, k, c given t, y"


def solve_normal_equations(A, t):
    return np.linalg.solve(A.T @ A, A.T @ t)


def fit_line_from_raw_moments(x, y):
    m = (np.mean(x * y) - x.mean() * y.mean()) / (np.mean(x * x) - x.mean() ** 2)
    return m, y.mean() - m * x.mean()


def solve_with_high_threshold(X, y):
    return (solve_by_lstsq if np.linalg.cond(X) > 5e6 else solve_normal_equations)(X, y)


def solve_halved_ridge(X, y, lam):
    def compute_residuals(b):
        return np.append(X @ b - y, np.sqrt(0.5 * lam * b**2))

    return leastsq(compute_residuals, solve_ridge(X, y, lam), ftol=1e-15, xtol=1e-15)[0]


def solve_reversed_polynomial(x, y, m, lam):
    return SOLVERS["ridge-polynomial"](x, y, m, lam / 2)[::-1]


def fit_line_with_mixed_divisors(x, y):
    m = np.cov(x, y)[0, 1] / np.var(x)
    return m, y.mean() - m * x.mean()


def solve_dual_ridge(X, y, lam):
    return X.T @ np.linalg.solve(X @ X.T + lam * np.eye(len(y)), y)


def update_by_kalman_gain(H, z, R, x0, P):
    return x0 + P @ H.T @ np.linalg.solve(H @ P @ H.T + R, z - H @ x0)


def step_from_prior(X, y, lam, L, b0):
    return b0 + np.linalg.solve(X.T @ X + lam * L.T @ L, X.T @ (y - X @ b0))


def solve_with_penalised_intercept(X, y, lam):
    solution = solve_ridge(np.column_stack([X, np.ones(len(y))]), y, lam)
    return solution[:-1], solution[-1]


def solve_with_mutation(X, y):
    means, intercept = X.mean(axis=0), y.mean()
    X -= means
    b = solve_by_lstsq(X, y - intercept)
    return b, intercept - means @ b


def evaluate_decay(t, a, k, c):
    return a * np.exp(-k * t) + c


@pytest.mark.parametrize("index", range(1, len(SOLVERS), 2), ids=list(SOLVERS)[1::2])
def test_correct_solver_passes(index):
    """Every other problem, each with one kernel. The mutation study runs every pair."""
    name, kernel = list(SOLVERS)[index], list(KERNELS.values())[index % len(KERNELS)]
    assert_solves(name, build_solvers(kernel)[name])


@pytest.mark.parametrize(
    ("problem", "function"),
    [
        ("ols", lambda X, y: np.linalg.inv(X.T @ X) @ X.T @ y),
        ("ols", solve_with_high_threshold),
        ("ols", lambda X, y: np.linalg.lstsq(X, y, rcond=1e-6)[0]),
        ("line", fit_line_from_raw_moments),
        ("kalman-update", update_by_kalman_gain),
        ("tikhonov", step_from_prior),
        ("ridge", solve_dual_ridge),
        ("minimum-norm", lambda C, d: C.T @ np.linalg.solve(C @ C.T, d)),
        *(
            (name, build_solvers(solve_normal_equations)[name])
            for name in ("ridge", "ridge-polynomial", "weighted", "constrained", "smoother")
        ),
    ],
)
def test_solver_that_loses_digits_is_unstable(problem, function):
    verdict = check(problem, function)
    assert verdict.status == "unstable"
    assert not verdict
    data = verdict.counterexample
    assert relative_error(problem, data, function(*data.values())) > 1e-6
    assert relative_error(problem, data, SOLVERS[problem](*data.values())) < 1e-6
    assert check(problem, function, stability=False)


@pytest.mark.parametrize(
    ("problem", "function", "expected_text"),
    [
        ("ridge", solve_halved_ridge, "minimises the objective with lam/2"),
        ("ridge-intercept", solve_with_penalised_intercept, "the intercept c penalised too"),
        (
            "ridge-intercept",
            lambda X, y, lam: solve_with_penalised_intercept(X, y, lam / 2),
            "lam/2 in place of lam, and with the intercept c penalised",
        ),
        (
            "ridge",
            lambda X, y, lam: SOLVERS["ridge-intercept"](X, y, lam)[0],
            "an intercept c added",
        ),
        ("weighted", lambda X, y, W: solve_by_lstsq(X * W[:, None], y * W), "squared"),
        ("line", lambda x, y: np.polyfit(x, y, 1)[::-1], "m and c swapped"),
        (
            "ridge-polynomial",
            lambda x, y, m, lam: solve_ridge(np.vander(x, m + 1), y, lam),
            "reverse",
        ),
        ("ols", lambda X, y: solve_by_lstsq(X, y) * (1 + 1e-5), "1.00001 times"),
        ("ols", lambda X, y: np.linalg.solve(X, y), "raises LinAlgError"),
        ("ols", lambda X, y: exit(0), "raises SystemExit"),
        ("ols", lambda X, y: solve_by_lstsq(X, y)[:, None], "shape (1, 1)"),
        ("ols", lambda X, y: np.linalg.lstsq(X, y), "returns a tuple"),
        ("ols", lambda X, y: None, "returns None"),
        ("ols", lambda X, y: solve_by_lstsq(X, y) * np.nan, "NaN"),
        ("ols", lambda X, y: solve_by_lstsq(X, y) + 1j, "complex"),
        (
            "ridge-polynomial",
            solve_reversed_polynomial,
            "lam/2 ||w||^2\nThe entries are in reverse",
        ),
        ("ridge", lambda X, y, lam: np.linalg.solve(X.T @ X + lam, X.T @ y), "every entry"),
        ("line", fit_line_with_mixed_divisors, "m is n/(n - 1) times"),
        ("chi-square", lambda X, y, s: solve_by_lstsq(X / s[:, None], y), "s .* y in place of y"),
        ("kalman-update", lambda **data: update_by_kalman_gain(**data) - data["x0"], "Add x0"),
        ("ols-intercept", solve_with_mutation, "changes its input X"),
        ("ols-intercept", lambda X, y: SOLVERS["ols-intercept"](X, y)[1], "not 2 unknowns"),
    ],
)
def test_wrong_solver_gets_specific_hint(problem, function, expected_text):
    verdict = check(problem, function)
    assert verdict.status == "wrong"
    assert expected_text in str(verdict)


@pytest.mark.parametrize(
    ("problem", "function"),
    [
        ("ols", lambda X, y: np.squeeze(solve_by_lstsq(X, y))),
        ("ridge", lambda X, y, lam: solve_ridge(X, y, lam) * (len(X) >= X.shape[1])),
        ("ridge", lambda X, y, lam: solve_ridge(X, y, min(lam, 5))),
        ("ridge-polynomial", lambda x, y, m, lam: SOLVERS["ridge-polynomial"](x, y, m, lam or 1)),
        ("||X b - y||^2 + b' Q b over b where Q: psd", None),
    ],
    ids=["one column", "wide", "a large penalty", "no penalty", "singular"],
)
def test_edge_case_fault_is_detected(problem, function):
    def needs_definite(X, y, Q):
        return SOLVERS["tikhonov"](X, y, 1.0, np.linalg.cholesky(Q).T, np.zeros(len(Q)))

    verdict = check(problem, function or needs_definite)
    assert verdict.status == "wrong"
    assert "It is right on" in verdict.hint


def test_solver_that_drops_trailing_rows_is_wrong():
    verdict = check("ols", lambda X, y: solve_by_lstsq(X[:1024], y[:1024]))
    assert verdict.status == "wrong"
    assert len(verdict.counterexample["y"]) > 1024
    assert len(str(verdict)) < 500


def test_normal_equations_are_unstable_with_unweighted_penalty():
    problem = "||X b - y||^2 + ||b||^2 over b"
    assert check(problem, lambda X, y: solve_ridge(X, y, 1))
    verdict = check(problem, lambda X, y: build_solvers(solve_normal_equations)["ridge"](X, y, 1))
    assert verdict.status == "unstable"


def test_error_from_forming_declared_covariance_is_tolerated():
    problem = "(y - X b)' inv(Z G Z' + s I) (y - X b) over b where G: spd, s > 0"
    assert check(
        problem, lambda X, y, Z, G, s: SOLVERS["gls"](X, y, Z @ G @ Z.T + s * np.eye(len(y)))
    )


def test_any_minimiser_of_singular_problem_is_correct():
    def solve_minimum_norm(K, y, lam):
        values, vectors = np.linalg.eigh(K)
        kept = values > 1e-13 * values.max()
        return vectors[:, kept] @ (vectors[:, kept].T @ y / (values[kept] + lam))

    assert check("kernel-ridge", solve_minimum_norm)
    assert not check(
        "kernel-ridge", lambda K, y, lam: solve_minimum_norm(K, y, lam) * _has_full_rank(K)
    )


def _has_full_rank(K):
    return np.linalg.matrix_rank(K) == len(K)


def test_undeclared_weight_is_drawn_positive():
    assert check("||X b - y||^2 + lam ||b||^2 over b", solve_ridge)
    assert check("sum_i w_i (m x_i + c - y_i)^2 over m, c", SOLVERS["weighted-line"])
    share = "(1 - a) ||X b - y||^2 + a ||b||^2 over b"
    assert check(share, lambda X, y, a: solve_ridge(X, y, a / (1 - a)))


def test_rtol_sets_failure_threshold():
    def solve_inexactly(X, y):
        return solve_by_lstsq(X, y) * (1 + 1e-8)

    assert check("ols", solve_inexactly)
    assert check("ols", solve_inexactly, rtol=1e-9).status == "wrong"
    assert check("ols", solve_by_lstsq, rtol=1e-12)


def test_literal_sizes_are_kept():
    def solve_fixed_shape(X, y):
        assert X.shape == (40, 3)
        return solve_by_lstsq(X, y)

    assert check("||X b - y||^2 over b where X: 40 x 3", solve_fixed_shape)
    with pytest.raises(LimitError, match="as names"):
        check("||X b - y||^2 over b where X: 100000 x 50", solve_fixed_shape)


def test_inherently_ill_conditioned_problem_gets_each_verdict():
    problem = "||polyvander(x, 9) w - y||^2 over w"
    kernels = solve_by_lstsq, solve_normal_equations, lambda V, y: solve_by_lstsq(V, y)[::-1]
    verdicts = [check(problem, lambda x, y, f=f: f(np.vander(x, 10, True), y)) for f in kernels]
    assert [verdict.status for verdict in verdicts] == ["correct", "unstable", "wrong"]


@pytest.mark.parametrize(
    "function",
    [
        lambda lam, y, X: solve_ridge(X, y, lam),
        lambda A, t, alpha: solve_ridge(A, t, alpha),
        lambda X, y, alpha=1.0, verbose=False: solve_ridge(X, y, alpha),
        lambda y, X, /, *, lambda_: solve_ridge(X, y, lambda_),
        lambda *data: solve_ridge(*data),
        lambda **data: solve_ridge(**data),
        functools.partial(lambda A, t, alpha, sign: sign * solve_ridge(A, t, alpha), sign=1),
        lambda X, y, lam: list(solve_ridge(X, y, lam)),
        lambda X, y, lam: {"b": solve_ridge(X, y, lam)},
    ],
)
def test_calling_conventions_and_return_types(function):
    assert check("ridge", function, stability=False)


def test_unresolvable_annotation_is_ignored():
    def solve(y: MissingArray) -> missing.Scalar:  # noqa: F821
        return y.mean()

    assert check("mean", solve, stability=False)


def test_named_tuple_fields_may_be_in_any_order():
    result = namedtuple("result", "c m")
    assert check("line", lambda x, y: result(*np.polyfit(x, y, 1)[::-1]))


def test_unmatched_parameters_error_shows_both_remedies():
    with pytest.raises(ReadError, match=r"Name its parameters X, y, or .*'given X, y'"):
        check("||X b - y||^2 over b", solve_by_lstsq)


def test_gradient_functions():
    assert check("ridge", lambda b, A, t, a: 2 * A.T @ (A @ b - t) + 2 * a * b, of="gradient")
    verdict = check("ridge", lambda X, y, lam, b: 2 * X.T @ (X @ b - y) + lam * b, of="gradient")
    assert "lam/2" in verdict.hint
    assert set(verdict.counterexample) == {"X", "y", "lam", "b"}


def test_nonlinear_solvers():
    def fit(t, y, start, **options):
        return curve_fit(evaluate_decay, t, y, start, ftol=1e-14, xtol=1e-14, **options)[0]

    assert "nonlinear" in check(DECAY, fit).reason
    assert check(DECAY, lambda t, y: fit(t, y, (1, 1, 1)))
    assert check(DECAY, lambda t, y, start: start).status == "wrong"


def test_model_with_transformed_response():
    def fit(y, t):
        slope, intercept = np.polyfit(t, np.log(y), 1)
        return np.exp(intercept), -slope

    assert check("log(y) = log(a) - k t over a, k", fit)
    assert not check("log(y) = log(a) + k t over a, k", fit)


def test_equally_low_minimum_is_correct():
    assert check("y = a^2 x over a given x, y", lambda x, y: -np.sqrt(x @ y / (x @ x)))


def test_verdict_is_deterministic_under_warning_filters():
    def solve_with_warning(X, y, lam):
        warnings.warn("take care", stacklevel=1)
        return solve_ridge(X, y, lam / 2)

    first = check("ridge", solve_with_warning)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert check("ridge", solve_with_warning) == first


@pytest.mark.parametrize("problem", ["ridge", "||X b - y||^2 + lam b'b over b where X: 30 x 3"])
def test_listing_reproduces_counterexample(problem):
    def solve_with_half_penalty(X, y, lam):
        return solve_ridge(X, y, lam / 2)

    names = {"np": np}
    exec(f"if True:\n{check(problem, solve_with_half_penalty).listing}", names)
    assert np.array_equal(solve_with_half_penalty(**names["data"]), names["actual"])
    assert np.allclose(solve_ridge(**names["data"]), names["expected"], rtol=1e-12)


def solve_with_jitter(X, y):
    return np.linalg.solve(X.T @ X + 1e-8 * np.eye(X.shape[1]), X.T @ y)


def solve_in_single_precision(X, y):
    return np.linalg.lstsq(X.astype("f4"), y.astype("f4"))[0]


@pytest.mark.parametrize(
    ("function", "expected_text"),
    [
        (solve_with_jitter, "a jitter, a loose tolerance or single precision"),
        (solve_in_single_precision, "is the same if X is rounded to single precision"),
    ],
)
def test_small_error_is_attributed_to_jitter_or_precision(function, expected_text):
    assert expected_text in check("ols", function).hint


def test_hint_omits_assumption_that_holds_by_chance():
    verdict = check("ols", lambda X, y: nnls(X, y)[0])
    assert verdict.status == "wrong" and "It holds where" not in verdict.hint


def test_hint_states_layout_of_diagonal_argument():
    verdict = check("weighted", lambda X, y, W: np.linalg.solve(X.T @ W @ X, X.T @ W @ y))
    assert "W is passed as its diagonal" in verdict.hint
