"""Python expressions that track their precedence: scalar formulas, and operations on arrays."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import reduce

import sympy as sp

from derive.canonical.monomials import SCALAR, Shape
from derive.expressions.functions import get_scalar_function
from derive.functions import FUNCTIONS, FunctionNamespace
from derive.printing.precedence import OPERATOR_PRECEDENCE, Precedence, parenthesize
from derive.printing.printer import is_divisor


class CodeKind(Enum):
    NAME = auto()
    NUMBER = auto()
    TRANSPOSE = auto()
    NEGATION = auto()
    COMPOUND = auto()


@dataclass(frozen=True)
class Code:
    """A Python expression. `operand` is the x of a transpose x.T or of a negation -x."""

    text: str
    kind: CodeKind = field(default=CodeKind.NAME, compare=False)
    precedence: Precedence = Precedence.ATOM
    operand: Code | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def is_name(self) -> bool:
        return self.kind is CodeKind.NAME

    @property
    def is_trivial(self) -> bool:
        """Whether evaluating it costs nothing, so that it needs no variable."""
        base = self.operand if self.operand and self.kind is CodeKind.TRANSPOSE else self
        return base.kind in (CodeKind.NAME, CodeKind.NUMBER)

    @property
    def T(self) -> Code:
        if self.operand and self.kind is CodeKind.TRANSPOSE:
            return self.operand
        return Code(self.append_suffix(".T").text, CodeKind.TRANSPOSE, operand=self)

    def format_operand(self, required: Precedence) -> str:
        return parenthesize(self.text, self.precedence, required)

    def append_suffix(self, suffix: str) -> Code:
        """Apply an attribute, a method call or a subscript, unless `suffix` is empty."""
        return wrap_atom(self.format_operand(Precedence.ATOM) + suffix) if suffix else self

    def __neg__(self) -> Code:
        if self.operand and self.kind is CodeKind.NEGATION:
            return self.operand
        text = f"-{self.format_operand(Precedence.PRODUCT)}"
        return Code(text, CodeKind.NEGATION, Precedence.PRODUCT, self)

    def __add__(self, other: Code) -> Code:
        if ZERO in (self, other):
            return other if self == ZERO else self
        if other.kind is CodeKind.NEGATION:
            return self._apply_operator("-", -other)
        return self._apply_operator("+", other)

    def __sub__(self, other: Code) -> Code:
        return self + -other

    def __mul__(self, other: Code) -> Code:
        if ZERO in (self, other):
            return ZERO
        if ONE in (self, other):
            return other if self == ONE else self
        return -other if self == -ONE else self._apply_operator("*", other)

    def __truediv__(self, other: Code) -> Code:
        return self if other == ONE else self._apply_operator("/", other)

    def __rtruediv__(self, numerator: int) -> Code:
        return print_number(sp.Integer(numerator)) / self

    def __matmul__(self, other: Code) -> Code:
        return self._apply_operator("@", other)

    def __pow__(self, other: Code) -> Code:
        operator = "**" if self.is_trivial and other.is_trivial else " ** "
        text = operator.join(side.format_operand(Precedence.ATOM) for side in (self, other))
        return Code(text, CodeKind.COMPOUND, Precedence.POWER)

    def _apply_operator(self, operator: str, other: Code) -> Code:
        level = OPERATOR_PRECEDENCE[operator]
        right = other.format_operand(Precedence(level + 1))
        text = f"{self.format_operand(level)} {operator} {right}"
        if level is Precedence.PRODUCT and self.kind is CodeKind.NEGATION:
            return Code(text, CodeKind.NEGATION, level, (-self)._apply_operator(operator, other))
        return Code(text, CodeKind.COMPOUND, level)


ZERO, ONE = Code("0", CodeKind.NUMBER), Code("1", CodeKind.NUMBER)

type LeafPrinter = Callable[[sp.Expr], Code | None]
"""Prints the nodes that are not arithmetic. It is tried first, and returns None for the others."""


def wrap_atom(source: str) -> Code:
    """Source that needs no parentheses, such as a call or a comprehension."""
    return Code(source, CodeKind.COMPOUND)


def build_call(function: str, *arguments: object) -> Code:
    return wrap_atom(f"{function}({', '.join(map(str, arguments))})")


def build_list(items: Iterable[object]) -> Code:
    return wrap_atom(f"[{', '.join(map(str, items))}]")


def build_tuple(*items: object) -> Code:
    return wrap_atom(f"({', '.join(map(str, items))}{',' * (len(items) == 1)})")


def build_float_array(items: Iterable[Code]) -> Code:
    return build_call("np.array", build_list(items), "dtype=float")


def concatenate_arrays(function: str, parts: Sequence[Code]) -> Code:
    return parts[0] if len(parts) == 1 else build_call(function, build_list(parts))


def quote_string(text: str) -> Code:
    return wrap_atom(json.dumps(replace_unprintable(text), ensure_ascii=False))


def replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def print_formula(node: sp.Expr, print_leaf: LeafPrinter) -> Code:
    """Arithmetic and registered functions, which NumPy applies entry by entry."""
    if (leaf := print_leaf(node)) is not None:
        return leaf
    if isinstance(node, sp.Number | sp.NumberSymbol):
        return print_number(node)
    if isinstance(node, sp.Add):
        return reduce(Code.__add__, (print_formula(term, print_leaf) for term in node.args))
    if isinstance(node, sp.Mul) or is_divisor(node):
        numerator, denominator = print_fraction(node.args if node.is_Mul else [node], print_leaf)
        return numerator / denominator
    operands = [print_formula(argument, print_leaf) for argument in node.args]
    if entry := get_scalar_function(node):
        return print_function(entry.name, *operands)
    base, exponent = operands
    return print_function("sqrt", base) if node.exp == sp.S.Half else base**exponent


def print_fraction(factors: Iterable[sp.Expr], print_leaf: LeafPrinter) -> tuple[Code, Code]:
    """The numerator and the denominator of a product."""
    numerator = denominator = ONE
    for factor in factors:
        if is_divisor(factor):
            divisor = sp.Pow(factor.base, -factor.exp, evaluate=False)
            denominator *= print_formula(factor.base if factor.exp == -1 else divisor, print_leaf)
        elif factor.is_Rational and max(abs(factor.p), factor.q) < 10:
            numerator *= print_number(sp.S(factor.p))
            denominator *= print_number(sp.S(factor.q))
        else:
            numerator *= print_formula(factor, print_leaf)
    return numerator, denominator


def print_function(name: str, argument: Code) -> Code:
    """`name` is a key of the registry."""
    entry = FUNCTIONS[name]
    if entry.numpy_source:
        return wrap_atom(entry.numpy_source.format(argument))
    assert entry.definition
    code: Code = entry.definition(FunctionNamespace(print_function, print_number(sp.pi)), argument)
    return code


def print_number(number: sp.Expr) -> Code:
    if number < 0:
        return -print_number(-number)
    if number.is_Integer and number < 10**9:
        return Code(str(number), CodeKind.NUMBER)
    if number.is_Rational and 10**20 % number.q and max(number.p, number.q) < 10**9:
        return print_number(sp.S(number.p)) / print_number(sp.S(number.q))
    literal = repr(float(number)).replace("e+", "e").replace("inf", "np.inf")
    return Code({sp.pi: "np.pi", sp.E: "np.e"}.get(number, literal), CodeKind.NUMBER)


@dataclass(frozen=True)
class ArrayValue:
    """A matrix as NumPy stores it: rows and columns are 1-D, and a 1×1 matrix is a scalar.

    `code` is only the diagonal if `is_diagonal`, and the repeated entry if `is_uniform`.
    """

    code: Code
    shape: Shape = SCALAR
    is_diagonal: bool = False
    is_uniform: bool = False

    @property
    def dimensions(self) -> list[sp.Expr]:
        """The shape of the NumPy array."""
        return [size for size in self.shape[self.is_diagonal :] if size != 1]

    @property
    def is_scalar_multiple(self) -> bool:
        """Whether it is a scalar, or a scalar times the identity."""
        return self.shape == SCALAR or (self.is_diagonal and self.is_uniform)

    @property
    def T(self) -> ArrayValue:
        if self.is_uniform or len(self.dimensions) < 2:
            return replace(self, shape=self.shape[::-1])
        return ArrayValue(self.code.T, self.shape[::-1])


@dataclass(frozen=True)
class ArrayOperations:
    print_size: Callable[[sp.Expr], Code]

    def print_entries(self, value: ArrayValue) -> Code:
        """The array, with a diagonal matrix still 1-D."""
        if not value.is_uniform or not value.dimensions:
            return value.code
        sizes = list(map(self.print_size, value.dimensions))
        shape = sizes[0] if len(sizes) == 1 else build_tuple(*sizes)
        if value.code == ZERO:
            return build_call("np.zeros", shape)
        return value.code * build_call("np.ones", shape)

    def print_dense(self, value: ArrayValue) -> Code:
        if not value.is_diagonal or value.shape == SCALAR:
            return self.print_entries(value)
        if value.is_uniform:
            return value.code * build_call("np.eye", self.print_size(value.shape[0]))
        return build_call("np.diag", value.code)

    def print_matrix(self, value: ArrayValue) -> Code:
        """The dense array in two dimensions."""
        if value.shape == SCALAR:
            return build_float_array([build_list([value.code])])
        rows, columns = value.shape
        suffix = "[None]" if rows == 1 else "[:, None]" if columns == 1 else ""
        return self.print_dense(value).append_suffix(suffix)

    def add_values(self, left: ArrayValue, right: ArrayValue) -> ArrayValue:
        if ZERO in (left.code, right.code):
            return right if left.code == ZERO else left
        return self._combine_entries(Code.__add__, left, right)

    def multiply_entries(self, left: ArrayValue, right: ArrayValue) -> ArrayValue:
        return self._combine_entries(Code.__mul__, left, right)

    def multiply_matrices(self, left: ArrayValue, right: ArrayValue) -> ArrayValue:
        shape = (left.shape[0], right.shape[1])
        if left.is_scalar_multiple or right.is_scalar_multiple:
            scalar, matrix = (left, right) if left.is_scalar_multiple else (right, left)
            return replace(matrix, code=scalar.code * matrix.code)
        if left.is_diagonal or right.is_diagonal:
            first, second = (
                self.print_entries(side) if len(side.dimensions) == 2 else side.code
                for side in (left, right)
            )
            first = first.append_suffix("[:, None]" * (len(right.dimensions) == 2))
            return ArrayValue(first * second, shape, left.is_diagonal and right.is_diagonal)
        first, second = self.print_entries(left), self.print_entries(right)
        if left.shape[1] == 1:
            if left.is_uniform and right.is_uniform:
                return ArrayValue(left.code * right.code, shape, is_uniform=True)
            return ArrayValue(build_call("np.outer", first, second), shape)
        for ones, matrix, axis in ((left, right, 0), (right, left, 1)):
            if ones.is_uniform and shape[axis] == 1:
                method = f".sum(axis={axis})" if len(matrix.dimensions) == 2 else ".sum()"
                total = self.print_entries(matrix).append_suffix(method)
                return ArrayValue(ones.code * total, shape)
        return ArrayValue(first @ second, shape)

    def _combine_entries(
        self, operation: Callable[[Code, Code], Code], left: ArrayValue, right: ArrayValue
    ) -> ArrayValue:
        if left.is_diagonal != right.is_diagonal:
            return ArrayValue(operation(*map(self.print_dense, (left, right))), left.shape)
        is_uniform = left.is_uniform and right.is_uniform
        return replace(left, code=operation(left.code, right.code), is_uniform=is_uniform)
