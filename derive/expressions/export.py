"""Convert internal expressions to the form that users receive."""

from typing import ClassVar

import sympy as sp
from sympy.matrices.expressions import DiagonalOf

from derive.expressions.nodes import MainDiagonal, NumPyPrintable
from derive.expressions.unevaluated import (
    create_stable_node,
    create_unevaluated,
    get_base_type,
    has_evaluating_constructor,
)


class _PatchedNode(NumPyPrintable):
    """Mixin for a subclass of `BASE_TYPE`, which lacks a NumPy form or a recursive `doit`."""

    __slots__ = ()
    BASE_TYPE: ClassVar[type[sp.Basic]]

    def doit(self, **hints: bool) -> sp.Basic:
        return self.BASE_TYPE(*(argument.doit(**hints) for argument in self.args)).doit(deep=False)


class Identity(_PatchedNode, sp.Identity):
    BASE_TYPE, NUMPY_TEMPLATE = sp.Identity, "eye({0})"

    def __new__(cls, size: sp.Expr) -> sp.Identity:
        """Return the standard node for an integer `size`, which `lambdify` can print."""
        return sp.Identity(size) if sp.S(size).is_Integer else super().__new__(cls, size)


class Trace(_PatchedNode, sp.Trace):
    BASE_TYPE, NUMPY_TEMPLATE = sp.Trace, "trace({0})"

    def _eval_simplify(self, **options: object) -> sp.Expr:
        return Trace(sp.simplify(self.arg, **options))


class HadamardPower(_PatchedNode, sp.HadamardPower):
    BASE_TYPE, NUMPY_TEMPLATE = sp.HadamardPower, "float_power({0}, {1})"


class DiagMatrix(_PatchedNode, sp.DiagMatrix):
    BASE_TYPE, NUMPY_TEMPLATE = sp.DiagMatrix, "diagflat({0})"


_PATCHED_TYPES = frozendict(
    {cls.BASE_TYPE: cls for cls in _PatchedNode.__subclasses__()} | {DiagonalOf: MainDiagonal}
)


def export_expression(expression: sp.Basic) -> sp.Basic:
    """Return `expression` in nodes that can be lambdified, simplified and rebuilt from `args`.

    The order of operands is preserved. Standard SymPy nodes are used wherever they suffice.
    """
    if not expression.args or isinstance(expression, sp.MatrixSymbol):
        return expression
    arguments = tuple(map(export_expression, expression.args))
    node_type = get_base_type(expression)
    if node_type is sp.MatMul and expression.as_coeff_matrices()[0] == 1:
        # `lambdify` would print scalar factors that cancel as matrices.
        arguments = tuple(argument for argument in arguments if argument.is_Matrix)
    if not has_evaluating_constructor(node_type):
        return create_unevaluated(_PATCHED_TYPES.get(node_type, node_type), arguments)
    if not issubclass(node_type, sp.Rel) and not expression.has(sp.MatrixExpr):
        evaluated = node_type(*arguments)
        if type(evaluated) is node_type and evaluated.args == arguments:
            return evaluated
    return create_stable_node(node_type, arguments)
