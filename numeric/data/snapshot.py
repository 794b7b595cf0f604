"""Protect a fit's rows from later modification: small data are copied, large data checksummed."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numeric.data.observations import Observations
from numeric.errors import DataChangedError

MAX_COPIED_ENTRIES = 500_000
# A prime, so that it is coprime with the data's own row and column counts.
CHECKSUM_WIDTH = 1021
CHECKSUM_BLOCK_WORDS = 127 * CHECKSUM_WIDTH


class Snapshot:
    def __init__(self, data: Observations) -> None:
        self._checksums: list[int] | None = None
        if len(data.y) * (len(data.X.names) + 1) <= MAX_COPIED_ENTRIES:
            X = replace(data.X, parts=tuple([part.copy(order="K") for part in data.X.parts]))
            weights = None if data.weights is None else data.weights.copy()
            self._data = replace(data, X=X, y=data.y.copy(), weights=weights)
            return
        self._data = data
        # Pickling may change an array's strides, so the traversal order is stored.
        self._is_column_major = [abs(a.strides[0]) < a.strides[-1] for a in self._list_arrays()]
        self._checksums = self._compute_checksums()

    def get_observations(self) -> Observations:
        if self._checksums is not None and self._checksums != self._compute_checksums():
            raise DataChangedError(
                "This requires the data, which were too large to copy and were modified after the "
                "fit. Fit again, or fit a copy that is not modified."
            )
        return self._data

    def _list_arrays(self) -> list[NDArray[Any]]:
        data = self._data
        return [*data.X.parts, *(v[:, None] for v in (data.y, data.weights) if v is not None)]

    def _compute_checksums(self) -> list[int]:
        pairs = zip(self._list_arrays(), self._is_column_major, strict=True)
        return [_compute_checksum(array.T if transpose else array) for array, transpose in pairs]


def _compute_checksum(array: NDArray[Any]) -> int:
    """CRC of the row and column sums of the bits as a table of words, which detects swaps too.

    It is limited by memory bandwidth, and several times faster than a CRC of every byte.
    """
    checksum, step = 0, max(CHECKSUM_BLOCK_WORDS // array.shape[1], 1)
    for row in range(0, len(array), step):
        for column in range(0, array.shape[1], CHECKSUM_BLOCK_WORDS):
            block = array[row : row + step, column : column + CHECKSUM_BLOCK_WORDS]
            raw = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
            aligned_size = len(raw) - len(raw) % (8 * CHECKSUM_WIDTH)
            words = raw[:aligned_size].view(np.uint64).reshape(-1, CHECKSUM_WIDTH)
            for summary in (np.einsum("ij->i", words), words.sum(axis=0), raw[aligned_size:]):
                checksum = zlib.crc32(summary.data, checksum)
    return checksum
