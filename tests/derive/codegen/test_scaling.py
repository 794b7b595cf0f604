"""Generated solvers on badly scaled and low-precision data, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from tests.derive.codegen.support import build_solver, read_cached_problem

WEIGHTED = "(X b - y)' W (X b - y)"
WEIGHTED_INTERCEPT = "(X b + c 1 - y)' W (X b + c 1 - y)"
POSITIVE_WEIGHTS = "where W: diagonal, W > 0"
PENALISED = [
    "||X b - y||^2 + lam ||b||^2 over b where lam > 0",
    "||X b + c 1 - y||^2 + lam ||b||^2 over b, c where lam > 0",
    "||X b - y||^2 + lam ||b||^2 over b subject to C b = d where lam > 0",
    "||X b - y||^2 + lam ||b||^2 + g' b over b where lam > 0",
    f"{WEIGHTED} + lam ||b||^2 over b {POSITIVE_WEIGHTS}, lam > 0",
    f"{WEIGHTED_INTERCEPT} + lam ||b||^2 over b, c where W: diagonal",
    "(X b - y)' inv(S) (X b - y) + lam ||b||^2 over b where S: spd, lam > 0",
    "(X b + c 1 - y)' inv(S) (X b + c 1 - y) + lam ||b||^2 over b, c where S: spd, lam > 0",
    "||X b - y||^2 + lam ||b - m||^2 over b where lam > 0",
    "||X b + c 1 - y||^2 + lam ||b - m||^2 over b, c where lam > 0",
    "||X b - y||^2 + lam ||b - m||^2 over b subject to C b = d where lam > 0",
    "||X b - y||^2 + (b - m)' D (b - m) over b where D: diagonal, D >= 0",
    "(X b - y)' inv(S) (X b - y) + (b - m)' inv(P) (b - m) over b where S: spd, P: spd",
    "||X b - y||^2 + b' inv(P) b over b where P: spd",
]
UNPENALISED = [
    f"{WEIGHTED_INTERCEPT} over b, c {POSITIVE_WEIGHTS}",
    f"{WEIGHTED} over b subject to C b = d {POSITIVE_WEIGHTS}",
    "(X b + c 1 - y)' inv(S) (X b + c 1 - y) over b, c where S: spd",
    "(X b - y)' inv(S) (X b - y) over b",
    "(X b - y)' V (X b - y) over b where V: psd",
]
convert_to_fractions = np.frompyfunc(Fraction, 1, 1)


def solve_exactly(matrix, rhs):
    rows = convert_to_fractions(np.column_stack([matrix, rhs]))
    for k in range(len(rows)):
        pivot = k + np.flatnonzero(rows[k:, k])[0]
        rows[[k, pivot]] = rows[[pivot, k]]
        pivot_row = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot_row)
        rows[k] = pivot_row
    return rows[:, len(rows) :]


def compute_exact_minimiser(arguments, has_intercept):
    """From the KKT equations. Their shared form is what the problems above have in common."""
    data = {name: convert_to_fractions(value) for name, value in arguments.items()}
    row_count, count = data["X"].shape
    X = np.column_stack([data["X"], np.ones((row_count, int(has_intercept)), dtype=object)])
    weight = data["V"] if "V" in data else np.diag(data.get("W", np.ones(row_count, dtype=object)))
    weighted = solve_exactly(data["S"], X) if "S" in data else weight @ X
    hessian, rhs = weighted.T @ X, weighted.T @ data["y"] - data.get("g", Fraction(0)) / 2
    identity = np.eye(count, dtype=object)
    penalty = solve_exactly(data["P"], identity) if "P" in data else identity * data.get("lam", 0)
    penalty += identity * data.get("D", 0)
    hessian[:count, :count] += penalty
    rhs[:count] += penalty @ data["m"] if "m" in data else 0
    if "C" in data:
        hessian = np.block([[hessian, data["C"].T], [data["C"], np.zeros((2, 2), dtype=object)]])
        rhs = np.hstack([rhs, data["d"]])
    return solve_exactly(hessian, rhs)[: X.shape[1], 0].astype(float)


def generate_data(seed, shape, column_decades, weight_decades):
    random, (row_count, count) = np.random.default_rng(seed), shape
    scales = 10 ** random.uniform(-column_decades, column_decades, count)
    weights = 10 ** random.uniform(-weight_decades, weight_decades, row_count)
    root = random.normal(size=(row_count, row_count))
    matrix = (root @ root.T + row_count * np.eye(row_count)) * np.outer(*[weights**0.5] * 2)
    return {
        "X": random.normal(size=shape) * scales,
        "y": random.normal(size=row_count),
        "C": random.normal(size=(2, count)) * scales ** (seed % 2),
        "d": random.normal(size=2),
        "g": random.normal(size=count),
        "m": random.normal(size=count),
        "D": np.arange(count) / 2,
        "P": np.cov(random.normal(size=(count, 20))),
    } | {"lam": 0.5, "W": weights, "S": matrix, "V": matrix}


def assert_matches_fractions(text, data):
    problem = read_cached_problem(text)
    arguments = {variable.name: data[variable.name] for variable in problem.data}
    expected = compute_exact_minimiser(arguments, has_intercept=len(problem.unknowns) > 1)
    np.testing.assert_allclose(np.hstack([*build_solver(text)(**arguments)]), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *((text, (6, 4)) for text in PENALISED + UNPENALISED),
        *((text, (3, 5)) for text in PENALISED),
    ],
)
def test_each_coefficient_is_accurate_at_any_scale(text, shape):
    for seed, decades in enumerate([(7, 0), (20, 10), (100, 0), (100, 0), (0, 120), (100, 120)]):
        assert_matches_fractions(text, generate_data(seed, shape, *decades))


@pytest.mark.parametrize("scale", [1e6, 1e15, 1e90])
def test_prior_mean_does_not_cancel(scale):
    data = {"X": np.array([[7 * scale, 0, 0.8], [5 * scale, 0, 0.9]]), "y": np.array([5.0, 3])}
    data |= {"lam": 1.0, "m": np.ones(3), "S": np.eye(2), "P": np.eye(3)}
    assert_matches_fractions(PENALISED[8], data)
    assert_matches_fractions(PENALISED[12], data)
    nearest = build_solver("||b - m||^2 over b subject to C b = d")
    actual = nearest(m=data["m"], C=data["X"], d=data["y"])
    np.testing.assert_allclose(actual, [21 / 23 / scale, 1, -40 / 23], rtol=1e-12)


def test_cancelling_kernel_prior_raises_linalg_error():
    solve = build_solver("||K a - y||^2 + (a - m)' K (a - m) over a where K: psd")
    K, y, m = np.array([[2.0, 1], [1, 3]]), np.array([1.0, 2]), np.ones(2)
    expected = np.linalg.solve(1e5 * K + np.eye(2), y + m)
    np.testing.assert_allclose(solve(K=1e5 * K, y=y, m=m), expected, rtol=1e-9)
    with pytest.raises(np.linalg.LinAlgError, match="the prior cancels more than the limit of 10"):
        solve(K=1e15 * K, y=y, m=m)


def test_cancelling_mean_raises_linalg_error():
    solve, x = build_solver("line"), np.array([1.0, 2, 4, 1e20])
    with pytest.raises(np.linalg.LinAlgError, match="the mean cancels more than the limit of 10"):
        solve(x, 2 * x + 3)
    timestamps = 1.7e12 + np.arange(4)
    assert solve(timestamps, 2 * timestamps) == (2, 0)
    assert solve([1, 0, 0], np.sin([np.pi / 2, np.pi, np.pi])) == pytest.approx((1, 0))


def test_underflowing_weighted_data_raise_value_error():
    solve = build_solver("sum_i w_i (m x_i + c - y_i)^2 over m, c where w > 0")
    x, y, w = np.array([1.0, 2, 4]), np.array([1.0, 3, 4]), np.full(3, 1e-300)
    assert solve(x=x, y=y, w=w) == pytest.approx((13 / 14, 1 / 2), rel=1e-14)
    for x_scale, y_scale in [(1e-170, 1e-170), (1, 1e-200)]:
        with pytest.raises(ValueError, match="limit of 1e-312"):
            solve(x=x * x_scale, y=y * y_scale, w=w)
    with pytest.raises(ValueError, match="weights are below the limit of 1e-306"):
        build_solver("sum_i (y_i - a x_i)^2 / s_i^2 over a")(x=x * 1e170, y=y * 1e170, s=1 / w)


def test_coefficient_determined_by_rounding_raises_linalg_error():
    X = [[4.9999999999999994e29, 5e-23, 5e-7], [4e29, 9e-23, 4e-7]]
    with pytest.raises(np.linalg.LinAlgError, match=r"limit of 0\.1%"):
        build_solver("ridge")(X, [8, 2], 1)


@pytest.mark.parametrize("seed", range(6))
def test_tiny_coefficient_beside_an_unpenalised_column_is_accurate(seed):
    for text in (PENALISED[7], f"{WEIGHTED} + b' D b over b {POSITIVE_WEIGHTS}, D: diagonal"):
        assert_matches_fractions(text, generate_data(seed, (7, 4), 100, 120))


def test_graded_problem_with_many_rows_is_accurate():
    assert_matches_fractions(PENALISED[1], generate_data(0, (130, 3), 100, 0))


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160])
def test_response_near_the_float_limits_is_accurate(scale):
    data = generate_data(0, (6, 3), 0, 0)
    data |= {"y": data["y"] * scale, "W": data["W"] * 1e-20}
    assert_matches_fractions(UNPENALISED[0], data)


def test_column_scales_beyond_the_limit_raise_value_error():
    with pytest.raises(ValueError, match="limit of 280 decades"):
        build_solver(PENALISED[0])(X=[[1e200, 1e-200, 1], [2e200, 3e-200, 5]], y=[1, 2], lam=1)


def test_solution_determined_by_rounding_raises_linalg_error():
    X, y = [[1, 0.1], [1, 0.1], [1, 0.7], [1, 0.9]], [1, 2, 3, 5]
    with pytest.raises(np.linalg.LinAlgError, match=r"limit of 0\.1%"):
        build_solver("weighted")(X, y, [1e60, 1e60, 1, 1])


@pytest.mark.parametrize("shape", [(6, 3), (3, 6)])
def test_singular_design_with_negligible_penalty_raises_linalg_error(shape):
    data = generate_data(0, shape, 0, 0)
    data["X"][:, 0] = data["X"][:, 1]
    data["X"][0] = data["X"][1]
    assert_matches_fractions(PENALISED[0], data | {"lam": 1e-4})
    with pytest.raises(np.linalg.LinAlgError, match=r"limit of 0\.1%"):
        build_solver(PENALISED[0])(X=data["X"], y=data["y"], lam=1e-20)


def test_polynomial_ridge_in_calendar_years_is_solved():
    """The problem is ill-conditioned, but within the limit of 0.1%."""
    data = {"X": np.vander(np.arange(1996.0, 2021), 7), "y": np.sin(np.arange(25)), "lam": 1.0}
    expected = compute_exact_minimiser(data, has_intercept=False)
    np.testing.assert_allclose(build_solver(PENALISED[0])(**data), expected, rtol=1e-4)


def test_badly_scaled_asymmetric_inverse_raises_value_error():
    S = np.diag([1e-10, 1.0, 1e10]) @ (np.eye(3) + np.triu(np.ones((3, 3))))
    with pytest.raises(ValueError, match="limit of 8 decades"):
        build_solver(UNPENALISED[3])(X=[[1.0], [2], [4]], y=[1, 2, 3], S=S)


def test_float32_matrix_is_validated_in_its_own_precision():
    random = np.random.default_rng(0)
    features, y = random.normal(size=(40, 3)), random.normal(size=40)
    kernel = features @ features.T
    rounded = (kernel * (1 + 1e-7 * random.normal(size=kernel.shape))).astype(np.float32)
    solve = build_solver("||K a - y||^2 + lam a' K a over a where K: psd, lam > 0")
    expected = np.linalg.solve(kernel + np.eye(40), y)
    np.testing.assert_allclose(solve(K=rounded, y=y, lam=1), expected, atol=1e-4)
    covariance = rounded + np.eye(40, dtype=np.float32)
    gls = build_solver("gls")
    expected = gls(features, y, kernel + np.eye(40))
    np.testing.assert_allclose(gls(features, y, covariance), expected, atol=1e-4)
    with pytest.raises(ValueError, match="K symmetric"):
        solve(K=rounded.astype(float), y=y, lam=1)
    with pytest.raises(ValueError, match="K positive semidefinite"):
        solve(K=rounded - np.eye(40, dtype=np.float32) / 10, y=y, lam=1)
