"""No state of the terminal, the standard streams or memory causes a traceback."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from derive.cli import main

pytestmark = pytest.mark.usefixtures("sample_directory")
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux file semantics")

FIT = ["fit", "clean.csv", "width ~ length"]
WRONG_CLAIM = ["check", "line", "--formula", "m = 0; c = 0"]
COMMANDS = [["list"], ["derive", "line"], ["code", "line"], WRONG_CLAIM, FIT]
SCRIPT = "import sys; from derive.cli import run_as_process; sys.exit(run_as_process())"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}


class FakeTerminal(io.TextIOWrapper):
    def isatty(self):
        return True


class BrokenPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("argv", COMMANDS, ids=lambda argv: argv[0])
def test_legacy_terminal_gets_escapes(argv, encoding, monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := FakeTerminal(io.BytesIO(), encoding))
    assert main(argv) == (argv is WRONG_CLAIM)
    output = terminal.buffer.getvalue().decode(encoding)
    assert "\\u03a3" in output if argv is FIT else output


@pytest.mark.parametrize("argv", COMMANDS, ids=lambda argv: argv[0])
def test_broken_pipe_keeps_status_and_closed_stdout_is_an_error(argv, capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", BrokenPipe())
        assert main(argv) == (argv is WRONG_CLAIM)
        assert not capsys.readouterr().err
        patch.setattr(sys, "stdout", None)
        assert main(argv) == 2
    assert "standard output is closed" in capsys.readouterr().err


def test_output_file_needs_no_open_stream(monkeypatch):
    for name in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, name, None)
    assert main([*FIT, "--latex", "-o", "fit.tex"]) == 0
    assert main(["fit", "-", "y ~ x"]) == 2
    sys.stdin.close()
    sys.stderr.close()
    assert "0.161234" in Path("fit.tex").read_text("utf-8")


@posix_only
@pytest.mark.parametrize("argument", ["--help", "list"])
def test_process_exits_silently_on_broken_pipe(argument):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", SCRIPT, argument]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=ENVIRONMENT)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")


@posix_only
def test_file_name_that_is_not_utf8(lsq):
    name = os.fsdecode(b"caf\xe9.csv")
    shutil.copyfile("clean.csv", name)
    options = [name, "width ~ length", "--predict", name, "--json"]
    assert json.loads(lsq(*options).out)["n"] == 10
    lsq(*options, "-o", f"{name}.json", "--report", f"{name}.html")
    assert json.loads(Path(f"{name}.json").read_bytes())["n"] == 10
    assert r"\143\141\146\351" in Path(f"{name}.html").read_text("utf-8")


def test_memory_error_is_reported(lsq, monkeypatch):
    def raise_memory_error(*arguments, **options):
        raise MemoryError("Unable to allocate 6.4 GiB")

    monkeypatch.setattr("derive.cli.fit.analyze", raise_memory_error)
    assert "Out of memory. Unable to allocate 6.4 GiB" in lsq(*FIT[1:], status=2).err


def test_correlation_of_too_many_columns_is_rejected(lsq):
    names = ",".join(f"c{index}" for index in range(2_001))
    rows = (",".join([value] * 2_001) for value in "124")
    Path("wide.csv").write_text("\n".join([names, *rows]))
    assert "2,001" in lsq("wide.csv", "c1 ~ c0", "--corr", status=2).err
