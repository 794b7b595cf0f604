"""Faults that only large, irregular or repeated inputs expose, and correct solvers that pass."""

import re

import numpy as np
import pytest
from scipy import linalg
from scipy.optimize import curve_fit, least_squares, minimize
from scipy.sparse.linalg import cg
from sklearn.linear_model import LinearRegression, Ridge

from derive.verify import check
from tests.derive.verify.correct_solvers import build_solvers, solve_by_lstsq

SOLVERS = build_solvers(solve_by_lstsq)
solve_ridge = SOLVERS["ridge"]
DECAY = "y = a exp(-k t) over a, k given t, y"


def truncate_svd(rank):
    def solve(X, y, lam):
        u, s, vt = np.linalg.svd(X, full_matrices=False)
        return (vt[:rank].T * (s / (s**2 + lam))[:rank]) @ (u[:, :rank].T @ y)

    return solve


def limit_cg_steps(step_count):
    def solve(X, y, lam):
        gram = X.T @ X + lam * np.eye(X.shape[1])
        return cg(gram, X.T @ y, rtol=1e-12, maxiter=step_count)[0]

    return solve


def select_rows(choose_rows):
    def solve(X, y, lam):
        rows = choose_rows(X, y)
        return solve_ridge(X[rows], y[rows], lam)

    return solve


def cache_results(solve, build_key):
    results = {}

    def solve_cached(*arguments):
        if (key := build_key(*arguments)) not in results:
            results[key] = solve(*arguments), arguments  # The arguments keep their ids in use.
        return results[key][0]

    return solve_cached


def solve_standardised(X, y):
    return solve_by_lstsq(X / X.std(0), y) / X.std(0)


def skip_penalty_on_constant_columns(X, y, lam):
    is_penalised = np.ptp(X, axis=0) > 0
    return SOLVERS["tikhonov"](X, y, lam, np.diag(1.0 * is_penalised), np.zeros(X.shape[1]))


def evaluate_decay(t, a, k):
    return a * np.exp(-k * t)


def fit_decay(t, y, start=(1, 1), **options):
    return curve_fit(evaluate_decay, t, y, start, ftol=1e-14, xtol=1e-14, **options)[0]


def fit_unique_rows(t, y, start):
    return fit_decay(*np.unique(np.column_stack([t, y]), axis=0).T, start)


def drop_zero_constraints(X, y, C, d):
    return SOLVERS["constrained"](X, y, C[d != 0], d[d != 0])


def zero_small_coefficients(threshold):
    return lambda X, y: np.where(abs(b := solve_by_lstsq(X, y)) < threshold, 0, b)


def add_jitter(jitter):
    return lambda X, y, S: SOLVERS["gls"](X, y, S + jitter * np.eye(len(S)))


