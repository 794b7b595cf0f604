"""The recipes for adding a function and a solver pass."""

import subprocess
import sys

import pytest

import derive
from derive.codegen import passes
from derive.codegen.code import build_call
from derive.codegen.passes.system import print_design, stack_targets

LOG2_SCRIPT = r'''
import sys, types
from importlib.util import find_spec
from pathlib import Path

ENTRY = r"""
    ScalarFunction(
        "log2",
        "np.log2({0})",
        lambda f, u: 1 / (u * f.log(2)),
        lambda mp, u: mp.log(u, 2),
        latex=r"\log_{2}",
    ),"""
source = Path(find_spec("derive.functions").origin).read_text("utf-8")
assert "derive.functions" not in sys.modules
module = sys.modules["derive.functions"] = types.ModuleType("derive.functions")
exec(source.replace("\n_ENTRIES = (", "\n_ENTRIES = (" + ENTRY), vars(module))

import numpy as np
import derive

x = np.linspace(1, 5, 9)
data = {"x": x, "y": 2 * np.log2(x + 3)}
model = derive.minimize("y = a log2(x + c) over a, c")
assert "log2(" in str(model) and r"\log_{2}" in model.latex()
assert np.allclose(model.solver()(**data, start=[1, 1]), [2, 3])
assert np.allclose(derive.fit("y = a log2(x + c)", data).params, [2, 3])
linear = derive.minimize("||a log2(x) - y||^2 over a where a: scalar, x > 0")
assert linear.check("log2(x)' y / ||log2(x)||^2") and not linear.check("log(x)' y / ||log(x)||^2")
assert np.isclose(linear.solver()(x=x, y=3 * np.log2(x)), 3)
assert np.allclose(derive.fit("log2(y) ~ x", {"x": x, "y": 2 ** (1 + x)}).params, 1)
'''


def test_one_registry_entry_adds_a_function_everywhere():
    subprocess.run([sys.executable, "-W", "error", "-c", LOG2_SCRIPT], check=True)


def solve_by_lstsq(printer, system, result):
    square, *others = system.squares
    if others or square.weight.atoms or system.constraints or system.products:
        return False
    design = print_design(printer, square.form, system.heights)
    target = stack_targets(printer, [square.form.target])
    printer.emit_call("_require_full_rank", design, f"len({design})", "_ASSUMPTION")
    printer.emit_lines(f"{result} = {build_call('np.linalg.lstsq', design, target)}[0]")
    return True


def test_one_list_entry_adds_a_solve_pass():
    passes.SOLVE_PASSES.insert(0, solve_by_lstsq)
    try:
        line, ridge = derive.minimize("line"), derive.minimize("ridge")
        assert "lstsq" in line.code()
        assert "lstsq" not in ridge.code()
        assert line.solver()(x=[0, 1, 2], y=[1, 3, 5]) == pytest.approx((2, 1))
        with pytest.raises(ValueError, match="dependent"):
            derive.minimize("ols").solver()([[1, 1], [2, 2]], [1, 3])
    finally:
        passes.SOLVE_PASSES.remove(solve_by_lstsq)
