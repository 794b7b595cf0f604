"""Reading of a worksheet's cells, merged ranges, and hidden rows and columns."""

import io
import lzma
import re
import zipfile
import zlib
from dataclasses import dataclass
from datetime import timedelta
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from numeric.errors import Remedy, TableError
from numeric.io.cells import detect_decimal_mark, is_value
from numeric.io.errors import MAX_BYTES, MAX_WORKBOOK_CELLS, check_limit, quote_text
from numeric.io.grid import CellGrid
from numeric.io.options import ReadOptions
from numeric.io.table import SourceLocations

_FORMAT_ERRORS = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, ElementTree.ParseError),
    *(EOFError, LookupError, OSError, RuntimeError, ValueError),
)
_HIDDEN_TAG = re.compile(
    rb"""<(?:\w+:)?(row|col)\s(?=[^>]*\b(?:hidden=.(?:1|true)|(?:ht|width)=.0(?:\.0*)?["'])"""
    rb"""|(?![^>]*\bht=)[^>]*\bcustomHeight=.1)([^>]*)>"""  # openpyxl omits a height of 0
)


@dataclass(frozen=True)
class Worksheet:
    name: str
    grid: CellGrid
    decimal_mark: str
    hidden_rows: tuple[int, ...] = ()  # numbered from 1
    hidden_columns: tuple[int, ...] = ()


def read_worksheet(data: bytes, options: ReadOptions) -> Worksheet:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            _check_size(archive)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        xlsx = archive if archive and "xl/workbook.xml" in archive.namelist() else None
        if not xlsx and options.hidden != "include" and _may_have_hidden_cells(archive):
            raise TableError(
                "The workbook may have hidden rows or columns, which are located only in .xlsx.",
                remedies=[Remedy({"hidden": "include"}, "read every row and column")],
            )
        has_merges = archive is xlsx  # calamine reads those of .xls and .xlsx only
        sheets = [
            _convert_sheet(name, _read_values(book, name, has_merges), xlsx, options)
            for name in _list_sheet_names(book, options.sheet)
        ]
    except TableError:
        raise
    except _FORMAT_ERRORS as error:
        raise TableError(f"The file is not a workbook, or is damaged ({error}).") from None
    return _select_sheet(sheets)


