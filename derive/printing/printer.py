"""The base printer: operand order, signs and parentheses."""

from collections.abc import Sequence
from decimal import Decimal

import sympy as sp

from derive.expressions import nodes
from derive.expressions.functions import get_scalar_function
from derive.expressions.scalars import get_factors, negate
from derive.printing.precedence import Precedence
from derive.semantics.problem import Scope

_MAX_DENOMINATOR = 8
"""A number with a larger denominator is printed as a decimal, if it has a finite one."""
_PRODUCT_TYPES = (sp.Mul, sp.HadamardProduct, sp.Sum, nodes.MatrixSum)
_POWER_TYPES = (sp.Pow, sp.HadamardPower, sp.Transpose, sp.MatPow, nodes.SquaredNorm)


class Printer:
    """A printer is a table of `TEMPLATES` by node type, and a `print_Type` method where needed.

    In a template, `{0}` is the first operand, and `{0:a}` is parenthesised unless it is an atom.
    The defaults are plain ASCII.
    """

    TEMPLATES: frozendict[str, str] = frozendict(
        Identity="I",
        ZeroMatrix="0",
        OneMatrix="1",
        Total="sum({0})",
        Vandermonde="polyvander({0}, {1})",
        ShiftedResidual="{0}({1} + {2})",
    )
    PLUS, MINUS, NEGATIVE = " + ", " - ", "-"
    ENTRYWISE = (" .* ", " ./ ")

    def __init__(self, scope: Scope | None = None, *, decimals: bool = True) -> None:
        """If `decimals` is False, 0.15 is printed as 3/20."""
        self.scope, self.decimals = scope or Scope(), decimals
        self._cache: dict[sp.Basic, str] = {}

    def __call__(self, expr: sp.Basic) -> str:
        # A fraction may be printed twice, which is exponential in its depth without a cache.
        if expr not in self._cache:
            self._cache[expr] = self._print(expr)
        return self._cache[expr]

    def _print(self, expr: sp.Basic) -> str:
        for node_type in type(expr).__mro__:
            if method := getattr(self, f"print_{node_type.__name__}", None):
                return str(method(expr))
            if template := self.TEMPLATES.get(node_type.__name__):
                return template.format(*(_TemplateOperand(self, arg) for arg in expr.args))
        raise TypeError(f"There is no print rule for {type(expr).__name__}.")

    def format_operand(self, expr: sp.Basic, required: Precedence) -> str:
        """Print `expr`, in parentheses if its precedence is below `required`."""
        text = self(expr)
        return text if self.get_precedence(expr) >= required else self.parenthesize(text)

    def parenthesize(self, text: str) -> str:
        return f"({text})"

    def get_precedence(self, expr: sp.Basic) -> Precedence:
        if is_inner_product(expr):
            return self.get_precedence(expr.args[0])
        if isinstance(expr, sp.Add) or is_negative(expr):
            return Precedence.SUM
        if isinstance(expr, _PRODUCT_TYPES) or is_divisor(expr):
            return Precedence.PRODUCT
        if isinstance(expr, sp.Number) and not self(expr).replace(".", "").isdigit():
            return Precedence.PRODUCT
        return Precedence.POWER if isinstance(expr, _POWER_TYPES) else Precedence.ATOM

    def convert_to_decimal(self, number: sp.Number) -> Decimal | None:
        """Return `number` as a decimal such as 0.37 or 1e-12, or None to print a fraction."""
        if isinstance(number, sp.Float):
            return Decimal(f"{float(number):.6g}")
        scale = number.q.bit_length()
        digits, remainder = divmod(number.p * 10**scale, number.q)
        significand = str(digits).rstrip("0") or "0"
        exponent = len(str(digits)) - len(significand) - scale
        if remainder or not self.decimals or (number.q <= _MAX_DENOMINATOR and exponent < 6):
            return None
        return Decimal(f"{significand}e{exponent}")

    def print_Number(self, number: sp.Number) -> str:
        text = str(self.convert_to_decimal(number) or number)
        return text.lower().replace("e+", "e").replace("-", self.NEGATIVE)

    def print_Add(self, total: sp.Expr) -> str:
        first, *rest = total.args
        parts = [self.parenthesize(self(first)) if isinstance(first, sp.Add) else self(first)]
        for term in rest:
            sign, magnitude = (self.MINUS, negate(term)) if is_negative(term) else (self.PLUS, term)
            parts.append(sign + self.format_operand(magnitude, Precedence.PRODUCT))
        return "".join(parts)

    def print_Mul(self, product: sp.Expr) -> str:
        if is_negative(product):
            return self.NEGATIVE + self.format_operand(negate(product), Precedence.PRODUCT)
        return self.format_product(get_factors(product))

    def print_HadamardProduct(self, product: sp.Expr) -> str:
        text = self.format_operand(product.args[0], Precedence.POWER)
        for factor in product.args[1:]:
            is_reciprocal = isinstance(factor, sp.HadamardPower) and factor.args[1] == -1
            operand = factor.args[0] if is_reciprocal else factor
            text += self.ENTRYWISE[is_reciprocal] + self.format_operand(operand, Precedence.POWER)
        return text

    def print_Function(self, call: sp.Expr) -> str:
        if function := get_scalar_function(call):
            return self.format_call(function.name, call.args[0])
        raise TypeError(f"The function {type(call).__name__} is not in the registry.")

    def print_Entrywise(self, call: nodes.Entrywise) -> str:
        return self.format_call(call.args[1].name, call.args[0])

    def print_Trace(self, trace: sp.Trace) -> str:
        return self(trace.arg) if is_inner_product(trace) else self.format_call("tr", trace.arg)

    def print_Sum(self, total: sp.Expr) -> str:
        body, index, _ = nodes.unpack_sum(total)
        return f"{self.format_sum_sign(index.name)} {self.format_operand(body, Precedence.PRODUCT)}"

    print_MatrixSum = print_Sum

    def print_Symbol(self, symbol: sp.Expr) -> str:
        return self.format_symbol(symbol, "")

    print_MatrixSymbol = print_Symbol

    def print_MatrixElement(self, entry: sp.Expr) -> str:
        indices = f"{entry.i}" if entry.parent.cols == 1 else f"{entry.i}{entry.j}"
        return self.format_symbol(entry.parent, indices)

    def format_call(self, name: str, argument: sp.Expr) -> str:
        return f"{name}({self(argument)})"

    def format_sum_sign(self, index: str) -> str:
        return f"sum_{index}"

    def format_symbol(self, symbol: sp.Expr, indices: str) -> str:
        raise NotImplementedError

    def format_product(self, factors: Sequence[sp.Expr]) -> str:
        raise NotImplementedError

    def format_factor(self, expr: sp.Expr, *, is_last: bool) -> str:
        """Print a factor. An indexed sum needs parentheses unless it is the last factor."""
        if is_inner_product(expr) and isinstance(expr.arg, sp.Mul) and not is_negative(expr.arg):
            return self(expr)
        if is_last and isinstance(expr, sp.Sum | nodes.MatrixSum):
            return self(expr)
        return self.format_operand(expr, Precedence.POWER)


class _TemplateOperand:
    def __init__(self, printer: Printer, expr: sp.Basic) -> None:
        self.printer, self.expr = printer, expr

    def __format__(self, spec: str) -> str:
        return self.printer.format_operand(self.expr, Precedence.ATOM if spec else Precedence.SUM)


def is_negative(expr: sp.Basic) -> bool:
    first = get_factors(expr)[0]
    return isinstance(first, sp.Number) and bool(first.is_negative)


def is_divisor(expr: sp.Basic) -> bool:
    return isinstance(expr, sp.Pow) and isinstance(expr.exp, sp.Rational) and expr.exp.p < 0


def is_inner_product(expr: sp.Basic) -> bool:
    """Whether `expr` is the trace of a 1×1 product, which is printed as the product."""
    return isinstance(expr, sp.Trace) and nodes.get_shape(expr.arg) == (1, 1)
