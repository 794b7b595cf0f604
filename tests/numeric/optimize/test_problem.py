"""`Problem`: blocks that share parameters, and fits that are solved again."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import derive
import numeric
from numeric.optimize.constraints import parse_constraints
from numeric.optimize.problem import Problem

X = np.linspace(0, 5, 40)
NOISE = np.random.default_rng(0).normal(0, 0.05, (2, 40))
Y = 3 * np.exp(-0.9 * X) + 0.5 + NOISE[0]
SIGMA = 0.02 + 0.03 * X


def evaluate_decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def evaluate_decay_jacobian(x, a, k, c):
    return np.column_stack([np.exp(-k * x), -a * x * np.exp(-k * x), np.ones_like(x)])


def compute_residuals(params, x, y, sigma):
    return (evaluate_decay(x, *params) - y) / sigma


START = {"a": 1, "k": 1, "c": 0}
DECAY_FITS = {
    "fit_curve": lambda x, y, s: numeric.fit_curve(evaluate_decay, x, y, START, sigma=s),
    "fit_curve with jac": lambda x, y, s: numeric.fit_curve(
        evaluate_decay, x, y, START, jac=evaluate_decay_jacobian, sigma=s
    ),
    "fit_leastsq": lambda x, y, s: numeric.fit_leastsq(compute_residuals, START, (x, y, s)),
    "derive.fit": lambda x, y, s: derive.fit(
        "y = a exp(-k x) + c", {"x": x, "y": y}, start=START, sigma=s
    ),
}


def solve_weighted(columns, y):
    """The parameters, their covariance and the sum of squares of a linear fit."""
    design = np.column_stack(columns) / SIGMA[:, None]
    params, (rss,), *_ = np.linalg.lstsq(design, y / SIGMA)
    return params, np.linalg.inv(design.T @ design), rss


@pytest.mark.parametrize("name", DECAY_FITS)
def test_fit_solves_again_with_a_parameter_fixed(name):
    fit = DECAY_FITS[name](X, Y, SIGMA)
    solution = fit.problem.fix_parameters({"k": 0.7}).solve(fit.params)
    (a, c), covariance, rss = solve_weighted([np.exp(-0.7 * X), np.ones(40)], Y)
    np.testing.assert_allclose([*solution.params, solution.rss], [a, 0.7, c, rss], rtol=1e-9)
    factor = solution.covariance_factor
    np.testing.assert_allclose((factor @ factor.T)[::2, ::2], covariance, rtol=1e-7)
    assert not factor[1].any()
    np.testing.assert_allclose(fit.problem.solve([2, 2, 2]).params, fit.params, rtol=1e-9)


@pytest.mark.parametrize("name", DECAY_FITS)
def test_problem_with_every_parameter_fixed_gives_the_sum_of_squares(name):
    solution = DECAY_FITS[name](X, Y, SIGMA).problem.fix_parameters(START).solve([0, 0, 0])
    assert solution.params.tolist() == [1, 1, 0]
    assert solution.rss == pytest.approx(np.sum(compute_residuals([1, 1, 0], X, Y, SIGMA) ** 2))


@pytest.mark.parametrize("name", ["fit_curve", "derive.fit"])
def test_problem_survives_later_edits_and_pickling(name):
    arrays = X.copy(), Y.copy(), SIGMA.copy()
    fit = DECAY_FITS[name](*arrays)
    for array in arrays:
        array[:] = 1
    for problem in (fit.problem, pickle.loads(pickle.dumps(fit)).problem):
        np.testing.assert_allclose(problem.solve([2, 2, 2]).params, fit.params, rtol=1e-9)


def test_fit_leastsq_detects_later_edits_and_pickles_without_its_function():
    y = Y.copy()
    fit = numeric.fit_leastsq(lambda params: evaluate_decay(X, *params) - y, START)
    assert copy.deepcopy(fit).problem.solve(fit.params).rss == pytest.approx(fit.rss)
    restored = pickle.loads(pickle.dumps(fit))
    y[3] += 1e-9
    assert str(fit) == str(restored)
    with pytest.raises(numeric.DataChangedError, match="modified"):
        fit.problem.solve(fit.params)
    with pytest.raises(numeric.UnavailableError, match="pickled"):
        restored.problem.solve(fit.params)


@pytest.mark.parametrize("fixed", [{}, {"c": 0.4}, {"a": 3, "k": 0.9, "c": 0.4}])
@pytest.mark.parametrize("bounds", [None, {"b": (None, 1.8)}])
def test_blocks_of_different_models_share_parameters(fixed, bounds):
    z = evaluate_decay(X, 2, 0.9, 0.5) + NOISE[1]
    prior = numeric.fit_multiple(np.ones((2, 1)), [0.8, 0.9], sigma=0.05, intercept=False)
    fits = DECAY_FITS["derive.fit"](X, Y, SIGMA), DECAY_FITS["fit_curve"](X, z, SIGMA), prior
    blocks = tuple(
        replace(fit.problem.residual_blocks[0], parameter_indices=indices)
        for fit, indices in zip(fits, [(0, 2, 3), (1, 2, 3), (2,)], strict=True)
    )
    constraints = parse_constraints("abkc", bounds, fixed)
    solution = Problem(blocks, constraints).solve(np.ones(4))

    def compute_joint_residuals(free_params):
        a, b, k, c = constraints.expand_parameters(free_params)
        first, second = (compute_residuals((h, k, c), X, y, SIGMA) for h, y in ((a, Y), (b, z)))
        return np.concatenate([first, second, (k - np.array([0.8, 0.9])) / 0.05])

    start = dict.fromkeys(constraints.free_names, 1)
    expected = numeric.fit_leastsq(compute_joint_residuals, start, bounds=bounds)
    free = constraints.free_indices
    np.testing.assert_allclose(solution.params[free], expected.params, rtol=1e-8)
    assert solution.rss == pytest.approx(expected.rss, rel=1e-12)
    assert solution.at_bound == tuple(bounds or ())
    stderr = np.linalg.norm(solution.covariance_factor[free], axis=1) * expected.residual_sd
    np.testing.assert_allclose(stderr, expected.stderr, rtol=1e-6)


def test_linear_fit_solves_again_with_a_parameter_fixed():
    fit = derive.fit("y = a + b x + c x^2", {"x": X, "y": Y}, sigma=SIGMA)
    solution = fit.problem.fix_parameters({"b": -1}).solve(fit.params)
    (a, c), covariance, rss = solve_weighted([np.ones(40), X**2], Y + X)
    np.testing.assert_allclose([*solution.params, solution.rss], [a, -1, c, rss], rtol=1e-11)
    factor = solution.covariance_factor
    np.testing.assert_allclose((factor @ factor.T)[::2, ::2], covariance, rtol=1e-10)


def test_linear_fit_keeps_its_bounds_and_fixed_values():
    model, data = "y = a + b x + c x^2 + d x^3", {"x": X, "y": Y}
    options = {"bounds": {"a": (None, 3)}, "fixed": {"d": -0.01}}
    fit = derive.fit(model, data, **options)
    expected = derive.fit(model, data, **options | {"fixed": {"d": -0.01, "b": -2}})
    solution = fit.problem.fix_parameters({"b": -2}).solve(fit.params)
    np.testing.assert_allclose([*solution.params, solution.rss], [*expected.params, expected.rss])
    assert solution.at_bound == ("a",)
    with pytest.raises(numeric.UnavailableError, match=r"fixed d at -0\.01"):
        fit.problem.fix_parameters({"d": 0}).solve(fit.params)


def test_invalid_fixed_values_and_starts_raise_input_error():
    problem = numeric.fit_curve(evaluate_decay, X, Y, START, bounds={"k": (0, 2)}).problem
    with pytest.raises(numeric.InputError, match="the parameters are a, k, c"):
        problem.fix_parameters({"q": 1})
    with pytest.raises(numeric.InputError, match="outside its bounds, 0 to 2"):
        problem.fix_parameters({"k": 3})
    with pytest.raises(numeric.InputError, match="one value for each of a, k, c"):
        problem.solve([1, 1])


def test_concurrent_fits_agree_and_change_no_global_state():
    def fit_and_solve_again(name):
        fit = DECAY_FITS[name](X, Y, SIGMA)
        return fit.problem.fix_parameters({"c": 0.4}).solve(fit.params).params.tolist()

    expected = list(map(fit_and_solve_again, DECAY_FITS))
    state = list(warnings.filters), np.geterr()
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(fit_and_solve_again, list(DECAY_FITS) * 8)) == expected * 8
    assert (warnings.filters, np.geterr()) == state
