"""Generated Levenberg-Marquardt solvers, compared with the hand-written `fit_curve`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import numeric
from tests.derive.problems import derived

DECAY = "y = a exp(-k t) + c over a, k, c"
MODELS = {
    DECAY: (lambda t, a, k, c: a * np.exp(-k * t) + c, [3, 0.6, 1]),
    "y = a exp(-(t - m)^2 / (2 s^2)) + c over a, m, s, c": (
        lambda t, a, m, s, c: a * np.exp(-((t - m) ** 2) / (2 * s**2)) + c,
        [3, 4, 1.2, 1],
    ),
    "y = vmax t / (K + t) over vmax, K": (lambda t, vmax, K: vmax * t / (K + t), [3, 1.5]),
    "y = a t^b over a, b": (lambda t, a, b: a * t**b, [2, 0.7]),
}
T = np.linspace(0, 8, 40)


def simulate_curves(text, count, seed, noise=0.05):
    model, start = MODELS[text]
    rng = np.random.default_rng(seed)
    true_params = start * rng.uniform(0.8, 1.2, (count, len(start)))
    return model(T, *true_params.T[..., None]) + rng.normal(0, noise, (count, len(T)))


@pytest.mark.parametrize("text", MODELS)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32 - 1), noise=st.sampled_from([0, 1e-6, 0.05]))
def test_solve_and_solve_many_agree_with_fit_curve(text, seed, noise):
    model, start = MODELS[text]
    solve, y = derived(text).solver(), simulate_curves(text, 3, seed, noise)
    expected = [numeric.fit_curve(model, T, row, start).params for row in y]
    *many, converged = solve.solve_many(t=T, y=y, start=start)
    assert converged.all()
    np.testing.assert_allclose(np.transpose(many), expected, rtol=1e-7)
    np.testing.assert_allclose(solve(t=T, y=y[0], start=start), expected[0], rtol=1e-7)


def test_failed_curve_gives_nan_and_does_not_affect_the_others():
    y = simulate_curves(DECAY, 4, seed=0)
    y[1, 5], y[2] = np.nan, 2.0
    solution = derived(DECAY).solver().solve_many(t=T, y=y, start=[3, 0.6, 1])
    assert solution._fields == ("a", "k", "c", "converged")
    assert solution.converged.tolist() == [True, False, False, True]
    assert np.isnan(solution.k).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("text", "y", "start"),
    [
        (DECAY, 1 + T, [3, 0.6, 1]),
        (DECAY, np.exp(-T), [1, -1e4, 0]),
        # The start fits exactly, but at p = q the data determine only a + b.
        ("y = a exp(-p t) + b exp(-q t) over a, p, b, q", 2 * np.exp(-T), [1, 1, 1, 1]),
    ],
)
def test_nonconvergence_raises(text, y, start):
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        derived(text).solver()(t=T, y=y, start=start)
