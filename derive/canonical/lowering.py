"""Indexed sums as operations on whole vectors: Σ wᵢ(m xᵢ + c − yᵢ)² is rᵀ diag(w) r.

Residuals keep their form. A product is expanded only if its sum cannot be stacked otherwise.
"""

from dataclasses import dataclass
from itertools import filterfalse

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.canonical.expansion import ENTRYWISE_MATRIX_MESSAGE, NO_MATRIX_FORM_MESSAGE
from derive.errors import NoClosedFormError, UnsupportedError
from derive.expressions import nodes
from derive.expressions.nodes import is_matrix, transpose
from derive.expressions.scalars import add, divide, get_factors, get_terms, multiply
from derive.semantics.problem import Scope


def lower_sums(node: sp.Expr, scope: Scope) -> sp.Expr:
    """Return `node` with each indexed sum and each total of squares written with matrices."""
    if not node.has(sp.Sum, nodes.MatrixSum, nodes.Total, nodes.Mean):
        return node
    lowered = nodes.rebuild_node(node, [lower_sums(part, scope) for part in node.args])
    if isinstance(lowered, sp.Sum | nodes.MatrixSum):
        summand, index, size = nodes.unpack_sum(lowered)
        return _SumLowering(scope, index, size).lower_sum(summand)
    if isinstance(lowered, nodes.Total | nodes.Mean) and scope.has_unknown(lowered):
        return _lower_total(lowered, scope)
    return lowered


def build_inner_product(left: sp.Expr, weights: list[sp.Expr], right: sp.Expr) -> sp.Expr:
    if left == right and not weights:
        return nodes.SquaredNorm(left)
    return sp.Trace(multiply(transpose(left), *weights, right))


def _lower_total(total: nodes.Total | nodes.Mean, scope: Scope) -> sp.Expr:
    scalars, matrices = _separate_scalars(total.matrix)
    matrix = multiply(*matrices)
    factors = _flatten_entrywise(matrix)
    variables = [factor for factor in factors if scope.has_unknown(factor)]
    weights = [sp.DiagMatrix(factor) for factor in factors if factor not in variables]
    if len(variables) != 2 or (weights and matrix.cols != 1):
        return total
    result = multiply(*scalars, build_inner_product(variables[0], weights, variables[1]))
    return divide(result, matrix.rows * matrix.cols) if isinstance(total, nodes.Mean) else result


def _flatten_entrywise(node: sp.Expr) -> list[sp.Expr]:
    if isinstance(node, sp.HadamardProduct):
        return [factor for part in node.args for factor in _flatten_entrywise(part)]
    return [node.base] * 2 if isinstance(node, sp.HadamardPower) and node.exp == 2 else [node]


