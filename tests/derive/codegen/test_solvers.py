"""Generated solvers against the reference cases and the exact oracle."""

from itertools import islice
from random import Random

import numpy as np
import pytest

from derive.exact.data import convert_to_arguments
from derive.exact.linear_algebra import UndefinedError
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.exact.sampling import REGIONS, draw_values, generate_solvable_samples, list_size_symbols
from tests.derive.codegen.objectives import OBJECTIVES
from tests.derive.codegen.support import build_solver, name_results, read_cached_problem
from tests.derive.problems import CASES, derived

# Exact samples treat literal sizes as symbols, so those problems have a test of their own.
ANY_SIZE = [text for text in OBJECTIVES if not read_cached_problem(text).fixed]


def assert_matches_minimiser(text, data, minimiser):
    problem = read_cached_problem(text)
    arguments = {
        name: np.array(v, dtype=float)
        for name, v in convert_to_arguments(problem.data, data).items()
    }
    originals = {name: value.copy() for name, value in arguments.items()}
    sizes = {} if problem.data else {size.name: data[size.name] for size in problem.sizes}
    actual = name_results(problem, build_solver(text)(**arguments, **sizes))
    exact = convert_to_arguments(problem.unknowns, minimiser)
    size = max(np.abs(np.array(value, dtype=float)).max() for value in exact.values())
    for name, value in exact.items():
        assert np.shape(actual[name]) == np.shape(value)
        np.testing.assert_allclose(actual[name], np.array(value, float), rtol=0, atol=1e-8 * size)
    assert all(np.array_equal(arguments[name], originals[name]) for name in arguments)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_solver_matches_reference_solution(case):
    actual = name_results(
        read_cached_problem(case["problem"]), build_solver(case["problem"])(**case["data"])
    )
    for name, value in case["solution"].items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-12)


@pytest.mark.parametrize("text", [text for text in OBJECTIVES if text not in ANY_SIZE])
def test_solver_with_literal_sizes_passes_check(text):
    derived(text).assert_solves(build_solver(text), stability=False)


@pytest.mark.parametrize("text", ANY_SIZE)
def test_solver_matches_oracle_on_tall_data(text):
    samples = list(islice(generate_solvable_samples(read_cached_problem(text)), 1))
    assert samples
    for data, _, minimiser in samples:
        assert_matches_minimiser(text, data, minimiser)


@pytest.mark.parametrize("text", ANY_SIZE)
def test_solver_matches_oracle_for_random_shapes_and_signs(text, seeds=4):
    problem = read_cached_problem(text)
    for seed in range(seeds):
        random = Random(f"{text}{seed}")
        sizes = {size.name: random.randint(1, 4) for size in list_size_symbols(problem)}
        data = draw_values(problem.data, sizes, random, REGIONS[seed % 2])
        try:
            minimiser = Oracle(problem, data).compute_minimiser()
        except UndefinedError:
            continue
        except NoUniqueMinimumError:
            if "K" not in data:
                with pytest.raises(np.linalg.LinAlgError, match="assumes"):
                    build_solver(text)(**convert_to_arguments(problem.data, data))
        else:
            assert_matches_minimiser(text, data, minimiser)
