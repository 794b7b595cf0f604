"""Evaluate an expression and its gradient in floats, by reverse-mode differentiation.

Every value has the shape (..., rows, columns), and a scalar is 1×1. Each enclosing indexed sum
adds one leading axis, so no loop runs over the rows. Scalar functions are differentiated by
differences of their exact values, so no derivative rule is shared with generated code.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np
import sympy as sp
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.errors import UnsupportedError
from derive.exact.data import Values
from derive.exact.evaluator import Evaluator
from derive.expressions import nodes
from derive.expressions.functions import get_scalar_function
from derive.functions import FUNCTIONS, ScalarFunction
from derive.semantics.problem import Scope
from derive.verify.comparison import UnsuitableDataError
from derive.verify.values import FloatArray

type Pullback = Callable[[FloatArray], FloatArray]
type Indices = tuple[tuple[sp.Symbol, int], ...]
"""The index and the length of each enclosing sum, outermost first."""

MAX_ARRAY_SIZE = 300_000
_MAX_FUNCTION_CALLS = 12_000
_DIFFERENCE_STEP = Fraction(1, 2**80)


@dataclass(frozen=True)
class Tensor:
    """`inputs` pairs each non-constant operand with the map from this adjoint to the operand's."""

    value: FloatArray
    inputs: tuple[tuple[Tensor, Pullback], ...] = ()
    is_variable: bool = False

    def compute_gradient(self, adjoint: FloatArray, size: int) -> FloatArray:
        """The gradient of `sum(adjoint * value)` in the variable tensor, which has `size` rows."""
        if not self.inputs:
            return adjoint[:, 0] if self.is_variable else np.zeros(size)
        gradient = np.zeros(size)
        for operand, pullback in self.inputs:
            operand_adjoint = _sum_to_shape(pullback(adjoint), operand.value.shape)
            gradient += operand.compute_gradient(operand_adjoint, size)
        return gradient


