"""Compiled solvers, their results and fitting kernels can be copied, pickled and shared."""

import copy
import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import derive
from derive.codegen import compile_solver

T = np.linspace(0, 4, 9)
DATA = {"t": T, '"); print(1) #': 3 / (1 + np.exp(-0.7 * T))}
MODEL = '`"); print(1) #` = a exp(k t) / (1 + exp(k t))'


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(scope="module")
def derivation():
    return derive.minimize(f"{MODEL} over a, k")


@pytest.mark.parametrize("clone", [copy_by_pickle, copy.deepcopy])
def test_solver_and_results_survive_copying(derivation, clone, capsys):
    solve = derivation.solver()
    result = clone(solve)(**DATA, start=[2, 1])
    assert result == pytest.approx((3, 0.7))
    assert clone(result) == result
    assert type(clone(result)) is type(result)
    batch = clone(clone(solve.solve_many)(**DATA, start=[[2, 1], [4, 0.5]]))
    assert batch.k == pytest.approx([0.7, 0.7])
    assert inspect.signature(clone(solve)) == inspect.signature(solve)
    assert inspect.getsource(solve) in derivation.code()
    assert not capsys.readouterr().out


def test_solver_and_result_load_in_another_process(derivation):
    solve = derivation.solver()
    script = (
        "import pickle, sys; solve, data, result = pickle.load(sys.stdin.buffer); "
        "pickle.dump(solve(**data, start=result), sys.stdout.buffer)"
    )
    payload = pickle.dumps((solve, DATA, solve(**DATA, start=[2, 1])))
    output = subprocess.check_output([sys.executable, "-c", script], input=payload)
    assert pickle.loads(output)._asdict() == pytest.approx({"a": 3, "k": 0.7})


@pytest.mark.parametrize("clone", [copy_by_pickle, copy.deepcopy])
def test_nonlinear_fit_survives_copying(clone):
    fit = derive.fit(MODEL, DATA)
    np.testing.assert_array_equal(clone(fit).predict({"t": T}), fit.predict({"t": T}))


def test_threads_leave_global_state_unchanged(derivation):
    def generate_and_solve(_):
        return compile_solver(derivation.code())(**DATA, start=[2, 1])

    state = mpmath.mp.prec, np.geterr()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(generate_and_solve, range(8)))) == 1
    assert (mpmath.mp.prec, np.geterr()) == state
