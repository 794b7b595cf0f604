"""Parsing of cells as numbers, dates and labels, and the `Table` that holds them."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import derive
from numeric.errors import InputError
from numeric.io import MissingColumnError, Table, TableError, correlation, read_table


@pytest.fixture
def read_column(read):
    """Return a function that reads these cells as column v, from line 2."""

    def read_column(cells, sep="\t", **options):
        lines = [f'{row % 3}{sep}"{cell}"' for row, cell in enumerate(cells)]
        return read("\n".join([f"i{sep}v", *lines]), **options)

    return read_column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000.000"], [1234.5, 12, 1e6]),
        (["1\u00a0234,5", "2 000", "3'000"], [1234.5, 2000, 3000]),
        (["0,123", "1,234", "2,345"], [0.123, 1.234, 2.345]),
        (["1.234", "2.345", "3"], [1.234, 2.345, 3]),
        (["−1.5", "+2", "1.5D+03", ".5", "5.", " 7 "], [-1.5, 2, 1500, 0.5, 5, 7]),
        (["1", "n/a", "#DIV/0!", "-", "Inf", "2"], [1, np.nan, np.nan, np.nan, np.inf, 2]),
        (["12%", "7.5%", "NA", "1%"], [12, 7.5, np.nan, 1]),
        (["$1,200.50", "$3", "$4"], [1200.5, 3, 4]),
        (["1.5 mg", "3 mg", "4 mg"], [1.5, 3, 4]),
    ],
)
def test_number_formats_are_parsed(read_column, cells, values):
    np.testing.assert_array_equal(read_column(cells)["v"], values)


def test_floats_are_rounded_correctly(read_column):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    assert read_column(map(repr, values.tolist()))["v"].tolist() == values.tolist()
    with_commas = [repr(value).replace(".", ",") for value in values.tolist()]
    assert read_column(with_commas)["v"].tolist() == values.tolist()


def test_quoted_thousands_are_parsed(read_column):
    table = read_column(["1,200", "950", "12,000"], sep=",")
    assert table["v"].tolist() == [1200, 950, 12000]
    assert "commas between thousands" in table.notes[-1]


@pytest.mark.parametrize(("cell", "sep"), [("1,234", "\t"), ("1,234", ";"), ("1.234", ";")])
def test_ambiguous_decimal_mark_requires_option(read_column, cell, sep):
    with pytest.raises(TableError, match=r"line 3.*1\.234 or 1234.*\n  decimal="):
        read_column(["7", cell], sep)["v"]
    assert read_column(["7", cell], sep, decimal=cell[1])["v"][1] == 1.234
    assert read_column(["7", cell], sep, decimal=",."[cell[1] == ","])["v"][1] == 1234


@pytest.mark.parametrize("invalid", ["<100", "approx 3", "1.2.3", "10²", "(3.5)", "3,5", "½", "O"])
@pytest.mark.parametrize("count", [5, 3000])
def test_invalid_cell_raises_only_on_column_access(read_column, invalid, count):
    table = read_column(["1.5"] * (count - 2) + [invalid, "2.5"])
    assert table.kinds["v"] == "number"
    assert len(table["i"]) == count
    with pytest.raises(TableError, match=f"line {count}, in column 'v'"):
        table["v"]


@pytest.mark.parametrize(
    "cells",
    [
        ["ND"] * 6 + ["0.3", "0.7", "1.2"],
        ["ND"] * 6 + ["0.3"],
        ["<0.1"] * 6 + ["3"],
        ["12 mg", "1.5 g", "3 mg"],
        ["12:00", "12:30", "13:00"],
    ],
)
def test_measurements_are_not_inferred_as_labels(read_column, cells):
    table = read_column(cells)
    with pytest.raises(TableError, match="line 2"):
        table["v"]
    assert table.labels("v").tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "NA", "2024-02-03 18:30"],
        ["2024-01-31T01:00+01:00", "", "2024-02-03T18:30:00Z"],
        ["2024/1/31", "", "2024/02/03 6:30 PM"],
        ["31/01/2024", "", "03/02/2024 18:30"],
        ["1/31/2024", "", "2/3/2024 18:30"],
        ["31.01.24", "", "03.02.24 18:30:00"],
        ["31 Jan 2024", "", "February 3, 2024 18:30"],
    ],
)
def test_date_formats_are_parsed(read_column, cells):
    expected = np.array(["2024-01-31", "NaT", "2024-02-03T18:30"], dtype="datetime64[us]")
    np.testing.assert_array_equal(read_column(cells)["v"], expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3.*day or the month"),
        (["2024-02-28", "2024-02-30"], "line 3.*not a date"),
        (["2024-02-28", "soon", "2024-03-01"], "line 3.*not a date"),
    ],
)
def test_invalid_or_ambiguous_dates_are_refused(read_column, cells, message):
    with pytest.raises(TableError, match=message):
        read_column(cells)["v"]


def test_elapsed_times_are_seconds(read_column):
    table = read_column(["0:00:30", "", "01:05:00.5", "26:00:00", "0:00:00"])
    np.testing.assert_array_equal(table["v"], [30, np.nan, 3900.5, 93600, 0])
    assert table.units == {"v": "s"}
    with pytest.raises(TableError, match=r"line 4.*midnight"):
        read_column(["23:58:00", "23:59:00", "00:00:00"])["v"]
    with pytest.raises(TableError, match=r"line 3.*not a time"):
        read_column(["0:01:00", "1:30", "0:02:00"])["v"]


def test_integers_are_never_dates(read_column):
    assert read_column(["19580329", "19580405"]).kinds["v"] == "number"


def test_serial_day_numbers_add_a_note(read):
    notes = read("Date,mass\n45306,45000\n45313,45100\n").notes
    assert notes[1:] == ("Read 'Date' as numbers, not as dates.",)


def test_labels_are_normalized(read_column):
    cells = [" é ", "e\u0301", "None", "NA", "-", "AA", "Aa", "AA", "Aa"]
    assert read_column(cells)["v"].tolist() == ["é", "é", "None", None, "-", "AA", "Aa", "AA", "Aa"]
    assert read_column(["2007", "2008.0", "", "1.5"]).labels("v").tolist() == [
        "2007",
        "2008.0",
        None,
        "1.5",
    ]


@pytest.mark.parametrize("variant", ["male", "Male.", "Ｍａｌｅ"])
def test_similar_labels_are_refused(read_column, variant):
    with pytest.raises(TableError, match=r"line 4.*differs from 'Male'"):
        read_column(["Male", "Female", variant, "Male"])["v"]


def test_long_identifiers_remain_distinct(read_column):
    cells = ["12345678901234567891", "12345678901234567892"]
    assert read_column(cells).labels("v").tolist() == cells


def encode_days(*days):
    return np.array(days, dtype="datetime64[us]").tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "<100", "2"], [[1.5, 100, 2], [1.5, None, 2], [1.5, 2]]),
        (["1.5", "ND", "3*", "2"], [[1.5, None, 3, 2], [1.5, None, None, 2], [1.5, 2]]),
        (["3 mg", "ND", "2 mg"], [[3, None, 2], [3, 2]]),
        (["1", "2", "3"] * 4 + list("abcdefghi"), [[1, 2, 3] * 4 + [None] * 9]),
        (["12.345", "987"], [[12.345, 987], [12345, 987]]),
        (["1.5", "3,5", "2.5"], [[1.5, None, 2.5], [1.5, 2.5]]),
        (["2,13", "4.310", "8,02"], [[2.13, 4310, 8.02], [2.13, None, 8.02]]),
        (["470", "1k", "680"], [[470, None, 680], [470, 680]]),
        (["1.5", "(2.13)", "2"], [[1.5, None, 2], [1.5, 2]]),
        (["1.5", "-1.#IND", "2"], [[1.5, None, 2], [1.5, 2]]),
        (["1,5 ± 0,1", "2,25 +/- 0,2"], [[1.5, 2.25]]),
        (["1:30", "2:00"], [[5400, 7200], [90, 120]]),
        (["23:59:00", "00:01:00"], [[86340, 86460], [86340, 60]]),
        (["Male", "male", "Male"], [["Male"] * 3, ["Male", "male", "Male"]]),
        (["01/02/2024"], [encode_days("2024-02-01"), encode_days("2024-01-02")]),
        (["24-01-31"], [encode_days("2031-01-24"), encode_days("2024-01-31")]),
        (
            ["2024-02-28", "soon", "2024-03-01"],
            [
                encode_days("2024-02-28", "NaT", "2024-03-01"),
                encode_days("2024-02-28", "2024-03-01"),
            ],
        ),
    ],
)
def test_each_cell_remedy_gives_its_reading(apply_remedies, cells, expected):
    text = "i\tv\n" + "".join(f"{row % 3}\t{cell}\n" for row, cell in enumerate(cells))
    assert [values for (values,) in apply_remedies(text, ["v"])] == expected


def test_grouped_number_outside_the_sample_is_ambiguous(read):
    cells = ["12.345"] * 3000
    cells[1234] = "987"
    with pytest.raises(TableError, match=r"12\.345 or 12345"):
        read("i\tv\n" + "".join(f"1\t{cell}\n" for cell in cells))["v"]


@pytest.mark.parametrize("sep", ";\t")
@pytest.mark.parametrize("mark", ".,")
def test_other_columns_do_not_resolve_grouped_numbers(apply_remedies, sep, mark):
    text = "no;y\n1.1;987\n1.2;1.950\n2.1;4.021\n".replace(";", sep).replace(".", mark)
    assert apply_remedies(text, ["y"]) == [[[987, 1.95, 4.021]], [[987, 1950, 4021]]]


def test_column_queries_do_not_raise(read):
    table = read("dose,y\n1,1\n2,2\n5,4\nctrl,8\n")
    assert [table.match_column_name(name) for name in ("DOSE", "z")] == ["dose", None]
    assert [table.is_parseable(name) for name in table] == [False, True]


def test_quoted_commas_without_evidence_are_ambiguous(read_column):
    with pytest.raises(TableError, match=r"1\.234 or 1234"):
        read_column(["1,234", "2,345"], sep=",")["v"]


def test_suggested_categorical_term_fits(read):
    table = read("dose,y\n1,1\n2,2\n5,4\nctrl,7\nctrl,9\n")
    with pytest.raises(TableError, match=r"write C\(dose\)"):
        table["dose"]
    assert derive.fit("y ~ C(dose)", table).rss == pytest.approx(2)


@pytest.mark.parametrize("cells", [["1.1", "1.10", "1.2"], ["7", "007", "1e3"], ["1,5", "1,50"]])
def test_numeric_labels_are_compared_as_written(read_column, cells):
    assert read_column(cells).take([1, 0]).labels("v").tolist() == cells[1::-1]


@pytest.mark.parametrize("first", [2**53, -(2**63), 2**64 - 2])
@pytest.mark.parametrize("padding", [0, 500])
def test_long_integers_keep_every_digit(read_column, first, padding):
    values = [5] * 7 * bool(padding) + [first, first + 1, None] + [5] * padding
    table = read_column(["" if value is None else value for value in values])
    assert table["v"].tolist() == values


def test_nanoseconds_are_kept(read_column):
    dates = read_column(["2024-01-31T00:00:00.000000001", "2024-01-31T00:00:00.000000004"])["v"]
    assert np.diff(dates) == np.timedelta64(3, "ns")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_table_can_be_copied_and_pickled(read, duplicate):
    text = "x (m),g,day,v,d,d\n1.10,a,2024-01-31,<5,1,2\n2,b,2024-02-01,7,1,2\n3,b,,8,1,2\n"
    table = duplicate(read(text).take([1, 0]))
    assert (table.labels("x").tolist(), table["g"].tolist()) == (["2", "1.10"], ["b", "a"])
    assert (table.units, table.place(0), table["day"].dtype.kind) == ({"x": "m"}, "line 3", "M")
    with pytest.raises(TableError, match=r"missing=\['<5'\]"):
        table["v"]


def test_threads_do_not_modify_warning_filters(tmp_path, monkeypatch):
    path = tmp_path / "total.csv"
    path.write_text("g,x,y\na,1.5,\nb,2.25,\nc,4,3\nTotal,7.75,\n")
    filters = list(warnings.filters)
    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.delattr(warnings, "catch_warnings")
        assert {table.n_rows for table in pool.map(read_table, [path] * 16)} == {3}
    assert warnings.filters == filters


def test_correlation_refuses_too_many_columns():
    with pytest.raises(InputError, match="2,000 numeric columns; got 19,999"):
        correlation(Table({f"c{index}": np.ones(2) for index in range(19_999)}))


def test_find_ignores_case_and_units(read):
    table = read("Length (m),width,x,x\n1,2,3,4\n")
    assert table.find_column_name("length") == table.find_column_name("Length (m)") == "Length"
    assert table.get("height") is None
    assert table["x_2"].tolist() == [4]
    with pytest.raises(MissingColumnError, match="Did you mean width"):
        table["widht"]
    with pytest.raises(TableError, match="2 columns are named 'x'"):
        table["x"]


def test_correlation_matches_pandas_with_missing_values():
    values = np.random.default_rng(1).normal(size=(30, 4)) @ np.triu(np.ones((4, 4)))
    values[[2, 5], [0, 1]] = np.nan
    frame = pd.DataFrame(values, columns=list("abcd")).assign(label="s", flat=0.1)
    matrix = correlation(frame)
    assert matrix.names == [*"abcd", "flat"]
    np.testing.assert_allclose(np.asarray(matrix)[:4, :4], frame[list("abcd")].corr(), rtol=1e-13)
    assert np.isnan(matrix["a", "flat"])
    assert matrix["b"]["b"] == 1


def test_correlation_is_accurate_with_large_offsets():
    x = np.array([1.0, 2, 3, 4])
    table = Table({"x": x + 1e15, "y": np.array([1, 3, 2, 4]) * 1e200, "<g>": x.astype(str)})
    assert correlation(table)["x", "y"] == pytest.approx(0.8, rel=1e-14)
    assert str(correlation(table)).splitlines()[1].split() == ["x", "1.0000", "0.8000"]
