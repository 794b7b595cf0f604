"""Each script in docs/examples runs from any directory, and shows what it says it shows."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Run a script, check that its image is not blank, and return its variables."""
    monkeypatch.chdir(tmp_path)

    def run_example(name, *arguments, image_path=None):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert imread(image_path or f"{name}.png")[..., :3].std() > 0.05
        return variables

    return run_example


def test_noisy_line(run_example):
    variables = run_example("noisy_line")
    fit = variables["fit"]
    assert fit.n == 700
    assert (np.abs(fit.params - [3, 2]) < 3 * fit.stderr).all()
    line = np.polyfit(variables["x_train"], variables["y_train"], 1)
    errors = variables["y_test"] - np.polyval(line, variables["x_test"])
    assert variables["test_r2"] == pytest.approx(1 - np.mean(errors**2) / variables["y_test"].var())


def test_polynomial_degrees(run_example):
    differences = run_example("polynomial_degrees")["differences"]
    assert list(differences) == [0, 1, 3, 9]
    assert max(differences.values()) < 1e-6


def test_penalised_polynomial(run_example):
    variables = run_example("penalised_polynomial")
    assert variables["difference"] < 1e-6
    grid = variables["grid"]
    ridge, overfit = (variables[name].predict(grid) for name in ("ridge", "overfit"))
    expected = np.sin(2 * np.pi * grid)
    assert np.abs(ridge - expected).max() < np.abs(overfit - expected).max()


def test_ships(run_example, capsys):
    variables = run_example("ships")
    assert variables["verdict"].status == "correct"
    length, width = np.loadtxt(EXAMPLES / "ships.csv", delimiter=",", skiprows=1, unpack=True)
    train = np.random.RandomState(42).permutation(10)[2:]
    assert variables["fit"].params == pytest.approx(
        np.polyfit(length[train], width[train], 1)[::-1]
    )
    printed = capsys.readouterr().out
    assert f"{np.corrcoef(length, width)[0, 1]:.4f}" in printed
    assert "宽度 = -8.80726 + 0.164838 长度" in printed


@pytest.mark.parametrize(("arguments", "directory"), [([], "build/demo"), (["a b"], "a b")])
def test_demo(run_example, capsys, arguments, directory):
    variables = run_example("demo", *arguments, image_path=f"{directory}/ships.png")
    x, y = variables["length"] - variables["length"].mean(), variables["width"]
    assert variables["slope"] == pytest.approx(x @ y / (x @ x + variables["LAM"]), rel=1e-12)
    assert r"\begin{document}" in Path(directory, "ridge.tex").read_text(encoding="utf-8")
    printed = capsys.readouterr().out
    assert str(variables["ridge"]) in printed
    assert "The solvers agree" in printed
