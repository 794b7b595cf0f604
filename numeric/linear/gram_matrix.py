"""The Gram matrix of [columns, y − y_shift], summed in blocks with no copy of X."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from numeric.data.arrays import Array
from numeric.data.observations import Observations
from numeric.linear.basis import SAMPLE_ROWS, Basis
from numeric.linear.blocks import MANY_COLUMNS, reduce_pairwise
from numeric.linear.objective import LinearObjective

# Up to this many columns, one dot product an entry is faster than BLAS's matrix product.
FEW_COLUMNS = 7
LONG_BLOCK = 4096
LINE_BLOCK = 24 * LONG_BLOCK
# The factor by which shifting after summation may reduce a sum of squares: about two bits.
MAX_CANCELLATION = 5


def compute_gram_matrix(objective: LinearObjective, data: Observations, *, is_small: bool) -> Array:
    """With `is_small`, columns are always shifted first, as `estimate_error_ratios` assumes."""
    basis = objective.basis
    if not is_small and isinstance(basis, Basis) and _is_single_float_array(basis, data):
        (X,), first = data.X.parts, 1 - basis.has_constant
        gram = None
        if X.shape[1] == 1:
            parts = _iter_line_products(X[:, 0], data.y, basis.shift[0], objective.y_shift)
            gram = reduce_pairwise(np.add, parts)
        elif X.flags.forc and X.shape[1] >= MANY_COLUMNS:
            gram = _multiply_then_shift(X, data.y, basis.shift, objective.y_shift)
        if gram is not None:
            return gram[first:, first:]
    return reduce_pairwise(np.add, map(_multiply_block, objective.iter_blocks(data)))


def _multiply_block(block: Array) -> Array:
    if len(block) > FEW_COLUMNS:
        return np.asarray(block @ block.T)
    if block.shape[1] < LONG_BLOCK or len(block) <= 3:
        return np.asarray(np.vecdot(block[:, None], block))
    products = np.empty((len(block), len(block)))
    for i, row in enumerate(block):
        products[i, i:] = products[i:, i] = np.vecdot(block[i:], row)
    return products


def _is_single_float_array(basis: Basis, data: Observations) -> bool:
    if basis.polynomials or data.weights is not None or len(data.X.parts) != 1:
        return False
    return bool(data.X.parts[0].dtype == float)


def _multiply_then_shift(X: Array, y: Array, shift: Array, y_shift: float) -> Array | None:
    """Multiply X without copying it. Return None if applying `shift` afterwards would cancel."""
    sample = X[:: len(X) // SAMPLE_ROWS | 1]
    if not np.all(
        (sample**2).sum(axis=0) <= MAX_CANCELLATION * ((sample - shift) ** 2).sum(axis=0)
    ):
        return None
    gram = reduce_pairwise(np.add, _iter_unshifted_products(X, y, y_shift))
    squares = gram.diagonal().copy()
    gram[1:-1] -= np.outer(shift, gram[0])
    gram[:, 1:-1] -= np.outer(gram[:, 0], shift)
    return gram if np.all(squares <= MAX_CANCELLATION * gram.diagonal()) else None


def _iter_unshifted_products(X: Array, y: Array, y_shift: float) -> Iterator[Array]:
    """Yield each block's Gram matrix of [1, X, y − y_shift]."""
    size = X.shape[1] + 2
    ends, buffer = slice(None, None, size - 1), np.ones((2, LONG_BLOCK))
    for start in range(0, len(X), LONG_BLOCK):
        block = X[start : start + LONG_BLOCK]
        outer, products = buffer[:, : len(block)], np.empty((size, size))
        np.subtract(y[start : start + LONG_BLOCK], y_shift, out=outer[1])
        np.matmul(block.T, block, out=products[1:-1, 1:-1])
        products[ends, 1:-1] = outer @ block
        products[1:-1, ends] = products[ends, 1:-1].T
        products[ends, ends] = np.vecdot(outer[:, None], outer)
        yield products


def _iter_line_products(x: Array, y: Array, shift: float, y_shift: float) -> Iterator[Array]:
    """Yield each block's Gram matrix of [1, x − shift, y − y_shift], from batched dot products."""
    ones, buffer = np.ones(LONG_BLOCK), np.empty((2, LINE_BLOCK))
    tail_start = len(x) - len(x) % LONG_BLOCK
    for start, stop in pairwise(sorted({*range(0, tail_start, LINE_BLOCK), tail_start, len(x)})):
        count, products = stop - start, np.empty((3, 3))
        np.subtract(x[start:stop], shift, out=buffer[0, :count])
        np.subtract(y[start:stop], y_shift, out=buffer[1, :count])
        block = buffer[:, :count].reshape(2, -1, min(count, LONG_BLOCK))
        products[0, 0] = count
        products[0, 1:] = products[1:, 0] = np.vecdot(block, ones[:count]).sum(axis=1)
        products[1, 1], products[2, 2] = np.vecdot(block, block).sum(axis=1)
        products[1, 2] = products[2, 1] = np.vecdot(block[0], block[1]).sum()
        yield products
