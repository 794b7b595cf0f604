"""Convert a SymPy expression to a syntax tree, which is then analysed like parsed text."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

import sympy as sp
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.errors import LimitError, ReadError, UnsupportedError
from derive.expressions import nodes
from derive.expressions.functions import get_scalar_function
from derive.semantics.problem import allocate_name
from derive.syntax.limits import MAX_CHARACTERS, MAX_NESTING
from derive.syntax.names import canonicalize_name
from derive.syntax.tree import (
    EMPTY_SPAN,
    Binary,
    Call,
    Declaration,
    IndexedSum,
    Name,
    Node,
    Number,
    Size,
    Terms,
)

_FUNCTION_NAMES = frozendict(
    {
        sp.Transpose: "transpose",
        sp.Adjoint: "transpose",
        sp.Inverse: "inv",
        sp.Trace: "tr",
        sp.DiagMatrix: "diag",
        DiagonalOf: "diag",
        nodes.SquaredNorm: "sum_squares",
        nodes.Total: "sum",
        nodes.Mean: "mean",
    }
)


class SymPyTranslator:
    """Converts expressions, and collects the shapes and signs of their symbols."""

    def __init__(self) -> None:
        self.declarations: list[Declaration] = []
        self.originals: dict[sp.Basic, sp.Basic] = {}
        """Maps each symbol without assumptions to the user's original symbol."""
        self._indices: dict[sp.Symbol, str] = {}
        self._depth = self._node_count = 0

    def convert_name(self, symbol: sp.Basic | str) -> Name:
        spelling = symbol if isinstance(symbol, str) else getattr(symbol, "name", None)
        name = canonicalize_name(re.sub(r"[{}]", "", str(spelling)))
        if spelling is None or not name.isidentifier() or name.startswith("_"):
            raise ReadError(f"{symbol!s} is not a name. Use letters, digits and '_'.")
        return Name(EMPTY_SPAN, name, name, is_quoted=True)

    def convert_expression(self, expr: sp.Basic | float) -> Node:
        if isinstance(expr, int | float):
            expr = sp.Number(expr)
        self._depth, self._node_count = self._depth + 1, self._node_count + 1
        if self._depth > MAX_NESTING or self._node_count > MAX_CHARACTERS:
            limits = f"a depth of {MAX_NESTING} and {MAX_CHARACTERS:,} nodes"
            raise LimitError(f"An expression may have at most {limits}.")
        node = self._convert_leaf(expr) or self._convert_operation(expr)
        self._depth -= 1
        return node

    def _convert_leaf(self, expr: sp.Basic) -> Node | None:
        if isinstance(expr, sp.Rational | sp.Float):
            value = Fraction(str(expr) if expr.is_Rational else repr(float(expr)))
            number = Number(EMPTY_SPAN, abs(value))
            return Terms(EMPTY_SPAN, (-1,), (number,)) if expr < 0 else number
        if expr is sp.pi:
            return self.convert_name("pi")
        if expr is sp.E:
            return _create_call("exp", self.convert_expression(sp.S.One))
        if isinstance(expr, sp.Identity):
            return self.convert_name("I")
        if isinstance(expr, sp.ZeroMatrix):
            return self.convert_expression(sp.S.Zero)
        if isinstance(expr, sp.OneMatrix):
            # Only a vector can be transposed, so kind inference makes this 1 a vector.
            row, other_row = (
                _create_call("transpose", self.convert_expression(1)) for _ in range(2)
            )
            vectors = zip([_create_call("transpose", other_row), row], expr.shape, strict=True)
            factors = [vector for vector, size in vectors if size != 1]
            return _fold_binary("*", factors or [self.convert_expression(sp.S.One)])
        return self._convert_symbol(expr) if isinstance(expr, sp.Symbol | sp.MatrixSymbol) else None

    def _convert_symbol(self, symbol: sp.Expr) -> Name:
        if symbol in self._indices:
            raise UnsupportedError(f"{symbol} is a sum's index. Pass its values as a vector.")
        name, shape = self.convert_name(symbol), nodes.get_shape(symbol)
        sizes = () if shape == (1, 1) else shape[:1] if shape[1] == 1 else shape
        if all(size.is_Integer or size.is_Symbol for size in sizes):
            self.declarations.append(Declaration(name, tuple(map(self._convert_size, sizes))))
        if isinstance(symbol, sp.Symbol):
            self.originals[sp.Symbol(name.name)] = symbol
            self._declare_sign(name, symbol)
        return name

    def _declare_sign(self, name: Name, symbol: sp.Basic) -> None:
        if trait := "positive" if symbol.is_positive else symbol.is_nonnegative and "nonnegative":
            self.declarations.append(Declaration(name, trait=trait))

    def _convert_size(self, size: sp.Expr) -> Size:
        if size.is_Integer:
            return int(size)
        name = self.convert_name(size).name
        self.originals[sp.Symbol(name)] = size
        return name

    def _convert_operation(self, expr: sp.Basic) -> Node:
        for node_type, function in _FUNCTION_NAMES.items():
            if isinstance(expr, node_type):
                return _create_call(function, self.convert_expression(expr.args[0]))
        if isinstance(expr, sp.Indexed | MatrixElement | nodes.Row):
            return self._convert_element(expr)
        if isinstance(expr, sp.Sum):
            return self._convert_sum(expr.function, expr.limits[::-1])
        if isinstance(expr, nodes.MatrixSum):
            return self._convert_sum(expr.args[0], [(expr.args[1], 1, expr.args[2])])
        if isinstance(expr, nodes.Column):
            return self.convert_expression(nodes.vectorize_column(expr))
        if isinstance(expr, nodes.Entrywise):
            return _create_call(expr.args[1].name, self.convert_expression(expr.args[0]))
        if isinstance(expr, ElementwiseApplyFunction):
            arrays = {expr.function.variables[0]: expr.expr}
            return self.convert_expression(nodes.vectorize_formula(expr.function.expr, arrays))
        operands = list(
            map(self.convert_expression, expr.args if isinstance(expr, sp.Expr) else ())
        )
        if isinstance(expr, sp.Add):
            return Terms(EMPTY_SPAN, (1,) * len(operands), tuple(operands))
        if isinstance(expr, sp.Mul | sp.HadamardProduct):
            return _fold_binary("*" if isinstance(expr, sp.Mul) else ".*", operands)
        if isinstance(expr, sp.Pow | sp.MatPow | sp.HadamardPower):
            return _fold_binary(".^" if isinstance(expr, sp.HadamardPower) else "^", operands)
        if isinstance(expr, nodes.Vandermonde):
            return _create_call("polyvander", *operands)
        if (entry := get_scalar_function(expr)) and not entry.is_internal:
            return _create_call(entry.name, *operands)
        raise UnsupportedError(
            f"SymPy's {type(expr).__name__} is not in the language. Build the expression "
            "from Symbol, MatrixSymbol, Trace, Sum and Indexed, or write it as text."
        )

    def _convert_element(self, expr: sp.Expr) -> Node:
        array, *indices = expr.args
        if isinstance(expr, MatrixElement) and array.shape == (1, 1):
            return self.convert_expression(array)
        if isinstance(expr, MatrixElement):
            indices = [i for i, size in zip(indices, array.shape, strict=True) if size != 1]
        is_named = isinstance(array, sp.MatrixSymbol | sp.IndexedBase)
        if not is_named or any(index not in self._indices for index in indices):
            raise UnsupportedError(f"In {expr}, only a name may be indexed, by a sum's own index.")
        convert = self._convert_symbol if isinstance(array, sp.MatrixSymbol) else self.convert_name
        name = convert(array)
        self._declare_sign(name, array)
        index = "".join(self._indices[index] for index in indices)
        return Name(EMPTY_SPAN, name.name, name.name, True, index)

    def _convert_sum(self, body: sp.Expr, limits: Sequence[Sequence[sp.Expr]]) -> Node:
        if not limits:
            return self.convert_expression(body)
        index, first, last = limits[0]
        length = last - first + 1
        if first not in (0, 1):
            raise UnsupportedError(
                "A sum must cover all entries: its limits are 1 to n, or 0 to n - 1."
            )
        size = self._convert_size(length) if length.is_Integer or length.is_Symbol else None
        letters = [index.name] * (len(index.name) == 1) + list("ijklabcdefgh")
        letter = self._indices[index] = allocate_name(letters, set(self._indices.values()))
        inner = self._convert_sum(body, limits[1:])
        del self._indices[index]
        return IndexedSum(EMPTY_SPAN, letter, size, inner)


def _create_call(function: str, *arguments: Node) -> Node:
    return Call(EMPTY_SPAN, function, arguments)


def _fold_binary(operator: str, operands: list[Node]) -> Node:
    return reduce(lambda left, right: Binary(EMPTY_SPAN, operator, left, right), operands)
