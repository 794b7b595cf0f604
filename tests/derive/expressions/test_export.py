"""Copies preserve the order of terms, and SymPy's functions work on a derivation's expressions."""

import copy
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

import derive
from derive.exact.evaluator import Evaluator
from derive.expressions.export import export_expression
from derive.semantics.problem_builder import read_problem
from tests.derive.problems import TEXTS, derived

OTHER_NODE_TYPES = [
    "sum_i w_i (x_i' b - y_i)^2 over b where X: n x p",
    "||X diag(b) Z - Y||^2 over b",
    "mean((X b - y).^2) + sum(b)^2 over b",
    "||a sin(x) - log10(y)||^2 over a where a: scalar",
    "y = a sin(-t) + b abs(-t) over a, b",
    "y = exp(-k t) over k",
    "(1 - x)^2 + 100 (y - x^2)^2 over x, y",
]
SIZES = {"n": 4, "p": 3}


def deduplicate_problems(texts):
    """Keep one of the texts that differ only in spelling or in their `given` clause."""
    problems = zip(map(read_problem, texts), texts, strict=True)
    distinct = {(p.objective, p.constraints, frozenset(p.data)): text for p, text in problems}
    return list(distinct.values())


PROBLEMS = deduplicate_problems([*derive.CATALOGUE, *TEXTS, *OTHER_NODE_TYPES])


def get_public_expressions(derivation):
    return [derivation.objective, *derivation.gradient.values(), *derivation.solution.values()]


def generate_values(expressions):
    """Return random rational values by name, for all free symbols of `expressions`."""
    rng = np.random.default_rng(0)
    symbols = sorted(set().union(*(e.free_symbols for e in expressions)), key=str)
    matrices = [symbol for symbol in symbols if symbol.is_Matrix]
    sizes = {
        s: SIZES.get(s.name, 2) for m in matrices for size in m.shape for s in size.free_symbols
    }
    if "d" in map(str, matrices):  # The matrix of the constraints C b = d is wide.
        sizes |= {matrix.rows: 2 for matrix in matrices if matrix.name == "C"}
    values = {symbol.name: Fraction(int(rng.integers(1, 9)), 4) for symbol in symbols}
    for matrix in matrices:
        shape = [int(size.subs(sizes)) for size in matrix.shape]
        values[matrix.name] = rng.integers(1, 60, shape).astype(object) * Fraction(1, 8)
    return values | {size.name: value for size, value in sizes.items()}


def convert_to_floats(value):
    return value if isinstance(value, int) else np.array(value, dtype=float)[()]


def evaluate_with_sympy(expression, values):
    symbols = expression.atoms(sp.Symbol, sp.MatrixSymbol)
    replacements = {
        symbol: (sp.ImmutableMatrix if symbol.is_Matrix else sp.S)(
            convert_to_floats(values[symbol.name])
        )
        for symbol in symbols
        if symbol.name in values
    }
    explicit = expression.xreplace(replacements).replace(
        lambda node: isinstance(node, sp.MatrixExpr) and not isinstance(node, sp.MatrixBase),
        lambda node: node.doit().as_explicit(),
    )
    return np.array(explicit.doit(), dtype=float)


@pytest.mark.parametrize("text", PROBLEMS)
def test_copies_preserve_term_order(text):
    derivation = derived(text)
    for duplicate in (copy.deepcopy(derivation), pickle.loads(pickle.dumps(derivation))):
        assert str(duplicate) == str(derivation)
        assert duplicate.problem == derivation.problem
        assert get_public_expressions(duplicate) == get_public_expressions(derivation)


@pytest.mark.parametrize("text", PROBLEMS)
def test_nodes_are_rebuilt_from_their_args(text):
    derivation = derived(text)
    equations = [equation for step in derivation.steps for equation in step.equations]
    expressions = [*get_public_expressions(derivation), *derivation.normal_equations.values()]
    for expression in expressions + equations:
        assert pickle.loads(pickle.dumps(expression)) == expression
        assert all(n.func(*n.args) == n for n in sp.preorder_traversal(expression) if n.args)


@pytest.mark.parametrize("text", PROBLEMS)
def test_sympy_functions_preserve_values(text):
    expressions = get_public_expressions(derived(text))
    values = generate_values(expressions)
    for expression in expressions:
        expected = np.array(Evaluator(values)(expression), dtype=float)
        symbols = list(expression.free_symbols)
        arguments = [convert_to_floats(values[symbol.name]) for symbol in symbols]
        np.testing.assert_allclose(sp.lambdify(symbols, expression)(*arguments), expected, 1e-7)

        simplified = np.array(Evaluator(values)(sp.simplify(expression)), dtype=float)
        np.testing.assert_allclose(simplified, expected, 1e-12)

        standard = expression.doit()
        assert all(type(n).__module__.startswith("sympy") for n in sp.preorder_traversal(standard))
        np.testing.assert_allclose(evaluate_with_sympy(standard, values), expected, 1e-7)

        assert not {"Squared", "Mean", "Total", "Column"} & set(sp.latex(expression).split("{"))


def test_latex_of_custom_nodes():
    objective = read_problem("||X b||^2 + mean(b) + sum(b) over b").objective
    assert list(map(sp.latex, objective.args)) == [
        r"{\left\lVert X b\right\rVert^{2}}",
        r"\overline{b}",
        r"\operatorname{sum}\left(b\right)",
    ]


def test_substitution_evaluates_an_unevaluated_node():
    x = sp.Symbol("x")
    objective = export_expression(read_problem("(x - 3)^2 + 2 x + 1 over x").objective)
    assert objective.args[-1] == 1
    assert objective.subs(x, 5) == objective.xreplace({x: sp.S(5)}) == 15
    assert sp.expand(objective) == x**2 - 4 * x + 10
    assert sp.solve(objective.diff(x), x) == [2]
