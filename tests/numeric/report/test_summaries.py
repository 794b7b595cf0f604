"""A fit as text: rounded to its uncertainty, within 80 columns, and with names kept as text."""

import math
import re
import shutil
import subprocess
from itertools import batched

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import numeric
from numeric.report import tex
from numeric.report.rounding import format_r2, format_to_error
from numeric.report.summaries import format_latex_summary, tabulate_groups
from numeric.typesetting import format_text_table

X = np.array([1.0, 2, 3, 4, 5, 6, 7])
Y = np.array([2.9, 5.2, 6.8, 9.4, 10.6, 13.9, 14.1])
SPECIAL_NAMES = [
    r"\input{x} 5% & $a_b^c#",
    "<script>alert(1)</script>",
    "[µg] ~ °C",
    "*k_1",
    "\x1b[31mβ",
]


def fit_named_columns(names):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=30) * 10.0 ** (3 * j - 6) for j, name in enumerate(names)}
    return numeric.fit_multiple(columns, {names[0] + "!": rng.normal(size=30)})


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (1.23456, 0.0123, "1.235"),
        (-5780.83, 305.8, "-5780"),
        (0.99996, 0.0996, "1.00"),
        (-0.0001, 0.5, "-0.0001"),
        (0.0, 0.5, "0.00"),
        (-8.5, 2100, "-8.5"),
        (3.14e-30, 1e-20, "3.1e-30"),
        (6.02214e23, 3.1e20, "6.0221e+23"),
        (1.602177e-19, 2.4e-23, "1.60218e-19"),
        (8.788e-7, 1.4e-7, "8.8e-07"),
        (2.5, 0.0, "2.5"),
        (2.5, math.nan, "2.5"),
        (math.nan, 1.0, "n/a"),
    ],
)
def test_value_is_rounded_to_its_error(value, error, expected):
    assert format_to_error(value, error) == expected


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.integers(-200, 200))
def test_rounding_error_is_at_most_5_percent_of_standard_error(value, error, power):
    value, error = value * 10.0**power, error * 10.0**power
    assert abs(float(format_to_error(value, error)) - value) <= 0.051 * error
    assert abs(float(format_to_error(value, error)) - value) <= 0.34 * abs(value)


def test_r2_is_distinguishable_from_one():
    assert [format_r2(r2) for r2 in (0.93214, 0.9999987, 1.0)] == ["0.9321", "0.9999987", "1"]


def test_summary_has_equation_and_parameters():
    lines = str(numeric.fit_simple({"dose": X}, {"growth": Y})).splitlines()
    assert lines[0] == "Data: growth, dose. Parameters: intercept, dose."
    assert "growth = 1.15714 + 1.95714 dose" in lines
    assert ["dose", "1.96", "0.12", "1.65", "to", "2.26", "<0.0001"] in map(str.split, lines)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"intercept": False}, "uncentred"),
        ({"sigma": np.full(7, 0.01)}, "more than sigma allows"),
        ({"weights": X}, "(weighted)"),
        ({"lam": "auto"}, "leave-one-out"),
    ],
)
def test_summary_states_fit_options(options, expected):
    assert expected in " ".join(str(numeric.fit_polynomial(X, Y, 1, **options)).split())


def test_summary_without_model_or_rows():
    assert "RSS" in str(numeric.fit_leastsq(lambda p: p[0] * X - Y, [1.0]))
    assert "n = 7" in str(numeric.fit_chunks([(X[:, None], Y)]))


@pytest.mark.parametrize(
    "names", [SPECIAL_NAMES, ["长度" * 30, "w" * 200], list("abcdefghijklmno")]
)
def test_summary_fits_80_columns(names):
    lines = str(fit_named_columns(names)).splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert all(map(str.isprintable, lines))


def test_wide_table_wraps_without_losing_cells():
    cells = [[f"r{i}c{j}" + "x" * 9 for j in range(12)] for i in range(3)]
    text = format_text_table(cells)
    assert max(map(len, text.splitlines())) <= 80
    assert {cell for row in cells for cell in row} == set(text.split())


def test_printed_equation_reproduces_curve():
    years = 2000 + X
    fit = numeric.fit_polynomial(years, Y, 3)
    right = fit.equation().split("=")[1].replace("+ ", "").replace("- ", "-")
    coefficients = [float(word) for word in right.split() if not word.startswith("x")]
    error = np.polyval(coefficients[::-1], years) - fit.predict(years)
    assert np.abs(error).max() < 0.1 * fit.residual_sd


def test_names_are_escaped_in_html():
    html = fit_named_columns(SPECIAL_NAMES)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "script" not in re.findall(r"<(\w+)", html)


def format_all_tables(fit):
    groups = {"a": fit}
    return [
        str(fit),
        fit._repr_html_(),
        format_latex_summary(fit),
        format_text_table(tabulate_groups("g", groups, {})),
        tex.format_tabular(tabulate_groups("g", groups, {}, latex=True)),
    ]


def test_value_far_below_its_error_is_shown_in_every_table():
    noise = 3000 * np.array([1, -1, -1, 1, 1, -1, -1, 1])
    x = np.arange(8.0)
    fit = numeric.fit_simple(x, -8.5 + 1e4 * x + noise)
    assert fit.stderr[0] > 2000
    for table in format_all_tables(fit):
        assert re.search(r"-8\.5( ±| \\pm|\$|<|  )", table), table


@pytest.mark.parametrize("intercept", [True, False])
def test_every_table_marks_uncentred_r2(intercept):
    for table in format_all_tables(numeric.fit_polynomial(X, Y, 1, intercept=intercept)):
        assert ("(uncentred)" in table) is not intercept


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("∆T", r"\text{\ensuremath{\Delta}T}"),
        ("ϕ", r"\text{\ensuremath{\phi}}"),
        ("x\u0304", r"\text{\={x}}"),
        ("β\u0302", r"\text{\ensuremath{\hat{\beta}}}"),
        ("β_1", r"\beta_{\mathrm{1}}"),
        ("Größe", r"\text{Größe}"),
        ("长度", r"\text{{\ifdefined\Umathchar{}长度\else[U+957F U+5EA6]\fi}}"),
    ],
)
def test_latex_names(name, expected):
    assert tex.format_name(name) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_any_name_compiles_in_pdflatex(tmp_path):
    names = [*SPECIAL_NAMES, "∆T", "x′", "ϕ", "ℓ", "β\u0302", "%\u20d7\u0301", "长度", "😀\ud800"]
    fit = fit_named_columns(names)
    groups = tabulate_groups("a&b", dict.fromkeys(names, fit), {}, latex=True)
    characters = map(chr, [*range(0x600), *range(0x1D00, 0x2400), *range(0xFF00, 0xFF60)])
    symbols = [f"${tex.format_name(''.join(run))}$" for run in batched(characters, 8, strict=True)]
    body = "\n\n".join([format_latex_summary(fit), tex.format_tabular(groups), *symbols])
    (tmp_path / "fit.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "fit.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout[-800:]
    assert "Missing character" not in (tmp_path / "fit.log").read_text(errors="replace")
    assert r"\input" not in body
