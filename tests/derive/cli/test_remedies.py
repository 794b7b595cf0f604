"""Every flag that an error message shows gives the intended result when it is pasted."""

import inspect
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from derive.cli import main
from derive.cli.flags import READING_FLAGS, format_flags, quote_argument
from numeric import read_table

CASES = json.loads((Path(__file__).parents[2] / "saved" / "files.json").read_text("utf-8"))
REMEDY_LINE = re.compile(r" +(-\S.*?) {2,}(\S.*)")
LINE, RATE = ["clean.csv", "width ~ length"], ["assay.csv", "rate = vmax conc / (K + conc)"]
# A last row whose label says "summary" and whose values do not.
AMBIGUOUS_TABLE = "name,x,y\na,1,1\nb,2,3\nc,4,4\nd,5,7\nTotal,3,9\n"
MAX_REMEDY_DEPTH = 3


@pytest.fixture
def run(sample_directory, capsys):
    """Run `lsq`, and return its exit status, stdout and stderr."""
    return lambda *argv: (main(argv), *capsys.readouterr())


def parse_remedies(message):
    """Return the arguments of each remedy. The remedies must be the message's last lines."""
    matches = [REMEDY_LINE.fullmatch(line) for line in message.splitlines()]
    remedies = [shlex.split(match[1]) for match in matches if match]
    assert all(matches[len(matches) - len(remedies) :]), message
    return remedies


def follow_remedies(run, argv, depth=MAX_REMEDY_DEPTH):
    """Return the stdout of every successful run that appending remedies to `argv` leads to."""
    status, stdout, stderr = run(*argv)
    if status == 0:
        return [stdout]
    remedies = parse_remedies(stderr)
    assert (status, stdout) == (2, "")
    assert remedies and depth, (argv, stderr)
    return [out for flags in remedies for out in follow_remedies(run, [*argv, *flags], depth - 1)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_saved_file_gives_expected_fit_directly_or_by_remedy(run, case):
    argv = ["fit", case["file"], *case["arguments"], "--json"]
    status, stdout, _ = run(*argv)
    assert status == 0 or case["ambiguous"]
    records = map(json.loads, [stdout] if status == 0 else follow_remedies(run, argv))
    assert any(
        list(record["params"].values()) == pytest.approx(case["params"], rel=1e-7)
        and record["n"] == case.get("n", record["n"])
        for record in records
    )


def test_remedies_for_predict_apply_to_its_table(run):
    Path("new.csv").write_text(AMBIGUOUS_TABLE.replace("x", "length"))
    outputs = follow_remedies(run, ["fit", *LINE, "--predict", "new.csv", "--json"])
    counts = {(record["n"], len(record["predictions"])) for record in map(json.loads, outputs)}
    assert counts == {(10, 4), (10, 5)}


def test_remedies_for_derive_data(run):
    Path("data.csv").write_text(AMBIGUOUS_TABLE)
    outputs = follow_remedies(run, ["derive", "line", "--data", "data.csv"])
    intercepts = [re.findall(r"c = (\S+)", output)[-1] for output in outputs]
    assert sorted(intercepts) == ["9/10", "−3/20"]


def test_sigma_remedy_converts_units(run):
    argv = ["fit", "sigma_in_millivolts.csv", "U = R I", "--sigma", "sU", "--json"]
    assert run(*argv)[0] == 2
    errors = [json.loads(output)["stderr"]["R"] for output in follow_remedies(run, argv)]
    assert errors[0] == pytest.approx(0.0027, abs=5e-5)


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["fit", *LINE, "--plot", "a.doc"], {"a.png": b"\x89PNG"}),
        (["fit", *LINE, "--report", "my fit.pdf"], {"my fit.html": b"<!DOCTYPE html>"}),
        (["fit", *LINE, "--predict", "out.csv"], {"out.csv": b'"length","width","predicted"'}),
        (["derive", "line", "--format", "latex", "-o", "a.md"], {"a.tex": b"\\documentclass"}),
        (["derive", "line", "-o", "a.docx"], {"a.md": b"", "a.html": b"<!DOCTYPE html>"}),
    ],
)
def test_output_remedy_writes_file(run, argv, expected):
    status, _, stderr = run(*argv)
    assert status == 2
    for flags in parse_remedies(stderr):
        assert flags[-1].endswith(".pdf") or run(*argv, *flags)[0] == 0  # pdflatex is optional.
    for name, start in expected.items():
        assert Path(name).read_bytes().startswith(start)


