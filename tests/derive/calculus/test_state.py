"""Derivations can be copied and built concurrently, and rules cannot bypass the builder."""

import copy
import decimal
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import derive
from derive.calculus.builder import DerivationBuilder
from tests.derive.problems import CASES, NONLINEAR, derived

COPIERS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("case", CASES[::4], ids=lambda case: case["name"])
def test_copies_match_before_and_after_solver(case):
    derivation = derive.minimize(case["problem"])
    copies = [create_copy(derivation) for create_copy in COPIERS]
    derivation.solver()
    copies += [create_copy(derivation) for create_copy in COPIERS]
    for duplicate in copies:
        assert str(duplicate) == str(derivation)
        assert duplicate.solution == derivation.solution
    assert copies[-1].code() == derivation.code()
    assert str(copies[-1].example(**case["data"])) == str(derivation.example(**case["data"]))


@pytest.mark.parametrize("create_copy", COPIERS)
@pytest.mark.parametrize("text", ["line", "y = a + b sin(x) over a, b"])
def test_worked_example_is_copied(text, create_copy):
    example = derived(text).example(x=[0, 1, 3], y=[1, 3, 4])
    duplicate = create_copy(example)
    assert duplicate.solution == example.solution
    assert str(duplicate) == str(example) == str(create_copy(example))


def test_concurrent_derivations_match_and_preserve_global_state():
    def get_global_state():
        return mpmath.mp.prec, decimal.getcontext().prec, list(warnings.filters), np.geterr()

    texts = [*NONLINEAR[:3], "ridge", "y = a + b sin(t) + c exp(t) over a, b, c"] * 2
    state = get_global_state()
    with ThreadPoolExecutor(4) as pool:
        derivations = list(pool.map(derive.minimize, texts))
    assert list(map(str, derivations)) == [str(derived(text)) for text in texts]
    assert get_global_state() == state


def test_builder_has_no_assignable_public_attribute():
    builder = DerivationBuilder(derived("ridge").canonical_problem)
    for owner, name in [(builder, "scope"), (builder, "solution"), (builder.record, "steps")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, None)
    with pytest.raises(TypeError):
        builder.record.solution["b"] = None
