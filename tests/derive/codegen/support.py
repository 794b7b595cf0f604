"""Cached code generation for the tests of generated solvers."""

from functools import cache

from derive.canonical.canonicalize import canonicalize_problem
from derive.codegen import compile_solver, generate_solver_source
from derive.semantics.problem_builder import read_problem

read_cached_problem = cache(read_problem)


@cache
def generate_code(text):
    return generate_solver_source(canonicalize_problem(read_cached_problem(text)))


@cache
def build_solver(text):
    return compile_solver(generate_code(text))


def name_results(problem, result):
    names = [unknown.name for unknown in problem.unknowns]
    return dict(zip(names, result if len(names) > 1 else [result], strict=True))
