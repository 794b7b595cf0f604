"""The degree of an expression in the unknowns."""

from math import inf

import sympy as sp
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.canonical.expansion import Algebra
from derive.expressions import nodes
from derive.expressions.scalars import get_terms
from derive.semantics.problem import Scope

_LINEAR_OPERATORS = (
    *(sp.Transpose, sp.Trace, sp.Sum, sp.DiagMatrix, DiagonalOf, MatrixElement),
    *(nodes.Total, nodes.Mean, nodes.MatrixSum, nodes.Row),
)


def compute_degree(expression: sp.Basic, scope: Scope) -> float:
    """Return the degree in the unknowns as written, or infinity for a non-polynomial."""
    if not scope.has_unknown(expression):
        return 0
    if isinstance(expression, sp.Symbol | sp.MatrixSymbol):
        return 1
    degrees = [compute_degree(argument, scope) for argument in expression.args]
    if isinstance(expression, (sp.Add, *_LINEAR_OPERATORS)):
        return max(degrees)
    if isinstance(expression, sp.Mul | sp.HadamardProduct):
        return sum(degrees)
    if isinstance(expression, nodes.SquaredNorm):
        return 2 * degrees[0]
    if isinstance(expression, sp.Pow | sp.HadamardPower):
        exponent = expression.args[1]
        if exponent.is_Integer and exponent >= 0 and degrees[0] <= 2:
            return int(exponent) * degrees[0]
    return inf


def cancel_squares(node: sp.Expr, scope: Scope) -> sp.Expr:
    """Expand each sum whose squares cancel, if that lowers a degree above two.

    In x, ((x − a)² − x²)² is the quadratic (a² − 2ax)².
    """
    degree = compute_degree(node, scope)
    return _cancel_in_sums(node, Algebra(scope)) if 2 < degree < inf else node


def _cancel_in_sums(node: sp.Expr, algebra: Algebra) -> sp.Expr:
    if not algebra.scope.has_unknown(node):
        return node
    degrees = [compute_degree(term, algebra.scope) for term in get_terms(node)]
    is_expandable = not nodes.is_matrix(node) and not node.has(sp.Sum, nodes.MatrixSum)
    if is_expandable and max(degrees) == 2 and degrees.count(2) > 1:
        expanded = algebra.expand(node).collect_terms()
        if 2 not in map(algebra.compute_degree, expanded):
            return expanded.expression
    return nodes.rebuild_node(node, [_cancel_in_sums(part, algebra) for part in node.args])


def find_excess_degree(expression: sp.Basic, scope: Scope, max_degree: int) -> sp.Basic | None:
    """Return an innermost subexpression whose degree exceeds `max_degree`."""
    parts = sp.postorder_traversal(expression)
    return next((part for part in parts if compute_degree(part, scope) > max_degree), None)
