"""Nonlinear fits, against SciPy's `curve_fit` and `leastsq` from the same start."""

import numpy as np
from scipy.optimize import curve_fit, leastsq

import derive
import numeric
from tests.benchmarks.harness import compare_timings

# The text, the same as a function, the range of x, the true values and a start.
MODELS = {
    "peak": (
        "y = a exp(-(x - m)^2 / (2 s^2)) + c",
        lambda x, a, m, s, c: a * np.exp(-((x - m) ** 2) / (2 * s**2)) + c,
        (-5, 5),
        {"a": (3.0, 2.0), "m": (0.5, 0.0), "s": (1.2, 1.0), "c": (0.4, 0.0)},
    ),
    "decay": (
        "y = a exp(-k x) + c",
        lambda x, a, k, c: a * np.exp(-k * x) + c,
        (0, 10),
        {"a": (4.0, 3.0), "k": (0.7, 1.0), "c": (1.0, 0.5)},
    ),
    "dose response": (
        "y = lo + (hi - lo) / (1 + (x / ec)^h)",
        lambda x, lo, hi, ec, h: lo + (hi - lo) / (1 + (x / ec) ** h),
        (0.05, 30),
        {"lo": (0.5, 0.1), "hi": (5.0, 4.0), "ec": (6.0, 4.0), "h": (1.6, 1.0)},
    ),
    "damped wave": (
        "y = a exp(-k x) sin(w x + phi) + c",
        lambda x, a, k, w, phi, c: a * np.exp(-k * x) * np.sin(w * x + phi) + c,
        (0, 10),
        {"a": (3, 2.5), "k": (0.3, 0.2), "w": (4, 3.9), "phi": (0.6, 0.4), "c": (1, 0.8)},
    ),
}


def simulate_problem(name, rows):
    text, f, span, values = MODELS[name]
    true_params, start = np.array(list(values.values())).T
    x = np.linspace(*span, rows)
    y = f(x, *true_params) + np.random.default_rng(rows).normal(0, 0.1, rows)
    return text, f, x, y, dict(zip(values, start.tolist(), strict=True))


def are_params_close(fit, peer_result):
    return np.allclose(fit.params, peer_result[0], rtol=1e-4)


def time_text(name, rows, target=None, tenth=None, *, search=False):
    text, f, x, y, start = simulate_problem(name, rows)
    data, values = {"x": x, "y": y}, list(start.values())
    return compare_timings(
        f"`derive.fit`, {name}, {rows:,} rows{', no start (the peer has one)' * search}",
        lambda: derive.fit(text, data, start=None if search else start),
        {"curve_fit": lambda: curve_fit(f, x, y, values)},
        agree=are_params_close,
        target=target,
        tenth=tenth,
    )


def time_function(name, rows):
    _, f, x, y, start = simulate_problem(name, rows)
    values = list(start.values())
    # The second peer uses the tolerances that approach our accuracy.
    tight = {"ftol": 1e-15, "xtol": 1e-15}
    for label, options in {"curve_fit": {}, "curve_fit, tolerances 1e-15": tight}.items():
        compare_timings(
            f"`fit_curve`, {name}, {rows:,} rows",
            lambda: numeric.fit_curve(f, x, y, values),
            {label: lambda options=options: curve_fit(f, x, y, values, **options)},
            agree=are_params_close,
        )


def time_residuals(rows):
    _, f, x, y, start = simulate_problem("peak", rows)
    values = list(start.values())

    def compute_residuals(params):
        return f(x, *params) - y

    compare_timings(
        f"`fit_leastsq`, peak, {rows:,} rows",
        lambda: numeric.fit_leastsq(compute_residuals, values),
        {"leastsq": lambda: leastsq(compute_residuals, values, full_output=True)},
        agree=are_params_close,
    )


def run_benchmarks():
    time_text("peak", 100, target=1)
    time_text("peak", 10_000, target=2)
    time_text("peak", 1_000_000, target=3, tenth=time_text("peak", 100_000))
    for name in list(MODELS)[1:]:
        for rows in (100, 10_000, 1_000_000):
            time_text(name, rows)
    for name, rows in [("peak", 300), ("damped wave", 300), ("peak", 1_000_000)]:
        time_text(name, rows, search=True)
    for rows in (100, 10_000, 1_000_000):
        time_function("peak", rows)
    time_function("decay", 10_000)
    time_residuals(10_000)
