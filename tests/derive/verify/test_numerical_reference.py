"""The floating-point reference agrees with the exact oracle on every form of objective."""

from itertools import islice
from random import Random

import numpy as np
import pytest

from derive.exact.sampling import (
    UNIT_REGION,
    choose_tall_sizes,
    draw_values,
    generate_solvable_samples,
)
from derive.semantics.problem_builder import read_problem
from derive.verify.cases import inline_literal_sizes
from derive.verify.comparison import UnsuitableDataError
from derive.verify.comparison.exact_objective import compute_exact_gradient
from derive.verify.comparison.numerical import (
    compute_numerical_gradient,
    compute_numerical_reference,
)
from derive.verify.comparison.runner import BASELINE_MARGIN
from tests.derive.problems import NONLINEAR, UNUSUAL

OUT_OF_SCOPE = {
    "||polyvander(x, 12) w - y||^2 + 0.001 ||w||^2 over w",  # Ill-conditioned.
    "||x - y||^2 over x subject to x = z",  # The constraint determines the solution.
    "||b||^2 over b",  # A zero minimiser has no relative error.
}


@pytest.mark.parametrize("text", [text for text in UNUSUAL if text not in OUT_OF_SCOPE])
def test_minimiser_is_within_its_tolerance_of_the_exact_one(text):
    problem = inline_literal_sizes(read_problem(text))
    for data, _, minimiser in islice(generate_solvable_samples(problem), 6):
        try:
            reference = compute_numerical_reference(problem, data, 0, 3e4)
        except UnsuitableDataError:
            continue
        assert reference.compute_error(minimiser) <= BASELINE_MARGIN * reference.compute_baseline()
        return
    pytest.fail("no sample had a numerical reference")


@pytest.mark.parametrize("text", [text for text in NONLINEAR if "sqrt" not in text])
def test_gradient_matches_the_exact_one(text):
    problem = read_problem(text)
    data = draw_values(
        problem.variables.values(), choose_tall_sizes(problem, 0), Random(0), UNIT_REGION
    )
    exact = compute_exact_gradient(problem, data)
    assert exact.compute_error(compute_numerical_gradient(problem, data).point) < 1e-13


def test_ill_conditioned_data_are_rejected():
    X = np.array([[1, 1], [1, 1 + 1e-4], [1, 1.0]])
    with pytest.raises(UnsuitableDataError, match="condition number"):
        compute_numerical_reference(
            read_problem("ols"), {"n": 3, "p": 2, "X": X, "y": X[:, :1]}, 1e-6, 300
        )
