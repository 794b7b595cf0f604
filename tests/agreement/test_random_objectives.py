"""Random objectives: each must derive, and its solution and solver must match the oracle.

A `ProblemError` fails these tests. For a wide run, set LSQ_OBJECTIVES to the number of objectives.
"""

import os

from hypothesis import example, given, settings
from hypothesis import strategies as st

import derive
from derive.calculus.steps import Validity
from derive.expressions.nodes import substitute
from derive.verify import error_bound, relative_error
from derive.verify.strategies import objectives, problem_data

COUNT = int(os.environ.get("LSQ_OBJECTIVES", "8"))
MARGIN = 100


def generate_printed_solutions(derivation):
    """The solution, and then with each formula that a step prints for an unknown in its place."""
    solution = derivation.solution
    known = {u.symbol: solution[u.name] for u in derivation.problem.unknowns}
    allowed = derivation.problem.names
    yield solution
    names = {}
    for statement in (statement for step in derivation.steps for statement in step.statements):
        left, right = statement.relation.args
        if statement.validity is Validity.BY_DEFINITION:
            names[left] = substitute(right, names)
        elif statement.validity is Validity.AT_MINIMUM and left in known:
            formula = substitute(substitute(right, names), known)
            # One in terms of a Lagrange multiplier is not yet a solution.
            if formula != known[left] and {s.name for s in formula.free_symbols} <= allowed:
                yield solution | {left.name: formula}


@settings(max_examples=COUNT)
@given(objectives())
@example("kalman-update")
@example("line")
def test_each_printed_solution_is_the_minimiser(text):
    derivation = derive.minimize(text)
    for solution in generate_printed_solutions(derivation):
        derivation.assert_solves(solution)


def test_printed_solutions_include_alternative_forms():
    forms = [
        str(solution["b"]) for solution in generate_printed_solutions(derive.minimize("ridge"))
    ]
    assert any("X*X.T" in form for form in forms)


@settings(max_examples=COUNT)
@given(objectives(), st.data())
def test_generated_solver_is_as_accurate_as_qr(text, choices):
    derivation = derive.minimize(text)
    solver = derivation.solver()
    derivation.assert_solves(solver)
    data = choices.draw(problem_data(derivation, max_condition=1e10))
    error = relative_error(derivation, data, solver(**data))
    assert error <= MARGIN * error_bound(derivation, data)
