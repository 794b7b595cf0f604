"""Evaluate a SymPy expression in rational arithmetic.

Functions such as `sin` have no rational values. They are rounded to 256 bits, and from then on the
evaluator compares to 35 digits instead of exactly.
"""

import operator
import threading
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache, partial, reduce
from typing import Any, cast

import mpmath
import numpy as np
import sympy as sp
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.errors import UnsupportedError
from derive.exact import linear_algebra as linear
from derive.exact.linear_algebra import Scalar, UndefinedError, Value
from derive.exact.quadratic import NotQuadraticError, Quadratic
from derive.expressions import nodes
from derive.expressions.functions import get_scalar_function
from derive.functions import FUNCTIONS, ScalarFunction

PRECISION_BITS = 256
TOLERANCE = Fraction(1, 10**35)
_MAX_BITS = 20_000

# A private context leaves `mpmath.mp` alone. Its functions raise its precision temporarily, so
# calls are serialised.
_CONTEXT = mpmath.MPContext()
_CONTEXT.prec = PRECISION_BITS
_CONTEXT_LOCK = threading.Lock()


class Evaluator:
    """`values` maps names to values, sizes included. It also caches subexpressions."""

    def __init__(self, values: Mapping[Any, Value]) -> None:
        self.values: dict[Any, Value] = dict(values)
        self.is_rounded = False
        self._indices: dict[sp.Symbol, int] = {}

    def __call__(self, expression: sp.Basic) -> Value:
        if expression in self._indices:
            return self._indices[expression]
        bound = tuple(item for item in self._indices.items() if _has_index(expression, item[0]))
        key = (expression, bound) if bound else expression
        if key not in self.values:
            try:
                self.values[key] = self._compute_value(expression)
            except ZeroDivisionError:
                raise UndefinedError("a divisor is zero") from None
        return self.values[key]

    def evaluate_size(self, size: sp.Expr) -> int:
        return int(cast(Scalar, self(size)))

    def are_equal(self, one: Value, other: Value) -> bool:
        """Exact equality, or equality within `TOLERANCE` once a function was rounded."""
        one, other = convert_to_matrix(one), convert_to_matrix(other)
        if one.shape != other.shape:
            return False
        scale = max(1, abs(one).max(), abs(other).max())
        return bool(abs(one - other).max() <= (TOLERANCE * scale if self.is_rounded else 0))

    def _compute_value(self, node: sp.Basic) -> Value:
        if isinstance(node, sp.Rational):
            return int(node.p) if node.q == 1 else Fraction(node.p, node.q)
        if isinstance(node, sp.Symbol | sp.MatrixSymbol):
            return self.values[node.name]
        if isinstance(node, sp.NumberSymbol):
            return self._evaluate_rounded(lambda mp: mp.mpf(node.evalf(PRECISION_BITS // 3)))
        if isinstance(node, sp.Sum | nodes.MatrixSum):
            return reduce(operator.add, self._evaluate_terms(*nodes.unpack_sum(node)))
        if isinstance(node, nodes.Column):
            return np.array([self._evaluate_terms(*node.args)], dtype=object).T
        if isinstance(node, sp.BlockMatrix):
            return np.block([[convert_to_matrix(self(b)) for b in r] for r in node.blocks.tolist()])
        if isinstance(node, sp.MatrixBase):
            return np.array([[self(item) for item in row] for row in node.tolist()], dtype=object)
        if isinstance(node, nodes.Entrywise):
            apply_entry = partial(self.apply_function, FUNCTIONS[node.args[1].name])
            return np.frompyfunc(apply_entry, 1, 1)(convert_to_matrix(self(node.args[0])))
        parts: list[Any] = [self(argument) for argument in node.args]
        if isinstance(node, sp.Pow | sp.HadamardPower):
            return cast(Value, np.frompyfunc(self._compute_power, 2, 1)(*parts))
        if function := get_scalar_function(node):
            return self.apply_function(function, *parts)
        for node_class in type(node).__mro__:
            if node_class in _OPERATIONS:
                return _OPERATIONS[node_class](*parts)
        raise UnsupportedError(f"SymPy's {type(node).__name__} cannot be evaluated exactly.")

    def _evaluate_terms(self, body: sp.Expr, index: sp.Symbol, size: sp.Expr) -> list[Value]:
        outer_indices, values = self._indices, []
        try:
            for position in range(self.evaluate_size(size)):
                self._indices = outer_indices | {index: position}
                values.append(self(body))
        finally:
            self._indices = outer_indices
        return values

    def _compute_power(self, base: Scalar, exponent: Scalar) -> Scalar:
        if isinstance(exponent, Quadratic) or isinstance(base, Quadratic):
            if exponent not in (0, 1, 2):
                raise NotQuadraticError
            return reduce(operator.mul, [base] * int(exponent), 1)
        if exponent.denominator == 1:
            bits = max(base.numerator.bit_length(), base.denominator.bit_length())
            if bits * abs(exponent.numerator) <= _MAX_BITS:
                return base ** int(exponent) if exponent >= 0 else Fraction(base) ** int(exponent)
        return self._evaluate_rounded(mpmath.MPContext.power, base, exponent)

    def apply_function(self, function: ScalarFunction, argument: Scalar) -> Scalar:
        if isinstance(argument, Quadratic):
            raise NotQuadraticError
        if function.is_piecewise_linear:
            return cast(Scalar, function.evaluate_exact(_CONTEXT, argument))
        return self._evaluate_rounded(function.evaluate_exact, argument)

    def _evaluate_rounded(self, function: Callable[..., Any], *arguments: Scalar) -> Fraction:
        """`function(context, *arguments)` in mpmath, rounded to `PRECISION_BITS`."""
        if any(max(argument, -argument) > 2**1024 for argument in arguments):
            raise UndefinedError("a function's argument exceeds 2^1024")
        with _CONTEXT_LOCK:
            floats = (_CONTEXT.mpf(item.numerator) / item.denominator for item in arguments)
            result = _CONTEXT.convert(function(_CONTEXT, *floats))
        is_real = isinstance(result, _CONTEXT.mpf) and _CONTEXT.isfinite(result)
        if not is_real or result.exp > _MAX_BITS:
            raise UndefinedError("a function's argument is outside its domain")
        self.is_rounded = True
        if result.exp < -_MAX_BITS:  # Underflow.
            return Fraction(0)
        return Fraction(*map(int, mpmath.libmp.to_rational(result._mpf_)))


def convert_to_matrix(value: Value) -> linear.Matrix:
    return value if isinstance(value, np.ndarray) else np.array([[value]], dtype=object)


@lru_cache(maxsize=2**16)
def _has_index(expression: sp.Basic, index: sp.Symbol) -> bool:
    return bool(expression.has(index))


def _multiply_factors(*factors: Value) -> Value:
    matrices = [factor for factor in factors if isinstance(factor, np.ndarray)]
    scale = reduce(operator.mul, (f for f in factors if not isinstance(f, np.ndarray)), 1)
    if not matrices:
        return scale
    if matrices[-1].shape[1] == 1:
        return reduce(lambda b, a: linear.multiply_matrices(a, b), reversed(matrices)) * scale
    return reduce(linear.multiply_matrices, matrices) * scale


def _invert_matrix(matrix: linear.Matrix, _: int = -1) -> linear.Matrix:
    return linear.solve(_require_constant(matrix), linear.create_identity(len(matrix)))


def _build_vandermonde(x: linear.Matrix, degree: int) -> linear.Matrix:
    return np.hstack([_require_constant(x) ** power for power in range(degree + 1)])


def _require_constant(matrix: linear.Matrix) -> linear.Matrix:
    if any(isinstance(entry, Quadratic) for entry in matrix.flat):
        raise NotQuadraticError
    return matrix


def _add_terms(*terms: Value) -> Value:
    return reduce(operator.add, terms)


_OPERATIONS: dict[type, Callable[..., Value]] = {
    sp.Add: _add_terms,
    sp.MatAdd: _add_terms,
    sp.Mul: _multiply_factors,
    sp.MatMul: _multiply_factors,
    sp.HadamardProduct: lambda *factors: reduce(operator.mul, factors),
    sp.Transpose: np.transpose,
    sp.Inverse: _invert_matrix,
    sp.Trace: lambda matrix: _add_terms(*convert_to_matrix(matrix).diagonal()),
    sp.Identity: linear.create_identity,
    sp.ZeroMatrix: linear.create_filled,
    sp.OneMatrix: lambda rows, columns: linear.create_filled(rows, columns, 1),
    sp.DiagMatrix: linear.create_diagonal,
    DiagonalOf: lambda matrix: matrix.diagonal()[:, None],
    MatrixElement: lambda matrix, row, column: matrix[row, column],
    nodes.Row: lambda matrix, row: matrix[row][:, None],
    nodes.SquaredNorm: lambda matrix: (matrix * matrix).sum(),
    nodes.Total: np.sum,
    nodes.Mean: lambda matrix: matrix.sum() * Fraction(1, matrix.size),
    nodes.WeightedMean: lambda values, weights: (values * weights).sum() / Fraction(weights.sum()),
    nodes.Vandermonde: _build_vandermonde,
}
