"""Least squares, tall or wide: by the normal equations where that is accurate, and otherwise QR.

A matrix is graded if its rows, or its columns' shares of the target, differ in magnitude so much
that a normwise error bound does not cover the small ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from derive.codegen.runtime.arguments import (
    _EPSILON,
    Array,
    Block,
    _build_uniqueness_error,
    _require_finite,
)


def _solve_least_squares(blocks: list[Block], assumption: str, offsets: Any = 0.0) -> Array:
    """The x that minimises the sum of ||A x - t||^2 over the blocks (A, t).

    `offsets` is the magnitude subtracted from each column, whose rounding error remains.
    """
    gram, rhs = sum(A.T @ A for A, _ in blocks), sum(A.T @ t for A, t in blocks)
    x = _solve_normal(gram, rhs, lambda x: sum(A.T @ (t - A @ x) for A, t in blocks), offsets)
    return _solve_by_qr(blocks, assumption, offsets) if x is None else x


def _solve_weighted(root: Array, blocks: list[Block], assumption: str, offsets: Any = 0.0) -> Array:
    """Least squares with the first block's rows scaled by `root`, without copying that block."""
    (X, y), others = blocks[0], blocks[1:]
    row_scale = root if y.ndim == 1 else root[:, None]

    def compute_residual(x: Array) -> Any:
        remainder = sum(A.T @ (t - A @ x) for A, t in others)
        return X.T @ (row_scale * (row_scale * (y - X @ x))) + remainder

    chunks = (root[i : i + 4096, None] * X[i : i + 4096] for i in range(0, len(X), 4096))
    gram = sum(chunk.T @ chunk for chunk in chunks) + sum(A.T @ A for A, _ in others)
    rhs = X.T @ (row_scale * (row_scale * y)) + sum(A.T @ t for A, t in others)
    if (x := _solve_normal(gram, rhs, compute_residual, offsets)) is not None:
        return x
    return _solve_by_qr([(root[:, None] * X, row_scale * y), *others], assumption, offsets)


def _solve_normal(
    gram: Any, rhs: Any, compute_residual: Callable[[Array], Any], offsets: Any = 0.0
) -> Array | None:
    """Solve `gram` x = `rhs` and refine x, or return None if that is less accurate than QR."""
    scale = np.sqrt(gram.diagonal())
    is_in_range = (scale > 1e-8 * abs(offsets) + 1e-50) & (scale < 1e50)
    if not (is_in_range.all() and _has_eigenvalues_above(gram, 1e-10)):
        return None
    equilibrated, scale = gram / scale[:, None], scale if rhs.ndim == 1 else scale[:, None]
    x: Array = np.linalg.solve(equilibrated, rhs / scale)
    # Below this, an entry of x is rounding error of the refinement, or may have underflowed.
    floor = 1e-20 * abs(rhs) / scale**2 + 1e-100
    for _ in range(3):
        step = np.linalg.solve(equilibrated, compute_residual(x) / scale)
        x, error = x + step, 1e9 * abs(step) + floor
        if (error < abs(x)).all():
            return x
        # An entry that is nearly zero converges only normwise, which needs comparable scales.
        if (error * scale < abs(x * scale).max(axis=0)).all() and scale.max() < 1e8 * scale.min():
            return x
    return None


