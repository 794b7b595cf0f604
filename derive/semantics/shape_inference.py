"""Infer sizes by unification: sizes that an operation requires to be equal share one symbol."""

from collections.abc import Hashable
from dataclasses import dataclass

import sympy as sp

from derive.errors import LimitError, ReadError, ShapeError, SizeError, Span
from derive.semantics.kind_inference import COLUMN, MATRIX, ROW, SCALAR, get_kind_key
from derive.semantics.problem import allocate_name
from derive.syntax.limits import MAX_POWER
from derive.syntax.tree import (
    Binary,
    Call,
    IndexedSum,
    Name,
    Node,
    Number,
    Size,
    Terms,
    collect_names,
)

_MAX_LITERAL_SIZE = 8
"""A larger literal size becomes a symbol with that value."""


@dataclass(eq=False)
class Dimension:
    """A size that is being inferred: a set in a union-find forest."""

    value: sp.Expr | None = None
    parent: Dimension | None = None

    @property
    def root(self) -> Dimension:
        dimension = self
        while dimension.parent:
            dimension = dimension.parent
        return dimension


type VariableShape = tuple[Dimension, Dimension]


class ShapeInference:
    """Visits expressions whose kinds are known, and records the shape of every node."""

    def __init__(
        self, kinds: dict[Hashable, str], used_names: set[str], identities: set[str]
    ) -> None:
        self.kinds, self.used_names, self.identities = kinds, used_names, identities
        self.shapes: dict[Hashable, VariableShape] = {}
        self.lengths: dict[IndexedSum, Dimension] = {}
        self.degrees: dict[Node, sp.Expr] = {}
        self.fixed: dict[sp.Symbol, int] = {}
        self._indices: dict[str, Dimension] = {}

    def convert_size(self, size: Size, preferred_names: str = "npqr") -> sp.Expr:
        if isinstance(size, str):
            return sp.Symbol(size)
        if size <= _MAX_LITERAL_SIZE:
            return sp.Integer(size)
        symbol = next((symbol for symbol, value in self.fixed.items() if value == size), None)
        symbol = symbol or sp.Symbol(allocate_name(preferred_names, self.used_names))
        self.fixed[symbol] = size
        return symbol

    def get_shape(self, name: str) -> VariableShape:
        if name not in self.shapes:
            self.shapes[name] = _create_shape(self.kinds[name])
        return self.shapes[name]

    def unify_sizes(self, one: Dimension, other: Dimension, span: Span, condition: str) -> None:
        one, other = one.root, other.root
        if one.value is None or other.value is None or one.value == other.value:
            if one is not other:
                child, root = (one, other) if one.value is None else (other, one)
                child.parent = root
            return
        a, b = (self.fixed.get(dimension.value, dimension.value) for dimension in (one, other))
        message = f"The shapes do not fit: {condition} only if {a} = {b}."
        raise SizeError(f"{message} Check the transposes and the declarations.", span)

    def unify_shapes(
        self, one: VariableShape, other: VariableShape, span: Span, condition: str
    ) -> None:
        for pair in zip(one, other, strict=True):
            self.unify_sizes(*pair, span, condition)

    def visit(self, node: Node) -> VariableShape:
        self.shapes[node] = self._infer_shape(node)
        return self.shapes[node]

    def _infer_shape(self, node: Node) -> VariableShape:
        kind = self.kinds[get_kind_key(node)]
        if isinstance(node, IndexedSum):
            return self._infer_indexed_sum(node)
        operands = [self.visit(child) for child in node.children]
        match node:
            case Name(name=name) if name in self.identities:
                return (Dimension(),) * 2
            case Name(name=name, index=""):
                return self.get_shape(name)
            case Name():
                return self._infer_indexed_name(node, kind)
            case Terms():
                for term, operand in zip(node.terms, operands, strict=True):
                    self.unify_shapes(operands[0], operand, term.span, "this can be added")
                return operands[0]
            case Binary():
                return self._infer_binary(node, *operands)
            case Call():
                return self._infer_call(node, kind, operands[0])
        return _create_shape(kind)

    def _infer_binary(
        self, node: Binary, left: VariableShape, right: VariableShape
    ) -> VariableShape:
        left_kind, right_kind = (self.kinds[get_kind_key(child)] for child in node.children)
        if node.operator == "^":
            self.unify_sizes(*left, node.left.span, "this has powers or an inverse")
        if SCALAR in (left_kind, right_kind):
            return right if left_kind == SCALAR else left
        if node.operator == "*":
            self.unify_sizes(left[1], right[0], node.span, "this can be multiplied")
            return left[0], right[1]
        self.unify_shapes(left, right, node.span, "this works elementwise")
        return left

    def _infer_call(self, node: Call, kind: str, argument: VariableShape) -> VariableShape:
        rows, columns = argument
        if node.function in ("tr", "inv") or (node.function, kind) == ("diag", COLUMN):
            self.unify_sizes(rows, columns, node.span, f"{node.function} takes this")
        if node.function == "transpose":
            return columns, rows
        if node.function == "diag":
            return rows, rows if kind == MATRIX else Dimension(sp.S.One)
        if node.function == "polyvander":
            self.degrees[node] = self._convert_degree(node.arguments[1])
            return rows, Dimension(self.degrees[node] + 1)
        return _create_shape(SCALAR) if kind == SCALAR else argument

    def _convert_degree(self, node: Node) -> sp.Expr:
        if isinstance(node, Name) and not node.index:
            return sp.Symbol(node.name)
        if not isinstance(node, Number) or node.value.denominator != 1 or node.value < 1:
            raise ShapeError("The degree must be a name or a positive integer.", node.span)
        if node.value > MAX_POWER:
            raise LimitError(f"A degree may be at most {MAX_POWER}.", node.span)
        return self.convert_size(int(node.value), "md")

    def _infer_indexed_sum(self, node: IndexedSum) -> VariableShape:
        if not any(node.index in use.index for use in collect_names(node)):
            message = f"This sum does not use its index. Write x_{node.index} for an entry of x."
            raise ReadError(message, node.span)
        length = Dimension(None if node.size is None else self.convert_size(node.size))
        self.lengths[node] = self._indices[node.index] = length
        return self.visit(node.body)

    def _infer_indexed_name(self, node: Name, kind: str) -> VariableShape:
        array_shape = self.get_shape(node.name)
        for index, dimension in zip(node.index, array_shape, strict=False):
            length = self._indices[index]
            self.unify_sizes(length, dimension, node.span, "the sum can run over this")
        one = Dimension(sp.S.One)
        return {COLUMN: (array_shape[1], one), ROW: (one, array_shape[1])}.get(kind, (one, one))


def _create_shape(kind: str) -> VariableShape:
    return (
        Dimension(None if kind in (COLUMN, MATRIX) else sp.S.One),
        Dimension(None if kind in (ROW, MATRIX) else sp.S.One),
    )
