"""Layout inference: one table in many layouts gives the same columns, or is refused."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np
import pytest

from numeric.io import TableError, read_table

MESSY_DIRECTORY = Path(__file__).parents[2] / "messy"
LENGTHS = [208, 152, 113, 227, 137, 238, 178, 104, 191, 130]
WIDTHS = [21.6, 15.5, 10.4, 31.0, 13.0, 32.4, 19.0, 10.4, 19.0, 11.8]


def format_rows(form, mark="."):
    """Format each row with the fields {i}, {l} and {w}: its index, length and width."""
    return "".join(
        form.format(i=i, l=length, w=str(width).replace(".", mark)) + "\n"
        for i, (length, width) in enumerate(zip(LENGTHS, WIDTHS, strict=True))
    )


def format_transposed(sep):
    return "".join(
        sep.join([name, *map(str, values)]) + "\n"
        for name, values in [("length", LENGTHS), ("width", WIDTHS)]
    )


BODY = format_rows("{l},{w}")
CLEAN = "length,width\n" + BODY
LABELLED = "ship,length,width\n" + format_rows("s{i},{l},{w}")
FILE_FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN[:-1],
    "dos end of file": CLEAN + "\x1a",
    "bars": CLEAN.replace(",", "|"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs to line up": "length\twidth\n" + format_rows("{l}\t\t{w}"),
    "tab after comma": CLEAN.replace(",", ",\t"),
    "space after comma": CLEAN.replace(",", ", "),
    "spaces around semicolon": "ship ; length ; width\n" + format_rows("No {i} ; {l} ; {w}", ","),
    "spaces and decimal commas": "length width\n" + format_rows("{l} {w}", ","),
    "quoted decimal commas": "length,width\n" + format_rows('{l},"{w}"', ","),
    "all quoted": '"length","width"\n' + format_rows('"{l}","{w}"'),
    "space before quote": "ship, length, width\n" + format_rows('"a, {i}", "{l}", {w}'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator in rows": "length,width\n" + format_rows("{l},{w},"),
    "trailing separator in header": "length,width,\n" + BODY,
    "notes column mostly absent": "length,width,note\n" + BODY.replace("31.0", "31.0,refit"),
    "line break in a cell": LABELLED.replace("s3", '"s\n3"').replace("s9", '"last,\n1,2"'),
    "quotes left open": LABELLED.replace("s3", '"s3').replace("s5", '"s5'),
    "inch marks": "ship,length,width\n" + format_rows('{i}" gun,{l},{w}'),
    "title": "Hulls, measured 2026\n\n" + CLEAN,
    "title with an open quote": '"Hulls of 2026\n' + CLEAN,
    "settings": "Operator,Kim\nGain,10\nDate,2026-03-01\n\n" + CLEAN,
    "settings that adjoin the header": "Gain,10\nOffset,2\n" + CLEAN,
    "many settings": "".join(f"Key{k},{k}\n" for k in range(25)) + CLEAN,
    "settings shaped like rows": "Range,0,100\nLimits,2,5\n\n" + LABELLED,
    "count line": "10,2\n" + CLEAN,
    "group names": ",Hull,\n" + LABELLED,
    "units in brackets": "length (m),width [m]\n" + BODY,
    "units after slash": "length / m,width / m\n" + BODY,
    "units row": "length,width\n(m),(ft)\n" + BODY,
    "units row with a gap": "ship,length,width\n,m,furlongs\n" + format_rows("s{i},{l},{w}"),
    "units row with a dash": "length,width\nm,-\n" + BODY,
    "units row of dashes": "length,width\n-,-\n" + BODY,
    "full-width digits": CLEAN.replace("21.6", "２１．６"),
    "units row with one unit": "length,width\nm,\n" + BODY,
    "units and one more row": "length,width\nm,cm\nAvg,Smp\n" + BODY,
    "hash header": "# made by a script\n# length,width\n" + BODY,
    "tight hash header": "#length\twidth\n" + format_rows("{l}\t{w}"),
    "hash header with commas over spaces": "# length,width\n" + format_rows("{l} {w}"),
    "hash header with spaces over commas": "# length width\n" + BODY,
    "comment below the header": "length,width\n# first batch\n" + BODY,
    "row commented out": CLEAN.replace("137,", "#999,1\n# 998,2\n137,"),
    "hash labels": "ship,length,width\n" + format_rows("#{i},{l},{w}"),
    "aligned": "  length   width\n  ------   -----\n" + format_rows("{l:>8}{w:>8}  "),
    "aligned with units": "length (m)  width (m)\n" + format_rows("{l:>10}{w:>11}"),
    "aligned phrases": "ship name    length  width\n" + format_rows("Hull no. {i}   {l}     {w}"),
    "aligned with a blank": "crew  length  width\n"
    + format_rows("  1{i}{l:>8}{w:>7}").replace("  13  ", "      "),
    "printed by pandas": "   length  width\n" + format_rows("{i}{l:>8}{w:>7}"),
    "written by R": '"length" "width"\n' + format_rows('"{i}" {l} {w}'),
    "markdown": "| length | width |\n|---|---:|\n" + format_rows("| {l} | {w} |"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "footer": CLEAN + "\nExported,2026-03-01\nRows,10\n",
    "footer that starts with a number": CLEAN + "10 ships measured,\n(10 rows)\n",
    "title that starts with a number": "10 ships\n" + CLEAN,
    "year below a gap": CLEAN + "\n2026\n",
    "comment after a row": "length width\n"
    + format_rows("{l} {w}").replace("10.4", "10.4 # again", 1),
    "footer that adjoins the data": CLEAN + "End of data\n",
    "statistics": LABELLED + "Mean,167.8,18.41\nSD,47.6,8.0\nMax,238,32.4\n",
    "total in a numeric column": CLEAN + "Total,184.1\n",
    "total in a date column": "day,length,width\n" + format_rows("2024-01-1{i},{l},{w}")
    + "Total,1678,184.1\n",
    "total in Chinese": LABELLED + "合计,1678,184.1\n",
    "total on top": LABELLED.replace("s0", "Total,1678,184.1\ns0"),
    "subtotals": LABELLED.replace("s3", "Subtotal A,473,47.5\ns3")
    + "Subtotal B,1205,136.6\nGrand total,1678,184.1\n",
    "a sum beside a mean": LABELLED + "All ships,1678,18.41\n",
    "rounded average": LABELLED + "Fleet average,168,18\n",
    "extremes": LABELLED + "Min,104,10.4\nMax,238,32.4\n",
    "range": LABELLED + "Range,134,22\n",
    "counts": LABELLED + "n,10,10\n",
    "page break": CLEAN.replace("238", "\f\n238"),
    "settings of words and numbers": "TYPE,UV\nXUNITS,nm\nFIRSTX,208\nXYDATA\n" + CLEAN,
    "settings of numbers": "2024,3\n10,0.5\n\n" + CLEAN,
    "more settings than rows below": CLEAN + "\n" + "".join(f"Key{k},{k}\n" for k in range(60)),
    "rule behind a hash": "# length width\n# ------ -----\n" + format_rows("{l} {w}"),
    "header behind !": "! a sweep\n! length width\n" + format_rows("{l} {w}"),
    "header of commas over tabs": "length,width\n" + format_rows("{l}\t{w}"),
    "date and time under two names": "date time length width\n"
    + format_rows("2024-01-1{i} 10:00:00 {l} {w}"),
    "names in single quotes": "'length','width'\n" + BODY,
    "units with brackets in them": "length (mol/(L s)),width（m）\n" + BODY,
    "units with a factor": "length,width\n10^3 m,厘米\n" + BODY,
    "full-width commas": CLEAN.replace(",", "，"),
    "each line one quoted cell": "".join(f'"{line}"\n' for line in CLEAN.split()),
    "each line one cell of several": CLEAN.replace("\n", ";;\n"),
    "exponents with decimal commas": "length;width\n"
    + "".join(f"{a:.3E};{b:.3E}\n" for a, b in zip(LENGTHS, WIDTHS, strict=True)).replace(".", ","),
    "row labelled Max": LABELLED.replace("s9", "Max"),
    "group labelled total": LABELLED.replace("s9", "total").replace("s4", "total"),
    "NUL padding": "\0" + CLEAN.replace("\n2", "\n\0\x002") + "\0" * 500,
    "hash before each name": "#length[m],#width[m]\n" + BODY,
    "log below the data": CLEAN + "\nRun 1\nStart Changed: 3/2/2021, Old:8\n<Gain> , 4.0\n",
    "names aligned on two lines": "#     hull    hull\n#    length   width\n"
    + format_rows("{i}{l:>9}{w:>8}"),
    "empty first column": "Samples\t10\t10\t\nUnit\tV\tV\t\nX0\t0\t0\t\nEnd\n"
    + "X\tlength\twidth\tComment\n" + format_rows("\t{l}\t{w}"),
    "variables in rows under a row index": ",1,2,3,4,5,6,7,8,9,10\n" + format_transposed(","),
}  # fmt: skip
AMBIGUOUS_FORMS = {
    "rounded totals with no label": CLEAN + "1678,184\n",
    "total in any language": LABELLED + "Yhteensä,1678,184.1\n",
    "total with no label": CLEAN + "1678,184.1\n",
    "means with no label": CLEAN + "167.8,18.41\n47.6,7.99\n",
    "rounded means below a gap": CLEAN + "\n168,18.4\n",
    "rounded means with a blank label": LABELLED + ",168,18.4\n",
    "sums and means with blank labels": LABELLED + ",1678,184.1\n,167.8,18.41\n",
    "statistics in any language": LABELLED + "MW,167.8,18.41\nStabw,47.6,8.0\n",
    "mean and spread in one cell": LABELLED + "Mean ± SD,167.8 ± 48,18.4 ± 8\n",
    "total below a rule": "length width\n" + format_rows("{l} {w}") + "----- -----\n1678 184.1\n",
    "variables in rows with units": format_transposed(",").replace("h,", "h,m,"),
    "variables in rows with colons": format_transposed(" ").replace("h ", "h: "),
    "variables in rows under dates": "day," + ",".join(f"2024-01-1{i}" for i in range(10)) + "\n"
    + format_transposed(","),
    "variables in rows": format_transposed(","),
    "variables in rows under a title": "Hulls\n\n" + format_transposed("\t"),
    "variables in rows under labels": "ship;" + ";".join(f"S{i}" for i in range(10)) + "\n"
    + format_transposed(";"),
    "wrong standard deviation": LABELLED + "Mean,167.8,18.41\nSD,61.5,3.0\n",
    "wrong total": LABELLED + "Total,1500,120.5\n",
    "wrong total in a numeric column": CLEAN + "Total,120.5\n",
    "last row labelled Total": LABELLED.replace("s9", "Total"),
    "row below a total": LABELLED + "Total,1678,184.1\nSlope,0.16,\n",
    "footer below a blank line": LABELLED + "\nLimit of detection,5,0.5\n",
    "exact means with an unknown label": LABELLED + "Media,167.8,18.41\n",
    "mean of some rows": LABELLED + "Average (n=9),163.3,18.06\n",
    "totals with no index": "no,length,width\n" + format_rows("{i},{l},{w}") + ",1678,184.1\n",
    "weighted mean": LABELLED + "Weighted mean,171,19.9\n",
    "wrong spread alone": LABELLED + "SD,61.5,3.0\n",
    "wrong mean and spread": LABELLED + "Mean,190,22.5\nSD,61.5,3.0\n",
    "unknown statistic above a mean": LABELLED + "Slope,0.16,0.01\nMean,167.8,18.41\n",
    "interval above a mean": LABELLED + "95% CI,34.1,5.7\nMean,167.8,18.41\n",
    "wrong total on top": LABELLED.replace("s0", "Total,1500,120.5\ns0"),
    "quartiles among statistics": LABELLED
    + "mean,167.8,18.41\nmin,104,10.4\n25%,131.75,12.1\n50%,165,17.25\nmax,238,32.4\n",
    "subtotals with no label": CLEAN.replace("227,", "473,47.5\n227,") + "1205,136.6\n",
    "uncertainties in the cells": "length,width\n" + format_rows("{l},{w} ± 0.{i}5"),
    "name of two words": "ship no length width\n" + format_rows("{i} {l} {w}"),
    "units as words": "length m width cm\n" + format_rows("{l} {w}"),
    "censored cell": CLEAN.replace("137,", "<100,9.5\n137,"),
    "flags": CLEAN.replace("13.0", "13.0*").replace("31.0", "31.0E"),
    "flags and remarks": "length width\n"
    + format_rows("{l} {w}").replace("13.0", "13.0* Provisional"),
    "short row": LABELLED.replace("s4", "s,3\ns4"),
    "long row": CLEAN.replace("13.0", "13.0,7"),
    "remark among the rows": CLEAN.replace("137,", "Sensor replaced\n137,"),
    "repeated header": CLEAN.replace("137,", "length,width\n137,"),
    "second table": CLEAN + "\nBlanks\nx,y\n1,2\n3,4\n",
    "second table with the same names": CLEAN + "\nlength,width\n1,2\n3,4\n",
    "second table with more columns": CLEAN + "\nlength,width,crew\n1,2,3\n3,4,5\n",
    "smaller table above": "length,width\n1,2\n3,4\n\n" + CLEAN,
    "larger table below": CLEAN + "\na,b,c,d\n" + "1,2,3,4\n5,6,7,9\n" * 20,
    "row labels with no name": "length,width\n" + format_rows("s{i},{l},{w}"),
    "row labels with no name, between spaces": "length width\n" + format_rows("s{i} {l} {w}"),
    "unfamiliar units": "length,width\nfathoms,cubits\n" + BODY,
    "colons": CLEAN.replace(",", ":"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no byte-order mark": CLEAN.encode("utf-16-le"),
    "Windows text": ("Größen\n" + CLEAN).encode("cp1252"),
    "two ambiguities": ("Größen\n" + LABELLED + "Total,1500,120.5\n").encode("cp1252"),
}  # fmt: skip


def assert_ships(table, length="length", width="width"):
    assert table[length].tolist() == LENGTHS
    assert table[width].tolist() == WIDTHS


@pytest.mark.parametrize("form", FILE_FORMS)
def test_file_form_is_parsed(read, form):
    assert_ships(read(FILE_FORMS[form]))


@pytest.mark.parametrize("form", AMBIGUOUS_FORMS)
def test_ambiguous_form_is_refused_with_working_remedies(apply_remedies, form):
    readings = apply_remedies(AMBIGUOUS_FORMS[form], ["length", "width"])
    assert [LENGTHS, WIDTHS] in readings


@pytest.mark.parametrize(
    ("name", "expected_note"),
    [
        ("clean.csv", "separated by commas"),
        ("excel_german.csv", "semicolons, decimal commas"),
        ("logger.txt", "units on line 4"),
        ("savetxt.dat", "separated by spaces"),
        ("report.csv", "Skipped line 15 below the data ('Source: yard records')"),
        ("totals.csv", "line 12"),
    ],
)
def test_messy_file_is_parsed_with_notes(name, expected_note):
    table = read_table(MESSY_DIRECTORY / name)
    assert_ships(table)
    assert expected_note in " ".join(table.notes)


def test_encoding_is_never_inferred(read):
    table = read_table(MESSY_DIRECTORY / "rows_gbk.csv", encoding="gbk")
    assert list(table) == ["长度", "宽度"]
    assert_ships(table, *table)
    assert_ships(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    for data in [
        (MESSY_DIRECTORY / "rows_gbk.csv").read_bytes(),
        *map(CLEAN.encode, ["utf-16", "utf-16le"]),
    ]:
        with pytest.raises(TableError, match="encoding='"):
            read(data)


def test_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_ships(read_table("-"))


def test_columns_are_numbered_without_header(read):
    table = read("Hulls\n" + BODY)
    assert_ships(table, "column1", "column2")
    assert "no header" in table.notes[0]


def test_options_override_the_layout(read):
    assert_ships(read("1,2\n" + BODY, header=1), "1", "2")
    assert_ships(read(CLEAN, header="none"), "column1", "column2")
    assert_ships(read(CLEAN.replace(",", ":"), sep=":"))
    assert_ships(read("length,width\nrods,poles\n" + BODY, header=1))
    assert read(format_transposed(","), header="none", transpose=False).n_rows == 2
    named = "ship,Ada,Bea,Cy,Di,Ed,Flo,Gus,Hal,Io,Jo\n" + format_transposed(",")
    assert_ships(read(named, transpose=True))
    with pytest.raises(TableError, match="transpose=True"):
        read(named)["length"]


@pytest.mark.parametrize("lines", ["3:5", (3, 5), range(3, 6), "3,4:5", [3, "4:5"]])
def test_lines_select_the_data_rows(read, lines):
    assert read(CLEAN, lines=lines)["length"].tolist() == LENGTHS[1:4]


def test_selected_header_line_is_refused(apply_remedies):
    assert apply_remedies(CLEAN, ["length"], lines="1:3") == [[LENGTHS[:2]]]


def test_selected_lines_are_never_summaries(read):
    assert read(LABELLED + "Total,1678,184.1\n", lines="2:").n_rows == 11


@pytest.mark.parametrize("names", ["t (s),v", ["t (s)", "v"]])
@pytest.mark.parametrize("text", [CLEAN, BODY])
def test_names_replace_the_header(read, text, names):
    assert_ships(table := read(text, names=names), "t", "v")
    assert table.units == {"t": "s"}


def test_missing_adds_spellings(read):
    table = read("x,y,g\n1,-999.0,a\n2,***,***\n3,4,b\n", missing=["***", -999])
    np.testing.assert_array_equal(table["y"], [np.nan, np.nan, 4])
    assert table["g"].tolist() == ["a", None, "b"]


def test_strip_preserves_names_words_and_exponents(read):
    table = read("E,site\n1.5E,East\n2E-1,EDGE\n", strip="E")
    assert (table["E"].tolist(), table["site"].tolist()) == ([1.5, 0.2], ["East", "EDGE"])


@pytest.mark.parametrize(
    "options",
    [{"lines": v} for v in ("5:2", "0:3", "a", "40:50", [2, 5])]
    + [{"names": "a"}, {"header": "top"}, {"sep": "ab"}, {"hidden": "no"}, {"columns": "1:2"}],
)
def test_invalid_option_is_named(read, options):
    with pytest.raises(TableError, match=f"Option '{next(iter(options))}'"):
        read(CLEAN, **options)


@pytest.mark.parametrize("first", [",1.5,2.5", "site,2010,2010", "sample,400,450"])
def test_first_row_that_may_be_names_is_refused(read, first):
    text = first + "\na,0.5,1.5\nb,0.7,2.5\nc,0.2,3.5\n"
    with pytest.raises(TableError, match="header or a data row") as caught:
        read(text)
    assert [read(text, **remedy.options).n_rows for remedy in caught.value.remedies] == [3, 4]


@pytest.mark.parametrize("prefixes", [("id,", "S{},"), ("", "")])
def test_integers_far_above_their_columns_may_be_names(read, prefixes):
    rows = "".join(f"{prefixes[1].format(x)}{x},{2.1 * x:.1f}\n" for x in (1, 2, 4, 9))
    with pytest.raises(TableError, match="header or a data row") as caught:
        read(f"{prefixes[0]}260,280\n{rows}")
    table = read(f"{prefixes[0]}260,280\n{rows}", **caught.value.remedies[0].options)
    assert table["260"].tolist() == [1, 2, 4, 9]
    assert read("0,0\n1,2.1\n2,4.2\n4,8.5\n").n_rows == 4


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5 987", "9 950", "12 020"], [5987, 9950, 12020]),
        (["987", "1 950", "1 012 020"], [987, 1950, 1012020]),
        (["1 987,5", "2 950,1", "14 020,3"], [1987.5, 2950.1, 14020.3]),
    ],
)
def test_aligned_thousands_are_one_cell(read, cells, expected):
    table = read("".join(f"{x:>5}{y:>12}\n" for x, y in zip("x359", ["y", *cells], strict=True)))
    assert (list(table), table["y"].tolist()) == (["x", "y"], expected)


def test_names_on_two_lines_have_a_remedy(apply_remedies):
    text = "Hull    Max\nlength  width\n" + format_rows("{l}     {w}")
    assert apply_remedies(text, ["Hull length", "Max width"]) == [[LENGTHS, WIDTHS]]


@pytest.mark.parametrize("years", [["1990", "2000", "2015"], ["2021", "2020", "2019"]])
def test_years_are_column_names(read, years):
    table = read("Table 1,Herds,,\nland," + ",".join(years) + "\na,1,2,3\nb,4,5,7\nc,2,9,1\n")
    assert (list(table), table.n_rows) == (["land", *years], 3)


@pytest.mark.parametrize("trailing", ["", "\t"])
def test_empty_cells_between_tabs_keep_their_columns(read, trailing):
    table = read(f"x\ty\tz\n1\t\t3\n2\t5{trailing}\n3\t\t4\n", ragged="pad")
    np.testing.assert_array_equal(table["z"], [3, np.nan, 4])


def test_years_above_units_are_column_names(read):
    table = read("land,2010,2020\n,(t),(t)\na,1,2\n#3,,\nb,4,5\n")
    assert (table.units, table.n_rows) == ({"2010": "t", "2020": "t"}, 3)


def test_names_that_contradict_their_alignment_are_refused(read):
    text = "#         mean depth  sd\n" + format_rows("{i}{l:>15}{w:>8}")
    with pytest.raises(TableError, match="not aligned") as caught:
        read(text)
    assert_ships(read(text, **caught.value.remedies[0].options), "mean depth", "sd")
    assert_ships(read(text, **caught.value.remedies[1].options), "depth", "sd")


def test_transposed_remedies_select_file_columns(apply_remedies):
    text = ",a,b,c,Total\nx,1,2,3,9\ny,4,5,7,2\n"
    assert apply_remedies(text, ["x"], transpose=True) == [[[1, 2, 3, 9]], [[1, 2, 3]]]


def test_units_are_split_from_names(read):
    assert read(FILE_FORMS["units row"]).units == {"length": "m", "width": "ft"}
    assert read("T (C),T (K),log(x)\n1,274,3\n").keys() == {"T (C)", "T (K)", "log(x)"}


@pytest.mark.parametrize("top", [",,a\n1,2,b\n", ",,a\n,,b\n", "1,ND,a\n,ND,b\n"])
def test_first_rows_with_gaps_are_not_the_header(read, top):
    table = read("x,y,site\n" + top + "3,4,c\n5,6,d\n7,8,e\n")
    assert table["site"].tolist() == list("abcde")


def test_two_row_header_is_merged(read):
    table = read("Sample,Time,Signal,\n,(min),A,B\ns1,0,1,2\ns2,5,3,4\n")
    assert (list(table), table.units) == (["Sample", "Time", "A", "B"], {"Time": "min"})


def test_header_may_contain_numbers(read):
    assert list(read("dose,10,20\n1,2,3\n4,5,6\n")) == ["dose", "10", "20"]


def test_unnamed_index_column_is_skipped(read):
    assert list(read(",length,width\n" + format_rows("{i},{l},{w}"))) == ["length", "width"]


@pytest.mark.parametrize("values", [[1, 2, 3], [0, 1, 2, 3], [0, 10, 20, 30, 40], [2, 3, 5, 7, 11]])
def test_series_through_its_partial_sum_is_kept(read, values):
    assert read("x,y\n" + "".join(f"{v},{2 * v}\n" for v in values)).n_rows == len(values)


@pytest.mark.parametrize("values", [[1, 2, 3, 6], [-2, -1, 1, 2, 0], [1, 2, 3, 4, 5, 3]])
def test_proportional_row_equal_to_a_sum_or_mean_is_ambiguous(apply_remedies, values):
    text = "x,y\n" + "".join(f"{v},{2 * v}\n" for v in values)
    assert apply_remedies(text, ["x"]) == [[values], [values[:-1]]]


def test_mean_of_unbalanced_levels_is_ambiguous(apply_remedies):
    assert apply_remedies("a,b\n1,4\n1,2\n1,4\n2,4\n1.25,3.5\n", ["a"])[-1] == [[1, 1, 1, 2]]


def test_total_of_a_factorial_design_is_ambiguous(apply_remedies):
    text = "a,b,y\n1,1,39\n1,2,40\n2,1,41\n2,2,42\n6,6,162\n"
    assert apply_remedies(text, ["a"])[-1] == [[1, 1, 2, 2]]


@pytest.mark.parametrize("statistic", [np.sum, np.mean])
def test_unlabelled_summary_of_a_long_table_is_ambiguous(apply_remedies, statistic):
    rows = np.random.default_rng(0).uniform(0, 9, (5000, 2)).round(2).tolist()
    text = "".join(f"{x},{y}\n" for x, y in [*rows, statistic(rows, axis=0).round(3).tolist()])
    assert [len(x) for (x,) in apply_remedies("x,y\n" + text, ["x"])] == [5001, 5000]


@pytest.mark.parametrize("last", ["Max,3,3", "e,2.5,6", "average,3,5"])
def test_label_without_matching_statistic_is_kept(read, last):
    assert read(f"g,x,y\naverage,1,2\nb,2,4\nc,3,6\nd,4,8\n{last}\n").n_rows == 5


@pytest.mark.parametrize(("centre", "spread", "decimals"), [(3, 1, 0), (293, 0.2, 1), (0, 1, 4)])
def test_category_named_average_is_kept(read, centre, spread, decimals):
    values = np.random.default_rng(0).normal(centre, spread, (900, 2)).round(decimals)
    grades = ["poor", "good", "average", "poor", "good"] * 180
    body = "".join(f"{g},{x},{y}\n" for g, (x, y) in zip(grades, values, strict=True))
    assert read("grade,x,y\n" + body).n_rows == 900


def test_highest_standard_equal_to_the_sum_is_kept(read):
    standards = "conc,od\n0,0.002\n10,0.101\n20,0.199\n30,0.303\n40,0.398\n100,1.002\n"
    assert read(standards).n_rows == 6
    with pytest.raises(TableError, match="Line 6 may be a summary"):
        read("x,y\n1,9\n2,7\n3,4\n4,2\n10,22\n")


def test_single_column_with_decimal_commas_requires_option(read):
    with pytest.raises(TableError, match="one number or two"):
        read("x\n1,5\n2,25\n")
    assert read("x\n1,5\n2\n2,25\n", decimal=",")["x"].tolist() == [1.5, 2, 2.25]
    assert read("x\n1,5\n2,25\n", header="none")["column2"].tolist() == [5, 25]


def test_blank_lines_between_rows_are_ignored(read):
    assert read(LABELLED.replace("s8", "\ns8")).n_rows == 10
    assert len(read(LABELLED.replace("\n", "\n\n")).notes) == 1


def test_rows_keep_their_line_numbers(read):
    table = read('Title\n\nx,note\n1,a\n\n2,"b\nc"\n# skip\n,\n3,d\n')
    assert [table.place(row) for row in range(3)] == ["line 4", "line 6", "line 10"]
    assert table.take([2, 0]).place(0) == "line 10"


def test_empty_cells_are_missing_values():
    table = read_table(MESSY_DIRECTORY / "gaps.csv")
    gaps = np.flatnonzero(np.isnan(table["length"] + table["width"]))
    assert table.places(gaps) == "lines 6, 7 and 8"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("length,width\n", "no rows"),
        ("length,width\n" + format_rows("{l},{w}", ","), "decimal mark"),
        (CLEAN.replace("13.0", "13,0"), "Line 6 has 3 cells"),
        (LABELLED.replace("137,", ""), "Line 6 has 2 cells"),
        (LABELLED.replace("130,", ""), "Line 11 has 2 cells"),
        (CLEAN.replace("11.8", "11,8"), "Line 11 has 3 cells"),
        (CLEAN.replace("137", '"137'), "line 6"),
        (CLEAN + CLEAN, "line 12"),
        (CLEAN + "\n" + CLEAN, "line 13"),
        (CLEAN.replace("208", "ND"), "line 2"),
        (CLEAN.replace("130", "ND"), "line 11"),
        (CLEAN.replace("152,15.5", "ND,ND"), "line 3"),
        (CLEAN.replace("208,21.6", "<5,<1"), "line 2"),
        (CLEAN.replace("130,11.8", "<5,<1"), "line 11"),
        ("length,width\nfathoms,cubits\n" + BODY, "header=1"),
        ("length,width\n" + format_rows('="{l}",{w}'), "line 2"),
        (CLEAN + "\nBlanks\nx,y\n1,2\n3,4\n", "another table"),
        ('[{"length": 208}]', "is JSON"),
        ("<html><table><tr><td>length", "is HTML"),
        (gzip.compress(CLEAN.encode(), mtime=0), "is compressed"),
        (BODY.replace("227,31.0", "ND,ND"), "no column"),
    ],
)
def test_malformed_file_raises_table_error(read, text, message):
    with pytest.raises(TableError, match=message):
        read(text)["length"]


def test_reference_files_are_read_below_their_preamble(shared_data):
    for path in shared_data.glob("nist/*/*.dat"):
        expected = np.loadtxt(path, skiprows=60)
        assert np.array_equal(np.column_stack(list(read_table(path).values())), expected), path


def test_penguins_data_set_is_parsed(shared_data):
    table = read_table(shared_data / "tables" / "penguins.csv")
    assert table.n_rows == 344
    assert np.isnan(table["body_mass_g"]).sum() == 2
    assert set(table["sex"]) == {"male", "female", None}


@pytest.mark.parametrize("header", [None, 2])
def test_third_header_row_is_skipped(read, header):
    top = "TOA5,CR1000,T1\nstamp,length,width\nTS,m,m\n,Avg,Smp\n"
    table = read(top + format_rows("2024-03-01 10:0{i}:00,{l},{w}"), header=header)
    assert table["width"].tolist() == WIDTHS and table.units["length"] == "m"


@pytest.mark.parametrize("header", [None, "none"])
def test_metadata_above_headerless_data_is_skipped(read, header):
    top = "TITLE\tsample\nYUNITS\tMETRES\nFIRSTX\t0\nLASTX\t19\nNPOINTS\t10\nXYDATA\n"
    table = read(top + format_rows("{l}\t{w}") + "\n[Comments]\nBandwidth\t2\n", header=header)
    assert (table["column1"].tolist(), table["column2"].tolist()) == (LENGTHS, WIDTHS)


@pytest.mark.parametrize("setting", ["Gain,10", "2024"])
def test_setting_above_a_blank_line_is_not_data(read, setting):
    assert_ships(read(f"{setting}\n\n{BODY}"), "column1", "column2")


def test_duplicate_names_are_split_from_units(read):
    table = read("x (m),y,x (m),y\n" + format_rows("{i},{i},{l},{w}"))
    assert table["x_2"].tolist() == LENGTHS and table.units["x_2"] == "m"


def test_two_field_time_is_ambiguous(read):
    with pytest.raises(TableError, match="h:mm:ss"):
        read("time,y\n" + format_rows("{i}:30,{w}"))["time"]
