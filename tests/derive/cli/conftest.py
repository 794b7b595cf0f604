import shutil
from pathlib import Path

import pytest

from derive.cli import main

ROOT = Path(__file__).parents[3]
GROUPS = "g,x,y\na,1,1\na,2,3\na,3,5.5\na,4,7\nb,1,2\nc,1,9\nc,2,7\nc,3,\nc,4,2\nc,5,1\n,6,6\n"


@pytest.fixture
def sample_directory(tmp_path, monkeypatch):
    """A working directory with copies of the sample files."""
    for pattern in ("tests/messy/*", "tests/saved/*", "docs/examples/*.csv"):
        for path in ROOT.glob(pattern):
            shutil.copyfile(path, tmp_path / path.name)
    monkeypatch.chdir(tmp_path)
    Path("groups.csv").write_text(GROUPS)


@pytest.fixture
def lsq(sample_directory, capsys):
    """Run `lsq fit`, assert its exit status, and return its stdout and stderr."""

    def run_fit(*arguments, status=0):
        assert main(["fit", *arguments]) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run_fit
