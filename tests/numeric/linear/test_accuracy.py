"""The promised digits, against NIST's certified values and against exact answers."""

import numpy as np
import pytest

import numeric
from tests.numeric.linear.problem_families import FAMILIES, fit, generate_conditioned_matrix
from tests.numeric.linear.reference import count_correct_digits, load_nist_sets, solve_exactly

EPSILON = np.finfo(float).eps
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]
BOSTON = """37.55993342610523 -0.12381878117351285 0.040389911692967434 -0.04633642800192986
    -0.029973239830918433 -14.688063333673055 3.333246719403877 -0.021294868200933896
    -1.3881850773174014 0.23160877762484303 -0.012433320325953498 -0.8576286263011864
    0.006898412474273252 -0.3753130106657602"""


@pytest.fixture(scope="module")
def nist_sets(shared_data):
    return load_nist_sets(shared_data)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(nist_sets, name):
    actual = nist_sets[name].fit()
    assert count_correct_digits(actual.params, nist_sets[name].params) >= 13
    assert count_correct_digits(actual.stderr, nist_sets[name].stderr) >= 10
    assert actual.r2 == pytest.approx(nist_sets[name].r2, rel=1e-11, abs=0)


@pytest.mark.parametrize("name", NIST)
def test_nist_digits_do_not_depend_on_row_order(nist_sets, name):
    data, rng = nist_sets[name], np.random.default_rng(0)
    for _ in range(10):
        rows = rng.permutation(len(data.y))
        actual = fit(data.X[rows], data.y[rows], data.degree, intercept=data.intercept)
        assert count_correct_digits(actual.params, data.params) >= 13


def test_boston(shared_data):
    table = np.loadtxt(shared_data / "tables" / "boston.csv", delimiter=",", skiprows=1)
    table = table[table[:, -1] < 50]
    train, test = numeric.split(table, test_size=0.3, seed=42)
    order = np.random.RandomState(42).permutation(490)
    assert np.array_equal(test, table[order[:147]])
    assert np.array_equal(train, table[order[147:]])
    actual = numeric.fit_multiple(train[:, :-1], train[:, -1])
    assert count_correct_digits(actual.params, np.array(BOSTON.split(), dtype=float)) >= 13
    assert actual.score(test[:, :-1], test[:, -1]) == pytest.approx(0.753844682585, abs=1e-12)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_problem_families_match_exact_solutions(family):
    for seed in range(12):
        X, y, options = family(np.random.default_rng(seed))
        actual, expected = fit(X, y, **options), solve_exactly(X, y, new=X[:3], **options)
        assert expected.compute_error(actual.params) < 1e-13, seed
        assert actual.rss == pytest.approx(expected.rss, rel=1e-10, abs=0), seed
        assert np.abs(actual.predict(X[:3]) - expected.predictions).max() < 1e-13 * np.abs(y).max()
        root_weights = np.sqrt(options.get("weights", 1))
        errors = root_weights * (actual.residuals - expected.residuals)
        assert np.abs(errors).max() < 1e-10 * np.abs(root_weights * expected.residuals).max(), seed
        np.testing.assert_allclose(
            actual.stderr, expected.stderr, rtol=1e-9 if actual.lam else 1e-10
        )


@pytest.mark.parametrize("condition", [1, 30, 1e4, 1e12])
def test_thirteen_digits_at_a_hundred_thousand_entries(condition):
    rng = np.random.default_rng(1)
    X = generate_conditioned_matrix(rng, 25_000, 4, condition) * [1e-8, 1, 1e8, 1]
    y = X @ [1e8, 1, 1e-8, -1] + 1e-3 * rng.standard_normal(len(X))
    assert solve_exactly(X, y).compute_error(numeric.fit_multiple(X, y).params) < 1e-13


@pytest.mark.parametrize("condition", [1, 3, 100, 1e4, 1e8, 1e12])
@pytest.mark.parametrize("noise", [1e-9, 1])
def test_large_problems_are_within_qrs_bound(condition, noise):
    # Repeating the rows leaves the answer as it is, and makes the roundings fall the same way.
    rng = np.random.default_rng(2)
    X = generate_conditioned_matrix(rng, 200, 5, condition)
    y = X @ rng.standard_normal(5) + noise * rng.standard_normal(200) / 14
    expected = solve_exactly(X, y)
    relative_residual = expected.rss**0.5 / np.abs(expected.params * expected.column_norms).max()
    bound = EPSILON * expected.condition * (1 + expected.condition * relative_residual)
    actual = numeric.fit_multiple(np.tile(X, (500, 1)), np.tile(y, 500))
    assert expected.compute_error(actual.params) < 10 * bound


def test_one_small_singular_value_among_many_triggers_correction():
    rng = np.random.default_rng(3)
    X = rng.integers(-1000, 1000, (4000, 100)).astype(float)
    X[:, 0] = np.round(X[:, 1:].sum(axis=1) / 8) + rng.integers(-20, 20, 4000)
    params = rng.integers(1, 9, 100).astype(float)
    noise = rng.integers(-9999, 9999, 4000)
    # Each row comes twice, with opposite noise, so the exact answer is `params`.
    actual = numeric.fit_multiple(np.vstack([X, X]), np.r_[X @ params + noise, X @ params - noise])
    np.testing.assert_allclose(actual.params[1:], params, rtol=2e-13)


