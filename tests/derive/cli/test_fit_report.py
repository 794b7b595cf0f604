"""`lsq fit --report`: the estimator that it derives, and the page as a browser shows it."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import derive
from derive.cli import main
from derive.fitting.report import build_estimator_problem
from numeric.report.plots import plot_groups

X, Y = "<img src=x> $a_$", "</td><script>1</script>"
MODEL = f"`{Y}` = top `{X}` / (K + `{X}`)"
TABLE = f"""A title with <i>tags</i>

{X} (mM),{Y},sd,g
1,3.1,0.2,<b>a
2,5.2,0.2,<b>a
3,,0.2,<b>a
4,6.6,0.3,<b>a
8,8.1,0.4,<b>a
16,8.8,0.4,<b>a
1,2.0,0.2,&lt;
3,4.4,0.2,&lt;
9,6.9,0.3,&lt;
5,5.0,0.3,<u>alone
"""
SECTIONS = [
    *["Model and data", "Parameters", "Plot", "Diagnostics", "Rows left out"],
    *["Derivation of the estimator", "To reproduce this report"],
]
# The report's content security policy forbids scripts, so a wrapper page measures it.
PROBE = """<iframe src="report.html" width="700" height="900" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
document.querySelector('pre').textContent = JSON.stringify({
  text: page.body.innerText,
  headings: all('h2').map(h => h.textContent),
  images: all('img').map(image => image.naturalWidth),
  formulas: all('math[display=block]').map(m => m.getBoundingClientRect().height),
  clipped: all('html, section').filter(e => e.scrollWidth > e.clientWidth).length,
  foreign: all('script, link, i, u, td b, th b, merror, [href], [src]:not([src^=data])').length,
})"></iframe><pre></pre>"""
FLAGS = [
    *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
    *["--disable-background-networking", "--disable-component-update"],
]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my run.csv").write_text(TABLE)

    def write_report(*options):
        assert main(["fit", "my run.csv", MODEL, "--report", "report.html", *options]) == 0
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write_report


@pytest.fixture
def browse(tmp_path):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        reason = "Chromium is not on the PATH"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [program, *FLAGS, *["--no-sandbox"] * is_root, f"--user-data-dir={tmp_path / 'user'}"]

    def run_browser(name, *options):
        url = (tmp_path / name).as_uri()
        process = subprocess.run([*command, *options, url], capture_output=True, timeout=120)
        assert process.returncode == 0, process.stderr
        return process.stdout.decode()

    return run_browser


def test_browser_renders_and_prints_report(report, browse, tmp_path):
    report("--sigma", "sd")
    (tmp_path / "probe.html").write_text(PROBE)
    dom = browse("probe.html", "--allow-file-access-from-files", "--dump-dom")
    measured = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
    assert measured["headings"] == SECTIONS
    assert [width > 300 for width in measured["images"]] == [True, True]
    assert len(measured["formulas"]) > 5
    assert min(measured["formulas"]) > 10
    assert (measured["clipped"], measured["foreign"]) == (0, 0)
    for expected in [f"{X} (mM)", Y, "<i>tags</i>", "line 6\tmissing", "w is 1/sd²"]:
        assert expected in measured["text"]

    browse("report.html", f"--print-to-pdf={tmp_path / 'report.pdf'}")
    pages = re.findall(rb"/Type\s*/Page\b", (tmp_path / "report.pdf").read_bytes())
    assert 2 <= len(pages) <= 5


def test_report_command_reproduces_report(report, tmp_path):
    page = report("--by", "g", "--bound", "K=0:", "--start=K=1,top=9", "--no-transpose")
    assert "Not fitted, g = &lt;u&gt;alone" in page
    assert "Diagnostics for g = &amp;lt;" in page
    (tmp_path / "report.html").unlink()
    assert main(shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))[1:]) == 0
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page


def test_plot_of_many_groups_has_every_point_and_curve():
    group, x = np.divmod(np.arange(240.0), 4)
    fits = derive.fit("y ~ x", {"g": group, "x": x, "y": group + x + x % 2}, by="g")
    ax = plot_groups(fits).axes[0]
    assert sum(len(line.get_xdata()) for line in ax.lines) == 240
    starts = [curve[0, 1] for curves in ax.collections for curve in curves.get_segments()]
    assert sorted(starts) == pytest.approx([fit["intercept"] for fit in fits.values()])


RNG = np.random.default_rng(0)
DATA = {name: RNG.uniform(1, 2, 9) for name in ("x", "z", "y", "sd", "w", "i")}


@pytest.mark.parametrize(
    ("model", "options", "symbols"),
    [
        ("y ~ x", {}, {"x": "x"}),
        ("y ~ 0 + x", {"lam": 2, "weights": "w"}, {"x": "x", "w": "w"}),
        ("y ~ x + z", {"lam": 2, "sigma": "sd"}, {"X": "X", "W": "1/sd²"}),
        ("y = a + b w", {"sigma": "sd"}, {"w": "w", "w1": "1/sd²"}),
        ("y = a i^T + b", {"weights": "w", "fixed": {"T": 1.5}}, {"i": "i", "w": "w"}),
        ("y = a x^T", {"sigma": "sd"}, {"x": "x", "w": "1/sd²"}),
    ],
)
def test_derived_estimator_reproduces_fitted_values(model, options, symbols):
    fit = derive.fit(model, DATA, **options)
    values = DATA | {"X": np.column_stack([DATA["x"], DATA["z"]]), "1/sd²": DATA["sd"] ** -2}
    given = {symbol: values[name] for symbol, name in symbols.items()} | {"y": DATA["y"]}
    given |= {"lam": fit.lam} if fit.lam else {}
    given |= {"start": [1, 1]} if model == "y = a x^T" else {}
    solved = derive.Derivation(build_estimator_problem(fit)[0]).solver()(**given)
    free = [fit[name] for name in fit.names if name not in options.get("fixed", ())]
    assert np.sort(np.hstack(solved if isinstance(solved, tuple) else [solved])) == pytest.approx(
        sorted(free), rel=1e-6
    )
