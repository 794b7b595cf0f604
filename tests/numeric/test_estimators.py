import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import numeric
from numeric.estimators import LinearRegression, Ridge

RNG = np.random.default_rng(0)
X = RNG.standard_normal((40, 3)) + 2
Y = X @ [1, -2, 0.1] + 5 + RNG.standard_normal(40)
WEIGHTS = RNG.uniform(0.2, 5, 40)


def assert_same(actual, expected, new):
    np.testing.assert_allclose(actual.coef_, expected.coef_, atol=1e-10, strict=True)
    np.testing.assert_allclose(actual.intercept_, expected.intercept_, atol=1e-10, strict=True)
    np.testing.assert_allclose(actual.predict(new), expected.predict(new), atol=1e-10, strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator_class", [LinearRegression, Ridge])
def test_check_estimator_passes(estimator_class):
    assert any(check["status"] == "passed" for check in check_estimator(estimator_class()))


@pytest.mark.parametrize("estimator_class", [LinearRegression, Ridge])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "y", [Y, np.column_stack([Y, Y**2]), Y[:, None]], ids=["1-D", "two targets", "one column"]
)
def test_results_match_scikit_learn(estimator_class, fit_intercept, y):
    peer = getattr(linear_model, estimator_class.__name__)
    assert_same(
        *(k(fit_intercept=fit_intercept).fit(X, y, WEIGHTS) for k in (estimator_class, peer)), X
    )


def test_a_grid_search_over_a_pipeline():
    searches = [
        GridSearchCV(
            make_pipeline(StandardScaler(), estimator_class()), {"ridge__alpha": [0, 0.3, 30]}
        )
        for estimator_class in (Ridge, linear_model.Ridge)
    ]
    actual, expected = (search.fit(X, Y).cv_results_["mean_test_score"] for search in searches)
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "columns",
    [np.c_[X, X[:, 0] + X[:, 1]], np.c_[X, 0 * Y], RNG.standard_normal((40, 60))],
    ids=["a sum", "zeros", "wide"],
)
def test_dependent_columns_warn_and_give_minimum_norm_solution(columns, fit_intercept):
    with pytest.warns(UserWarning, match="minimum-norm"):
        actual = LinearRegression(fit_intercept=fit_intercept).fit(columns, Y, WEIGHTS)
    peer = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(columns, Y, WEIGHTS)
    assert_same(actual, peer, columns)
    assert actual.fit_ is None


def test_column_of_ones_does_not_reduce_the_rank_of_others():
    x = 2000 + np.arange(40.0)[:, None]
    with pytest.warns(UserWarning, match="x1 = intercept"):
        pipeline = make_pipeline(PolynomialFeatures(3), LinearRegression()).fit(x, Y)
    expected = numeric.fit_polynomial(x, Y, 3).predict(x)
    np.testing.assert_allclose(pipeline.predict(x), expected, atol=1e-6)


def test_the_full_fit_is_kept_with_its_names():
    model = LinearRegression().fit(pd.DataFrame(X, columns=list("abc")), Y)
    assert model.fit_.names == ["intercept", "a", "b", "c"]
    np.testing.assert_allclose(model.fit_.stderr, numeric.fit_multiple(X, Y).stderr)


@pytest.mark.parametrize("alpha", [-1, [1, 2], "auto", np.nan])
def test_invalid_alpha_is_refused(alpha):
    with pytest.raises(numeric.InputError, match="alpha is"):
        Ridge(alpha).fit(X, Y)


@pytest.mark.parametrize("estimator_class", [LinearRegression, Ridge])
@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y**2])], ids=["one target", "two"])
def test_pickle_excludes_the_training_rows(estimator_class, y):
    model = estimator_class().fit(X, y, WEIGHTS)
    stored = pickle.dumps(model)
    assert not any(value.tobytes() in stored for value in (*X.ravel(), *Y, *WEIGHTS))
    assert np.array_equal(pickle.loads(stored).predict(X), model.predict(X))
    assert len((model.fit_ if y.ndim == 1 else model.fit_[0]).residuals) == len(X)


@pytest.mark.parametrize("estimator_class", [LinearRegression, Ridge])
def test_predict_uses_modified_coefficients(estimator_class):
    model = estimator_class().fit(X, Y)
    model.coef_[1] = 0
    np.testing.assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    model = estimator_class().fit(X, Y)
    model.intercept_ = 100.0
    np.testing.assert_allclose(model.predict(X), X @ model.coef_ + 100)
    unfitted = estimator_class()
    unfitted.coef_, unfitted.intercept_ = np.ones(3), 1.0
    np.testing.assert_allclose(unfitted.predict(X), X.sum(axis=1) + 1)


@pytest.mark.parametrize("estimator_class", [LinearRegression, Ridge])
def test_sparse_output_of_one_hot_encoder(estimator_class):
    groups = np.arange(40)[:, None] % 4
    pipeline = make_pipeline(OneHotEncoder(drop="first"), estimator_class()).fit(groups, Y)
    dense = np.eye(4)[groups[:, 0], 1:]
    expected = getattr(linear_model, estimator_class.__name__)().fit(dense, Y).predict(dense)
    np.testing.assert_allclose(pipeline.predict(groups), expected, rtol=1e-12)


def test_oversized_sparse_input_is_refused():
    with pytest.raises(numeric.InputError, match="250,000,000 entries"):
        Ridge().fit(sparse.eye_array(20_000, format="csr"), np.ones(20_000))
