"""Iteration over cache-sized blocks of rows, and pairwise reduction of their results."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import numpy as np

from numeric.data.arrays import Array
from numeric.data.matrix import Matrix
from numeric.linear.basis import Basis, RidgeBasis

CACHED_ENTRIES = 2**16
MANY_COLUMNS = 16
# OpenBLAS runs longer dot products on several threads, which stall on a busy machine.
MAX_BLOCK_ROWS = 9984
CACHE_LINE = 8


def iter_column_blocks(
    basis: Basis | RidgeBasis, X: Matrix, extra_rows: int = 0
) -> Iterator[tuple[slice, Array]]:
    """Yield the basis columns of each block, transposed, in one buffer that is reused."""
    height = basis.width + extra_rows
    max_rows = min(max(CACHED_ENTRIES // height, min(24 * height, 4096)), MAX_BLOCK_ROWS)
    # Wide row-major data are copied fastest in their own order, and all else by column.
    is_row_major = bool(X.parts) and X.parts[0].shape[1] >= MANY_COLUMNS
    is_row_major = is_row_major and X.parts[0].strides[0] > X.parts[0].strides[1]
    order: Literal["C", "F"] = "F" if is_row_major else "C"
    if X.row_count <= max_rows:
        buffer = np.empty((height, max(X.row_count, 1)), order=order)
    else:
        line_count = math.ceil(X.row_count / math.ceil(X.row_count / max_rows) / CACHE_LINE)
        size = height * line_count * CACHE_LINE
        padded = np.empty(size + CACHE_LINE)
        aligned = padded[-(padded.ctypes.data // 8) % CACHE_LINE :][:size]
        buffer = aligned.reshape((height, -1), order=order)
    step = buffer.shape[1]
    for start in range(0, X.row_count, step):
        rows, block = slice(start, start + step), buffer[:, : X.row_count - start]
        basis.fill_columns(X, rows, block[: basis.width])
        yield rows, block


def reduce_pairwise[Item](merge: Callable[[Item, Item], Item], items: Iterable[Item]) -> Item:
    """Reduce non-empty `items` as a balanced tree, so that rounding grows only with its depth."""
    pending: list[Item] = []
    for count, item in enumerate(items, 1):
        while count % 2 == 0:
            item, count = merge(pending.pop(), item), count // 2
        pending.append(item)
    total = pending.pop()
    while pending:
        total = merge(pending.pop(), total)
    return total