@dataclass(frozen=True)
class _SumLowering:
    """Rewrites one sum, whose `index` runs over `size` rows."""

    scope: Scope
    index: sp.Symbol
    size: sp.Expr

    def lower_sum(self, summand: sp.Expr) -> sp.Expr:
        if len(get_terms(summand)) > 1:
            return add(*map(self.lower_sum, get_terms(summand)))
        if not self._has_index(summand):
            return multiply(self.size, summand)
        if is_matrix(summand):
            return self._lower_matrix_sum(summand)
        constants, data, factors = self._partition_factors(get_factors(summand))
        if len(factors) == 1 and isinstance(factors[0], sp.Add) and _has_square(factors[0]):
            return add(*(self.lower_sum(multiply(*constants, *data, t)) for t in factors[0].args))
        if len(factors) == 1 and (form := self._lower_bilinear(factors[0], data)) is not None:
            return multiply(*constants, form)
        if not factors:
            data, factors = data[:-2], data[-2:]
            if len(factors) == 1 and _is_square(factors[0]):
                factors = [factors[0].base] * 2
        if len(factors) == 1:
            data, factors = [], [multiply(*data), factors[0]]
        if len(factors) > 2:
            raise UnsupportedError(NO_MATRIX_FORM_MESSAGE)
        left, right = map(self.stack_rows, factors)
        return multiply(*constants, build_inner_product(left, self._build_weights(data), right))

    def stack_rows(self, node: sp.Expr) -> sp.MatrixExpr:
        """Return the matrix whose row i is `node`, a scalar or a vector."""
        if isinstance(node, sp.Transpose) or (isinstance(node, sp.Pow) and node.exp == 1):
            return self.stack_rows(node.args[0])
        if not self._has_index(node):
            return _build_outer_product(nodes.create_ones(self.size), node)
        if isinstance(node, MatrixElement):
            matrix, row, column = node.args
            if matrix.cols == 1:
                return matrix
            return nodes.Row(*((transpose(matrix), column) if row == self.index else (matrix, row)))
        if isinstance(node, nodes.Row):
            return node.args[0]
        has_unknown = self.scope.has_unknown(node)
        if isinstance(node, sp.Add) and (has_unknown or is_matrix(node)):
            return add(*map(self.stack_rows, node.args))
        if isinstance(node, sp.Trace) and (has_unknown or len(self._find_indexed(node.arg)) == 1):
            return self._stack_product(node.arg)
        if isinstance(node, nodes.Total | nodes.Mean) and has_unknown:
            rows = self.stack_rows(node.matrix)
            totals = multiply(rows, nodes.create_ones(rows.cols))
            return divide(totals, rows.cols) if isinstance(node, nodes.Mean) else totals
        if isinstance(node, sp.MatMul):
            return self._stack_product(node)
        if isinstance(node, sp.HadamardProduct | sp.HadamardPower | nodes.Entrywise):
            operands = [self.stack_rows(part) if is_matrix(part) else part for part in node.args]
            return nodes.rebuild_node(node, operands)
        if is_matrix(node):
            raise NoClosedFormError(ENTRYWISE_MATRIX_MESSAGE)
        constants, data, factors = self._partition_factors(get_factors(node))
        if not factors and not constants:
            return nodes.Column(node, self.index, self.size)
        if not factors:
            return multiply(*constants, self.stack_rows(multiply(*data)))
        if factors == [node]:
            raise UnsupportedError(NO_MATRIX_FORM_MESSAGE)
        columns = [self.stack_rows(factor) for factor in factors]
        column = sp.HadamardProduct(*columns) if len(columns) > 1 else columns[0]
        return multiply(*constants, *self._build_weights(data), column)

    def _stack_product(self, product: sp.Expr) -> sp.MatrixExpr:
        """Stack a product whose value is a vector or 1×1."""
        scalars, matrices = _separate_scalars(product)
        indexed = self._find_indexed(multiply(*matrices))
        if not indexed:
            column = self.stack_rows(multiply(*scalars))
            return _build_outer_product(column, nodes.convert_to_scalar(multiply(*matrices)))
        if len(indexed) > 1:
            return self._stack_terms(product)
        before, (operand, *after) = matrices[: indexed[0]], matrices[indexed[0] :]
        if isinstance(operand, sp.DiagMatrix) and before and after:
            # uᵀ diag(r) v = rᵀ(u ∘ v)
            pair = sp.HadamardProduct(transpose(multiply(*before)), multiply(*after))
            rows = multiply(self.stack_rows(operand.args[0]), pair)
        elif operand.cols == 1 and not after:
            rows = multiply(self.stack_rows(operand), *map(transpose, reversed(before)))
        elif operand.rows == 1 and not before:
            rows = multiply(self.stack_rows(operand), *after)
        else:
            raise NoClosedFormError(ENTRYWISE_MATRIX_MESSAGE)
        weights = self._build_weights(list(filter(self._has_index, scalars)))
        return multiply(*filterfalse(self._has_index, scalars), *weights, rows)

    def _stack_terms(self, product: sp.Expr) -> sp.MatrixExpr:
        """Distribute the product over its first compound factor that contains the index."""
        factors = get_factors(product)
        for k in self._find_indexed(product):
            is_transposed = isinstance(factors[k], sp.Transpose)
            operand = factors[k].arg if is_transposed else factors[k]
            if isinstance(operand, sp.Add | sp.Mul):
                terms = [_transpose_factors(t) if is_transposed else t for t in get_terms(operand)]
                products = (multiply(*factors[:k], term, *factors[k + 1 :]) for term in terms)
                return add(*map(self._stack_product, products))
        if not self.scope.has_unknown(product) and nodes.get_shape(product) == (1, 1):
            return nodes.Column(sp.Trace(product), self.index, self.size)
        raise NoClosedFormError(ENTRYWISE_MATRIX_MESSAGE)

    def _lower_bilinear(self, node: sp.Expr, data: list[sp.Expr]) -> sp.Expr | None:
        """Return the sum of `node`, weighted by `data`, if it has the form uᵢᵀ M vᵢ."""
        if isinstance(node, nodes.SquaredNorm):
            rows = self.stack_rows(node.matrix)
            return build_inner_product(rows, self._build_weights(data), rows)
        factors = get_factors(node.arg) if isinstance(node, sp.Trace) else ()
        indexed = self._find_indexed(node.arg) if factors and all(map(is_matrix, factors)) else []
        if len(indexed) != 2 or any(1 not in factors[k].shape for k in indexed):
            return None
        first, last = indexed
        left = self.stack_rows(multiply(*factors[: first + 1]))
        right, weights = self.stack_rows(multiply(*factors[last:])), self._build_weights(data)
        if not (middle := factors[first + 1 : last]):
            return build_inner_product(left, weights, right)
        return sp.Trace(multiply(transpose(left), *weights, right, transpose(multiply(*middle))))

    def _lower_matrix_sum(self, summand: sp.Expr) -> sp.MatrixExpr:
        """Apply Σ uᵢvᵢᵀ = UᵀV."""
        if 1 in summand.shape:
            column = multiply(transpose(self.stack_rows(summand)), nodes.create_ones(self.size))
            return column if summand.cols == 1 else transpose(column)
        scalars, matrices = _separate_scalars(summand)
        if not any(map(self._has_index, matrices)):
            return multiply(self.lower_sum(multiply(*scalars)), *matrices)
        if not (split := next((k for k, matrix in enumerate(matrices, 1) if matrix.cols == 1), 0)):
            raise NoClosedFormError(ENTRYWISE_MATRIX_MESSAGE)
        left, right = (self.stack_rows(multiply(*m)) for m in (matrices[:split], matrices[split:]))
        weights = self._build_weights(list(filter(self._has_index, scalars)))
        return multiply(*filterfalse(self._has_index, scalars), transpose(left), *weights, right)

    def _partition_factors(self, factors: tuple[sp.Expr, ...]) -> tuple[list[sp.Expr], ...]:
        """Return the factors without the index, the indexed data, and the indexed unknowns."""
        constants, data, variables = [], [], []
        for factor in (part for outer in factors for part in _split_scalars(outer)):
            if not self._has_index(factor):
                constants.append(factor)
            elif not self.scope.has_unknown(factor):
                data.append(factor)
            else:
                variables += [factor.base] * 2 if _is_square(factor) else [factor]
        return constants, data, variables

    def _build_weights(self, factors: list[sp.Expr]) -> list[sp.Expr]:
        return [sp.DiagMatrix(self.stack_rows(multiply(*factors)))] if factors else []

    def _find_indexed(self, product: sp.Expr) -> list[int]:
        """Return the positions of the factors that contain the index."""
        return [k for k, factor in enumerate(get_factors(product)) if self._has_index(factor)]

    def _has_index(self, node: sp.Expr) -> bool:
        return self.index in node.free_symbols


