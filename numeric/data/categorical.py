"""Encode a column as the levels of a categorical variable."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import RowIndices, is_null
from numeric.data.containers import Mask
from numeric.data.validation import quote_column_name
from numeric.errors import InputError

MISSING_CODE = -1
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Levels:
    """A column's distinct values, in declared or sorted order, and each row's index among them."""

    keys: tuple[Hashable, ...]
    labels: tuple[str, ...]  # as written; "0.50" may have the key 0.5
    codes: RowIndices

    @cached_property
    def code_by_label(self) -> dict[str, int]:
        """The code of each spelling that identifies a level."""
        index = {}
        for code, (key, label) in enumerate(zip(self.keys, self.labels, strict=True)):
            if type(key) is int and abs(key) < 1e15:
                index[f"{key}.0"] = code
            index[str(key)] = index[label] = code
        return index

    def translate_codes(self, index: Mapping[str, int]) -> RowIndices:
        """Each row's code under another column's `index`, or `MISSING_CODE` if it has none."""
        codes = [index.get(label, MISSING_CODE) for label in self.labels]
        return np.array([*codes, MISSING_CODE], np.intp)[self.codes]


def encode_levels(
    values: NDArray[Any], mask: Mask | None = None, categories: Sequence[Hashable] = ()
) -> Levels:
    """The levels that occur in `values`. Those in `categories` come first, in that order."""
    if values.dtype.kind in "fiubM":
        distinct, codes = np.unique(values, return_inverse=True)
        entries = distinct.tolist()
        if values.dtype.kind == "M":
            texts = np.datetime_as_string(distinct, unit="auto").tolist()
            entries = [None if text == "NaT" else text for text in texts]
    else:
        rows = values.tolist()
        code_by_entry = {entry: code for code, entry in enumerate(dict.fromkeys(rows))}
        entries, codes = list(code_by_entry), np.array([code_by_entry[e] for e in rows], np.intp)
    if mask is not None:
        codes = np.where(mask, len(entries), codes)
    counts = np.bincount(codes, minlength=len(entries) + 1).tolist()
    keys = [
        _normalize_key(entry) if count and not is_missing_label(entry) else None
        for entry, count in zip([*entries, None], counts, strict=True)
    ]
    ranks = {_normalize_key(category): rank for rank, category in enumerate(categories)}
    ordered = sorted(set(keys) - {None}, key=lambda k: (ranks.get(k, len(ranks)), _get_sort_key(k)))
    code_by_key = {key: code for code, key in enumerate(ordered)}
    recoded = np.array([code_by_key.get(key, MISSING_CODE) for key in keys], np.intp)[codes]
    return Levels(tuple(ordered), tuple(map(str, ordered)), recoded)


def encode_numeric_labels(levels: Levels, numbers: NDArray[Any]) -> Levels:
    """Order the levels of a file's numeric column by its `numbers`. 1.1 and 1.10 stay distinct.

    The keys become numbers only if every label is in the shortest form or all have equal decimals.
    """
    codes, first_rows = np.unique(levels.codes, return_index=True)
    values = map(_normalize_key, numbers[first_rows[codes != MISSING_CODE]].tolist())
    number_by_label = dict(zip(levels.labels, values, strict=True))
    labels = sorted(levels.labels, key=lambda label: _get_sort_key(number_by_label[label]))
    keys: list[Any] = [number_by_label[label] for label in labels]
    pairs = [(label.replace(",", "."), key) for label, key in zip(labels, keys, strict=True)]
    decimals = max((len(text.partition(".")[2]) for text, _ in pairs), default=0)
    is_numeric = len(set(keys) - {None}) == len(keys) and (
        all(text in (str(key), f"{key}.0") or "e" in text.lower() for text, key in pairs)
        or all(text == f"{key:.{decimals}f}" for text, key in pairs)
    )
    codes = levels.translate_codes({label: code for code, label in enumerate(labels)})
    return Levels(tuple(keys if is_numeric else labels), tuple(labels), codes)


def reject_numeric_text(levels: Levels, name: str) -> None:
    """Reject a text column of decimals with a few words, which is unlikely to be categorical."""
    words = [label for label in levels.labels if not _NUMBER.fullmatch(label.strip())]
    has_decimals = any("." in label for label in set(levels.labels) - set(words))
    if has_decimals and 2 * len(words) < len(levels.labels):
        example = f", and {min(words)!r:.40} among them" if words else ""
        raise InputError(
            f"Column '{name}' is text, but it holds numbers{example}. Convert it to numbers, or "
            f"write C({quote_column_name(name)}) if they are group labels."
        )


def is_missing_label(entry: object) -> bool:
    return not entry if isinstance(entry, str) else is_null(entry)


def _normalize_key(key: Hashable) -> Hashable:
    key = key.item() if isinstance(key, np.generic) else key
    if isinstance(key, bytes):
        return key.decode()
    return int(key) if isinstance(key, float) and key.is_integer() and abs(key) < 1e16 else key


def _get_sort_key(key: Hashable) -> tuple[int, float | str]:
    return (0, key) if isinstance(key, int | float) else (1, str(key))