SCALE_FAULTS = {
    "d = 0 dropped": ("constrained", drop_zero_constraints, "in d"),
    "x0 = 0 replaced": (
        "sum_i (m (x_i - x0) - y_i)^2 over m given x, y, x0",
        lambda x, y, x0: SOLVERS["line-through-origin"](x - (x0 or x.mean()), y),
        "a zero x0",
    ),
    "b below 1e-3": ("ols", zero_small_coefficients(1e-3), "small b"),
    "b below 1e-4": ("ols", zero_small_coefficients(1e-4), "small b"),
    "b rounded": ("ols", lambda X, y: solve_by_lstsq(X, y).round(8), "rounds the data or the"),
    "W below 1e-3": ("weighted", lambda X, y, W: SOLVERS["weighted"](X, y, W * (W > 1e-3)), "cap"),
    "W capped at 100": (
        "weighted",
        lambda X, y, W: SOLVERS["weighted"](X, y, W.clip(0, 100)),
        "cap",
    ),
    "w capped at 1e8": (
        "weighted-line",
        lambda x, y, w: SOLVERS["weighted-line"](x, y, w.clip(0, 1e8)),
        "cap",
    ),
    "lam floor": ("ridge", lambda X, y, lam: solve_ridge(X, y, max(lam, 1e-8)), "threshold"),
    "lam floor, intercept": (
        "ridge-intercept",
        lambda X, y, lam: SOLVERS["ridge-intercept"](X, y, max(lam, 1e-4)),
        "threshold",
    ),
    "jitter 1e-6": ("gls", add_jitter(1e-6), "jitter"),
    "jitter 1e-12": ("gls", add_jitter(1e-12), "jitter"),
    "parameters clipped": (DECAY, lambda t, y: fit_decay(t, y).clip(-10, 10), "bound"),
    "parameters bounded": (DECAY, lambda t, y: fit_decay(t, y, bounds=(-100, 100)), "bound"),
    "t below 10": (DECAY, lambda t, y: fit_decay(t[abs(t) < 10], y[abs(t) < 10]), "threshold"),
}
FAULTS = SCALE_FAULTS | {
    "10 singular values": ("ridge", truncate_svd(10), "It passes at n = 157, p = 10,"),
    "30 singular values": ("ridge", truncate_svd(30), "p = 30,"),
    "10 CG steps": ("ridge", limit_cg_steps(10), "limit on rows, columns"),
    "30 CG steps": ("ridge", limit_cg_steps(30), "limit on rows, columns"),
    "first 1,000 rows": ("ridge", select_rows(lambda X, y: slice(1000)), "passes at n = 1000"),
    "subsampling": (
        "ridge",
        select_rows(lambda X, y: slice(None, None, 1 + len(y) // 5000)),
        "limit on rows",
    ),
    "unique rows": (
        "ridge",
        select_rows(lambda X, y: np.unique(np.c_[X, y], axis=0, return_index=True)[1]),
        "duplicates",
    ),
    "y = 0 dropped": ("ridge", select_rows(lambda X, y: y != 0), "zero responses"),
    "outliers dropped": (
        "ridge",
        select_rows(lambda X, y: abs(y - y.mean()) <= 5 * y.std()),
        "outliers",
    ),
    "y clipped": ("ols", lambda X, y: solve_by_lstsq(X, y.clip(-1e5, 1e5)), "large responses"),
    "X clipped": ("ols", lambda X, y: solve_by_lstsq(X.clip(-20, 20), y), "high-leverage"),
    "division by std": ("ols", solve_standardised, "column of ones"),
    "constant column unpenalised": ("ridge", skip_penalty_on_constant_columns, "column of ones"),
    "float32 X": ("ols", lambda X, y: solve_by_lstsq(X.astype("f4"), y), "single precision"),
    "float32 Gram matrix": (
        "ridge",
        lambda X, y, lam: np.linalg.solve(
            (X.T @ X + lam * np.eye(X.shape[1])).astype("f4"), X.T @ y
        ),
        "single precision",
    ),
    "float32 y": ("line", lambda x, y: SOLVERS["line"](x, y.astype("f4")), "single precision"),
    "weights, first rows": (
        "weighted",
        lambda X, y, W: SOLVERS["weighted"](X[:2000], y[:2000], W[:2000]),
        "passes at n = 2000",
    ),
    "negative offset": (
        "sum_i (m (x_i - x0) - y_i)^2 over m given x, y, x0",
        lambda x, y, x0: SOLVERS["line-through-origin"](x - abs(x0), y),
        "x0 is positive",
    ),
    "huber": (
        DECAY,
        lambda t, y, start: fit_decay(t, y, start, method="trf", loss="huber"),
        "robust",
    ),
    "abs": (DECAY, lambda t, y, start: abs(fit_decay(t, y, start)), "negative a"),
    "abs of k, no start": (
        DECAY,
        lambda t, y: np.where([0, 1], abs(p := fit_decay(t, y)), p),
        "negative k",
    ),
    "abs, no start": (DECAY, lambda t, y: abs(fit_decay(t, y)), "negative a"),
    "bounds, no start": (DECAY, lambda t, y: fit_decay(t, y, bounds=(0, np.inf)), "negative"),
    "curve, first rows": (DECAY, lambda t, y: fit_decay(t[:2000], y[:2000]), "limit on rows"),
    "curve, y = 0 dropped": (DECAY, lambda t, y: fit_decay(t[y != 0], y[y != 0]), "zero"),
    "curve, unique rows": (DECAY, fit_unique_rows, "duplicates"),
}


def flatten_result(result):
    return np.hstack(result) if isinstance(result, tuple) else np.ravel(result)


@pytest.mark.parametrize(("problem", "function", "expected_text"), FAULTS.values(), ids=FAULTS)
def test_fault_is_found_and_reproduced(problem, function, expected_text):
    verdict = check(problem, function, stability=False)
    assert verdict.status == "wrong"
    assert expected_text in str(verdict)
    assert len(str(verdict)) < 4000
    namespace = {"np": np, "verdict": verdict}
    exec(f"if True:\n{verdict.listing}", namespace)
    with np.errstate(all="ignore"):
        if "actual" in namespace:
            result = flatten_result(function(**namespace["data"]))
            assert np.array_equal(result, flatten_result(namespace["actual"]))
            expected = flatten_result(namespace["expected"])
            assert np.linalg.norm(result - expected) > 1e-6 * np.linalg.norm(expected)
        else:
            with pytest.raises(np.linalg.LinAlgError):
                function(**namespace["data"])


def test_large_counterexample_has_the_correct_expected_value():
    verdict = check("ridge", truncate_svd(40))
    assert verdict.counterexample["X"].shape[1] == 41
    assert np.allclose(solve_ridge(**verdict.counterexample), verdict.expected["b"], 1e-10, 0)
    assert len(str(verdict)) < 600


@pytest.mark.parametrize(
    ("build_key", "name"),
    [
        (lambda X, y, lam: (X.tobytes(), y.tobytes()), "lam"),
        (lambda X, y, lam: (X.tobytes(), lam), "y"),
        (lambda X, y, lam: (id(X), y.tobytes(), lam), "X"),
        (lambda X, y, lam: X.shape, "X"),
        (lambda X, y, lam: (X.tobytes(), y.sum(), lam), "y"),
    ],
    ids=["no lam", "no y", "id", "shape", "sum"],
)
def test_stale_cache_is_reproduced_by_the_two_listed_calls(build_key, name):
    verdict = check("ridge", cache_results(solve_ridge, build_key))
    assert verdict.status == "wrong"
    assert f"only {name} differs" in verdict.hint
    namespace = {"np": np}
    exec(f"if True:\n{verdict.listing}", namespace)
    solve = cache_results(solve_ridge, build_key)
    previous, data = namespace["previous"], namespace["data"]
    solve(*previous.values())
    previous["X"][:], previous["y"][:] = data["X"], data["y"]
    assert np.array_equal(solve(previous["X"], previous["y"], data["lam"]), namespace["actual"])
    assert np.allclose(solve_ridge(**data), namespace["expected"])


def test_cache_on_a_rounded_penalty_is_found():
    solve = cache_results(
        SOLVERS["ridge-intercept"], lambda X, y, lam: (X.tobytes(), y.tobytes(), round(lam, 2))
    )
    assert "only lam differs" in check("ridge-intercept", solve).hint


def test_stale_cache_is_found_in_nonlinear_solvers_and_gradients():
    fit = cache_results(fit_decay, lambda t, y: t.tobytes())
    assert "only y differs" in check(DECAY, fit).hint
    gradient = cache_results(
        lambda b, X, y: 2 * X.T @ (X @ b - y), lambda b, X, y: (X.tobytes(), y.tobytes())
    )
    assert "only b differs" in check("ols", lambda b, X, y: gradient(b, X, y), of="gradient").hint


def test_gradient_functions_run_on_many_rows():
    verdict = check("ols", lambda b, X, y: 2 * X[:999].T @ (X @ b - y)[:999], of="gradient")
    assert len(verdict.counterexample["y"]) == 1000


def solve_by_cholesky(X, y, lam):
    return linalg.cho_solve(linalg.cho_factor(X.T @ X + lam * np.eye(X.shape[1])), X.T @ y)


@pytest.mark.parametrize(
    ("problem", "function"),
    [
        ("ridge", solve_by_cholesky),
        ("ridge", limit_cg_steps(None)),
        ("ridge", lambda X, y, lam: Ridge(lam, fit_intercept=False).fit(X, y).coef_),
        ("ols", lambda X, y: LinearRegression(fit_intercept=False).fit(X, y).coef_),
        ("parabola", lambda x, y: curve_fit(lambda x, a, b, c: a * x**2 + b * x + c, x, y)[0]),
        (DECAY, lambda t, y: curve_fit(evaluate_decay, t, y)[0]),
        (DECAY, lambda t, y, start: curve_fit(evaluate_decay, t, y, start, method="trf")[0]),
    ],
    ids=["Cholesky", "CG", "Ridge", "LinearRegression", "linear", "curve_fit", "with start"],
)
def test_correct_library_solver_passes(problem, function):
    assert check(problem, function, stability=False)


def solve_to_absolute_tolerance(X, y, lam):
    return cg(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y, rtol=1e-14, atol=1e-8)[0]


def fit_line_by_bfgs(x, y):
    A = np.column_stack([x, np.ones(len(x))])
    return minimize(lambda p: (((r := A @ p - y) ** 2).sum(), 2 * A.T @ r), [0, 0], jac=True).x


def evaluate_peak(t, a, m, s):
    return a * np.exp(-((t - m) ** 2) / (2 * s**2))


@pytest.mark.parametrize(
    ("problem", "function", "rtol"),
    [
        ("ridge", solve_to_absolute_tolerance, 1e-6),
        ("ols", lambda X, y: least_squares(lambda b: X @ b - y, 0 * X[0], lambda b: X).x, 1e-6),
        ("line", fit_line_by_bfgs, 1e-4),
        (
            "y = a exp(-(t - m)^2/(2 s^2)) over a, m, s",
            lambda t, y: curve_fit(evaluate_peak, t, y)[0],
            1e-6,
        ),
    ],
    ids=["CG", "least_squares", "BFGS", "curve_fit far from its start"],
)
def test_absolute_tolerance_or_default_start_passes_at_every_scale(problem, function, rtol):
    assert check(problem, function, rtol=rtol, stability=False)


def test_function_that_forms_a_square_matrix_gets_fewer_rows():
    def solve_dense(X, y, W):
        return solve_by_lstsq(np.diag(W**0.5) @ X, W**0.5 * y)

    assert "n from 2 to 1107," in check("weighted", solve_dense, stability=False).reason
    assert not check("weighted", lambda X, y, W: solve_dense(X[:1024], y[:1024], W[:1024]))


def test_correct_verdict_reports_the_sizes_that_the_function_received():
    shapes = []

    def solve(X, y, lam):
        shapes.append(X.shape)
        return solve_ridge(X, y, lam)

    reason = check("||X b - y||^2 + lam ||b||^2 over b", solve).reason
    smallest, largest = np.min(shapes, axis=0), np.max(shapes, axis=0)
    assert f"n from {smallest[0]} to {largest[0]}, p from {smallest[1]} to {largest[1]}" in reason
    assert largest[0] > 5000
    assert largest[1] > 100
    assert "Assumed positive or positive definite: lam." in reason


def test_unstable_hint_reports_measurements_and_a_working_option():
    def solve(X, y):
        return np.linalg.lstsq(X, y, rcond=1e-6)[0]

    verdict = check("ols", solve)
    assert verdict.status == "unstable"
    assert "X'X" not in verdict.hint
    condition = float(re.search(r"number κ = (\S+),", verdict.hint)[1])
    assert condition == pytest.approx(np.linalg.cond(verdict.counterexample["X"]), rel=0.5)
    assert check("ols", solve, **eval(f"dict({re.search(r'pass (\S+)\.$', verdict.hint)[1]})"))
