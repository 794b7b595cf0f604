"""Unevaluated arithmetic on SymPy expressions, which preserves the order of operands."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache

import sympy as sp

from derive.errors import LimitError, ReadError
from derive.expressions.functions import apply_function
from derive.syntax.limits import MAX_POWER
from derive.syntax.tree import Binary, Call, Name, Node, Number, Terms, collect_names

# Unlike Add and Mul, these constructors have no cache, and validate their operands on each call.
_create_matrix_sum = lru_cache(maxsize=1024)(sp.MatAdd)
_create_matrix_product = lru_cache(maxsize=1024)(sp.MatMul)


def add(*terms: sp.Expr) -> sp.Expr:
    if len(terms) > 1 and terms[0].is_Matrix:
        return _create_matrix_sum(*terms)
    return sp.Add(*terms, evaluate=False)


def multiply(*factors: sp.Expr) -> sp.Expr:
    """Return the flattened product without factors of 1. A 1×1 product stays a matrix."""
    flattened = [
        operand for factor in factors for operand in get_factors(factor) if operand is not sp.S.One
    ]
    if len(flattened) > 1 and any(operand.is_Matrix for operand in flattened):
        return _create_matrix_product(*flattened)
    return flattened[0] if len(flattened) == 1 else sp.Mul(*flattened, evaluate=False)


def get_factors(product: sp.Expr) -> tuple[sp.Expr, ...]:
    return tuple(product.args) if isinstance(product, sp.Mul) else (product,)


def get_terms(total: sp.Expr) -> tuple[sp.Expr, ...]:
    return tuple(total.args) if isinstance(total, sp.Add) else (total,)


def negate(term: sp.Expr) -> sp.Expr:
    first, *rest = get_factors(term)
    return multiply(-first, *rest) if first.is_Number else multiply(sp.S.NegativeOne, term)


def add_signed(signs: Sequence[int], terms: Sequence[sp.Expr]) -> sp.Expr:
    pairs = zip(signs, terms, strict=True)
    return add(*(term if sign > 0 else negate(term) for sign, term in pairs))


def create_power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    return sp.Pow(base, exponent, evaluate=False)


def divide(numerator: sp.Expr, denominator: sp.Expr) -> sp.Expr:
    if numerator.is_Integer and denominator.is_Integer:
        return numerator / denominator
    return multiply(numerator, create_power(denominator, sp.S.NegativeOne))


def apply_operator(node: Binary, left: sp.Expr, right: sp.Expr) -> sp.Expr:
    """Apply the operator of `node` to the scalars `left` and `right`."""
    operator = node.operator.lstrip(".")
    if operator == "*":
        return multiply(left, right)
    if operator == "/":
        if right == 0:
            raise ReadError("This divides by zero.", node.right.span)
        return divide(left, right)
    check_power(node)
    return sp.exp(right, evaluate=False) if left is sp.E else create_power(left, right)


def build_scalar_expression(node: Node, get_symbol: Callable[[Name], sp.Expr]) -> sp.Expr:
    """Convert a tree in which every name is a scalar. `.doit()` canonicalises the result."""
    operands = [build_scalar_expression(child, get_symbol) for child in node.children]
    match node:
        case Number(value=value):
            return sp.Rational(value.numerator, value.denominator)
        case Name():
            return get_symbol(node)
        case Terms(signs=signs):
            return add_signed(signs, operands)
        case Binary():
            return apply_operator(node, *operands)
        case Call(function=function):
            return apply_function(function, operands[0])
    raise ReadError("Only scalar arithmetic is allowed here.", node.span)


def check_power(node: Binary) -> None:
    """Reject powers such as 9^9^9 and (x^99)^99, which are too large for exact arithmetic."""
    if _compute_degree(node) > MAX_POWER:
        raise LimitError(f"A power may be at most {MAX_POWER}, including nested powers.", node.span)


def _compute_degree(node: Node) -> float:
    if isinstance(node, Binary) and node.operator.endswith("^"):
        return _compute_degree(node.left) * max(1.0, _estimate_magnitude(node.right))
    return max(map(_compute_degree, node.children), default=1.0)


def _estimate_magnitude(node: Node) -> float:
    """Return a bound on the magnitude of an exponent, with each name counted as 1."""
    operands = [_estimate_magnitude(child) for child in node.children]
    match node:
        case Number(value=value):
            return float(min(abs(value), Fraction(10**9)))
        case Terms():
            return sum(operands)
        case Binary(operator="*" | ".*") if not collect_names(node):
            return operands[0] * operands[1]
        case Binary(operator="/" | "./") if not collect_names(node):
            return min(operands[0] / max(operands[1], 1e-9), 1e9)
        case Binary(operator="^" | ".^") if not collect_names(node):
            return float(min(min(max(operands[0], 1.0), 1e9) ** min(operands[1], 30.0), 1e9))
    return 1.0
