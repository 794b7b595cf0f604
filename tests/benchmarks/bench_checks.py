"""Checking a formula or a solver.

No other library does this. The peer is the manual alternative: a Hypothesis
property of 100 examples against an exact solve in SymPy. The target is a second a check.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from derive.verify import check
from derive.verify.strategies import matrices
from tests.benchmarks.harness import Process, compare_timings, measure_best_time
from tests.derive.verify.correct_solvers import build_solvers, solve_by_lstsq
from tests.derive.verify.test_irregular_data import DECAY, fit_decay

SOLVERS = build_solvers(solve_by_lstsq)
PEER = "Hypothesis and SymPy"
SOLVER = """
import numpy as np

def solve(X, y, lam):
    p = X.shape[1]
    return np.linalg.lstsq(np.vstack([X, lam**0.5 * np.eye(p)]), np.append(y, np.zeros(p)))[0]
"""


def run_hypothesis_property(function):
    """Whether a ridge solver run_check."""

    @settings(derandomize=True, database=None, deadline=None)
    @given(matrices(7, 3, max_condition=1e7), st.floats(-14, 1))
    def assert_accuracy(X, power):
        y, lam = X.sum(axis=1), 10**power
        A, t = (sp.Matrix(array).applyfunc(sp.Rational) for array in (X, y))
        exact = (A.T * A + sp.Rational(lam) * sp.eye(3)).LUsolve(A.T * t)
        exact = np.array(exact, dtype=float)[:, 0]
        assert np.linalg.norm(function(X, y, lam) - exact) <= 1e-6 * np.linalg.norm(exact)

    try:
        assert_accuracy()
    except AssertionError:
        return False
    return True


def solve_normal_equations(X, y, lam):
    return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)


def run_benchmarks():
    functions = {
        "correct": SOLVERS["ridge"],
        "wrong, with its hint": lambda X, y, lam: SOLVERS["ridge"](X, y, lam / 2),
    }
    for label, function in functions.items():
        compare_timings(
            f"A ridge solver: {label}",
            lambda function=function: bool(check("ridge", function)),
            {PEER: lambda function=function: run_hypothesis_property(function)},
            agree=lambda ours, theirs: ours == theirs,
        )
    _report_time(
        "A ridge solver: unstable",
        lambda: check("ridge", solve_normal_equations).status == "unstable",
    )
    _report_time("A ridge formula", lambda: check("ridge", "X' inv(X X' + lam I) y"))
    _report_time("curve_fit on an exponential decay", lambda: check(DECAY, fit_decay))
    seconds = {name: _time_check(lambda name=name: check(name, SOLVERS[name])) for name in SOLVERS}
    slowest = max(seconds, key=seconds.get)
    _print_row(
        f"A correct solver, median of {len(seconds)} problems", np.median([*seconds.values()])
    )
    _print_row(f"A correct solver, the slowest ({slowest})", seconds[slowest])
    with TemporaryDirectory() as directory:
        (file := Path(directory) / "mine.py").write_text(SOLVER)
        lsq = Path(sys.executable).with_name("lsq")
        _report_time(
            "lsq check, whole process", Process(lsq, "check", "ridge", "--solver", f"{file}:solve")
        )


def _time_check(run_check):
    seconds, verdict = measure_best_time(run_check)
    assert verdict
    return seconds


def _report_time(label, run_check):
    _print_row(label, _time_check(run_check))


def _print_row(label, seconds):
    target = "1 s" + " **missed**" * bool(seconds > 1)
    print(f"| {label} | {seconds * 1e3:.0f} ms | | | | {target} | | |", flush=True)
