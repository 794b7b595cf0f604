"""Each registry entry's formulas agree with its exact evaluator."""

import math
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy as sp

from derive.codegen.code import Code, print_function
from derive.expressions.functions import SYMPY_NAMESPACE, apply_function, get_scalar_function
from derive.functions import FUNCTIONS, NUMPY_NAMESPACE

MP = mpmath.mp.clone()
MP.dps = 50


def list_domain_points(entry):
    points = [-2.3, -0.4, 0.3, 1.7]
    points = [u for u in points if not isinstance(entry.evaluate_exact(MP, MP.mpf(u)), MP.mpc)]
    assert points
    return points


@pytest.mark.parametrize("entry", FUNCTIONS.values(), ids=list(FUNCTIONS))
def test_entry_agrees_with_exact_evaluator(entry):
    def evaluate_exact(u):
        return MP.mpf(entry.evaluate_exact(MP, MP.mpf(u)))

    symbol = sp.Symbol("u")
    node = apply_function(entry.name, symbol)
    assert get_scalar_function(node) is (None if entry.name == "sqrt" else entry)
    assert pickle.loads(pickle.dumps(node)) == node
    for u in list_domain_points(entry):
        value, slope = float(evaluate_exact(u)), float(MP.diff(evaluate_exact, u))
        assert entry.evaluate(np.float64(u)) == pytest.approx(value, rel=1e-14)
        namespace = {"np": np, "math": math, "u": u}
        generated = eval(print_function(entry.name, Code("u")).text, namespace)
        assert generated == pytest.approx(value, rel=1e-14)
        assert float(node.subs(symbol, u)) == pytest.approx(value, rel=1e-14)
        assert float(node.doit().subs(symbol, u)) == pytest.approx(value, rel=1e-14)
        assert entry.derivative(NUMPY_NAMESPACE, np.float64(u)) == pytest.approx(slope, rel=1e-11)
        symbolic = entry.derivative(SYMPY_NAMESPACE, symbol)
        assert float(symbolic.subs(symbol, u)) == pytest.approx(slope, rel=1e-11)
        if entry.period:
            assert float(evaluate_exact(u + entry.period)) == pytest.approx(value)
        assert entry.sign == "unknown" or value > 0


def test_node_evaluates_at_an_integer():
    assert float(apply_function("log10", sp.Integer(8))) == pytest.approx(math.log10(8), rel=1e-14)


def test_registry_imports_neither_sympy_nor_numpy():
    script = "import sys, derive.functions; sys.exit(bool({'sympy', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)