def _split_scalars(node: sp.Expr) -> list[sp.Expr]:
    """Split the trace of w uᵀv into the factors w and tr(uᵀv)."""
    if not isinstance(node, sp.Trace):
        return [node]
    scalars, matrices = _separate_scalars(node.arg)
    return [*scalars, sp.Trace(multiply(*matrices))]


def _separate_scalars(product: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    factors = get_factors(product)
    return list(filterfalse(is_matrix, factors)), list(filter(is_matrix, factors))


def _is_square(node: sp.Expr) -> bool:
    return bool(isinstance(node, sp.Pow) and node.exp == 2)


def _has_square(total: sp.Expr) -> bool:
    factors = [factor for term in total.args for factor in get_factors(term)]
    return any(_is_square(f) or isinstance(f, nodes.SquaredNorm | sp.Trace) for f in factors)


def _build_outer_product(column: sp.Expr, factor: sp.Expr) -> sp.Expr:
    if not is_matrix(factor):
        return multiply(factor, column)
    if 1 not in factor.shape:
        raise UnsupportedError(f"A summand must be a scalar or a vector; got shape {factor.shape}.")
    return multiply(column, transpose(factor) if factor.cols == 1 else factor)


def _transpose_factors(product: sp.Expr) -> sp.Expr:
    return multiply(*map(transpose, reversed(get_factors(product))))
