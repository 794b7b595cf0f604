"""The numbers on a `Fit`, against statsmodels on benign data and against closed forms."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import numeric

RNG = np.random.default_rng(0)
X = RNG.standard_normal((30, 3)) + 1
Y = X @ [1, -2, 0.1] + 4 + RNG.standard_normal(30)
WEIGHTS = RNG.uniform(0.2, 5, 30)
NEW = RNG.standard_normal((5, 3))
DOSE = np.arange(1.0, 11)
SIGNAL = 0.5 + 2 * DOSE + 0.3 * RNG.standard_normal(10)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("intercept", [True, False])
def test_against_statsmodels(weights, intercept):
    fit = numeric.fit_multiple(X, Y, weights=weights, intercept=intercept)
    design, new = (sm.add_constant(X), sm.add_constant(NEW)) if intercept else (X, NEW)
    w = np.ones(30) if weights is None else weights
    peer = sm.WLS(Y, design, w).fit()
    same = ["params", "tvalues", "pvalues", "fvalue", "aic", "bic"]
    renamed = {"stderr": "bse", "stderr_hc3": "HC3_se", "rss": "ssr", "residuals": "resid"}
    renamed |= {"r2": "rsquared", "r2_adj": "rsquared_adj", "dof": "df_resid", "n": "nobs"}
    for our_name, peer_name in (renamed | {name: name for name in same}).items():
        assert_close(getattr(fit, our_name), getattr(peer, peer_name))
    assert_close(fit.cov, peer.cov_params())
    assert_close(fit.corr, peer.cov_params() / np.outer(peer.bse, peer.bse))
    assert_close(fit.conf_int(0.9), peer.conf_int(0.1))

    influence = sm.OLS(Y * w**0.5, design * w[:, None] ** 0.5).fit().get_influence()
    assert_close(fit.leverage, influence.hat_matrix_diag)
    assert_close(fit.cooks_distance, influence.cooks_distance[0])

    prediction = peer.get_prediction(new, weights=w[:5])
    given = None if weights is None else w[:5]
    assert_close(fit.predict(NEW), prediction.predicted_mean)
    assert_close(fit.band(NEW, level=0.9), prediction.conf_int(alpha=0.1).T)
    assert_close(fit.band(NEW, "prediction", weights=given), prediction.conf_int(obs=True).T)


def test_known_sigma_is_not_rescaled():
    sigma = WEIGHTS**-0.5
    fit, design = numeric.fit_multiple(X, Y, sigma=sigma), sm.add_constant(X)
    cov, z = np.linalg.inv(design.T * WEIGHTS @ design), stats.norm.ppf(0.975)
    assert_close(fit.cov, cov)
    assert_close(fit.conf_int()[:, 1], fit.params + z * fit.stderr)
    assert_close(fit.pvalues, 2 * stats.norm.sf(np.abs(fit.params / fit.stderr)))
    assert_close(fit.chi2, np.sum((fit.residuals / sigma) ** 2))
    assert_close(fit.chi2_pvalue, stats.chi2.sf(fit.chi2, 26))
    assert_close(fit.aic, 8 - 2 * stats.norm.logpdf(fit.residuals, scale=sigma).sum())
    upper = fit.band([[0, 0, 0]], "prediction", sigma=2)[1]
    assert_close(upper, fit["intercept"] + z * np.sqrt(cov[0, 0] + 4))


def test_rows_of_zero_weight_are_excluded():
    weights, y = WEIGHTS * (np.arange(30) >= 5), np.r_[1e300, np.nan, Y[2:]]
    fit = numeric.fit_multiple(X, y, weights=weights)
    without = numeric.fit_multiple(X[5:], Y[5:], weights=WEIGHTS[5:])
    for name in ("params", "stderr", "n", "dof", "r2_adj", "aic", "bic", "fvalue", "residuals"):
        assert_close(getattr(fit, name), getattr(without, name))
    assert fit.rows_left_out == [0, 1, 2, 3, 4]


def test_a_prediction_band_needs_the_new_points_weights():
    fit = numeric.fit_simple(DOSE, SIGNAL, weights=DOSE)
    with pytest.raises(numeric.InputError, match="Pass weights="):
        fit.band([2], "prediction")
    assert_close(
        fit.band({"x": [2], "weights": [3]}, "prediction"), fit.band(2, "prediction", weights=3)
    )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("reading", [3.0, 12.0, 40.0])
def test_inverse_gives_fiellers_interval(sign, reading):
    fit = numeric.fit_simple(DOSE, sign * SIGNAL)
    (gap, slope), cov = fit.params - [sign * reading, 0], fit.cov * stats.t.ppf(0.975, 8) ** 2
    scatter = fit.rss / 8 * stats.t.ppf(0.975, 8) ** 2
    quadratic = [slope**2 - cov[1, 1], 2 * (gap * slope - cov[0, 1]), gap**2 - cov[0, 0] - scatter]
    assert_close(fit.inverse(sign * reading), [-gap / slope, *np.sort(np.roots(quadratic))])


def test_inverse_of_a_weighted_curve_at_many_readings():
    fit = numeric.fit_polynomial(DOSE, SIGNAL + 0.05 * DOSE**2, 2, weights=DOSE)
    readings = np.linspace(5, 20, 5000)
    x, lower, upper = fit.inverse(readings, weights=2)
    assert_close(fit.predict(x), readings)
    assert_close(fit.band(lower, "prediction", weights=2)[1], readings)
    assert_close(fit.band(upper, "prediction", weights=2)[0], readings)


def test_a_slope_that_may_be_zero_gives_no_finite_limits():
    assert numeric.fit_simple(DOSE, DOSE % 2).inverse(0.5)[1:] == (-np.inf, np.inf)


def test_uncertainty_is_nan_with_zero_dof():
    fit = numeric.fit_simple([1, 3], [2, 7])
    assert np.isnan([*fit.stderr, *fit.pvalues, *fit.stderr_hc3, fit.r2_adj, fit.fvalue]).all()
    assert np.isnan([*fit.band(2), *fit.conf_int()[:, :1]]).all()


def test_polynomial_of_degree_zero_is_the_mean():
    fit = numeric.fit_polynomial(DOSE, SIGNAL, 0)
    assert_close(fit.predict([0, 99]), [SIGNAL.mean()] * 2)
    assert_close(fit.stderr, [stats.sem(SIGNAL)])
    assert fit.r2 == pytest.approx(0, abs=1e-14)


def test_score_is_r2_on_other_rows():
    fit = numeric.fit_multiple(X[:20], Y[:20])
    errors = Y[20:] - fit.predict(X[20:])
    assert_close(fit.score(X[20:], Y[20:]), 1 - np.mean(errors**2) / Y[20:].var())


def test_a_fit_can_be_pickled_and_its_arrays_edited():
    fit = numeric.fit_multiple(X, Y)
    copy = pickle.loads(pickle.dumps(fit))
    for name in ("params", "stderr", "cov", "residuals", "leverage"):
        getattr(fit, name)[:] = 0
        assert np.array_equal(getattr(fit, name), getattr(copy, name))
    assert "x2" in fit
    assert "x9" not in fit


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit["slope"], "Use one of intercept, x, x\\^2"),
        (lambda fit: fit.conf_int(95), "as in 0.95"),
        (lambda fit: fit.band(1, "forecast"), "'confidence' or 'prediction'"),
        (lambda fit: fit.chi2, "sigma="),
        (lambda fit: fit.inverse(4), "more than one x"),
        (lambda fit: fit.inverse(-50), "never reaches -50"),
        (lambda fit: fit.inverse(np.nan), "finite readings"),
        (lambda fit: fit.score([1, np.nan], [1, 2]), "no prediction for row 1"),
        (lambda fit: fit.score([1, 2, 3], [1, 2]), "same length"),
        (lambda _: numeric.fit_multiple(X, Y).inverse(1), "just one numeric predictor"),
    ],
)
def test_undefined_requests_raise_fit_error(call, message):
    with pytest.raises(numeric.FitError, match=message):
        call(numeric.fit_polynomial(DOSE, (DOSE - 5) ** 2 + DOSE % 2, 2))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "columns",
    [
        np.ones((30, 1)),
        np.full((30, 1), 0.1),
        np.eye(3)[np.arange(30) % 3],
        np.c_[DOSE.repeat(3) / 10, 1 - DOSE.repeat(3) / 10],
    ],
    ids=["ones", "constant", "indicators", "proportions"],
)
def test_r2_and_f_are_centred_where_the_columns_span_a_constant(columns, weights):
    design = np.column_stack([X, columns])
    expected = numeric.fit_multiple(design[:, :-1], Y, weights=weights)
    in_memory = numeric.fit_multiple(design, Y, weights=weights, intercept=False)
    for actual in (in_memory, numeric.fit_chunks([(design, Y, weights)], intercept=False)):
        assert actual.r2_is_centred
        for name in ("r2", "r2_adj", "fvalue"):
            assert_close(getattr(actual, name), getattr(expected, name))


def test_r2_is_uncentred_for_a_nearly_constant_column():
    fit = numeric.fit_simple(1.75e9 + DOSE, SIGNAL, intercept=False)
    assert not fit.r2_is_centred
    assert_close(fit.r2, 1 - fit.rss / (SIGNAL @ SIGNAL))


def test_inverse_refuses_a_reading_far_outside_the_data():
    fit = numeric.fit_simple(DOSE, SIGNAL + 1000)
    with pytest.raises(numeric.InputError, match=r"y=2000, but the fit is of y, .* from 1003"):
        fit.inverse([1010, 2000])
    assert_close(fit.inverse(0)[0], -fit["intercept"] / fit["x"])
