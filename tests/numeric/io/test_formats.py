"""Workbooks and Parquet."""

import io
import os
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from numeric.io import TableError, read_table

SHEET_ROWS = [
    ["day", "x (s)", "y"],
    [date(2026, 1, 3), 1.234, 2],
    [datetime(2026, 1, 4, 6), 0.25, 5],
]


def create_workbook(customize=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if customize:
        customize(book.worksheets[-1])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def create_parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def test_sheet_with_table_is_selected(read):
    shifted = [["Title"], [], *([None, *row] for row in SHEET_ROWS), [None, "Total", 1.484, 7]]
    table = read(create_workbook(Notes=[["Read me"], ["Version", 2]], Run=shifted))
    assert list(table) == ["day", "x", "y"]
    assert table["x"].tolist() == [1.234, 0.25]
    assert table["day"].tolist() == [datetime(2026, 1, 3), datetime(2026, 1, 4, 6)]
    assert table.place(0) == "row 4"
    assert "sheet 'Run'" in table.notes[0]


def test_two_sheets_with_tables_require_option(read):
    data = create_workbook(A=SHEET_ROWS, B=[["u", "v"], [1, 2], [3, 4]])
    with pytest.raises(TableError, match=r"'A', 'B'.*\n  sheet='A'.*\n  sheet='B'"):
        read(data)
    assert list(read(data, sheet="b")) == ["u", "v"]
    with pytest.raises(TableError, match="no sheet 'C'"):
        read(data, sheet="C")


def test_numbers_stored_as_text_are_parsed(read):
    table = read(
        create_workbook(A=[["x", "y"], [1.234, "2,5"], [2.345, 3.125], [3.456, "1.000,5"]])
    )
    assert table["x"].tolist() == [1.234, 2.345, 3.456]
    assert table["y"].tolist() == [2.5, 3.125, 1000.5]


def test_sparse_sheet_exceeds_cell_limit(read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(buffer := io.BytesIO())
    with pytest.raises(TableError, match="cells on a sheet"):
        read(buffer.getvalue())


@pytest.mark.parametrize("dimension", ["row", "column"])
def test_hidden_cells_are_ambiguous(read, dimension):
    def hide_cells(sheet):
        getattr(sheet, f"{dimension}_dimensions")[3 if dimension == "row" else "B"].hidden = True

    data = create_workbook(hide_cells, Notes=[["Read me"]], A=[["x", "y"], [1, 2], [3, 5], [4, 9]])
    with pytest.raises(TableError, match=r"hidden cells: (row 3|file column 2)") as caught:
        read(data)
    included, skipped = (read(data, **remedy.options) for remedy in caught.value.remedies)
    assert (list(included), included["x"].tolist()) == (["x", "y"], [1, 3, 4])
    expected = (["x", "y"], [1, 4]) if dimension == "row" else (["x"], [1, 3, 4])
    assert (list(skipped), skipped["x"].tolist()) == expected


def test_merged_value_fills_its_range(read):
    def merge_cells(sheet):
        for cell_range in ("A1:C1", "A3:A4", "B3:B4", "B5:C5"):
            sheet.merge_cells(cell_range)

    rows = [["Title"], ["g", "x", "y"], ["a", 1, 2], [None, None, 3], ["b", 7]]
    table = read(create_workbook(merge_cells, A=rows))
    assert [values.tolist() for values in table.values()] == [list("aab"), [1, 1, 7], [2, 3, 7]]


def test_merged_heading_is_not_a_data_point(read):
    rows = [["x", "y"], [1, 2.5], [2024], [3, 6.5]]
    table = read(create_workbook(lambda sheet: sheet.merge_cells("A3:B3"), A=rows))
    np.testing.assert_array_equal(table["y"], [2.5, np.nan, 6.5])


def test_row_of_zero_height_is_hidden(apply_remedies):
    def set_heights(sheet):
        sheet.row_dimensions[2].height, sheet.row_dimensions[3].height = 0.75, 0

    data = create_workbook(set_heights, A=[["x", "y"], [1, 2], [3, 5], [4, 9]])
    assert apply_remedies(data, ["x"]) == [[[1, 3, 4]], [[1, 4]]]


def create_open_document(visibility):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [
        f"<table:table-row {attribute}>{cell.format(x)}{cell.format(x + 0.5)}</table:table-row>"
        for x, attribute in [(1, ""), (2, f'table:visibility="{visibility}"'), (7, "")]
    ]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f'<table:table table:name="A">{"".join(rows)}</table:table>'
        )
    return buffer.getvalue()


@pytest.mark.parametrize("visibility", ["collapse", "filter"])
def test_hidden_rows_of_open_document_are_refused(read, apply_remedies, visibility):
    assert read(create_open_document("visible")).n_rows == 3
    assert apply_remedies(create_open_document(visibility), ["column1"]) == [[[1, 2, 7]]]


def test_parquet_durations_are_seconds(read):
    clock = pa.array([time(0, 1, 30), None], pa.time32("ms"))
    table = read(create_parquet(t=[timedelta(days=1, milliseconds=250), None], clock=clock))
    np.testing.assert_array_equal([table["t"], table["clock"]], [[86400.25, np.nan], [90, np.nan]])
    assert table.units == {"t": "s", "clock": "s"}


def test_parquet_has_no_summary_rows(read):
    data = create_parquet(g=["a", "b", "c", "Total"], x=[1.5, 2.25, 4, 7.75])
    assert read(data).n_rows == 4
    assert read(data, lines="2:3", names="u,v")["v"].tolist() == [2.25, 4]


def test_parquet_keeps_digits_and_category_order(read):
    levels = pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "medium", "high"]))
    integers = [2**60, 2**60 + 1, None]
    instants = pl.Series(integers).cast(pl.Datetime("ns"))
    frame = pl.DataFrame({"g": levels, "id": integers, "t": instants})
    frame.write_parquet(buffer := io.BytesIO())
    table = read(buffer.getvalue())
    assert table["g"].tolist() == ["high", None, "low"]
    assert table.categories == {"g": ("low", "medium", "high")}
    assert table["id"].tolist() == table["t"].tolist() == integers
    assert table.labels("id").tolist() == [str(2**60), str(2**60 + 1), None]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_file_name_that_is_not_utf8_is_printable(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    path.write_text("x,y\n1,2\n")
    assert "caf\ufffd.csv".encode() in repr(read_table(path)).encode()


def test_parquet_types_are_converted(read):
    table = read(
        create_parquet(
            count=pa.array([1, None], pa.int8()),
            price=[Decimal("0.10"), Decimal("1.234")],
            day=[date(2026, 1, 3), None],
            site=pa.array(["a", None]).dictionary_encode(),
            nested=[[1], [2]],
        )
    )
    np.testing.assert_array_equal(table["count"], [1, np.nan])
    assert table["price"].tolist() == [0.1, 1.234]
    assert table["day"].tolist() == [datetime(2026, 1, 3), None]
    assert table["site"].tolist() == ["a", None]
    assert "Skipped 'nested'" in table.notes[1]


@pytest.mark.parametrize(
    "data", [create_workbook(A=SHEET_ROWS), create_parquet(x=[1.0, 2.0])], ids=["xlsx", "parquet"]
)
def test_truncated_file_is_refused(read, data):
    with pytest.raises(TableError, match="damaged"):
        read(data[: len(data) // 2])
