"""Generated solvers against lstsq, the typed-out formula and a loop of curve_fit."""

import numpy as np
from scipy.optimize import curve_fit

import derive
from tests.benchmarks.harness import compare_timings

CURVES = {
    "decay": (
        "y = a exp(-k t) + c over a, k, c",
        lambda t, a, k, c: a * np.exp(-k * t) + c,
        [3.0, 0.6, 1.0],
    ),
    "peak": (
        "y = a exp(-(t - m)^2 / (2 s^2)) + c over a, m, s, c",
        lambda t, a, m, s, c: a * np.exp(-((t - m) ** 2) / (2 * s**2)) + c,
        [3.0, 4.0, 1.2, 1.0],
    ),
    "saturation": (
        "y = vmax t / (K + t) over vmax, K",
        lambda t, vmax, K: vmax * t / (K + t),
        [3.0, 1.5],
    ),
}


def run_benchmarks():
    random = np.random.default_rng(0)
    benchmark_tall(random)
    benchmark_small(random)
    benchmark_wide(random)
    for name in CURVES:
        benchmark_curves(random, name)


def build_comparator(tolerance):
    return lambda actual, expected: abs(actual - expected).max() <= tolerance * abs(expected).max()


def build_solver(problem):
    return derive.minimize(problem).solver()


def solve_lstsq(X, y):
    return np.linalg.lstsq(X, y)[0]


def generate_regression(random, rows, columns):
    X = random.normal(size=(rows, columns))
    return X, X @ random.normal(size=columns) + random.normal(size=rows)


def benchmark_tall(random):
    X, y = generate_regression(random, 200_000, 50)
    w = random.uniform(0.5, 2, len(y))
    ols, weighted, intercept = map(build_solver, ["ols", "weighted", "ols-intercept"])
    agree = build_comparator(1e-9)
    compare_timings(
        "ols, 2·10⁵×50",
        lambda: ols(X, y),
        {"lstsq": lambda: solve_lstsq(X, y)},
        agree=agree,
        target=4,
        floor=lambda: X.T @ X,
    )
    compare_timings(
        "weighted, 2·10⁵×50",
        lambda: weighted(X, y, w),
        {"lstsq": lambda: solve_lstsq(np.sqrt(w)[:, None] * X, np.sqrt(w) * y)},
        agree=agree,
        target=4,
    )
    compare_timings(
        "ols-intercept, 2·10⁵×50",
        lambda: np.hstack(intercept(X, y)),
        {"lstsq": lambda: solve_lstsq(np.column_stack([X, np.ones(len(y))]), y)},
        agree=agree,
    )
    rotation = np.linalg.qr(random.normal(size=(50, 50)))[0]
    ill_conditioned = (X * np.geomspace(1, 1e-8, 50)) @ rotation
    compare_timings(
        "ols, 2·10⁵×50, κ = 10⁸",
        lambda: ols(ill_conditioned, y),
        {"lstsq": lambda: solve_lstsq(ill_conditioned, y)},
        agree=build_comparator(1e-4),
    )


def benchmark_small(random):
    X, y = generate_regression(random, 100, 5)
    ols, ridge = build_solver("ols"), build_solver("ridge")
    compare_timings(
        "ols, 100×5",
        lambda: ols(X, y),
        {"lstsq": lambda: solve_lstsq(X, y)},
        agree=build_comparator(1e-12),
        target=0.25,
    )
    compare_timings(
        "ridge, 100×5",
        lambda: ridge(X, y, 4.0),
        {"lstsq": lambda: solve_lstsq(np.vstack([X, 2 * np.eye(5)]), np.hstack([y, np.zeros(5)]))},
        agree=build_comparator(1e-12),
        target=0.25,
    )


def benchmark_wide(random):
    X, y = generate_regression(random, 100, 2000)
    ridge, identity = build_solver("ridge"), np.eye(2000)
    compare_timings(
        "ridge, 100×2,000",
        lambda: ridge(X, y, 0.5),
        {
            "inv(XᵀX + λI) Xᵀy": lambda: np.linalg.inv(X.T @ X + 0.5 * identity) @ X.T @ y,
            "solve(XᵀX + λI, Xᵀy)": lambda: np.linalg.solve(X.T @ X + 0.5 * identity, X.T @ y),
        },
        agree=build_comparator(1e-8),
        target=100,
    )


def benchmark_curves(random, name):
    text, model, start = CURVES[name]
    t = np.linspace(0, 8, 64)
    true_parameters = np.array(start) * random.uniform(0.8, 1.2, (5000, len(start)))
    y = model(t, *true_parameters.T[..., None]) + random.normal(0, 0.05, (5000, 64))
    solve = build_solver(text)
    compare_timings(
        f"solve_many, {name}, 5,000×64",
        lambda: np.transpose(solve.solve_many(t=t, y=y, start=start)[:-1]),
        {"curve_fit": lambda: np.array([curve_fit(model, t, row, start)[0] for row in y])},
        agree=build_comparator(1e-4),
        target=15,
    )
    compare_timings(
        f"solve, {name}, 64 points",
        lambda: np.array(solve(t=t, y=y[0], start=start)),
        {"curve_fit": lambda: curve_fit(model, t, y[0], start)[0]},
        agree=build_comparator(1e-4),
    )
