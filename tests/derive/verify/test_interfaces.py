"""pytest, the command line, the public oracle and the strategies."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings

from derive.cli import main
from derive.errors import DataError, UnsupportedError
from derive.verify import assert_solves, error_bound, exact_minimiser, relative_error
from derive.verify.strategies import matrices, problem_data
from tests.derive.problems import CASES

EPSILON = np.finfo(float).eps
SOLVERS = """
import numpy as np
from neighbour import lstsq

def solve_stable(X, y):
    print("working")
    return lstsq(X, y)[0]

def solve_unstable(X, y):
    return np.linalg.inv(X.T @ X) @ X.T @ y

if __name__ == "__main__":
    raise SystemExit("this is not run")
"""


def test_assertion_error_has_verdict():
    with pytest.raises(AssertionError, match="lam/2") as failure:
        assert_solves("ridge", "inv(X'X + lam/2 I) X'y")
    assert failure.value.verdict.status == "wrong"


def test_pytest_traceback_hides_library_frames(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import derive\n"
        "def test_raises(): derive.minimize('ols').assert_solves(lambda X, y: 1 / 0)\n"
        "def test_unreadable(): derive.minimize('ols').assert_solves('X +')\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_mine.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout
    assert "2 failed" in output
    assert "raises ZeroDivisionError" in output
    assert "checker.py" not in output
    assert "derivation.py" not in output


def test_checking_loads_neither_hypothesis_nor_scipy():
    code = "import sys, derive.verify; print({'hypothesis', 'scipy', 'numeric'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "status", "expected_text"),
    [
        (["--formula", "inv(X'X) X'y"], 0, "correct:"),
        (["--formula", "inv(X) y"], 1, "wrong:"),
        (["--formula", "2 X'(X b - y)", "--of", "gradient"], 0, "correct:"),
        (["--formula", "inv(X'X"], 2, "^"),
        (["--solver", "mine.py:solve_stable"], 0, "correct:"),
        (["--solver", "mine.py:solve_unstable"], 1, "unstable:"),
        (["--solver", "mine.py:solve_unstable", "--no-stability"], 0, "correct:"),
        (["--solver", "mine.py:missing"], 2, "--solver mine.py:solve_unstable"),
        (["--solver", "mine.py"], 2, "--solver mine.py:solve_stable"),
        (["--solver", "absent.py:solve"], 2, "no file absent.py"),
        (["--solver", "broken.py:solve"], 2, "SyntaxError"),
    ],
)
def test_check_command(arguments, status, expected_text, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(SOLVERS)
    (tmp_path / "neighbour.py").write_text("from numpy.linalg import lstsq")
    (tmp_path / "broken.py").write_text("def solve(:")
    assert main(["check", "ols", *arguments]) == status
    output, errors = capsys.readouterr()
    assert expected_text in errors if status == 2 else output.startswith(expected_text)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_oracle_matches_reference_solution(case):
    assert relative_error(case["problem"], case["data"], case["solution"]) <= 2 * EPSILON


def test_exact_minimiser_returns_fractions():
    minimiser = exact_minimiser("line", {"x": [0, 1, 3], "y": [0, 1, 1]})
    assert minimiser == {"m": Fraction(2, 7), "c": Fraction(2, 7)}


def test_oracle_raises_without_unique_minimiser():
    with pytest.raises(np.linalg.LinAlgError, match="many"):
        exact_minimiser("ols", {"X": [[1, 1]], "y": [1]})
    with pytest.raises(np.linalg.LinAlgError, match="no lower bound"):
        exact_minimiser("x' A x over x", {"A": [[-1]]})
    with pytest.raises(UnsupportedError, match="quadratic"):
        exact_minimiser("y = exp(k t) over k", {"t": [1], "y": [1]})
    with pytest.raises(DataError, match="shape"):
        relative_error("ols", {"X": [[1]], "y": [1]}, [1, 2])


@given(matrices(6, 3, max_condition=1e6, max_scale=1e9))
def test_error_bound_matches_svd_formula(X):
    condition, y = np.linalg.cond(X), np.linalg.norm(X, 2) * np.arange(6.0)
    assert condition <= 1.01e6
    b, (rss,), _, (largest, *_) = np.linalg.lstsq(X, y)
    bound = EPSILON * (condition + condition**2 * rss**0.5 / (largest * np.linalg.norm(b)))
    assert error_bound("ols", {"X": X, "y": y}) == pytest.approx(bound, rel=1e-3)


def test_data_strategy_covers_shapes_and_condition_numbers():
    shapes, conditions = set(), []

    @settings(max_examples=150)
    @given(problem_data("ridge", max_condition=1e6))
    def record_example(data):
        X, lam = data["X"], data["lam"]
        shapes.add("one column" if X.shape[1] == 1 else "wide" if len(X) < X.shape[1] else "tall")
        conditions.append(np.linalg.cond(np.vstack([X, lam**0.5 * np.eye(X.shape[1])])))

    record_example()
    assert shapes == {"tall", "wide", "one column"}
    assert min(conditions) < 10
    assert 1e4 < max(conditions) <= 1.01e6