def test_seed_remedy_holds_out_rows(run):
    (output,) = follow_remedies(run, ["fit", *LINE, "--seed", "1", "--json"])
    assert json.loads(output)["test_n"] == 3


@pytest.mark.parametrize("reference", ["mine.py", "mine.py:", "mine.py:slove"])
def test_solver_remedy_names_defined_function(run, reference, monkeypatch):
    monkeypatch.setattr("derive.cli.check.check", lambda problem, claim, **_: claim())
    monkeypatch.syspath_prepend(".")
    Path("mine.py").write_text("from math import sin\n\ndef solve():\n    return 'checked'\n")
    assert follow_remedies(run, ["check", "line", "--solver", reference]) == ["checked\n"]


@pytest.mark.parametrize(
    ("flag", "invalid", "pattern"),
    [
        ("--start", "1", r"k=1"),
        ("--fix", "1", r"c=0"),
        ("--bound", "1", r"k=0:"),
        ("--bound", "k=1", r"k=\d?:\d?"),
    ],
)
def test_example_values_are_accepted(run, flag, invalid, pattern):
    argv = ["fit", "assay.csv", "rate = c + k conc", flag]
    examples = re.findall(pattern, run(*argv, invalid)[2])
    assert examples
    assert [run(*argv, example)[0] for example in examples] == [0] * len(examples)


def test_set_template_works_when_filled_in(run):
    argv = ["derive", "line", "--data", "clean.csv"]
    template = re.search(r"Add (.*)\.", run(*argv)[2])[1]
    filled = template.replace("COLUMN", "length", 1).replace("COLUMN", "width")
    assert "0.161234" in run(*argv, *shlex.split(filled))[1]


def test_every_reading_keyword_has_a_flag():
    assert set(READING_FLAGS) == set(inspect.signature(read_table).parameters) - {"path"}


def test_format_flags():
    options = {"transpose": False, "missing": ["***", "--"], "sigma": {"log(N)": "s"}, "header": 3}
    assert format_flags(options) == (
        '--no-transpose --missing "***" --missing=-- --sigma "log(N)=s" --header 3'
    )
    assert format_flags({"bounds": {"k": (0, None)}, "fixed": {"c": 1}}) == "--bound k=0: --fix c=1"


@pytest.mark.skipif(os.name != "posix", reason="requires bash")
def test_quoted_arguments_round_trip_through_shell():
    values = ["a b", "", "*", "it's", '"$x" `y` \\ !', "\t", "caf\udce9.csv", "长度 (m)", "~"]
    script = "printf '%s\\0' " + " ".join(map(quote_argument, values))
    output = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert output.split(b"\0")[:-1] == list(map(os.fsencode, values))


@pytest.mark.parametrize(
    ("flags", "scale"),
    [
        (["--sigma", "sd (n=3)"], 1),
        (["--sigma", "2 sd"], 2),
        (["--sigma", "y=sd"], 1),
        (["--sigma", "sd", "--sigma", "y=sd/2"], 0.5),
    ],
)
def test_sigma_forms(run, flags, scale):
    Path("run.csv").write_text("x,y,sd (n=3)\n1,1.1,0.1\n2,1.9,0.2\n3,3.2,0.1\n")
    record = json.loads(run("fit", "run.csv", "y = b x", "--json", *flags)[1])
    assert record["stderr"]["b"] == pytest.approx(scale / np.sqrt(100 + 100 + 900))


@pytest.mark.parametrize("model", ["y ~ x", "y = a + b x", "y = a + b x over a, b"])
def test_missing_model_column_ends_with_flags(lsq, model):
    Path("extra.txt").write_text("x y\n1 3 0.1\n2 5 0.2\n4 9 0.1\n7 15 0.3\n")
    *_, first, last = lsq("extra.txt", model, status=2).err.splitlines()
    assert last.split()[:2] == ["--names", "column1,x,y"]
    record = json.loads(lsq("extra.txt", model, *first.split()[:2], "--json").out)
    assert list(record["params"].values()) == pytest.approx([1, 2])


def test_missing_sigma_column_ends_with_flags(lsq):
    Path("extra.txt").write_text("x s\n1 0.5 3\n2 0.5 5\n4 0.5 9\n7 0.5 15\n")
    argv = ["extra.txt", "column3 ~ column1", "--sigma", "2 s"]
    *_, first, _ = lsq(*argv, status=2).err.splitlines()
    assert first.split()[:2] == ["--names", "x,s,column3"]
