"""Evaluate a syntax tree on columns, without SymPy.

Callers disable NumPy's floating-point warnings and test the result for NaN.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from derive.functions import FUNCTIONS, NUMPY_NAMESPACE
from derive.semantics.model_binding import ColumnReference, Pi
from derive.syntax.tree import Binary, Call, Node, Number, Terms

_OPERATORS = {"*": np.multiply, "/": np.divide, "^": np.power}


def evaluate_tree(node: Node, columns: Mapping[str, Any]) -> Any:
    """The value of an expression that has no parameters."""
    operands = [evaluate_tree(child, columns) for child in node.children]
    match node:
        case ColumnReference(name=name):
            return columns[name]
        case Pi():
            return np.float64(np.pi)
        case Number(value=value):
            return np.float64(round_fraction(value))
        case Terms(signs=signs):
            return sum(x if sign > 0 else -x for sign, x in zip(signs, operands, strict=True))
        case Binary(operator=operator):
            return _OPERATORS[operator](*operands)
    assert isinstance(node, Call)
    return FUNCTIONS[node.function].evaluate(*operands)


def evaluate_derivative(node: Node, columns: Mapping[str, Any], column_name: str) -> Any:
    """The derivative of the expression by one column; a scalar where it is constant."""
    if isinstance(node, ColumnReference):
        return np.float64(node.name == column_name)
    operands = [np.asarray(evaluate_tree(child, columns), dtype=float) for child in node.children]
    terms = (
        _evaluate_partial(node, operands, index) * evaluate_derivative(child, columns, column_name)
        for index, child in enumerate(node.children)
        if any(isinstance(n, ColumnReference) and n.name == column_name for n in child.walk())
    )
    return sum(terms, np.float64(0))


def _evaluate_partial(node: Node, operands: list[Any], index: int) -> Any:
    """The derivative of one operation by `operands[index]`."""
    if isinstance(node, Terms):
        return node.signs[index]
    if isinstance(node, Call):
        return FUNCTIONS[node.function].derivative(NUMPY_NAMESPACE, *operands)
    assert isinstance(node, Binary)
    left, right = operands
    if node.operator == "*":
        return left if index else right
    if node.operator == "/":
        return -left / right / right if index else 1 / right
    return left**right * np.log(left) if index else right * left ** (right - 1)


def round_fraction(value: Fraction) -> float:
    return float(value) if abs(value) < 1e308 else np.inf