@pytest.mark.parametrize(
    ("x", "degree"), [(1950 + np.arange(70.0), 7), (1.75e9 + np.arange(50), 3)]
)
def test_bands_where_the_coefficients_cancel(x, degree):
    y, new = np.sin(np.arange(len(x)) / 9) + 0.01 * np.cos(x), x[::7] + 0.5
    actual, expected = (
        numeric.fit_polynomial(x, y, degree),
        solve_exactly(x, y, degree=degree, new=new),
    )
    lower, upper = actual.band(new)
    t = np.ptp(actual.conf_int()[-1]) / 2 / actual.stderr[-1]
    np.testing.assert_allclose((lower + upper) / 2, expected.predictions, rtol=0, atol=1e-14)
    np.testing.assert_allclose((upper - lower) / 2, t * expected.prediction_stderr, rtol=1e-10)


@pytest.mark.parametrize("repeats", [4096, 4099])
@pytest.mark.parametrize(("x_offset", "y_offset"), [(0, 0), (0.5, 1), (1e6, 0), (0, 1e6)])
def test_line_with_many_rows(x_offset, y_offset, repeats):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    x, y = x + x_offset, 2 * x + noise + y_offset
    actual = numeric.fit_simple(np.tile(x, repeats), np.tile(y, repeats))
    short = numeric.fit_simple(x, y)
    assert solve_exactly(x, y, degree=1).compute_error(actual.params) < 1e-14
    assert actual.rss == pytest.approx(repeats * short.rss, rel=1e-12)


def test_a_large_polynomial_in_years():
    x = 1950 + np.arange(70.0)
    y = np.sin(x / 9) + 0.01 * np.cos(x)
    actual, expected = (
        fit(np.tile(x, 1000), np.tile(y, 1000), 6),
        solve_exactly(x, y, degree=6, new=x),
    )
    assert expected.compute_error(actual.params) < 1e-12
    np.testing.assert_allclose(actual.predict(x), expected.predictions, rtol=0, atol=1e-13)


@pytest.mark.parametrize("repeats", [1, 10_000])
@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("start", [np.int64(1_750_000_000_000_000_001), np.uint64(2**64 - 10**6)])
def test_nanoseconds_are_not_rounded_to_floats(start, degree, repeats):
    elapsed = np.tile(np.arange(20) * 10_007, repeats)
    x, y = start + elapsed.astype(start.dtype), np.sin(elapsed / 7e4)
    actual, expected = (
        fit(x, y, degree),
        solve_exactly(elapsed[:20], y[:20], degree=degree, new=elapsed[:20]),
    )
    assert actual.params[-1] == pytest.approx(expected.params[-1], rel=1e-13, abs=0)
    np.testing.assert_allclose(actual.predict(x[:20]), expected.predictions, rtol=0, atol=1e-14)
    np.testing.assert_allclose(actual.residuals[:20], expected.residuals, rtol=0, atol=1e-14)


def test_exact_fit_has_zero_residuals():
    x = np.arange(10.0)
    actual = numeric.fit_polynomial(x, 3 + 2 * x**2, 3)
    assert actual.params.tolist() == [3, 0, 2, 0]
    assert (actual.rss, actual.r2, actual.residuals.any(), actual.stderr.any()) == (
        0,
        1,
        False,
        False,
    )


@pytest.mark.parametrize(("x_unit", "y_unit"), [(2.0**600, 1), (2.0**-600, 1), (1, 2.0**-400)])
def test_scales_whose_squares_overflow_or_underflow(x_unit, y_unit):
    x, y = np.arange(8.0), np.sqrt(np.arange(8.0))
    plain, actual = numeric.fit_simple(x, y), numeric.fit_simple(x * x_unit, y * y_unit)
    np.testing.assert_allclose(actual.params, plain.params * y_unit / [1, x_unit], rtol=1e-13)
    np.testing.assert_allclose(actual.stderr, plain.stderr * y_unit / [1, x_unit], rtol=1e-12)


@pytest.mark.parametrize("decades", [30, 60, 120, 240])
@pytest.mark.parametrize("in_chunks", [False, True])
def test_extreme_weights_give_the_exact_fit_or_a_refusal(decades, in_chunks):
    messages = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((12, 3)), rng.standard_normal(12)
        weights = 10 ** rng.uniform(-decades / 2, decades / 2, 12)
        try:
            actual = (
                numeric.fit_chunks([(X, y, weights)]) if in_chunks else fit(X, y, weights=weights)
            )
        except numeric.InputError as error:
            messages.append(str(error))
            continue
        expected = solve_exactly(X, y, weights=weights, precision=500)
        np.testing.assert_allclose(actual.params, expected.params, rtol=1e-8)
        np.testing.assert_allclose(actual.stderr, expected.stderr, rtol=1e-8)
    assert all("ratio of weights is limited to 1e+16" in message for message in messages)
    assert decades > 30 or not messages


def test_kernel_weights_that_underflow_are_accepted():
    x = np.linspace(0, 25, 200)
    weights = np.exp(-(x**2))
    assert (
        solve_exactly(x, np.sin(x), weights=weights).compute_error(
            fit(x, np.sin(x), weights=weights).params
        )
        < 1e-13
    )
    np.testing.assert_allclose(fit(x, 2 * x + 1, weights=weights).params, [1, 2], rtol=1e-13)
