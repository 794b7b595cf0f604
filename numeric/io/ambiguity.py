"""The other plausible readings of a layout: refused, or offered when a column is not found."""

import csv
import io
import re
from itertools import batched, starmap, takewhile

import numpy as np
import pyarrow as pa

from numeric.errors import Remedy, TableError
from numeric.io.arrow import match_cells
from numeric.io.cells import MISSING_PATTERN, escape_literal, is_unit, is_value, parse_headings
from numeric.io.errors import quote_text
from numeric.io.grid import Grid
from numeric.io.layout.data_rows import TableLayout, has_named_rows
from numeric.io.layout.header import align_names, is_complete_header, is_index, split_names
from numeric.io.options import WHITESPACE, ReadOptions
from numeric.io.table import RowIndices

MAX_SEARCHED_ROWS = 100
MAX_LISTED_TABLES = 5
MAX_SPLIT_ROWS = 4
NO_HEADER = Remedy({"header": "none"}, "the file has no header")
TRANSPOSED = Remedy({"transpose": True}, "each row is a variable")
NOT_TRANSPOSED = Remedy({"transpose": False}, "each row is an observation")


def check_first_row(layout: TableLayout) -> None:
    """Refuse a first row with numbers that may be names."""
    grid, schema, header = layout.grid, layout.schema, layout.header
    if (row := header.ambiguous_row) is None:
        return
    other = int(grid.locations.numbers[header.rows[0]]) if header.rows else "none"
    remedies = [
        Remedy({"header": int(grid.locations.numbers[row])}, "it names the columns"),
        Remedy({"header": other}, "it is a data row"),
    ]
    is_wide = schema.types[0] == "text" and len(schema.value_columns) > len(grid) - row
    raise TableError(
        f"{grid.locations.format_row(row).capitalize()} may be the header or a data row: "
        f"{quote_text(grid.get_text(row))}.",
        remedies=remedies + [TRANSPOSED] * is_wide,
    )


def infer_transposition(layout: TableLayout) -> bool:
    """Return whether named rows are under an empty cell and 1, 2, 3, …. With no header, refuse."""
    if not has_named_rows(layout):
        return False
    if any(names := layout.header.names):
        return not names[0] and is_index(names, 2 * len(layout.rows))
    reason = f"The file has no header, and each of its {len(layout.rows)} rows starts with a name."
    raise TableError(reason, remedies=[TRANSPOSED, NOT_TRANSPOSED])


def check_header(layout: TableLayout) -> None:
    """Refuse a header whose names cannot be assigned to the columns in exactly one way."""
    grid, header, start = layout.grid, layout.header, int(layout.rows[0])
    if header.rows:
        row = header.rows[0]
        aligned, names = align_names(grid, row), split_names(grid, layout.schema, row)
        if aligned and names and len(aligned) == len(names) and aligned != names:
            raise TableError(
                f"The names on {grid.locations.format_row(row)} are not aligned with the columns.",
                remedies=[
                    _create_names_remedy(aligned, "each phrase names the column below it"),
                    _create_names_remedy(names, "each word names one column"),
                ],
            )
        return
    if len(layout.rows) > 1 and is_complete_header(grid, layout.schema, start):
        remedy = grid.locations.create_selection_remedy(layout.rows[1:], "it is the header")
        location = grid.locations.format_row(start)
        raise TableError(f"The data start at {location}, which has no values.", remedies=[remedy])
    cells = grid.get_cells(start - 1) if start and not grid.is_after_blank_row(start) else []
    if not cells or grid.delimiter == WHITESPACE or layout.schema.is_comment(cells):
        return
    numbers = (",".join(cells) for cells in grid.sample_rows(layout.rows))
    if len(cells) == 1 and all(re.fullmatch(r"[-+]?\d+(,\d+)?", number) for number in numbers):
        if grid.delimiter == "," and layout.width == 2:
            raise TableError(
                f"{quote_text(grid.get_text(start))} on {grid.locations.format_row(start)} could "
                "be one number or two.",
                remedies=[Remedy({"decimal": ","}, "it is one number"), NO_HEADER],
            )
    elif 1 < sum(map(bool, cells)) < layout.width and not any(map(is_value, cells)):
        raise TableError(
            f"{grid.locations.format_row(start - 1).capitalize()} has {len(cells)} names "
            f"({quote_text(grid.get_text(start - 1))}), but the rows below have {layout.width} "
            "cells. An unquoted delimiter cannot also be the decimal mark.",
            remedies=[
                *starmap(_create_names_remedy, _assign_words(cells, layout.width)),
                NO_HEADER,
            ],
        )


