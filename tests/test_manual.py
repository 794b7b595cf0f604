"""The manual's examples run, print what it shows, and its links lead somewhere.

On each page, `python` blocks run in one namespace. In `console` blocks each `$` line runs in a
shell, and the lines under it must be in its output, apart from those with an ellipsis.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run_command(command, expected_output):
    if ".pdf" in command and not shutil.which("pdflatex") and not os.environ.get("CI"):
        return
    process = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
    status = re.search(r"# exits (\d)$", command)
    assert process.returncode == (int(status[1]) if status else 0), (command, process.stderr)
    for line in expected_output.splitlines():
        assert "…" in line or line.rstrip() in process.stdout + process.stderr, (
            command,
            process.stdout,
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    for directory in (ROOT / "tests" / "messy", ROOT / "docs" / "examples"):
        shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        else:
            for command, expected_output in COMMAND.findall(block):
                run_command(command, expected_output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
