"""The block reduction as a Dask graph, which runs on the user's scheduler."""

import math
from typing import Any

import numpy as np
lazy import dask.array as da
lazy from dask.delayed import delayed

from numeric.data.arrays import unwrap_array
from numeric.data.containers import get_mask, is_dask
from numeric.data.validation import require_same_length
from numeric.errors import InputError
from numeric.linear.blocks import reduce_pairwise
from numeric.linear.streaming import BlockReduction, merge_reductions, reduce_block


def reduce_dask(X: Any, y: Any, weights: Any, sigma: Any, missing: str) -> BlockReduction:
    if not hasattr(X, "chunks") or X.ndim not in (1, 2):
        raise InputError(
            "X must be a Dask array with one row an observation. For a Dask data frame, "
            "pass its to_dask_array(lengths=True)."
        )
    arrays = {"X": X, "y": y, "weights": weights, "sigma": sigma}
    blocks = [_split_rows(values, label, X.chunks[0]) for label, values in arrays.items()]
    reductions = (
        delayed(reduce_block)(index, X, y, {"weights": w, "sigma": s, "missing": missing})
        for index, (X, y, w, s) in enumerate(zip(*blocks, strict=True))
    )
    total: BlockReduction = reduce_pairwise(delayed(merge_reductions), reductions).compute()
    return total


def _split_rows(values: Any, label: str, row_counts: tuple[float, ...]) -> list[Any]:
    """Return one delayed block of complete rows for each of `row_counts`."""
    if not is_dask(values) and get_mask(values) is not None:
        entries, mask = unwrap_array(values, label)
        values = np.ma.masked_array(entries, False if mask is None else mask)
    if values is None or (array := da.asanyarray(values)).ndim == 0:
        return [values] * len(row_counts)
    if math.isnan(sum(row_counts) + array.shape[0]):
        raise InputError(
            "The sizes of the Dask chunks are unknown, so the rows cannot be paired. "
            "Call compute_chunk_sizes() on each array first."
        )
    require_same_length({"X": int(sum(row_counts)), label: array.shape[0]})
    return list(array.rechunk((row_counts, *array.shape[1:])).to_delayed().ravel())
