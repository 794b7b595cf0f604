"""Fuzzing: any file content gives a table or a `TableError`."""

import csv
import io
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numeric.io import TableError, errors
from tests.numeric.io.test_formats import SHEET_ROWS, create_parquet, create_workbook
from tests.numeric.io.test_layouts import FILE_FORMS

TOKENS = [
    *',;\t|"#\n\r\0 .-e(:%',
    *["\n", "\n", ",", "1", "25", "1.5", "1,234", "1e999", "x", "m", "NA", "Total", "宽", "<5"],
    *["2024-01-31", "31/01/24", "12:30", "sep=;", "---", "\ufeff", "\u00a0", "inf", "PAR1"],
]
RANDOM_TEXT = st.lists(st.sampled_from(TOKENS), max_size=40).map("".join)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "sep": st.sampled_from([",", ";", "tab", " ", ".", "#"]),
        "decimal": st.sampled_from(".,"),
        "header": st.sampled_from(["none", 1, 2, 5]),
        "transpose": st.booleans(),
        "lines": st.sampled_from(["1:", "2:4", "3,5:"]),
        "names": st.sampled_from(["a", "a,b", "a,,c"]),
        "missing": st.sampled_from(["x", "1", "("]),
        "strip": st.sampled_from(["e", ",", "1", '"']),
        "ragged": st.just("pad"),
        "non_numeric": st.just("missing"),
    },
)


@st.composite
def corrupt_content(draw, originals, insertions):
    content = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(insertions) + content[start + draw(st.integers(0, 6)) :]
    return content


def access_all_columns(read, content, options):
    with suppress(TableError):
        table = read(content, **options)
        assert table.n_rows > 0
        for name in table:
            with suppress(TableError):
                assert len(table[name]) == table.n_rows
            with suppress(TableError):
                assert len(table.labels(name)) == table.n_rows


@settings(max_examples=400)
@given(RANDOM_TEXT | corrupt_content(list(FILE_FORMS.values()), RANDOM_TEXT), OPTIONS)
def test_any_text_is_parsed_or_refused(read, text, options):
    access_all_columns(read, text, options)


@settings(max_examples=100)
@given(
    st.binary()
    | corrupt_content(
        [create_workbook(A=SHEET_ROWS), create_parquet(x=[1.0, 2], s=["a", "b"])], st.binary()
    )
)
def test_any_bytes_are_parsed_or_refused(read, data):
    access_all_columns(read, data, {})


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.floats(-1e30, 1e30), st.none() | st.floats(-9, 9)), min_size=1, max_size=9
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", ".")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "A title\n", "Gain: 10\n\n", "# a note, with 2 parts\n"]),
    st.sampled_from(["", "\n\n", "Exported by a logger\n"]),
)
def test_csv_round_trip_is_exact(read, pairs, marks, quoting, above, below):
    sep, mark = marks
    pairs = [(0.5, 0.25), *pairs]
    writer = csv.writer(text := io.StringIO(), delimiter=sep, quoting=quoting)
    writer.writerow(["site", "first", "second"])
    for pair in pairs:
        writer.writerow(["a, b", *("" if v is None else repr(v).replace(".", mark) for v in pair)])
    table = read(above + text.getvalue() + below)
    actual = np.column_stack([table["first"], table["second"]])
    np.testing.assert_array_equal(actual, np.array(pairs, dtype=float))


RESOURCE_LIMITED_SCRIPT = """
import resource, sys
from numeric.io import TableError, read_table
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        print(read_table(path).n_rows)
    except TableError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux resource limits")
def test_size_limits_apply_within_resource_limits(tmp_path):
    def create_wide_table(count):
        return ",".join(f"c{j}" for j in range(count)) + ("\n" + ",".join("1" * count)) * 2

    cases = {
        "2,000,000,000 bytes": "",
        "50,000,000 lines": "\n" * (errors.MAX_LINES + 1),
        "4,000,000 bytes on one line": "1," * errors.MAX_LINE_BYTES,
        "20,000 columns": create_wide_table(errors.MAX_COLUMNS + 1),
        "10,000 lines of notes": "x,y\n1,2\n" * 1 + "3,4\n" * 9000 + "note\n" * 10_001,
        "2": create_wide_table(errors.MAX_COLUMNS),
    }
    paths = [tmp_path / f"{number}.csv" for number in range(len(cases))]
    for path, text in zip(paths, cases.values(), strict=True):
        path.write_text(text)
    with paths[0].open("wb") as sparse:
        sparse.truncate(errors.MAX_BYTES + 1)
    run = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *paths], capture_output=True, text=True
    )
    *messages, at_limit = run.stdout.splitlines() or [run.stderr]
    assert at_limit == "2", run.stderr
    for limit, message in zip(cases, messages, strict=False):
        assert f"more than {limit}" in message
