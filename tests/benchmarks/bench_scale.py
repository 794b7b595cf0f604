"""More rows than memory holds, with columns near 10⁶ and a spread of 1."""

import json
import sys

import dask.array as da
import numpy as np

import numeric
from tests.benchmarks.harness import Process, compare_timings

MEMORY_LIMIT = 300e6
BLOCK_ROWS = 500_000

# Drawing random numbers takes longer than fitting them, so each block is the first, displaced.
BLOCKS = f"""
import json, sys
import numpy as np
def blocks():
    rng = np.random.default_rng(0)
    X = 1e6 + rng.standard_normal(({BLOCK_ROWS}, 8))
    y = (X - 1e6) @ np.arange(1.0, 9) + rng.standard_normal({BLOCK_ROWS})
    for _ in range(int(sys.argv[1]) // {BLOCK_ROWS}):
        step = 0.1 * rng.standard_normal(8)
        yield X + step, y + step @ np.arange(1.0, 9)
"""
OURS = """
import numeric
fit = numeric.fit_chunks(blocks())
assert fit.stderr.min() > 0
print(json.dumps(fit.params[1:].tolist()))
"""
RUNNING_QR = """
R = np.empty((0, 10))
for X, y in blocks():
    R = np.linalg.qr(np.vstack([R, np.column_stack([np.ones(len(y)), X, y])]), mode="r")
print(json.dumps(np.linalg.solve(R[:9, :9], R[:9, 9])[1:].tolist()))
"""


def run_benchmarks():
    time_chunks()
    time_dask_arrays()


def time_chunks():
    tenth = None
    for label, rows in (("4·10⁶", 4 * 10**6), ("4·10⁷", 4 * 10**7)):
        ours, peer = (Process(sys.executable, "-c", BLOCKS + c, rows) for c in (OURS, RUNNING_QR))
        tenth = compare_timings(
            f"`fit_chunks`, {label}×8, as a whole process",
            ours,
            {"a running QR in NumPy": peer},
            agree=lambda a, b: _are_close(json.loads(a), json.loads(b)),
            tenth=tenth,
        )
        assert tenth.peak_bytes < MEMORY_LIMIT


def time_dask_arrays():
    tenth = None
    for label, rows in (("10⁶", 10**6), ("10⁷", 10**7)):
        rng = da.random.default_rng(0)
        X = (1e6 + rng.standard_normal((rows, 8), chunks=(BLOCK_ROWS, 8))).persist()
        y = ((X - 1e6) @ np.arange(1.0, 9) + rng.standard_normal(rows, chunks=BLOCK_ROWS)).persist()
        ones = da.ones((rows, 1), chunks=(BLOCK_ROWS, 1))
        design = da.hstack([ones, X]).rechunk((BLOCK_ROWS, 9)).persist()
        tenth = compare_timings(
            f"A Dask array, {label}×8",
            lambda X=X, y=y: numeric.fit_multiple(X, y).params[1:],
            {
                "dask.array.linalg.lstsq": lambda A=design, y=y: da.linalg.lstsq(A, y)[0].compute()[
                    1:
                ]
            },
            agree=_are_close,
            tenth=tenth,
        )


def _are_close(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-6)
