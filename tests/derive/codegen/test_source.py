"""The generated source: golden files, lint, imports, and escaping of variable names."""

import ast
import os
import subprocess
import sys

import numpy as np
import pytest

import derive
from tests.derive.codegen.objectives import OBJECTIVES
from tests.derive.codegen.support import generate_code
from tests.derive.problems import NONLINEAR, derived

X, Y = np.array([[1.0, 0], [1, 1], [1, 3]]), np.array([1.0, 3, 4])
RIDGE = np.linalg.solve(X.T @ X + 2 * np.eye(2), X.T @ Y)
NAMES = [
    *["np", "class", "None", "a_b_c", "长度", "sum_", "len", "float", "sizes", "solve", "Array"],
    *["_array", "_ASSUMPTION", "n", "ﬁ", "a b", "2x", '"""', "\\", "{x}", "x); print(1); (y"],
]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("line", "line"),
        ("ridge", "ridge"),
        ("gls", "gls"),
        ("constrained", "constrained"),
        ("decay", "y = a exp(-k t) + c over a, k, c"),
    ],
)
def test_source_matches_golden_file(file, text, golden):
    golden(f"solvers/{file}.py.txt", derived(text).code())


def test_every_module_passes_ruff(tmp_path):
    for number, text in enumerate([*OBJECTIVES, *NONLINEAR]):
        (tmp_path / f"solver{number}.py").write_text(generate_code(text), encoding="utf-8")
    rules = ["--isolated", "--no-cache", "--line-length=100", "--select=B,E,F,I,UP,W"]
    process = subprocess.run(
        [sys.executable, "-m", "ruff", "check", *rules, tmp_path], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("text", [*OBJECTIVES[::7], *NONLINEAR])
def test_module_is_standalone_without_inverses_or_unused_functions(text):
    tree = ast.parse(generate_code(text))
    nodes = list(ast.walk(tree))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    assert {name.split(".")[0] for name in imported} <= {"numpy", *sys.stdlib_module_names}
    assert not {n.attr for n in nodes if isinstance(n, ast.Attribute)} & {"inv", "pinv", "kron"}
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    assert defined - used <= {"solve", "solve_many"}


def test_source_is_independent_of_hash_seed():
    script = "import derive; print(derive.minimize('mixed-model').code(), end='')"
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONUTF8": "1"}
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert process.stdout.decode() == derived("mixed-model").code()


@pytest.mark.parametrize("name", NAMES)
def test_arbitrary_variable_name_is_not_executed(name, capsys):
    quoted = f"`{name}`"
    as_data = f"||{quoted} b - y||^2 + lam ||b||^2 over b where {quoted}: r x p, lam > 0"
    actual = derive.minimize(as_data).solver()(**{name: X}, y=Y, lam=2)
    np.testing.assert_allclose(actual, RIDGE)
    as_unknown = f"||X {quoted} - y||^2 + 2 ||{quoted}||^2 + (c - 1)^2 over {quoted}, c"
    actual = derive.minimize(f"{as_unknown} where {quoted}: p, c: scalar").solver()(X=X, y=Y)
    np.testing.assert_allclose(np.hstack(actual), [*RIDGE, 1])
    assert not capsys.readouterr().out


@pytest.mark.parametrize("name", ["class", "a b", "np", "f(): pass\ndef g", ""])
def test_invalid_function_name_raises_problem_error(name):
    with pytest.raises(derive.ProblemError, match="name"):
        derived("ols").code(name=name)