def check_skipped_rows(layout: TableLayout) -> None:
    """Refuse a file whose skipped rows hold another table with the same types or names."""
    grid, schema = layout.grid, layout.schema
    if not schema.value_columns:
        return
    above = layout.skipped_above
    records = [row for row in above if schema.is_record(grid.get_cells(row))]
    is_headed = any(row > 0 and is_complete_header(grid, schema, row - 1) for row in records[:1])
    if is_headed or (len(records) > 2 and schema.types[0] != "text"):
        rows = np.r_[records[0] : layout.rows[0], layout.rows]
        raise create_second_table_error(layout, rows, np.setdiff1d(rows, [*records, *layout.rows]))
    names = set(filter(None, layout.header.names))
    for row in [*above, *layout.skipped_below]:
        block = _find_block(grid, row) if len(names.intersection(grid.get_cells(row))) > 1 else []
        if block and layout.rows[0] not in block:
            rows = np.union1d(layout.rows, [row, *block])
            raise create_second_table_error(layout, rows, [row], is_stackable=False)


def check_repeated_headers(layout: TableLayout, arrays: list[pa.ChunkedArray]) -> None:
    """Refuse data rows that hold a header. Such rows make columns of numbers parse as text."""
    grid, schema, names = layout.grid, layout.schema, layout.header.names
    texts = [index for index, array in enumerate(arrays) if array.type == pa.string()]
    numbers = [index for index in schema.value_columns if schema.types[index] == "number"]
    if numbers and set(numbers) <= set(texts):
        cells = arrays[numbers[0]]
        is_candidate = match_cells(cells, r"^\s*\pL") & ~match_cells(cells, MISSING_PATTERN)
    elif texts and texts[0] < len(names) and names[texts[0]]:
        is_candidate = match_cells(arrays[texts[0]], f"^{escape_literal(names[texts[0]])}$")
    else:
        return
    headers = [
        row
        for row in layout.rows[is_candidate][: 20 * MAX_SEARCHED_ROWS].tolist()
        if grid.get_cells(row) == names
        or (len(numbers) > 1 and is_complete_header(grid, schema, row))
    ]
    if headers:
        raise create_second_table_error(layout, layout.rows, headers)


def create_second_table_error(
    layout: TableLayout, rows: RowIndices, separators: RowIndices, is_stackable: bool = True
) -> TableError:
    """`separators` are the rows that divide `rows` into tables."""
    grid, schema = layout.grid, layout.schema
    # Titles and units adjoin the separators.
    neighbours = np.intersect1d(np.add.outer(separators, np.arange(-3, 4)), rows).tolist()
    texts = [row for row in neighbours if not any(map(is_value, grid.get_cells(row)))]
    excluded = np.union1d(separators, [r for r in texts if not schema.is_data(grid.get_cells(r))])
    data_rows = np.setdiff1d(rows, excluded)
    is_new_block = np.diff(np.searchsorted(excluded, data_rows)) > 0
    if not is_stackable:
        is_new_block |= np.diff(np.isin(data_rows, layout.rows))
    blocks = np.split(data_rows, np.flatnonzero(is_new_block) + 1)
    remedies = [
        grid.locations.create_selection_remedy(block, f"read only table {number}")
        for number, block in enumerate(blocks[:MAX_LISTED_TABLES], start=1)
        if len(block)
    ]
    if is_stackable and len(blocks) > 1:
        remedies.append(grid.locations.create_selection_remedy(data_rows, "they are one table"))
    row = int(next((row for row in excluded if len(blocks[0]) and row > blocks[0][0]), excluded[0]))
    return TableError(
        f"The file has another table or a remark at {grid.locations.format_row(row)}: "
        f"{quote_text(grid.get_text(row))}.",
        remedies=remedies,
    )


def create_summary_error(
    layout: TableLayout, summaries: list[int], ambiguous: list[int], options: ReadOptions
) -> TableError:
    """`summaries` and `ambiguous` are positions in `layout.rows`."""
    grid, rows = layout.grid, layout.rows[ambiguous]
    included = np.delete(layout.rows, summaries)
    # In a column of numbers, the label of a data row is a missing value.
    keys = [c[0] if layout.schema.is_key_value(c) else "" for c in map(grid.get_cells, rows)]
    remedies = []
    # The data may end at any row of a short block.
    for count in range(len(rows), -1, -1 if len(rows) <= MAX_SPLIT_ROWS else -len(rows)):
        subject = rows[count:] if count < len(rows) else rows
        verb = "are" if len(subject) > 1 else "is"
        meaning = f"{grid.locations.format_rows(subject)} {verb}{' not' * (count < len(rows))} data"
        if len(selected := np.setdiff1d(included, rows[count:])):
            remedy = grid.locations.create_selection_remedy(selected, meaning)
            if missing := sorted(set(keys[:count]) - {""}):
                remedy = Remedy(
                    {**remedy.options, "missing": [*options.missing, *missing]}, meaning
                )
            remedies.append(remedy)
    return TableError(
        f"{grid.locations.format_row(rows[0]).capitalize()} may be a summary, but its label and "
        f"its values do not both show that: {quote_text(grid.get_text(rows[0]))}.",
        remedies=remedies,
    )