def _has_eigenvalues_above(symmetric: Array, margin: float) -> bool:
    """Whether all eigenvalues exceed `margin`, once the matrix is scaled to a unit diagonal."""
    shifted = symmetric.copy()
    shifted.ravel()[:: len(shifted) + 1] *= 1 - margin
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def _solve_by_qr(blocks: list[Block], assumption: str, offsets: Any = 0.0) -> Array:
    """Householder QR of [A t], in chunks of rows that fit in the cache."""
    A, t = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    rows, columns, is_graded = _order_pivots(A, t, assumption, blocks)
    count, step = len(columns), 1024 + 8 * len(columns)

    def solve(A: Array) -> Block:
        R = np.empty((0, count + t[0].size))
        for chunk in (rows[first : first + step] for first in range(0, len(rows), step)):
            stack = np.column_stack([A[chunk][:, columns] if is_graded else A[chunk], t[chunk]])
            R = np.linalg.qr(np.vstack([R, stack]) if len(R) else stack, mode="r")[:count]
        x = _solve_upper(R[:, :count], R[:, count:])[columns.argsort()]
        return x.reshape(count, *t.shape[1:]), R[:, :count]

    x, R = solve(A)
    condition, size = _estimate_condition(R, offsets), (abs(R) @ abs(x)).max()
    error = _EPSILON * condition**2 * abs(t - A @ x).max()
    if is_graded or not (error <= 1e-4 * size and condition < 1e11):
        if not is_graded:
            _require_full_rank(R, len(A), assumption, offsets)
        _require_insensitive(solve, (x, R), (A, t), assumption, offsets)
    return x


def _solve_wide_ridge(
    A: Array, t: Array, penalty: float, assumption: str, prior: Any = None
) -> Array:
    """The x that minimises ||A x - t||^2 + penalty ||x - prior||^2, from the dual problem."""
    identity, target = np.eye(len(A)), t if prior is None else t - A @ prior
    gram = A @ A.T + penalty * identity
    dual = _solve_normal(gram, target, lambda u: target - A @ (A.T @ u) - penalty * u)
    if dual is not None:
        x: Array = A.T @ dual
        if (gram.diagonal() @ abs(dual) > 1e3 * abs(target).sum(axis=0)).any():
            # A' dual cancels in A's large columns, and only a correction of x itself repairs that.
            scale = np.sqrt(gram.diagonal())
            residual = ((target - A @ x - penalty * dual).T / scale).T
            x += A.T @ np.linalg.solve(gram / scale[:, None], residual)
        # Adding the prior cancels if the data move a large term far from it.
        if prior is None or (abs(prior) <= 1e6 * abs(x + prior)).all():
            return x if prior is None else x + prior
    augmented = np.hstack([A, np.sqrt(penalty) * identity])
    return _solve_underdetermined(augmented, t, assumption, prior, A.shape[1])


def _solve_underdetermined(C: Array, d: Array, assumption: str, prior: Any, count: int) -> Array:
    """The first `count` entries of the x nearest to `prior` with C x = d, by QR of C'."""
    rows, columns, is_graded = _order_pivots(C.T, None, assumption)

    def solve(C: Array) -> Block:
        Q, R = np.linalg.qr(C[columns].T[rows])
        Q, z = Q[np.argsort(rows)], _solve_upper(R.T[::-1, ::-1], d[columns][::-1])[::-1]
        x = np.zeros((len(Q), *d.shape[1:]))
        x[:count] = 0 if prior is None else prior
        # Each projection removes 16 more digits of the prior from the entries that C determines.
        for _ in range(1 if prior is None else 20):
            x += Q @ (z - Q.T @ x)
        return x, R

    x, R = solve(C)
    error = _EPSILON * _estimate_condition(R) * abs(x).max()
    if is_graded or not error <= 1e-4 * abs(x[:count]).max():
        _require_insensitive(solve, (x, R), (C, d), assumption, count=count)
    return x[:count]


def _solve_upper(R: Array, rhs: Array) -> Array:
    """Back substitution, with NaN if R is singular."""
    return np.linalg.solve(R, rhs) if R.diagonal().all() else rhs * np.nan


def _estimate_condition(R: Array, offsets: Any = 0.0) -> Any:
    """An upper bound on the condition number of R with equilibrated columns, or NaN."""
    equilibrated = R / (abs(R).max(axis=0) + abs(offsets))
    inverse = _solve_upper(equilibrated, np.eye(len(R)))
    return np.linalg.norm(inverse) * max(float(np.linalg.norm(equilibrated)), 1)