class FloatEvaluator:
    """Subexpressions that hold no unknown are computed once. Diagonal data may be n×1."""

    def __init__(self, scope: Scope, data: Values) -> None:
        self.scope, self.data, self.unknowns = scope, data, dict[str, Tensor]()
        self._exact = Evaluator(data)
        self._constants: dict[tuple[sp.Basic, Indices], Tensor] = {}
        self._function_values: dict[tuple[str, Fraction], Fraction] = {}

    def set_point(self, point: FloatArray, offsets: Values) -> None:
        """`offsets` holds, for each unknown, the indices of its entries in `point`."""
        variable = Tensor(point[:, None], is_variable=True)
        for name, rows in offsets.items():
            self.unknowns[name] = _gather_entries(variable, np.atleast_2d(rows), np.zeros((1, 1)))

    def evaluate_node(self, node: sp.Basic, indices: Indices = ()) -> Tensor:
        if (tensor := self._constants.get((node, indices))) is None:
            tensor = self._compute_tensor(node, indices)
            if not tensor.is_variable:
                self._constants[node, indices] = tensor
        return tensor

    def _compute_tensor(self, node: sp.Basic, indices: Indices) -> Tensor:
        if (diagonal := self._evaluate_diagonal(node, indices)) is not None:
            return _multiply_entries(diagonal, _create_identity(diagonal))
        match node:
            case sp.Symbol() | sp.MatrixSymbol():
                return self._evaluate_symbol(node, indices)
            case sp.Number() | sp.NumberSymbol():
                return _create_scalar(float(self._exact(node)))
            case sp.OneMatrix() | sp.ZeroMatrix():
                shape = [int(self._exact(size)) for size in node.shape]
                return Tensor(np.broadcast_to(float(isinstance(node, sp.OneMatrix)), shape))
            case sp.Sum() | nodes.MatrixSum():
                body, index, size = nodes.unpack_sum(node)
                inner = (*indices, (index, int(self._exact(size))))
                ones = Tensor(np.ones_like(self.evaluate_node(index, inner).value))
                terms = _multiply_entries(self.evaluate_node(body, inner), ones)
                return _sum_axes(terms, -2 - len(inner))
            case sp.MatMul():
                return self._evaluate_product(node, indices)
            case nodes.Entrywise():
                operand = self.evaluate_node(node.args[0], indices)
                return self._apply_function(FUNCTIONS[node.args[1].name], operand)
        operands = [self.evaluate_node(argument, indices) for argument in node.args]
        if function := get_scalar_function(node):
            return self._apply_function(function, *operands)
        return _apply_operation(node, operands)

    def _evaluate_symbol(self, symbol: sp.Expr, indices: Indices) -> Tensor:
        for depth, (index, length) in reversed(list(enumerate(indices))):
            if symbol == index:
                return Tensor(np.arange(length, dtype=float).reshape(-1, *[1] * (2 + depth)))
        if symbol.name in self.unknowns:
            return self.unknowns[symbol.name]
        return Tensor(np.atleast_2d(np.asarray(self.data[symbol.name], dtype=float)))

    def _evaluate_diagonal(self, node: sp.Basic, indices: Indices) -> Tensor | None:
        """The diagonal as a column, if `node` is a diagonal matrix by its form."""
        match node:
            case sp.MatrixSymbol() if "diagonal" in self.scope.get_traits(node):
                tensor = self._evaluate_symbol(node, indices)
                return tensor if tensor.value.shape[1] == 1 else _extract_diagonal(tensor)
            case sp.Identity():
                return Tensor(np.ones((int(self._exact(node.rows)), 1)))
            case sp.DiagMatrix():
                tensor = self.evaluate_node(node.args[0], indices)
                return tensor if tensor.value.shape[-1] == 1 else _transpose_matrix(tensor)
            case sp.Transpose():
                return self._evaluate_diagonal(node.arg, indices)
            case sp.Inverse() if diagonal := self._evaluate_diagonal(node.arg, indices):
                return _raise_to_power(diagonal, _create_scalar(-1.0))
        return None

    def _evaluate_product(self, node: sp.MatMul, indices: Indices) -> Tensor:
        """From right to left, so that a product that ends in a vector forms no large matrix."""
        *matrices, last = filter(nodes.is_matrix, node.args)
        product = self.evaluate_node(last, indices)
        for matrix in reversed(matrices):
            if diagonal := self._evaluate_diagonal(matrix, indices):
                product = _multiply_entries(diagonal, product)
            else:
                product = _multiply_matrices(self.evaluate_node(matrix, indices), product)
        scalars = (self.evaluate_node(f, indices) for f in node.args if not nodes.is_matrix(f))
        return reduce(_multiply_entries, scalars, product)

    def _apply_function(self, function: ScalarFunction, operand: Tensor) -> Tensor:
        distinct, inverse = np.unique(operand.value, return_inverse=True)
        if operand.is_variable and function.is_piecewise_linear and not distinct.all():
            raise UnsuitableDataError(f"{function.name} is not differentiable at 0")

        def evaluate_at(argument: Fraction) -> Fraction:
            if (key := (function.name, argument)) not in self._function_values:
                if len(self._function_values) > _MAX_FUNCTION_CALLS:
                    raise UnsuitableDataError("the objective needs too many function values")
                value = self._exact.apply_function(function, argument)
                self._function_values[key] = Fraction(value)
            return self._function_values[key]

        def differentiate_at(argument: Fraction) -> Fraction:
            step = _DIFFERENCE_STEP * (abs(argument) or 1)
            return (evaluate_at(argument + step) - evaluate_at(argument)) / step

        def map_entries(compute: Callable[[Fraction], Fraction]) -> FloatArray:
            return np.array([float(compute(Fraction(entry))) for entry in distinct])[inverse]

        return _create_tensor(
            map_entries(evaluate_at), (operand, lambda g: g * map_entries(differentiate_at))
        )


