"""lsq list, derive and code."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import derive
from derive.cli import main
from tests.derive.problems import derived

SHIPS = str(Path(__file__).parents[2] / "messy" / "clean.csv")


def test_list_prints_catalogue(capsys):
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == list(derive.CATALOGUE)


def test_output_formats(capsys, tmp_path):
    ridge = derived("ridge")
    printed = {"text": f"{ridge}\n", "latex": ridge.latex(), "markdown": ridge.markdown()}
    for name, expected in printed.items():
        assert main(["derive", "ridge", "--format", name]) == 0
        assert capsys.readouterr().out == expected
    saved = {"tex": ridge.latex(True), "md": ridge.markdown(), "html": ridge.html(True)}
    for suffix, expected in saved.items():
        assert main(["derive", "ridge", "-o", str(path := tmp_path / f"ridge.{suffix}")]) == 0
        assert path.read_text("utf-8") == expected


def test_pdf_output(tmp_path, monkeypatch, capsys):
    path = tmp_path / "ridge.pdf"
    if shutil.which("pdflatex"):
        assert main(["derive", "ridge", "-o", str(path)]) == 0
        assert path.read_bytes().startswith(b"%PDF")
    monkeypatch.setenv("PATH", "")
    assert main(["derive", "ridge", "-o", str(path)]) == 2
    assert "needs pdflatex" in capsys.readouterr().err


def test_code_output(capsys, tmp_path):
    assert main(["code", "ridge", "--name", "ridge", "-o", str(tmp_path / "ridge.py")]) == 0
    assert (tmp_path / "ridge.py").read_text("utf-8") == derived("ridge").code("ridge")
    assert main(["code", "ridge"]) == 0
    assert capsys.readouterr().out == derived("ridge").code()


@pytest.mark.parametrize(
    ("problem", "name", "content", "options", "result"),
    [
        ("line", "d.csv", "x,y\n0,1\n1,3\n3,4\n", [], "m = 13/14"),
        ("line", "d.csv", "t;v\n0;1,0\n1;3,0\n3;4,0\n", ["--set", "x=t", "--set", "y=v"], "13/14"),
        ("ridge", "d.csv", "a,y\n1,1\n2,3\n", ["--set", "λ=1/2"], "b = 14/11"),
        ("ridge", "d.csv", "a,y,lam\n1,1,0.5\n2,3,\n", [], "b = 14/11"),
        ("ridge", "d.json", '{"X": [[1], [2]], "y": [1, 3], "lambda": 0.5}', [], "b = 14/11"),
    ],
)
def test_data_flag(problem, name, content, options, result, tmp_path, capsys):
    (tmp_path / name).write_text(content)
    assert main(["derive", problem, "--data", str(tmp_path / name), *options]) == 0
    assert result in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["derive", "||Xb - y||^2 over b"], "write 'X b'"),
        (["derive", "ridge", "-o", "ridge.docx"], ".tex"),
        (["derive", "ridge", "-o", "ridge.md", "--format", "latex"], "does not match"),
        (["derive", "line", "--data", SHIPS], "--set x=COLUMN --set y=COLUMN"),
        (["derive", "line", "--data", SHIPS, "--set", "z=length"], "one of x, y"),
        (["derive", "line", "--data", "absent.json"], "absent.json"),
        (["code", "ridge", "--name", "two words"], "name"),
    ],
)
def test_invalid_arguments_exit_with_status_2(arguments, message, capsys):
    assert main(arguments) == 2
    captured = capsys.readouterr()
    assert message in captured.err
    assert not captured.out


def test_help_imports_no_large_library():
    script = (
        "import atexit, sys; from derive.cli import main;"
        "atexit.register(lambda: print({'sympy', 'scipy', 'numpy'} & set(sys.modules)));"
        "main(['--help'])"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output.startswith("usage: lsq")
    assert output.endswith("set()\n")
