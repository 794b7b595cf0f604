"""Linear fits against exact arithmetic, on both sides of each of the solver's thresholds."""

import decimal
from decimal import Decimal

import dask.array as da
import numpy as np
import pytest

import numeric
from tests.numeric.linear.problem_families import generate_conditioned_matrix
from tests.numeric.linear.reference import invert_matrix

EPSILON = np.finfo(float).eps
LIMB_BITS = 15  # sums of 2²² products of two limbs are exact in float64
SHAPES = [
    *[(1000, 4), (1001, 5)],  # 5,000 entries: small coefficients get their own digits
    *[(4090, 5), (4100, 6), (10_100, 4)],  # the block lengths, and 7 columns
    *[(400, 15), (400, 17), (300, 66)],  # the copy order, and the blocked inverse
    *[(40_000, 4), (40_001, 4), (160_001, 1), (10_001, 16)],  # 160,000 entries: refinement
    *[(500_000, 4), (500_001, 4)],  # 2·10⁶ entries: refinement of nearly dependent columns
]
# Around the limits of the Gram matrix alone, of its correction, of extended-precision
# covariances, of Cholesky and of the dependence test.
CONDITIONS = [1, 8, 60, 250, 1e3, 3e5, 1e7, 3e9, 1e11, 1e12]


def compute_exact_gram(matrix):
    """Return matrixᵀ matrix in decimals, from exact products of integer limbs."""
    limbs, remainder = [], matrix.copy()
    exponent = int(np.frexp(np.abs(matrix).max())[1])
    while remainder.any():
        exponent -= LIMB_BITS
        limb = np.trunc(np.ldexp(remainder, -exponent))
        remainder -= np.ldexp(limb, exponent)
        limbs.append((limb, Decimal(2) ** exponent))
    return sum(
        (left.T @ right).astype(np.int64).astype(object) * (left_unit * right_unit)
        for left, left_unit in limbs
        for right, right_unit in limbs
    )


def solve_from_exact_gram(X, y, lam):
    """Return the parameters, their standard errors, the column norms and QR's error bound."""
    with decimal.localcontext(prec=120):
        sums = compute_exact_gram(np.column_stack([np.ones(len(y)), X, y]))
        gram, moments = sums[:-1, :-1], sums[:-1, -1]
        hessian = gram + np.diag([Decimal(0), *[Decimal(lam)] * X.shape[1]])
        inverted = invert_matrix(hessian)
        params = inverted @ moments
        rss = sums[-1, -1] - params @ (2 * moments - gram @ params)
        hat = inverted @ gram
        variances = (hat * inverted.T).sum(axis=1) * rss / (len(y) - hat.trace())
        condition = float(inverted.diagonal() @ hessian.diagonal()) ** 0.5
    params, norms = params.astype(float), gram.diagonal().astype(float) ** 0.5
    relative_residual = float(rss) ** 0.5 / np.abs(params * norms).max()
    bound = EPSILON * condition * (1 + condition * relative_residual)
    return params, variances.astype(float) ** 0.5, norms, bound, condition


def fit_on_every_route(X, y, lam):
    step = len(y) // 3 + 1
    chunks = [(X[i : i + step], y[i : i + step]) for i in range(0, len(y), step)]
    yield "memory", numeric.fit_ridge(X, y, lam)
    yield "chunks", numeric.fit_chunks(chunks, lam=lam)
    yield "dask", numeric.fit_ridge(da.from_array(X, (step + 7, -1)), y, lam)


def list_cases():
    for shape_index, (row_count, column_count) in enumerate(SHAPES):
        is_costly = row_count * column_count > 200_000 or column_count > 20
        conditions = [1e7, 1e12] if is_costly else CONDITIONS[shape_index % 2 :: 2]
        for condition in conditions if column_count > 1 else [1]:
            yield row_count, column_count, condition


@pytest.mark.parametrize(("row_count", "column_count", "condition"), list(list_cases()))
def test_error_is_within_the_documented_bound(row_count, column_count, condition):
    rng = np.random.default_rng([row_count, column_count, int(condition)])
    X = generate_conditioned_matrix(
        rng, row_count, column_count, condition
    ) * row_count**0.5 + rng.choice([0, 1])
    noise = rng.choice([1e-13, 1e-7, 1e-3, 1]) * rng.standard_normal(row_count)
    y = 1 + X @ rng.uniform(1, 4, column_count) + noise
    lam = rng.choice([0, 0, 0, 1 / condition**2, 1e9])
    params, stderr, norms, bound, scaled_condition = solve_from_exact_gram(X, y, lam)
    for route, fit in fit_on_every_route(X, y, lam):
        is_refined = route == "memory" and X.size <= 160_000
        error = np.abs((fit.params - params) * norms).max() / np.abs(params * norms).max()
        assert error < (1e-13 if is_refined else 10 * bound), route
        residual_rounding = np.abs(y).max() / noise.std()
        rtol = 1e-9 + (0 if is_refined else 10 * EPSILON * (scaled_condition + residual_rounding))
        np.testing.assert_allclose(fit.stderr, stderr, rtol=rtol, err_msg=route)


def test_nearly_dependent_columns_beyond_the_refinement_limit():
    rng, row_count = np.random.default_rng(5), 45_000
    X = rng.normal(size=(row_count, 1)) + 1e-12 * rng.normal(size=(row_count, 4)) + 3
    y = 1 + X @ [1, 2, 3, 4] + 1e-13 * rng.normal(size=row_count)
    for route, fit in fit_on_every_route(X, y, 0):
        expected = [1.0004, 2.0000, 2.9995, 4.0001]
        np.testing.assert_allclose(fit.params[1:], expected, atol=1e-3, err_msg=route)
