"""Lowering and expansion preserve the value of an objective."""

from random import Random

import pytest

from derive.canonical.expansion import Algebra
from derive.canonical.lowering import lower_sums
from derive.exact.evaluator import Evaluator
from derive.exact.sampling import INTEGER_REGION, draw_values, generate_solvable_samples
from derive.semantics.problem_builder import read_problem
from tests.derive.problems import TEXTS, UNUSUAL


@pytest.mark.parametrize("text", TEXTS + UNUSUAL)
@pytest.mark.parametrize("open_sums", [False, True])
def test_expansion_preserves_value(text, open_sums):
    problem = read_problem(text)
    lowered = lower_sums(problem.objective, problem)
    expanded = Algebra(problem, open_sums).expand(lowered)
    data, _, _ = next(generate_solvable_samples(problem))
    evaluate = Evaluator(draw_values(problem.unknowns, data, Random(1), INTEGER_REGION))
    for form in (lowered, expanded.expression, expanded.collect_terms().expression):
        assert evaluate.are_equal(evaluate(form), evaluate(problem.objective))


def test_transposed_scalar_products_cancel():
    problem = read_problem("y' X b - b' X' y + tr(X' X b b') - ||X b||^2 over b")
    assert not Algebra(problem).expand(problem.objective).collect_terms()