def _may_have_hidden_cells(archive: zipfile.ZipFile | None) -> bool:
    """calamine reports no hidden cells. An .ods file can be searched; .xls and .xlsb are binary."""
    if archive and "content.xml" in archive.namelist():
        return bool(re.search(rb"visibility=.(?:collapse|filter)", archive.read("content.xml")))
    return True


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is read as a full rectangle, however few of its cells are filled."""
    parts = archive.infolist()
    check_limit(sum(part.file_size for part in parts), MAX_BYTES // 2, "bytes when unpacked")
    for part in parts:
        if "worksheets/" in part.filename:
            xml = archive.read(part)
            letters = set(re.findall(rb'c r="([A-Z]{2,3})\d+"[^>/]*>', xml))
            width = max(map(_parse_column_letters, letters), default=26)
            last_cell = xml.rfind(b"c r=", 0, max(xml.rfind(b"v>"), xml.rfind(b"is>")))
            reference = re.search(rb'r="[A-Z]+(\d{1,9})"', xml[last_cell:])
            height = int(reference[1]) if reference else 0
            check_limit(height * (width - 25), MAX_WORKBOOK_CELLS, "cells on a sheet")
            check_limit(xml.count(b"v>") // 2, MAX_WORKBOOK_CELLS, "cells on a sheet")


def _parse_column_letters(letters: bytes) -> int:
    return sum((code - ord("@")) * 26**power for power, code in enumerate(reversed(letters)))


def _list_sheet_names(book: CalamineWorkbook, requested: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if requested is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [s.name for s in sheets if s.name.casefold() == str(requested).casefold()]
    if not names:
        missing = "visible sheet" if requested is None else f"sheet {quote_text(str(requested))}"
        raise _create_sheet_error(f"The workbook has no {missing}.", [s.name for s in sheets])
    return names


def _select_sheet(sheets: list[Worksheet]) -> Worksheet:
    """Return the only sheet with a table. A sheet of notes has at most one number a row."""

    def has_table(grid: CellGrid, min_values: int) -> bool:
        sample = grid.sample_rows(range(len(grid)))
        return sum(sum(map(is_value, cells)) >= min_values for cells in sample) > 1

    for min_values in (2, 1):
        tables = {sheet.name: sheet for sheet in sheets if has_table(sheet.grid, min_values)}
        if len(tables) > 1:
            reason = f"The workbook has tables on the sheets {', '.join(map(quote_text, tables))}."
            raise _create_sheet_error(reason, list(tables))
        if tables:
            return tables.popitem()[1]
    return max(sheets, key=lambda sheet: len(sheet.grid))


def _create_sheet_error(reason: str, names: list[str]) -> TableError:
    return TableError(reason, remedies=[Remedy({"sheet": n}, "read this sheet") for n in names])


def _read_values(book: CalamineWorkbook, name: str, has_merges: bool) -> list[list[object]]:
    """Return a sheet's rows, with each merged value repeated over its range."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows: list[list[object]] = [list(row) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        if top < len(rows) and left < len(rows[top]):
            # A heading, even one such as 2024, spans columns but is not a value of each.
            filled = [text for cell in rows[top] if (text := str(cell).strip())]
            stop = right + 1 if len(filled) > 1 and any(map(is_value, filled)) else left + 1
            for cells in rows[top : bottom + 1]:
                cells[left:stop] = [rows[top][left]] * len(cells[left:stop])
    return rows


def _convert_sheet(
    name: str, values: list[list[object]], xlsx: zipfile.ZipFile | None, options: ReadOptions
) -> Worksheet:
    """Format numbers exactly, with the decimal mark of any that the sheet stores as text."""
    texts = {cell.strip() for row in values[:1000] for cell in row if isinstance(cell, str)}
    mark = options.decimal or detect_decimal_mark(texts) or "."

    def format_cell(cell: object) -> str:
        if isinstance(cell, timedelta):
            cell = cell.total_seconds()
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", mark)
        return str(cell).strip()

    rows = [list(map(format_cell, row)) for row in values]
    hidden_rows, hidden_columns = (
        _find_hidden_cells(xlsx, name, len(rows[0])) if xlsx and rows else ([], [])
    )
    hidden_columns = [number for number in hidden_columns if any(r[number - 1] for r in rows)]
    if options.hidden == "skip" and hidden_columns:
        visible = [i for i in range(len(rows[0])) if i + 1 not in hidden_columns]
        rows = [[cells[index] for index in visible] for cells in rows]
    grid = CellGrid(rows, SourceLocations("row", np.arange(1, len(rows) + 1)), options)
    return Worksheet(name, grid, mark, tuple(hidden_rows), tuple(hidden_columns))


def _find_hidden_cells(
    archive: zipfile.ZipFile, name: str, width: int
) -> tuple[list[int], list[int]]:
    """Return the numbers of the hidden rows and columns, which calamine does not report."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next((sheet.attrib for sheet in sheets if sheet.get("name") == name), {})
    identifier = next((value for key, value in attributes.items() if key.endswith("}id")), "")
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {relation.get("Id"): relation.get("Target", "") for relation in relations}[identifier]
    rows: list[int] = []
    columns: list[int] = []
    for tag, text in _HIDDEN_TAG.findall(
        archive.read(target[1:] if target[0] == "/" else f"xl/{target}")
    ):
        numbers = {key: int(n) for key, n in re.findall(rb"""\b(r|min|max)=["'](\d+)""", text)}
        if tag == b"row":
            rows.append(numbers[b"r"])
        else:
            columns += range(max(numbers[b"min"], 1), min(numbers[b"max"], width) + 1)
    return rows, columns
