"""Substitutions that reduce a problem to plain least squares, and signed sums of squares."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from derive.codegen.runtime.arguments import (
    _EPSILON,
    Array,
    Block,
    _build_uniqueness_error,
    _require_finite,
)
from derive.codegen.runtime.least_squares import (
    _find_complete_pivots,
    _has_eigenvalues_above,
    _order_pivots,
    _require_full_rank,
    _require_insensitive,
    _require_scale_range,
    _solve_least_squares,
    _solve_normal,
    _solve_underdetermined,
    _solve_upper,
    _solve_wide_ridge,
)
from derive.codegen.runtime.symmetric import _solve_factor


def _solve_constrained(
    blocks: list[Block], C: Array, d: Array, assumption: str, offsets: Any = 0.0
) -> Array:
    """The x with C x = d that minimises the sum of ||A x - t||^2 over the blocks (A, t)."""
    origin, basis = _parametrize_constraints(C, d, [A for A, _ in blocks], assumption)
    if not basis.size:
        return origin
    reduced_blocks = [(A @ basis, t - A @ origin) for A, t in blocks]
    z = _solve_least_squares(reduced_blocks, assumption, abs(basis.T * offsets).sum(axis=1))
    return _expand_solution(origin, basis, z)


def _expand_solution(origin: Array, basis: Array, z: Array) -> Array:
    x: Array = origin + basis @ z
    _require_no_cancellation("the constraints", abs(basis) @ abs(z), abs(x).max(axis=0))
    return x


def _require_no_cancellation(substituted: str, terms: Any, result: Any) -> None:
    if (terms > 1e10 * result).any():
        raise np.linalg.LinAlgError(
            f"Substituting {substituted} cancels more than the limit of 10 digits. "
            "Rescale the data, or remove the rows that dominate it."
        )


def _remove_redundant_constraints(C: Array, d: Array) -> Block:
    """An equivalent system C x = d whose rows are independent and equilibrated."""
    _require_scale_range(abs(_require_finite("A constraint", C)).max(axis=0))
    row_scale = abs(C).max(axis=1)
    row_scale[row_scale == 0] = 1
    C, d = C / row_scale[:, None], (d.T / row_scale).T
    column_scale = abs(C).max(axis=0)
    equilibrated = C / np.where(column_scale, column_scale, 1)
    if len(C) <= C.shape[1] and _is_well_conditioned(equilibrated @ equilibrated.T):
        return C, d
    U, singular_values, _ = np.linalg.svd(equilibrated, full_matrices=False)
    rounding = 4 * _EPSILON * max(C.shape) ** 0.5 * singular_values[0]
    rank = np.count_nonzero(singular_values > rounding)
    if rank == len(C):
        return C, d
    U = U[:, :rank]
    tolerance = 16 * rounding * abs((U / singular_values[:rank]).T @ d).sum(axis=0)
    if (abs(d - U @ (U.T @ d)) > tolerance).any():
        raise np.linalg.LinAlgError(
            "There is no minimiser: the constraints contradict each other. "
            "The solution assumes that their matrix has full row rank."
        )
    return U.T @ C, U.T @ d


def _is_well_conditioned(gram: Any) -> bool:
    is_in_range = gram.diagonal().min() > 1e-100 and gram.diagonal().max() < 1e100
    return bool(is_in_range) and _has_eigenvalues_above(gram, 1e-10)


def _parametrize_constraints(C: Array, d: Array, matrices: list[Array], assumption: str) -> Block:
    """`origin` and `basis` such that C x = d if and only if x = origin + basis z.

    `matrices` multiply x in the objective, and must determine z. Each constraint is solved for
    the unknown with the largest coefficient relative to its column of `matrices`.
    """
    C, d = _remove_redundant_constraints(C, d)
    count = C.shape[1]
    scale = functools.reduce(np.maximum, (abs(A).max(axis=0) for A in matrices))
    _require_scale_range(_require_finite("A weighted residual", scale))
    scale = np.where(scale, scale, 1e-30 * scale[scale > 0].min(initial=1))
    order = _find_complete_pivots(C / scale)[1]
    pivots, free = order[: len(C)], order[len(C) :]
    reduced = np.linalg.solve(C[:, pivots], np.column_stack([C[:, free], d]))
    origin, basis = np.zeros((count, *d.shape[1:])), np.zeros((count, len(free)))
    origin[pivots] = reduced[:, len(free) :].reshape(d.shape)
    basis[pivots], basis[free] = -reduced[:, : len(free)], np.eye(len(free))
    # Where A basis is only cancellation error, a rank test of that product would pass.
    stack = [*matrices, C / abs(C / scale).max(axis=1, keepdims=True), C * scale.min()]
    if len(free) and not _is_well_conditioned(sum(A.T @ A for A in stack)):
        rows = np.vstack(stack)
        rows /= abs(rows / (abs(rows).max(axis=0) + 1e-300)).sum(axis=1, keepdims=True) + 1e-300
        _require_full_rank(np.linalg.qr(rows, mode="r"), len(rows), assumption)
    return origin, basis


def _solve_minimum_norm(C: Array, d: Array, assumption: str, prior: Any = None) -> Array:
    """The x nearest to `prior` with C x = d."""
    C, d = _remove_redundant_constraints(C, d)
    if not len(C):
        return C.T @ d if prior is None else np.array(prior)
    return _solve_underdetermined(C, d, assumption, prior, C.shape[1])


def _solve_wide_penalized(
    A: Array, t: Array, roots: Any, assumption: str, prior: Any = None
) -> Array:
    """The x that minimises ||A x - t||^2 + ||diag(roots) (x - prior)||^2. A root may be zero."""
    is_free, x = roots == 0, np.zeros((A.shape[1], *t.shape[1:]))
    free, roots = A[:, is_free], roots[~is_free]
    scaled, target = A[:, ~is_free] / roots, t
    if free.size:
        rows, columns, _ = _order_pivots(free, None, assumption)
        complement = np.linalg.qr(free[rows][:, columns], mode="complete")[0][:, len(columns) :]
        scaled, target = complement.T @ scaled[rows], complement.T @ t[rows]
    prior = None if prior is None else (prior[~is_free].T * roots).T
    z = _solve_wide_ridge(scaled, target, 1.0, assumption, prior) if len(target) else prior
    x[~is_free] = 0 if z is None else (z.T / roots).T
    if free.size:
        x[is_free] = _solve_least_squares([(free, t - A @ x)], assumption)
    return x


def _solve_wide_correlated(
    A: Array, t: Array, factor: Array, assumption: str, prior: Any = None
) -> Array:
    """The x that minimises ||A x - t||^2 + ||inv(factor) (x - prior)||^2, for a Cholesky factor."""
    prior = np.zeros((len(factor), *t.shape[1:])) if prior is None else prior
    # The substitution x = prior + factor z adds A's columns together, which loses the small ones.
    scale = abs(A).max(axis=0) * (magnitudes := abs(factor)).max(axis=1)
    if scale.max() < 1e6 * scale[scale > 0].min(initial=np.inf):
        z = _solve_wide_ridge(A @ factor, t - A @ prior, 1.0, assumption)
        x: Array = prior + factor @ z
        if (magnitudes @ abs(z) <= 1e6 * abs(x)).all():
            return x
    penalty = _solve_factor(factor, np.eye(len(factor))), _solve_factor(factor, prior)
    return _solve_least_squares([(A, t), penalty], assumption)


def _solve_signed_squares(
    blocks: list[Block], signs: list[Any], assumption: str, linear: Any = None, offsets: Any = 0.0
) -> Array:
    """The x that minimises the sum of sign (A x - t)^2 over all rows, minus 2 linear'x.

    With A = QR and the signs in J, the Hessian is R'(Q'JQ)R, so A is never squared.
    """
    if all(np.all(sign >= 0) for sign in signs):
        if linear is None:
            return _solve_least_squares(blocks, assumption, offsets)
        gram, rhs = sum(A.T @ A for A, _ in blocks), linear + sum(A.T @ t for A, t in blocks)
        x = _solve_normal(
            gram, rhs, lambda x: linear + sum(A.T @ (t - A @ x) for A, t in blocks), offsets
        )
        if x is not None:
            return x
    masks = [np.full(len(A), sign < 0) for (A, _), sign in zip(blocks, signs, strict=True)]
    A, t = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    rows, columns, is_graded = _order_pivots(A, t, assumption, blocks)

    def solve(A: Array) -> Block:
        Q, R = np.linalg.qr(A[rows][:, columns])
        rounding = 1e-13 if is_graded else _require_full_rank(R, len(A), assumption, offsets)
        signed = Q.T * np.where(np.concatenate(masks), -1, 1)[rows]
        inertia, rhs = signed @ Q, signed @ t[rows]
        if not np.isfinite(inertia).all() or np.linalg.eigvalsh(inertia)[0] <= rounding:
            raise _build_uniqueness_error("the Hessian is not positive definite", assumption)
        if linear is not None:
            rhs += _solve_upper(R.T[::-1, ::-1], linear[columns][::-1])[::-1]
        return _solve_upper(R, np.linalg.solve(inertia, rhs))[np.argsort(columns)], R

    solution = solve(A)
    if is_graded:
        _require_insensitive(solve, solution, (A, t), assumption, offsets)
    return solution[0]


def _center_rows(data: Array, weights: Array | None = None) -> tuple[Array, Any]:
    """Rows with the weighted covariance of `data` about its weighted mean, and that mean.

    This is a Householder reflection: it zeroes one row exactly, where subtracting the mean would
    leave rows that are dependent only up to rounding.
    """
    pivot = 0 if weights is None else weights.argmax()
    weights = np.ones(len(data)) if weights is None else weights / weights[pivot]
    # Subtracting a row first turns a constant column into exact zeros, not rounding error.
    centered, total = data - data[pivot], weights.sum()
    shift = (weights / total) @ centered
    centered -= shift / (1 + total**-0.5)
    centered[pivot] = 0
    return centered, data[pivot] + shift


def _require_accurate_intercept(unknowns: list[Any], target: Array, mean: Any) -> None:
    """Centring loses the small rows of `target` if the other unknowns fit all the large ones."""
    if (1e10 * abs(unknowns[0]) < abs(mean)).any():
        entries = abs(np.vstack([np.reshape(value, (-1, mean.size)) for value in unknowns]))
        level = np.sort(abs(target), axis=0)[max(len(target) - len(entries), 0)]
        _require_no_cancellation("the mean", abs(mean) * (level > 0), entries.max(axis=0) + level)


def _require_weighted_range(root: Any, arrays: list[Any], allow_zero: bool = False) -> None:
    """Raise if the square `root` of the weights, or its product with an array, underflows."""
    largest = root.max()
    if largest > 1e-8 or (allow_zero and largest == 0):
        return
    scales = np.hstack([abs(np.atleast_1d(array)).max(axis=0) for array in arrays])
    if largest < 1e-153 or (largest * scales[scales > 0] < 1e-312).any():
        raise ValueError(
            "The weights are below the limit of 1e-306, or the weighted data are below the limit "
            "of 1e-312, so they underflow. Rescale the weights."
        )


def _build_operator_matrix(operator: Callable[[Any], Any], shape: tuple[int, ...]) -> Array:
    """The matrix that maps the flattened x to the flattened `operator(x)`."""
    units = np.eye(math.prod(shape))
    return np.array([np.ravel(operator(unit.reshape(shape))) for unit in units]).T


def _orthonormalize_columns(A: Array, assumption: str) -> Block:
    """Q and a lower triangular L with A = Q L', so that A'A = L L' is never formed."""
    Q, R = np.linalg.qr(_require_finite("An intermediate matrix", A))
    _require_full_rank(R, len(A), assumption)
    return Q, R.T
