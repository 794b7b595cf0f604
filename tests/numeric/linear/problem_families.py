"""Families of random problems on which other solvers lose accuracy.

Each takes a generator, and returns X, y and the options that `fit` and `solve_exactly` share.
"""

import numpy as np

import numeric


def fit(X, y, degree=None, lam=0, **options):
    if degree is None:
        return numeric.fit_ridge(X, y, lam, **options)
    return numeric.fit_polynomial(X, y, degree, lam=lam, **options)


def generate_conditioned_matrix(rng, n, p, condition):
    """A matrix whose singular values run from 1 down to 1 / condition."""
    left, right = (np.linalg.qr(rng.standard_normal((rows, p)))[0] for rows in (n, p))
    return (left * np.geomspace(1, 1 / condition, p)) @ right.T


def _draw_shape(rng):
    p = int(rng.integers(1, 9))
    return p + 2 + int(10 ** rng.uniform(0, 2.5)), p


def _add_noise(rng, signal):
    """Add noise of 10⁻¹² to 10³ times the signal's standard deviation."""
    return signal + (signal.std() or 1) * 10 ** rng.uniform(-12, 3) * rng.normal(size=len(signal))


def _draw_response(rng, X):
    return _add_noise(rng, X @ (rng.standard_normal(X.shape[1]) / np.abs(X).max(axis=0)))


def generate_well_conditioned(rng):
    X = rng.standard_normal(_draw_shape(rng))
    return X, _draw_response(rng, X) + rng.normal(), {"intercept": bool(rng.random() < 0.8)}


def generate_ill_conditioned(rng):
    X = generate_conditioned_matrix(rng, *_draw_shape(rng), 10 ** rng.uniform(0, 12))
    return X, _draw_response(rng, X), {"intercept": bool(rng.random() < 0.5)}


def generate_badly_scaled(rng):
    X, y, options = generate_ill_conditioned(rng)
    return X * 10 ** rng.uniform(-16, 16, X.shape[1]), y * 10 ** rng.uniform(-16, 16), options


def generate_large_means(rng):
    n, p = _draw_shape(rng)
    X = rng.standard_normal((n, p)) + 10 ** rng.uniform(0, 11, p)
    return X, _draw_response(rng, X), {"intercept": bool(rng.random() < 0.7)}


def generate_timestamps(rng):
    seconds = np.arange(_draw_shape(rng)[0]) * float(rng.choice([1, 60, 3600]))
    y = _add_noise(rng, np.sin(3 * seconds / seconds[-1]))
    return 1.75e9 + seconds, y, {"degree": int(rng.integers(1, 3))}


def generate_years(rng):
    x = 1950.0 + np.arange(rng.integers(12, 75))
    return x, _add_noise(rng, np.exp((x - 1950) / 30)), {"degree": int(rng.integers(2, 8))}


def generate_high_degrees(rng):
    x = rng.uniform(-1, 1, int(rng.integers(40, 120))) + rng.choice([0, 1, 3])
    options = {"degree": int(rng.integers(6, 21)), "intercept": bool(rng.random() < 0.8)}
    return x * 10 ** rng.uniform(-3, 3), _add_noise(rng, np.sin(3 * x)), options


def generate_indicators(rng):
    n, p = _draw_shape(rng)
    X = np.vstack([np.eye(p + 1, p), rng.random((n, p)) < rng.uniform(0.02, 0.98)])
    return X, _draw_response(rng, X), {}


def generate_uneven_weights(rng):
    X, y, options = rng.choice([generate_well_conditioned, generate_large_means, generate_years])(
        rng
    )
    return X, y, options | {"weights": 10 ** (rng.uniform(0, 8) * rng.uniform(-1, 1, len(y)))}


def generate_ridge(rng):
    family = rng.choice(
        [
            generate_well_conditioned,
            generate_ill_conditioned,
            generate_badly_scaled,
            generate_large_means,
            generate_uneven_weights,
        ]
    )
    X, y, options = family(rng)
    return X, y, options | _draw_penalty(rng)


def generate_ridge_polynomials(rng):
    X, y, options = rng.choice([generate_timestamps, generate_years, generate_high_degrees])(rng)
    return X, y, options | _draw_penalty(rng)


def generate_wide_ridge(rng):
    n = int(rng.integers(2, 16))
    X = rng.standard_normal((n, int(rng.integers(n, 50)))) + rng.choice([0, 100])
    X *= 10 ** (rng.choice([0, 3]) * rng.uniform(-1, 1, X.shape[1]))
    options = {"lam": 10 ** rng.uniform(-6, 6), "intercept": bool(rng.random() < 0.8)}
    return X, _draw_response(rng, X), _draw_penalty(rng) | options


def _draw_penalty(rng):
    return {"lam": 10 ** rng.uniform(-14, 14), "penalize_intercept": bool(rng.random() < 0.3)}


FAMILIES = [
    generate_well_conditioned,
    generate_ill_conditioned,
    generate_badly_scaled,
    generate_large_means,
    generate_timestamps,
    generate_years,
    generate_high_degrees,
    generate_indicators,
    generate_uneven_weights,
    generate_ridge,
    generate_ridge_polynomials,
    generate_wide_ridge,
]
