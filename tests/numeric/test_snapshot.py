"""A fit's results do not change when the caller modifies the input arrays."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import numeric


def generate_data(n):
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, 4)), rng.standard_normal(n), rng.uniform(1, 2, n)


def swap_entries(array, first, second):
    array[[first, second]] = array[[second, first]]


MUTATIONS = {
    "one bit": lambda X, y, w: np.nextafter(X[777:778, 2], 9, out=X[777:778, 2]),
    "the last entry": lambda X, y, w: X[-1, -1:].fill(0),
    "a column's sign": lambda X, y, w: np.negative(X[:, 1], out=X[:, 1]),
    "every sign": lambda X, y, w: np.negative(X, out=X),
    "two rows swapped": lambda X, y, w: [swap_entries(array, 5, 6) for array in (X, y, w)],
    "two distant values swapped": lambda X, y, w: swap_entries(y, 3, 3 + 1021),
    "two columns swapped": lambda X, y, w: swap_entries(X.T, 0, 1),
    "the weights": lambda X, y, w: w.sort(),
}


def test_small_inputs_are_copied():
    X, y, weights = arrays = generate_data(50)
    fit = numeric.fit_multiple(pd.DataFrame(X, copy=False), y, weights=weights)
    reference = pickle.loads(pickle.dumps(fit))
    for array in arrays:
        array[:] = 1
    for name in ("params", "stderr", "r2", "aic", "residuals", "leverage", "stderr_hc3"):
        assert np.array_equal(getattr(fit, name), getattr(reference, name))


@pytest.mark.parametrize("mutation", MUTATIONS)
@pytest.mark.parametrize("order", "CF")
def test_mutation_of_large_inputs_is_detected(mutation, order):
    X, y, weights = generate_data(120_000)
    X = np.asarray(X, order=order)
    fit = numeric.fit_multiple(X, y, weights=weights)
    summary, predicted = str(fit), fit.predict(X)
    np.testing.assert_allclose(fit.residuals, y - predicted, atol=1e-14)
    MUTATIONS[mutation](X, y, weights)
    assert str(fit) == summary
    with pytest.raises(numeric.DataChangedError, match="Fit again"):
        _ = fit.residuals


def test_large_fit_to_a_strided_view_survives_pickling():
    X, y, _ = generate_data(400_000)
    fit = numeric.fit_multiple(np.asfortranarray(X)[::2, ::-1], y[::2])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).residuals, fit.residuals, atol=1e-14)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, pd.DataFrame, np.float32])
def test_large_fit_does_not_copy_its_input(container):
    X, y, _ = generate_data(400_000)
    table = container(X)
    numeric.fit_multiple(table[:50], y[:50])
    tracemalloc.start()
    numeric.fit_multiple(table, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes
