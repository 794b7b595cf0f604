"""Validation, factorisation and solution of square systems."""

import numpy as np
from numpy.typing import ArrayLike

from derive.codegen.runtime.arguments import (
    _EPSILON,
    Array,
    Block,
    _build_uniqueness_error,
    _require_declaration,
    _require_finite,
    _validate_array,
)
from derive.codegen.runtime.least_squares import _has_eigenvalues_above, _require_full_rank


def _validate_symmetric(
    name: str, value: ArrayLike, shape: list[str], sizes: dict[str, int], psd: bool = False
) -> Array:
    """Return `value` symmetrised. Its declaration must hold to the precision of its own dtype."""
    matrix, dtype = _validate_array(name, value, shape, sizes), np.asarray(value).dtype
    is_low_precision = dtype.kind == "f" and dtype.itemsize < 8
    tolerance = float(np.finfo(dtype).eps) ** 0.5 if is_low_precision else 1e-10
    if (matrix != matrix.T).any():
        scale = np.sqrt(abs(matrix).max(axis=1))
        is_symmetric = abs(matrix - matrix.T) <= tolerance * np.outer(scale, scale)
        _require_declaration(is_symmetric, f"{name} symmetric")
        matrix = (matrix + matrix.T) / 2
    if psd:
        shifted = matrix.copy()
        shifted.ravel()[:: len(shifted) + 1] += tolerance * abs(matrix.diagonal()).max() + 1e-300
        _require_declaration(_has_eigenvalues_above(shifted, 0), f"{name} positive semidefinite")
    return matrix


def _is_definite(symmetric: Array) -> bool:
    """Whether the matrix is positive definite by more than its rounding error."""
    return _has_eigenvalues_above(symmetric, 4 * _EPSILON * len(symmetric) ** 0.5)


def _factor_pivoted(symmetric: Array) -> Array:
    """F with F F' = `symmetric`: a Cholesky factor, whose rows are permuted if scales differ.

    In order of decreasing diagonal, whitening adds no large row to a small one.
    """
    diagonal = symmetric.diagonal()
    if diagonal.max() < 1e6 * diagonal.min():
        return np.linalg.cholesky(symmetric)
    order = np.argsort(-diagonal, kind="stable")
    return np.linalg.cholesky(symmetric[np.ix_(order, order)])[np.argsort(order)]


def _factor_cholesky(symmetric: Array, assumption: str) -> Array:
    if not _is_definite(_require_finite("An intermediate matrix", symmetric)):
        cause = "a matrix is not positive definite, to working precision"
        raise _build_uniqueness_error(cause, assumption)
    return _factor_pivoted(symmetric)


def _factor_spd_argument(name: str, symmetric: Array) -> Array:
    """The Cholesky factor of an argument. Computing it also validates the declaration `spd`."""
    try:
        factor = _factor_pivoted(symmetric)
    except np.linalg.LinAlgError:
        factor = np.zeros_like(symmetric)
    # Large pivots of an unpermuted factor make the second factorisation unnecessary.
    has_margin = (factor.diagonal() ** 2 > 1e-4 * abs(symmetric.diagonal())).all()
    _require_declaration(has_margin or _is_definite(symmetric), f"{name} positive definite")
    return factor


def _get_row_order(factor: Array) -> Array | slice:
    """The row permutation that makes `factor` lower triangular."""
    return slice(None) if factor.diagonal().all() else np.argsort(-(factor[:, ::-1] != 0).argmax(1))


def _solve_triangular(lower: Array, rhs: Array) -> Array:
    """Solve a lower triangular system by recursive halving, in O(n^2) for each column."""
    if len(lower) <= 64:
        # Reversed, it is upper triangular, on which `solve` is plain substitution.
        return np.linalg.solve(lower[::-1, ::-1], rhs[::-1])[::-1].copy()
    half = len(lower) // 2
    top = _solve_triangular(lower[:half, :half], rhs[:half])
    bottom = _solve_triangular(lower[half:, half:], rhs[half:] - lower[half:, :half] @ top)
    return np.concatenate([top, bottom])


def _solve_factor(factor: Array, rhs: Array) -> Array:
    """Solve `factor` x = `rhs`, for a Cholesky factor."""
    order = _get_row_order(factor)
    return _solve_triangular(factor[order], rhs[order])


def _solve_factor_transposed(factor: Array, rhs: Array) -> Array:
    """Solve `factor`' x = `rhs`, for a Cholesky factor."""
    order, x = _get_row_order(factor), np.empty(rhs.shape)
    x[order] = _solve_triangular(factor[order][::-1, ::-1].copy().T, rhs[::-1])[::-1]
    return x


def _solve_hessian(hessian: Array, rhs: Array, assumption: str) -> Array:
    """The x that minimises x' hessian x / 2 - rhs'x."""
    factor = _factor_cholesky(hessian, assumption)
    return _solve_factor_transposed(factor, _solve_factor(factor, rhs))


def _factor_indefinite(weight: Array) -> Block:
    """F and signs such that r' weight r is the sum of sign (F r)^2."""
    weight = _require_finite("A weight", (weight + weight.T) / 2)
    if _is_definite(weight):
        return _factor_pivoted(weight).T, np.ones(len(weight))
    scale = np.sqrt(abs(weight).max(axis=1))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(weight / np.outer(scale, scale))
    # The square root would magnify an eigenvalue that is only rounding error.
    values[abs(values) <= 4 * _EPSILON * len(values) ** 0.5 * abs(values).max()] = 0
    return np.sqrt(abs(values))[:, None] * vectors.T * scale, np.sign(values)


def _factor_inverse(matrix: Array, assumption: str) -> Block:
    """F and signs such that r' inv(matrix) r is the sum of sign (F r)^2."""
    symmetric = _require_finite("A weight", (matrix + matrix.T) / 2)
    scale = np.sqrt(abs(matrix.diagonal()))
    is_symmetric = (abs(matrix - symmetric) <= 1e-12 * np.outer(scale, scale)).all()
    if is_symmetric and _is_definite(symmetric):
        return _solve_factor(_factor_pivoted(symmetric), np.eye(len(matrix))), np.ones(len(matrix))
    scale = abs(matrix).max(axis=1)
    if 0 < scale.min() < 1e-8 * scale.max():
        raise ValueError(
            "An inverted weight matrix is not symmetric positive definite, and the scales of its "
            "rows span more than the limit of 8 decades. Rescale the rows."
        )
    # r' inv(S) r is u'S u with u = inv(S) r, whether or not S is symmetric.
    factor, signs = _factor_indefinite(matrix)
    return _solve_square(matrix.T, factor.T, assumption).T, signs


def _factor_semidefinite(semidefinite: Array) -> Array:
    """F with F'F = `semidefinite`."""
    factor, signs = _factor_indefinite(semidefinite)
    factor[signs < 0] = 0
    return factor


def _solve_square(matrix: Array, rhs: Array, assumption: str) -> Array:
    """Solve a square system, which must not be singular to working precision."""
    scale = abs(_require_finite("An intermediate matrix", matrix)).max(axis=1)
    scale[scale == 0] = 1
    equilibrated = matrix / scale[:, None]
    _require_full_rank(equilibrated, len(matrix), assumption)
    return np.linalg.solve(equilibrated, (rhs.T / scale).T)
