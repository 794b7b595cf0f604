"""`fit_curve` and `fit_leastsq`: accuracy, arguments and errors."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import Bounds, curve_fit

import numeric
from numeric import fit_curve, fit_leastsq
from tests.numeric.optimize.nist import (
    REAL,
    SIMULATED,
    count_digits,
    load_reference,
    simulate_reference,
)

X = np.linspace(0, 5, 40)
NOISE = np.random.default_rng(0).normal(0, 0.05, 40)


def evaluate_decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def evaluate_decay_jacobian(x, a, k, c):
    return np.column_stack([np.exp(-k * x), -a * x * np.exp(-k * x), np.ones_like(x)])


Y = evaluate_decay(X, 3, 0.9, 0.5) + NOISE
START = [1, 1, 0]


def fit_with_scipy(f, x, y, start, **options):
    return curve_fit(f, x, y, start, ftol=1e-15, xtol=1e-15, gtol=1e-15, **options)


def assert_certified_digits(certified):
    for start in certified.starts:
        fit = fit_curve(*certified.create_function_arguments(), start)
        assert count_digits(fit.params, certified.values) >= 7
        assert certified.name == "Lanczos1" or count_digits(fit.stderr, certified.errors) >= 5


@pytest.mark.parametrize("name", REAL)
def test_nist(name, shared_data):
    assert_certified_digits(load_reference(name))


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_nist(name):
    assert_certified_digits(load_reference(name))


@pytest.mark.parametrize("seed", [2, 4, 7])
def test_descent_across_a_plateau_keeps_full_accuracy(seed):
    assert_certified_digits(simulate_reference("Eckerle4", seed))


@pytest.mark.parametrize("sign", [1, -1])
def test_equivalent_signs_follow_the_start(sign):
    def evaluate_peak(x, a, m, s):
        return a * np.exp(-(((x - m) / s) ** 2))

    y = evaluate_peak(X, 2, 2.5, 0.3) + NOISE
    for width in np.geomspace(0.5, 4, 8):
        assert sign * fit_curve(evaluate_peak, X, y, [1, 2.4, sign * width])["s"] > 0


def test_annotations_are_not_evaluated():
    def evaluate_model(x: Undefined, a: Undefined, k: np.undefined, c) -> Undefined:  # noqa: F821
        return evaluate_decay(x, a, k, c)

    def compute_residuals(params: Undefined) -> Undefined:  # noqa: F821
        return evaluate_decay(X, *params) - Y

    expected = fit_curve(evaluate_decay, X, Y, START)
    fit = fit_curve(evaluate_model, X, Y, START)
    assert (fit.names, fit.params.tolist()) == (["a", "k", "c"], expected.params.tolist())
    np.testing.assert_allclose(fit_leastsq(compute_residuals, START).params, fit.params, rtol=1e-8)


@pytest.mark.parametrize("lam", [1e-2, 1e-4, 1e-8])
def test_a_regularised_polynomial(lam):
    x = np.linspace(0, 1, 10)
    y = np.sin(2 * np.pi * x) + 2 * NOISE[:10]

    def compute_residuals(p, x, y):
        return np.append(np.polyval(p, x) - y, math.sqrt(lam) * p)

    stacked = np.vstack([np.vander(x, 10), math.sqrt(lam) * np.eye(10)])
    exact = np.linalg.lstsq(stacked, np.append(y, np.zeros(10)))[0]
    assert count_digits(fit_leastsq(compute_residuals, np.full(10, 0.5), (x, y)).params, exact) >= 7


@pytest.mark.parametrize("jac", [None, evaluate_decay_jacobian])
@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_weights_are_rescaled_and_sigma_is_not(option, jac):
    sigma = 0.02 + 0.03 * X
    values = {"weights": sigma**-2, "sigma": sigma}[option]
    fit = fit_curve(evaluate_decay, X, Y, START, jac=jac, **{option: values})
    known = option == "sigma"
    params, cov = fit_with_scipy(
        evaluate_decay, X, Y, START, jac=evaluate_decay_jacobian, sigma=sigma, absolute_sigma=known
    )
    assert fit.names == ["a", "k", "c"]
    np.testing.assert_allclose(fit.params, params, rtol=1e-7)
    np.testing.assert_allclose(fit.cov, cov, rtol=1e-6)


def test_band_matches_the_delta_method():
    fit, new = fit_curve(evaluate_decay, X, Y, START), np.array([0.3, 7.0])
    jacobian = evaluate_decay_jacobian(new, *fit.params)
    half_width = 2.026192463 * np.sqrt(np.diag(jacobian @ fit.cov @ jacobian.T))  # t at 37 degrees
    centre = evaluate_decay(new, *fit.params)
    np.testing.assert_allclose(fit.band(new), [centre - half_width, centre + half_width], rtol=1e-8)


@pytest.mark.parametrize(
    "bounds",
    [{"k": (None, 0.6)}, (-np.inf, [np.inf, 0.6, np.inf]), Bounds(-np.inf, [np.inf, 0.6, np.inf])],
)
def test_active_bound_is_reported(bounds):
    fit = fit_curve(evaluate_decay, X, Y, [1, 0.1, 0], bounds=bounds)
    a, c = np.linalg.lstsq(np.column_stack([np.exp(-0.6 * X), np.ones(40)]), Y)[0]
    np.testing.assert_allclose(fit.params, [a, 0.6, c], rtol=1e-9)
    assert fit.at_bound == ["k"]


def test_the_function_is_never_called_outside_its_bounds():
    def evaluate_guarded(x, a, k, c):
        assert 0 <= k <= 0.6 and c >= 0.4
        return evaluate_decay(x, a, k, c)

    fit = fit_curve(evaluate_guarded, X, Y, [1, 0, 1], bounds={"k": (0, 0.6), "c": (0.4, None)})
    assert fit.at_bound == ["k", "c"]


@pytest.mark.parametrize("centre", 1e3 * np.geomspace(1e3, 1e7, 13))
def test_position_much_larger_than_width(centre):
    def evaluate_lorentzian(x, a, m, w):
        return a / (1 + ((x - m) / w) ** 2)

    offsets = np.linspace(-5e3, 5e3, 40)
    y = evaluate_lorentzian(offsets, 2, 300, 1e3) + NOISE
    near = fit_curve(evaluate_lorentzian, offsets, y, [1, 0, 2e3])
    far = fit_curve(evaluate_lorentzian, centre + offsets, y, [1, centre, 2e3])
    np.testing.assert_allclose(far.params - [0, centre, 0], near.params, rtol=1e-6)
    np.testing.assert_allclose(far.stderr, near.stderr, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_function_with_evaluation_noise(seed):
    def integrate_decay(x, a, k, c):
        return solve_ivp(lambda _, u: -k * u, (0, 5), [a], t_eval=x, rtol=1e-7, atol=1e-9).y[0] + c

    def evaluate_in_float32(x, a, k, c):
        return evaluate_decay(x, a, k, c).astype(np.float32)

    def interpolate_decay(x, a, k, c):
        grid = np.linspace(0, 30, 10_000)
        return a * np.interp(k * x, grid, np.exp(-grid)) + c

    y = evaluate_decay(X, 0.5, 1.5, 3) + np.random.default_rng(seed).normal(0, 0.05, 40)
    exact = fit_curve(evaluate_decay, X, y, [0.6, 1.3, 2.5])
    for f in (integrate_decay, evaluate_in_float32, interpolate_decay):
        fit = fit_curve(f, X, y, [0.6, 1.3, 2.5])
        assert (np.abs(fit.params - exact.params) < 1e-2 * exact.stderr).all()
        np.testing.assert_allclose(fit.stderr, exact.stderr, rtol=1e-2)


@pytest.mark.parametrize("layout", ["rows", "columns", "dict", "frame"])
def test_several_predictors(layout):
    z = np.cos(X)
    x, split_predictors = {
        "rows": (np.array([X, z]), lambda x: x),
        "columns": (np.column_stack([X, z]), lambda x: x.T),
        "dict": ({"u": X, "v": z}, lambda x: (x["u"], x["v"])),
        "frame": (pd.DataFrame({"u": X, "v": z}), lambda x: (x["u"], x["v"])),
    }[layout]
    y = 2 * np.exp(-0.5 * X) + 0.3 * z
    fit = fit_curve(
        lambda x, a, k, b: a * np.exp(-k * split_predictors(x)[0]) + b * split_predictors(x)[1],
        x,
        y,
        START,
    )
    np.testing.assert_allclose(fit.params, [2, 0.5, 0.3], rtol=1e-10)
    np.testing.assert_allclose(fit.predict(x), y, atol=1e-10)


def test_missing_rows_raise_or_are_dropped():
    y = np.where(np.arange(40) == 7, np.nan, Y)
    with pytest.raises(numeric.InputError, match="row 7"):
        fit_curve(evaluate_decay, X, y, START)
    fit = fit_curve(evaluate_decay, X, y, START, missing="drop")
    assert fit.rows_left_out == [7]
    assert (
        count_digits(
            fit.params, fit_with_scipy(evaluate_decay, np.delete(X, 7), np.delete(Y, 7), START)[0]
        )
        > 6
    )


def test_columns_and_a_start_by_name():
    fit = fit_curve(evaluate_decay, X[:, None], Y[:, None], {"k": 1, "c": 0, "a": 1})
    assert count_digits(fit.params, fit_with_scipy(evaluate_decay, X, Y, START)[0]) > 6


@pytest.mark.parametrize("seed", range(12))
def test_unidentifiable_parameters_are_named(seed):
    y = evaluate_decay(X, 3, 0.9, 0.5) + np.random.default_rng(seed).normal(0, 0.05, 40)
    with pytest.raises(numeric.DependenceError) as error:
        fit_curve(lambda x, a, b, k: a * b * np.exp(-k * x), X, y, [1, 1, 1])
    assert error.value.names == ("a", "b")


def test_plateau_raises_convergence_error():
    with pytest.raises(numeric.ConvergenceError, match="flat"):
        fit_curve(lambda x, a, m, s: a * np.exp(-(((x - m) / s) ** 2)), X + 500, Y, [1, 1, 1])


def test_diverging_parameters_raise():
    with pytest.raises(numeric.FitError, match="v and K"):
        fit_curve(lambda x, v, K: v * x / (K + x), X, X + 0.02 * X**2, [1, 1])


def test_start_at_a_maximum_converges_to_a_minimum():
    fit = fit_leastsq(lambda p: np.array([p[0] ** 2 - 4, 0.1 * p[0]]), [0.0])
    assert abs(fit.params[0]) == pytest.approx(math.sqrt(3.995), rel=1e-10)


def test_wrong_jacobian_raises_input_error():
    with pytest.raises(numeric.InputError, match="derivative by k"):
        fit_curve(
            evaluate_decay,
            X,
            Y,
            START,
            jac=lambda *arguments: evaluate_decay_jacobian(*arguments) * [1, 2, 1],
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"f": "a exp(-k x)"}, "derive.fit"),
        ({"f": lambda x, a, k, c: np.log(-a * x)}, "at the start"),
        ({"f": lambda x, a, k, c: x[:5]}, "40 values are required"),
        ({"start": [1, 1]}, "f takes a, k, c"),
        ({"start": [1, np.nan, 1]}, "finite"),
        ({"start": {"a": 1, "k": 1, "d": 1}}, "f takes a, k, c"),
        ({"bounds": {"k": (2, 3)}}, "outside its bounds"),
        ({"bounds": {"k": (3, 2)}}, "requires lower < upper; got lower=3, upper=2"),
        ({"bounds": {"q": (0, 1)}}, "the parameters are a, k, c"),
        ({"bounds": [(0, 1)] * 3}, r"\(lower, upper\)"),
        ({"jac": lambda *arguments: evaluate_decay_jacobian(*arguments).T}, "one row for each"),
        ({"x": X[:2], "y": Y[:2]}, "only 2 rows"),
    ],
)
def test_invalid_arguments_raise_input_error(changes, message):
    with pytest.raises(numeric.InputError, match=message):
        fit_curve(**{"f": evaluate_decay, "x": X, "y": Y, "start": START} | changes)


def test_fit_leastsq_matches_fit_curve_but_cannot_predict():
    fit = fit_leastsq(lambda p, x, y: y - evaluate_decay(x, *p), {"a": 1, "k": 1, "c": 0}, (X, Y))
    curve = fit_curve(evaluate_decay, X, Y, START)
    assert fit.names == curve.names
    for name in ("params", "stderr", "rss", "residuals", "leverage"):
        np.testing.assert_allclose(getattr(fit, name), getattr(curve, name), rtol=1e-6)
    with pytest.raises(numeric.FitError, match="fit_curve"):
        fit.predict([1.0])


def test_residuals_broadcast_to_a_matrix_raise_input_error():
    with pytest.raises(numeric.InputError, match=r"\(40, 40\)"):
        fit_leastsq(lambda p: evaluate_decay(X, *p) - Y[:, None], START)
