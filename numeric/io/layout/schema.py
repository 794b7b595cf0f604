"""The cell types of a table's typical row, and classification of other rows against them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from numeric.io.cells import SPREADSHEET_ERRORS, CellType, classify_cell_loosely, is_unit, is_value

_RULE = re.compile(r"[-=_+|:~*#─━\s]*")


@dataclass(frozen=True)
class RowSchema:
    types: tuple[CellType, ...]

    @property
    def width(self) -> int:
        return len(self.types)

    @cached_property
    def value_columns(self) -> list[int]:
        """The indices of the columns of numbers or dates."""
        return [index for index, kind in enumerate(self.types) if kind in ("number", "date")]

    def count_values(self, cells: list[str]) -> tuple[int, int]:
        """Count the cells of the value columns that have the column's type, and another type."""
        valid_count = invalid_count = 0
        for index in self.value_columns:
            cell_type = classify_cell_loosely(cells[index]) if index < len(cells) else "missing"
            valid_count += cell_type == self.types[index]
            invalid_count += cell_type not in (self.types[index], "missing")
        return valid_count, invalid_count

    def has_width(self, cells: list[str]) -> bool:
        """Return whether the row reaches the last value column and has no extra cells."""
        min_width = self.value_columns[-1] + 1 if self.value_columns else 1
        return len(cells) >= min_width and not any(cells[self.width :])

    def is_data(self, cells: list[str]) -> bool:
        """Return whether the row may be data, perhaps with missing or invalid cells."""
        if self._is_text(cells):
            return False
        valid_count, invalid_count = self.count_values(cells)
        if not self.has_width(cells):
            return valid_count > invalid_count
        if valid_count:
            return True
        first, *others = (cells[index] for index in self.value_columns)
        if invalid_count:  # such as ND in every column
            return set(others) == {first} and not is_unit(first)
        return not {first, *others} <= {"", "-", "–"}  # dashes are dimensionless units

    def is_record(self, cells: list[str]) -> bool:
        """Return whether the row is certainly data: it has the width, and mostly values."""
        if not self.has_width(cells) or self.is_key_value(cells) or self._is_text(cells):
            return False
        valid_count, invalid_count = self.count_values(cells)
        return valid_count > invalid_count

    def is_key_value(self, cells: list[str]) -> bool:
        """Return whether the row starts with a word, as "Gain,10", where data rows do not."""
        return self.types[0] != "text" and classify_cell_loosely(cells[0]) == "text"

    def has_only_labels(self, cells: list[str]) -> bool:
        is_shaped = self.has_width(cells) and not self.is_comment(cells)
        return is_shaped and not any(cells[index] for index in self.value_columns)

    def is_comment(self, cells: list[str]) -> bool:
        """Return whether the row starts with #, other than in a label such as #12, or #N/A."""
        first = cells[0]
        if not first.startswith("#") or first == "#N/A" or first in SPREADSHEET_ERRORS:
            return False
        is_label = self.types[0] == "text" and first[1:2].isalnum() and self.has_width(cells)
        return not (is_label and (first[1:].isdecimal() or self.count_values(cells)[0]))

    def _is_text(self, cells: list[str]) -> bool:
        """Return whether the row is a comment, a rule, or a sentence such as "10 ships"."""
        is_sentence = " " in cells[0] and not (any(cells[1:]) or is_value(cells[0]))
        return (is_sentence and self.width > 1) or self.is_comment(cells) or is_rule(cells)


def is_rule(cells: list[str]) -> bool:
    """Return whether the row is a horizontal rule."""
    return all(map(_RULE.fullmatch, cells)) and max(map(len, cells)) > 2


def infer_schema(sample: list[list[str]]) -> RowSchema:
    """Return the schema of the rows that hold most of the values."""
    sample = [cells for cells in sample if cells[0][:2] not in ("#", "# ")] or sample
    counts = Counter(tuple(map(classify_cell_loosely, cells)) for cells in reversed(sample))

    def score_types(types: tuple[CellType, ...]) -> tuple[int, int, int]:
        value_count = len(RowSchema(types).value_columns)
        # Metadata lines can outnumber a short table's rows, but seldom hold two numbers each.
        weight = value_count if value_count < 2 else 12 if counts[types] > 2 else 4
        return counts[types] * weight, value_count, counts[types]

    typical = max(counts, key=score_types)
    value_columns = RowSchema(typical).value_columns
    similar = [
        types
        for types, _ in counts.most_common()
        if len(types) == len(typical) and any(types[i] == typical[i] for i in value_columns)
    ]
    # A column that is usually empty has the type of its other cells, unless those may be keys.
    merged = list(typical)
    for types in similar:
        if types[0] != "text" or typical[0] == "text":
            merged = [b if a == "missing" else a for a, b in zip(merged, types, strict=True)]
    return RowSchema(tuple(merged))