def _apply_operation(node: sp.Basic, operands: list[Tensor]) -> Tensor:
    first, last = operands[0], operands[-1]
    match node:
        case sp.Add():
            return reduce(_add_entries, operands)
        case sp.Mul() | sp.HadamardProduct():
            return reduce(_multiply_entries, operands)
        case sp.Pow() | sp.HadamardPower():
            return _raise_to_power(first, last)
        case sp.Transpose():
            return _transpose_matrix(first)
        case sp.Inverse():
            if not np.linalg.slogdet(first.value).sign.all():
                raise UnsuitableDataError("a matrix that is inverted is singular")
            inverse = np.linalg.inv(first.value)
            return _create_tensor(inverse, (first, lambda g: -inverse.mT @ g @ inverse.mT))
        case sp.Trace():
            return _sum_axes(_extract_diagonal(first), -2)
        case DiagonalOf():
            return _extract_diagonal(first)
        case MatrixElement():
            return _gather_entries(first, operands[1].value, last.value)
        case nodes.Row():
            return _gather_entries(first, last.value, np.arange(first.value.shape[-1])[:, None])
        case nodes.SquaredNorm():
            return _sum_axes(_raise_to_power(first, _create_scalar(2.0)), (-2, -1))
        case nodes.Total():
            return _sum_axes(first, (-2, -1))
        case nodes.Mean():
            weight = _create_scalar(1 / math.prod(first.value.shape[-2:]))
            return _multiply_entries(_sum_axes(first, (-2, -1)), weight)
        case nodes.Vandermonde():
            return _raise_to_power(first, Tensor(np.arange(last.value.item() + 1)[None, :]))
    raise UnsupportedError(f"SymPy's {type(node).__name__} cannot be evaluated in floats.")


def _create_tensor(value: FloatArray, *inputs: tuple[Tensor, Pullback]) -> Tensor:
    variable_inputs = tuple(item for item in inputs if item[0].is_variable)
    return Tensor(value, variable_inputs, bool(variable_inputs))


def _create_scalar(value: float) -> Tensor:
    return Tensor(np.full((1, 1), value))


def _validate_size(*shapes: tuple[int, ...]) -> None:
    if math.prod(np.broadcast_shapes(*shapes)) > MAX_ARRAY_SIZE:
        raise UnsuitableDataError(f"an intermediate array has more than {MAX_ARRAY_SIZE} entries")


def _add_entries(left: Tensor, right: Tensor) -> Tensor:
    _validate_size(left.value.shape, right.value.shape)
    return _create_tensor(left.value + right.value, (left, lambda g: g), (right, lambda g: g))


def _multiply_entries(left: Tensor, right: Tensor) -> Tensor:
    a, b = left.value, right.value
    _validate_size(a.shape, b.shape)
    return _create_tensor(a * b, (left, lambda g: g * b), (right, lambda g: g * a))


def _multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    a, b = left.value, right.value
    _validate_size((*a.shape[:-1], 1), (*b.shape[:-2], 1, b.shape[-1]))
    return _create_tensor(a @ b, (left, lambda g: g @ b.mT), (right, lambda g: a.mT @ g))


def _raise_to_power(base: Tensor, exponent: Tensor) -> Tensor:
    a, k = base.value, exponent.value
    power = a**k
    return _create_tensor(
        power, (base, lambda g: g * k * a ** (k - 1)), (exponent, lambda g: g * power * np.log(a))
    )


def _transpose_matrix(matrix: Tensor) -> Tensor:
    return _create_tensor(matrix.value.mT, (matrix, lambda g: g.mT))


def _sum_axes(operand: Tensor, axes: int | tuple[int, ...]) -> Tensor:
    total = operand.value.sum(axes, keepdims=True)
    return _create_tensor(total, (operand, lambda g: np.broadcast_to(g, operand.value.shape)))


def _create_identity(like: Tensor) -> Tensor:
    size = like.value.shape[-2]
    _validate_size((size, size))
    return Tensor(np.eye(size))


def _extract_diagonal(matrix: Tensor) -> Tensor:
    return _sum_axes(_multiply_entries(matrix, _create_identity(matrix)), -1)


def _gather_entries(matrix: Tensor, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    """`matrix[rows, columns]`, with the index arrays broadcast against each other."""
    shape = matrix.value.shape
    _validate_size(rows.shape, columns.shape)
    offsets = (rows * shape[-1] + columns).astype(int)

    def scatter_adjoint(adjoint: FloatArray) -> FloatArray:
        totals = np.bincount(offsets.ravel(), adjoint.ravel(), math.prod(shape))
        return np.asarray(totals, dtype=float).reshape(shape)

    return _create_tensor(matrix.value.ravel()[offsets], (matrix, scatter_adjoint))


def _sum_to_shape(adjoint: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """Undo broadcasting: sum over the axes that `shape` lacks or has with length 1."""
    if adjoint.shape == shape:
        return adjoint
    padded = (1,) * (adjoint.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return np.asarray(adjoint.sum(axes)).reshape(shape)
