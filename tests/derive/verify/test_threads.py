"""`minimize` and `check` change no process-wide state."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import derive
from derive.verify import check


def test_concurrent_derivations_keep_mpmath_precision():
    texts = ["harmonic", "y = a exp(-k t) over a, k", "y = a tanh(k t) over a, k", "harmonic"]
    precision, interval = mpmath.mp.prec, sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            derivations = list(pool.map(derive.minimize, texts))
    finally:
        sys.setswitchinterval(interval)
    assert mpmath.mp.prec == precision
    assert str(derivations[0]) == str(derive.minimize("harmonic"))


def test_warnings_are_suppressed_only_on_the_checking_threads():
    inside, resume = threading.Barrier(5, timeout=60), threading.Event()

    def solve(y):
        if not resume.is_set():
            inside.wait()
            resume.wait(60)
        warnings.warn("from the solver", stacklevel=1)
        return np.mean(y)

    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(4) as pool:
        filters = list(warnings.filters)
        futures = [pool.submit(check, "mean", solve, stability=False) for _ in range(4)]
        inside.wait()
        try:
            with pytest.raises(UserWarning, match="from the main thread"):
                warnings.warn("from the main thread", stacklevel=1)
        finally:
            resume.set()
        assert all(future.result() for future in futures)
        assert warnings.filters == filters
