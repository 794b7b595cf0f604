"""Conversion of Arrow columns to a table's columns of numbers, dates or labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from numeric.errors import Remedy, TableError
from numeric.io.arrow import convert_to_numpy, factorize_cells, match_cells, take_cells
from numeric.io.cell_parsers import (
    DURATION,
    ColumnContext,
    convert_durations,
    convert_timestamps,
    find_present_cells,
    find_shared_unit,
    has_long_integers,
    parse_dates,
    parse_durations,
    parse_numbers,
)
from numeric.io.cells import (
    IDENTIFIER_PATTERN,
    MISSING_LABELS,
    MISSING_VALUES,
    classify_cell_loosely,
    escape_literal,
    is_value,
    normalize_text,
)
from numeric.io.errors import quote_text
from numeric.io.grid import sample_indices
from numeric.io.table import LazyArray, TableColumn

type TextLoader = Callable[[], pa.ChunkedArray]

SAMPLE_CELLS = 200
SECONDS_FORMAT = "times counted in seconds"
# A column with this many distinct numbers among its words is numeric, with invalid cells.
MIN_DISTINCT_NUMBERS = 3


def convert_column(
    array: pa.ChunkedArray, context: ColumnContext, load_text: TextLoader | None = None
) -> tuple[TableColumn, str]:
    """Return the column, and a description of its number format unless that is the plain one.

    `load_text` returns the source text of a column of floats.
    """
    if pa.types.is_duration(array.type) or pa.types.is_time(array.type):
        return replace(TableColumn.from_array(convert_durations(array)), unit="s"), SECONDS_FORMAT
    if pa.types.is_temporal(array.type):
        return TableColumn.from_array(convert_timestamps(array)), ""
    if pa.types.is_dictionary(array.type):
        declared = (label for chunk in array.chunks for label in chunk.dictionary.to_pylist())
        labels = LazyArray(_parse_labels, array.cast(pa.string()), context)
        categories = tuple(dict.fromkeys(normalize_text(str(label)) for label in declared))
        return TableColumn("text", labels, labels, labels, categories=categories), ""
    if not pa.types.is_floating(array.type):
        return _convert_text_column(array, context)
    values = convert_to_numpy(array, f"float{array.type.bit_width}", np.nan)
    # Only the text has every digit, and shows whether a point may separate thousands.
    is_mark_known = context.options.decimal or context.detected_mark or context.delimiter == ","
    if load_text and (has_long_integers(values) or not (is_mark_known or _are_integers(values))):
        return _convert_text_column(load_text(), context)
    column = TableColumn.from_array(_mask_sentinels(values, context))
    if load_text:
        column = replace(column, labels=LazyArray(_load_numeric_labels, load_text, values))
    return column, ""


def make_names_unique(columns: Sequence[tuple[str, TableColumn]]) -> dict[str, TableColumn]:
    """Number the columns that share a name. The name itself raises an error that says so."""
    counts = Counter(name for name, _ in columns)
    suffixes: Counter[str] = Counter()
    unique: dict[str, TableColumn] = {}
    for name, column in columns:
        if counts[name] == 1:
            unique[name] = column
            continue
        suffixes[name] += 1
        while f"{name}_{suffixes[name]}" in counts:
            suffixes[name] += 1
        numbered = f"{name}_{suffixes[name]}"
        reason = (
            f"{counts[name]} columns are named {quote_text(name)}. They are numbered from the "
            f"left: write {quote_text(numbered)} for the first."
        )
        failure = LazyArray(_raise_error, TableError(reason))
        unique.setdefault(name, TableColumn("text", failure, failure, None))
        unique[numbered] = column
    return unique


def _convert_text_column(cells: pa.ChunkedArray, context: ColumnContext) -> tuple[TableColumn, str]:
    if context.options.missing:
        tokens = "|".join(map(escape_literal, context.options.missing))
        cells = pc.replace_substring_regex(cells, rf"^\s*(?:{tokens})\s*$", "")
    labels, raw = LazyArray(_parse_labels, cells, context), LazyArray(_decode_cells, cells)
    sample = _sample_present_cells(cells)
    types = Counter(map(classify_cell_loosely, sample))
    if types["date"] > max(types["number"], types["text"] - 1):
        return TableColumn("date", LazyArray(parse_dates, cells, context), labels, raw), ""
    if 2 * sum(bool(DURATION.fullmatch(cell)) for cell in sample) > len(sample):
        seconds = LazyArray(parse_durations, cells, context)
        return TableColumn("number", seconds, labels, raw, "s"), SECONDS_FORMAT
    unit = find_shared_unit(sample)
    # With no sample, the cells may still be labels such as None and -.
    if (not unit and _is_label_sample(sample)) or (not sample and labels.array.any()):
        return TableColumn("text", labels, labels, raw), ""
    try:
        values, grouping = parse_numbers(cells, unit, context)
    except TableError as error:
        failure = LazyArray(_raise_error, error.with_traceback(None))
        return TableColumn("number", failure, labels, raw, is_parseable=False), ""
    column = TableColumn.from_array(_mask_sentinels(values, context))
    column = replace(column, labels=LazyArray(_format_numeric_labels, cells, values), unit=unit)
    if unit or match_cells(cells, IDENTIFIER_PATTERN).any():
        column = replace(column, cells=raw)
    return column, grouping or (unit and f"the unit {quote_text(unit)} in each cell")


def _are_integers(values: np.ndarray) -> bool:
    return bool(np.array_equal(values, np.trunc(values), equal_nan=True))


def _mask_sentinels(values: np.ndarray, context: ColumnContext) -> np.ndarray:
    """A missing value such as -999 also matches -999.0."""
    for token in context.options.missing if values.dtype.kind == "f" else ():
        if re.fullmatch(r"[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?", token):
            values[values == float(token.replace(",", "."))] = np.nan
    return values


def _is_label_sample(sample: list[str]) -> bool:
    """Numbers among one or two words, such as ND, are measurements however few they are."""
    numbers = [cell for cell in sample if classify_cell_loosely(cell) == "number"]
    if 2 * len(numbers) >= len(sample) or len(set(numbers)) >= MIN_DISTINCT_NUMBERS:
        return False
    return len(set(sample) - set(numbers)) > 2 or not any(map(is_value, numbers))


def _sample_present_cells(cells: pa.ChunkedArray) -> list[str]:
    rows = np.asarray(sample_indices(len(cells), SAMPLE_CELLS))
    sample = [text for text in take_cells(cells, rows) if text not in MISSING_VALUES]
    if 2 * len(sample) > len(rows):
        return sample
    rows = np.flatnonzero(find_present_cells(pc.utf8_trim_whitespace(cells)))
    return take_cells(cells, rows[list(sample_indices(len(rows), SAMPLE_CELLS))])


def _raise_error(error: TableError) -> np.ndarray:
    raise TableError(error.reason, remedies=error.remedies)


def _decode_cells(cells: pa.ChunkedArray) -> NDArray[np.object_]:
    levels, codes = factorize_cells(cells)
    return np.asarray(np.array([level.strip() for level in levels], dtype=object)[codes])


def _load_numeric_labels(load_text: TextLoader, values: np.ndarray) -> NDArray[np.object_]:
    return _format_numeric_labels(load_text(), values)


def _format_numeric_labels(cells: pa.ChunkedArray, values: np.ndarray) -> NDArray[np.object_]:
    labels = _decode_cells(cells)
    labels[np.ma.getmaskarray(values) | np.isnan(np.ma.getdata(values))] = None
    return labels


def _parse_labels(cells: pa.ChunkedArray, context: ColumnContext) -> NDArray[np.object_]:
    levels, codes = factorize_cells(cells)
    missing = MISSING_LABELS.union(context.options.missing)
    labels = [None if (label := normalize_text(text)) in missing else label for text in levels]
    if context.options.similar_labels != "keep":
        _merge_similar_labels(labels, codes, context)
    return np.asarray(np.array(labels, dtype=object)[codes])


def _merge_similar_labels(
    labels: list[str | None], codes: NDArray[np.int32], context: ColumnContext
) -> None:
    """Male, male and Male. may be one group or three. AA, Aa and aa are genotypes."""
    counts = np.bincount(codes, minlength=len(labels))
    spellings: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        if (label := labels[code]) is None:
            continue
        key = unicodedata.normalize("NFKC", label).rstrip(".").casefold()
        usual = spellings.setdefault(key, label)
        if context.options.similar_labels == "merge":
            labels[code] = usual
        elif usual != label and (len(key) > 2 or counts[code] == 1):
            raise context.create_error(
                int(np.argmax(codes == code)),
                f"{quote_text(label)} differs from {quote_text(usual)} only in case or form.",
                [
                    Remedy({"similar_labels": "merge"}, "they are one group"),
                    Remedy({"similar_labels": "keep"}, "they are different groups"),
                ],
            )