def find_alternatives(layout: TableLayout, options: ReadOptions) -> list[tuple[Remedy, list[str]]]:
    """Return other readings of the file, each with the column names that it gives."""
    grid, schema, header = layout.grid, layout.schema, layout.header
    readings: list[tuple[Remedy, list[str]]] = []
    if options.names is not None:
        return readings
    first_rows = layout.rows[:-1][: 0 if header.rows or options.lines else 3].tolist()
    above = layout.skipped_above[::-1][:MAX_SEARCHED_ROWS]
    for row in [*header.rows[1:], *above, *first_rows, *layout.skipped_below[:MAX_SEARCHED_ROWS]]:
        names, cells = split_names(grid, schema, row), grid.get_raw_cells(row)
        remedy = Remedy({"header": int(grid.locations.numbers[row])}, "this line is the header")
        is_outside = not layout.rows[0] - 1 <= row < layout.rows[-1]
        if is_outside and (block := _find_block(grid, row)):
            selection = grid.locations.create_selection_remedy(block, "read this other table")
            readings.append((Remedy({**remedy.options, **selection.options}, selection[1]), cells))
        elif names and row < layout.rows[-1]:
            readings.append((remedy, names))
        elif row == layout.rows[0] - 1:
            assignments = _assign_words(cells[cells[0] == "#" :], layout.width)
            readings += [(_create_names_remedy(*pair), pair[0]) for pair in assignments]
        if names and header.rows and row + 1 == header.rows[0]:
            joined = [
                " ".join(dict.fromkeys(p)).strip() for p in zip(names, header.names, strict=False)
            ]
            readings.append((_create_names_remedy(joined, "each name spans two lines"), joined))
    if header.rows:
        readings.append((NO_HEADER, [""] * layout.width))
    if schema.types[0] == "text" and len(schema.value_columns) > 1:
        labels = [grid.get_cells(row)[0] for row in layout.rows[:MAX_SEARCHED_ROWS]]
        readings.append((TRANSPOSED, labels))
    if layout.width == 1 and grid.delimiter and (sep := re.search("[:~^!@&]", header.names[0])):
        remedy = Remedy({"sep": sep[0]}, "this character is the delimiter")
        readings.append((remedy, header.names[0].split(sep[0])))
    return [(remedy, [h.name for h in parse_headings(names)]) for remedy, names in readings]


def _find_block(grid: Grid, header_row: int) -> list[int]:
    """Return the adjoining rows below `header_row` that hold two values each."""

    def has_values(row: int) -> bool:
        is_adjacent = row == header_row + 1 or not grid.is_after_blank_row(row)
        return is_adjacent and sum(map(is_value, grid.get_cells(row))) > 1

    if any(map(is_value, grid.get_cells(header_row))):
        return []
    return list(takewhile(has_values, range(header_row + 1, len(grid))))


def _assign_words(words: list[str], width: int) -> list[tuple[list[str], str]]:
    """Return the ways to name `width` columns with more or fewer words, each with its meaning."""
    if len(words) <= width:
        padding = [""] * (width - len(words))
        return [
            ([*words, *padding], "these are the names of the first columns"),
            ([*padding, *words], "these are the names of the last columns"),
        ]
    if len(words) == 2 * width and any(map(is_unit, words[1::2])):
        names = [f"{name} ({unit})" for name, unit in batched(words, 2, strict=True)]
        return [(names, "a unit follows each name")]
    length = len(words) - width + 1
    phrases = [" ".join(words[i : i + length]) for i in range(min(width, MAX_LISTED_TABLES))]
    return [
        ([*words[:index], phrase, *words[index + length :]], f"{quote_text(phrase)} is one name")
        for index, phrase in enumerate(phrases)
    ]


def _create_names_remedy(names: list[str], meaning: str) -> Remedy:
    filled = (name or f"column{number}" for number, name in enumerate(names, start=1))
    csv.writer(text := io.StringIO(), lineterminator="").writerow(filled)
    return Remedy({"names": text.getvalue()}, meaning)
