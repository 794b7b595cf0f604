"""Generated solvers' errors, accuracy and memory use."""

import tracemalloc

import numpy as np
import pytest

from derive.verify import error_bound, relative_error
from tests.derive.codegen.support import build_solver
from tests.derive.problems import derived

X, Y = [[1, 0], [1, 1], [1, 3]], [1, 3, 4]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("ols", (X, [1, 2]), r"y must be .* \(3,\).* \(2,\)"),
        ("ols", (Y, Y), "X must be a non-empty 2-D array"),
        ("ols", (X, [1, np.nan, 2]), r"y is not finite at index \[1\]"),
        ("ols", (X, [1j, 1, 2]), "y must hold real numbers"),
        ("ols", (X, np.ma.masked_equal(Y, 3)), "none missing"),
        ("ridge", (X, Y, 0), "lam > 0"),
        ("weighted", (X, Y, [1, -1, 1]), r"W > 0.* index \[1\]"),
        ("gls", (X, Y, np.triu(np.ones((3, 3)))), "S symmetric"),
        ("gls", (X, Y, np.ones((3, 3))), "S positive definite"),
        ("ridge-polynomial", (Y, Y, 1.5, 1), "m must be an integer >= 0; got 1.5"),
    ],
)
def test_invalid_argument_raises_value_error(name, data, message):
    with pytest.raises(ValueError, match=message):
        build_solver(name)(*data)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("ols", ([[1, 2], [2, 4], [0.1, 0.2]], Y), r"columns \[0 1\].*X has full column rank"),
        ("ols", ([[1, 2]], [1]), "fewer rows than unknowns"),
        ("line", ([0.1, 0.1, 0.1], Y), "no unique minimiser"),
        ("ols-intercept", ([[t, t + 273.15] for t in (1.1, 2.7, 9.3)], Y), "dependent"),
        ("constrained", (X, Y, [[1, 1], [2, 2]], [1, 3]), "contradict"),
    ],
)
def test_singular_problem_raises_linalg_error(name, data, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        derived(name).solver()(*data)


@pytest.mark.parametrize("digits", [2, 4, 5, 6, 8, 10])
@pytest.mark.parametrize(
    ("name", "shape"), [("ols", (12, 4)), ("weighted", (12, 4)), ("ridge", (4, 9))]
)
def test_every_route_is_as_accurate_as_qr(name, shape, digits):
    random = np.random.default_rng(digits)
    U, _, V = np.linalg.svd(random.normal(size=shape), full_matrices=False)
    A = U * np.logspace(0, -digits, 4) @ V
    data = {"X": A, "y": A @ random.normal(size=shape[1])}
    data |= {"weighted": {"W": random.uniform(1, 9, 12)}, "ridge": {"lam": 100.0**-digits}}.get(
        name, {}
    )
    assert relative_error(name, data, build_solver(name)(**data)) <= 100 * error_bound(name, data)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("weighted", {"X": (4000, 3), "y": 4000, "W": 4000}),
        ("ridge-intercept", {"X": (4000, 3), "y": 4000, "lam": ()}),
        ("ridge-intercept", {"X": (3, 4000), "y": 3, "lam": ()}),
        ("||(I - 1 1'/n) (X b - y)||^2 over b where X: n x p", {"X": (4000, 3), "y": 4000}),
        ("||u v' X b - y||^2 + ||b||^2 over b", {"u": 4000, "v": 4000, "X": (4000, 3), "y": 4000}),
        ("two-sided", {"A": (90, 50), "B": (50, 90), "C": (90, 90)}),
    ],
)
def test_memory_is_linear_in_the_long_dimension(text, shapes):
    random = np.random.default_rng(0)
    data = {name: random.uniform(1, 2, shape) for name, shape in shapes.items()}
    solve = build_solver(text)
    tracemalloc.start()
    solve(**data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 20
