"""Ridge: its uncertainties, and the choice of its penalty."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

import numeric
from tests.numeric.linear.problem_families import fit, generate_conditioned_matrix
from tests.numeric.linear.reference import solve_exactly

RNG = np.random.default_rng(0)
X = RNG.standard_normal((14, 3)) + 2
Y = X @ [1, -2, 0.1] + 5 + RNG.standard_normal(14)
WEIGHTS = RNG.uniform(0.2, 5, 14)
PROBLEMS = {
    "plain": (X, {}),
    "weighted": (X, {"weights": WEIGHTS}),
    "through the origin": (X, {"intercept": False}),
    "penalised intercept": (X, {"penalize_intercept": True}),
    "repeated column": (X[:, [0, 1, 1]], {}),
    "scales far apart": (X * [1e-5, 1, 1e5], {}),
    "wide": (RNG.standard_normal((14, 20)), {}),
    "very wide": (RNG.standard_normal((14, 45)), {}),
    "polynomial": (X[:, 0], {"degree": 4}),
    "polynomial in years": (2000 + np.arange(14.0), {"degree": 2}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_standard_errors_and_degrees_of_freedom(name):
    columns, options = PROBLEMS[name]
    actual, expected = (
        fit(columns, Y, lam=0.7, **options),
        solve_exactly(columns, Y, lam=0.7, **options),
    )
    assert expected.compute_error(actual.params) < 1e-13
    np.testing.assert_allclose(actual.stderr, expected.stderr, rtol=1e-9)
    assert actual.dof == pytest.approx(expected.dof, rel=1e-11)
    assert actual.leverage.sum() == pytest.approx(actual.effective_params, rel=1e-11)


def test_stderr_of_a_small_nearly_dependent_column():
    columns = generate_conditioned_matrix(np.random.default_rng(1), 14, 2, 1e8) * [1e6, 1e-6]
    actual = numeric.fit_ridge(columns, Y, 1)
    np.testing.assert_allclose(actual.stderr, solve_exactly(columns, Y, lam=1).stderr, rtol=1e-6)


@pytest.mark.parametrize("name", PROBLEMS)
def test_leave_one_out_matches_refitting(name):
    (columns, options), lams = PROBLEMS[name], [1e-3, 0.3, 50]
    actual, weights = fit(columns, Y, lam=lams, **options), options.get("weights", np.ones(14))
    errors = np.zeros(3)
    for i, lam in enumerate(lams):
        for row, kept in enumerate(~np.eye(14, dtype=bool)):
            rest = fit(columns[kept], Y[kept], lam=lam, **options | {"weights": weights[kept]})
            errors[i] += weights[row] * (Y[row] - rest.predict(columns[[row]])[0]) ** 2 / 14
        alone = fit(columns, Y, lam=lam, **options).params
        np.testing.assert_allclose(actual.path.params[i], alone, atol=1e-9 * np.abs(alone).max())
    np.testing.assert_allclose(actual.path.errors, errors, rtol=1e-8)
    assert actual.lam == lams[errors.argmin()]


@pytest.mark.parametrize("name", PROBLEMS)
def test_auto_matches_a_fine_grid(name):
    columns, options = PROBLEMS[name]
    grid = fit(columns, Y, lam=np.geomspace(1e-8, 1e14, 45), **options)
    actual = fit(columns, Y, lam="auto", **options)
    assert actual.path.errors.min() < 1.001 * grid.path.errors.min()


def test_selected_lam_matches_ridgecv():
    lams = np.geomspace(1e-2, 1e2, 30)
    actual, peer = numeric.fit_ridge(X, Y, lams), RidgeCV(lams).fit(X, Y)
    assert actual.lam == peer.alpha_
    np.testing.assert_allclose(actual.params, [peer.intercept_, *peer.coef_], rtol=1e-10)


def test_zero_lam_is_skipped_for_dependent_columns():
    assert numeric.fit_ridge(X[:, [0, 0]], Y, [0, 1]).lam == 1


@pytest.mark.parametrize("offset", [0, 1e3])
def test_thousands_of_columns(offset):
    wide = np.random.default_rng(2).standard_normal((14, 2500)) + offset
    # The dual system, solved by the SVD.
    left, strengths, right = np.linalg.svd(wide, full_matrices=False)
    expected = (Y @ left * strengths / (strengths**2 + 3)) @ right
    actual = numeric.fit_ridge(wide, Y, 3, intercept=False)
    np.testing.assert_allclose(actual.params, expected, atol=1e-11 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["tvalues", "pvalues", "fvalue"])
def test_significance_tests_raise_unavailable_error(name):
    with pytest.raises(numeric.UnavailableError, match="lam=0"):
        getattr(numeric.fit_ridge(X, Y, 1), name)


def test_objective_label_includes_weights_and_penalty():
    actual = numeric.fit_ridge(X, Y, 2, weights=WEIGHTS)
    assert actual.labels.objective == "Σ w (y − ŷ)² + λ ‖b‖², λ = 2, without the intercept in b"
    assert "‖b‖²" in str(actual)


@pytest.mark.parametrize("level", [1e5, 1e9, 3e9, 1e12])
def test_a_penalised_intercept_far_from_zero(level):
    y, options = level + Y / 100, {"lam": 1e-9, "penalize_intercept": True}
    actual, expected = fit(X, y, **options), solve_exactly(X, y, **options)
    assert expected.compute_error(actual.params) < 1e-13
    assert actual.r2 == pytest.approx(1 - expected.rss / (14 * np.var(y - level)), rel=1e-11)


@pytest.mark.parametrize("shape", [(4, 8), (10, 40), (5, 45), (8, 8), (9, 8), (30, 8)])
@pytest.mark.parametrize("smallest_exponent", [-14, -7, 0])
@pytest.mark.parametrize("intercept", [True, False])
def test_standard_errors_with_column_scales_over_14_decades(shape, smallest_exponent, intercept):
    rng = np.random.default_rng([*shape, -smallest_exponent])
    scales = 10 ** (smallest_exponent + rng.permutation(np.linspace(0, 14, shape[1])))
    columns, y = rng.standard_normal(shape) * scales, rng.standard_normal(shape[0])
    options = {"lam": 10 ** rng.uniform(0, 3), "intercept": intercept}
    expected, fits = (
        solve_exactly(columns, y, **options),
        [numeric.fit_ridge(columns, y, **options)],
    )
    if shape[1] * smallest_exponent or shape[1] < 45:  # else chunks refuse λ as below rounding
        fits.append(numeric.fit_chunks([(columns[:2], y[:2]), (columns[2:], y[2:])], **options))
    for actual in fits:
        np.testing.assert_allclose(actual.stderr, expected.stderr, rtol=1e-9)
        assert actual.dof == pytest.approx(expected.dof, rel=1e-10, abs=0)
