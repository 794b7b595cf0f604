"""Conversions between Arrow and NumPy arrays. Arrow's own import pandas, which is slow."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc


def convert_to_numpy(column: pa.ChunkedArray, dtype: str, missing: object) -> np.ndarray:
    """Copy a column of fixed-width values, with `missing` for its nulls."""
    # Arrow's pool reuses the pages that the parser has freed, which avoids page faults.
    values = np.frombuffer(pa.allocate_buffer(len(column) * np.dtype(dtype).itemsize), dtype)
    offset = 0
    for chunk in filter(len, column.chunks):
        validity, data = chunk.buffers()[:2]
        part = values[offset : offset + len(chunk)]
        if column.type == pa.bool_():
            part[:] = _unpack_bits(data, chunk)
        else:
            part[:] = np.frombuffer(data, dtype, len(chunk), chunk.offset * values.itemsize)
        if chunk.null_count:
            part[~_unpack_bits(validity, chunk)] = missing
        offset += len(chunk)
    return values


def convert_to_mask(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    return convert_to_numpy(column, "bool", False)


def match_cells(column: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    """Return a mask of the cells in which the RE2 `pattern` occurs."""
    return convert_to_mask(pc.match_substring_regex(column, pattern))


def factorize_cells(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    """Return a text column's distinct cells and each row's code. The last code is for nulls."""
    encoded = column.dictionary_encode()
    levels = encoded.chunks[-1].dictionary.to_pylist() if encoded.chunks else []
    indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32())
    return [*levels, ""], convert_to_numpy(indices, "int32", len(levels))


def find_matching_cells(column: pa.ChunkedArray, pattern: str) -> dict[int, str]:
    """Return the stripped cells in which the RE2 `pattern` occurs, by row."""
    if not (is_match := match_cells(column, pattern)).any():
        return {}
    cells = map(str.strip, column.filter(create_bool_array(is_match)).to_pylist())
    return dict(zip(np.flatnonzero(is_match).tolist(), cells, strict=True))


def take_cells(column: pa.ChunkedArray, rows: NDArray[np.intp]) -> list[str]:
    """Return a text column's cells in these rows, stripped, and empty for nulls."""
    # Arrow's `take` concatenates the chunks first.
    return [(column[row].as_py() or "").strip() for row in rows.tolist()]


def create_bool_array(mask: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, _pack_bits(mask)])


def create_float_array(values: NDArray[np.float64]) -> pa.Array:
    """Convert NaN to null."""
    data = pa.py_buffer(np.ascontiguousarray(values, dtype=np.float64))
    return pa.Array.from_buffers(pa.float64(), len(values), [_pack_bits(~np.isnan(values)), data])


def create_string_array(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def _pack_bits(mask: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _unpack_bits(buffer: pa.Buffer, chunk: pa.Array) -> NDArray[np.bool_]:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[chunk.offset : chunk.offset + len(chunk)].view(bool)