def _order_pivots(
    A: Array, t: Array | None, assumption: str, blocks: Sequence[Block] = ()
) -> tuple[Array, Array, bool]:
    """Row and column orders in which QR keeps small rows accurate, and whether A is graded."""
    if len(A) < A.shape[1]:
        raise _build_uniqueness_error("there are fewer rows than unknowns", assumption)
    magnitudes = abs(A)
    scale = _require_finite("A weighted residual", magnitudes.max(axis=0))
    scale[scale == 0] = 1
    magnitudes /= scale
    norms = magnitudes @ np.ones(len(scale))
    shares = norms[:0] if t is None else magnitudes.T @ (abs(t) / abs(t).max(axis=0))
    levels = np.append(norms, 1e-7 * shares)
    if not levels[levels < 1e-13].any():
        return (-norms).argsort(kind="stable"), np.arange(len(scale)), False
    _require_scale_range(abs(A).max(axis=1 if t is None else 0))
    # Unpenalised columns go first, or the small coefficients of the others would cancel.
    return *_find_complete_pivots(A, sum(~block.any(axis=0) for block, _ in blocks)), True


def _find_complete_pivots(A: Array, priority: Any = 0) -> Block:
    """The row and column orders of complete pivoting, with columns of high `priority` first."""
    U, row_steps, column_steps = A.copy(), np.zeros(len(A)), np.zeros(A.shape[1])
    for k, level in enumerate(np.sort(priority + column_steps)[::-1][: len(A)], -len(A)):
        i, j = divmod(int((abs(U) * (priority >= level)).argmax()), A.shape[1])
        U -= U[:, j, None] / U[i, j] * U[i]
        U[:, j], row_steps[i], column_steps[j] = 0, k, k
    return row_steps.argsort(kind="stable"), column_steps.argsort(kind="stable")


def _require_scale_range(scales: Array) -> None:
    """Beyond this range, the ratio of two columns underflows."""
    if scales.max() > 1e280 * max(scales[scales > 0].min(initial=np.inf), 1e-250):
        raise ValueError("The column scales exceed the limit of 280 decades. Rescale the columns.")


def _require_insensitive(
    solve: Callable[[Array], Block],
    solution: Block,
    block: Block,
    assumption: str,
    offsets: Any = 0.0,
    count: int | None = None,
) -> None:
    """Raise if rounding errors in A would change `solution`, which is `solve(A)`."""
    (x, R), (A, t) = solution, block
    rounding = 8 * _EPSILON * (1 + abs(offsets) / (abs(A).max(axis=0) + 1e-300))
    other_x, other_R = solve(A + A * rounding * np.random.default_rng(0).standard_normal(A.shape))
    change, terms = abs(x - other_x), abs(A) @ abs(x)
    is_stable = abs(np.log(abs(R.diagonal() / other_R.diagonal())).sum()) < 0.05
    is_stable &= (abs(A) @ change < 1e-3 * (terms + abs(t)))[t != 0].all()
    # Unless the fit is zero to rounding, the largest coefficient must be stable too.
    is_zero = (abs(A[:, :count]) @ abs(x[:count])).max() <= 1e-9 * abs(t).max()
    if not (is_stable and (is_zero or change[:count].max() < 1e-3 * abs(x[:count]).max())):
        cause = "rounding errors in the data change the solution by more than the limit of 0.1%"
        raise _build_uniqueness_error(cause, assumption)


def _require_full_rank(R: Array, row_count: int, assumption: str, offsets: Any = 0.0) -> float:
    """Return the rounding error relative to R's least singular value, with columns equilibrated."""
    scale = abs(R).max(axis=0) + abs(offsets)
    equilibrated = R / np.where(scale, scale, 1)
    singular_values = np.linalg.svd(equilibrated, compute_uv=False)
    rounding = 4 * _EPSILON * np.sqrt(row_count) * max(singular_values[0], 1)
    if len(R) < R.shape[1] or singular_values[-1] <= rounding:
        columns = np.flatnonzero(abs(np.linalg.svd(equilibrated)[2][-1]) > 1e-6)
        cause = f"columns {columns} are dependent, to working precision"
        raise _build_uniqueness_error(cause, assumption)
    return float(rounding / singular_values[-1])
