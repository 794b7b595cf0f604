"""Print SymPy's matrix expressions as NumPy code, with products in their cheapest order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import sympy as sp
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.canonical.expansion import flatten_product
from derive.canonical.monomials import SCALAR
from derive.canonical.polynomials import Polynomial, Term
from derive.codegen.code import (
    ONE,
    ZERO,
    ArrayOperations,
    ArrayValue,
    Code,
    build_call,
    build_float_array,
    build_list,
    print_formula,
    print_fraction,
    print_function,
)
from derive.codegen.emitter import ASSUMPTION, FunctionEmitter, NameTable
from derive.errors import UnsupportedError
from derive.expressions import nodes
from derive.expressions.differentiation import is_arithmetic, iter_leaves
from derive.expressions.nodes import get_shape, is_matrix, transpose
from derive.expressions.scalars import get_factors, multiply
from derive.semantics.problem import ProblemDefinition


class NumpyPrinter(FunctionEmitter):
    def __init__(self, problem: ProblemDefinition, names: NameTable) -> None:
        super().__init__(problem, names)
        self.arrays = ArrayOperations(self.print_scalar)

    def print_value(self, node: sp.Expr | Term | Polynomial) -> ArrayValue:
        if isinstance(node, Polynomial):
            terms = sorted(node.collect_terms(), key=lambda term: term.number < 0)
            zero = ArrayValue(ZERO, node.shape, is_uniform=True)
            return reduce(self.arrays.add_values, map(self.print_value, terms), zero)
        node = node.expression if isinstance(node, Term) else node
        if node in self.values:
            return self.values[node]
        if not is_matrix(node):
            return ArrayValue(self.print_scalar(node))
        shape = get_shape(node)
        if isinstance(node, sp.Identity | sp.OneMatrix | sp.ZeroMatrix):
            entry = ZERO if isinstance(node, sp.ZeroMatrix) else ONE
            return ArrayValue(entry, shape, isinstance(node, sp.Identity), is_uniform=True)
        if isinstance(node, sp.Transpose):
            return self.print_value(node.arg).T
        if isinstance(node, sp.Mul | sp.Inverse):
            return _print_product(self, get_factors(node))
        if isinstance(node, sp.DiagMatrix):
            return replace(self.print_value(node.args[0]), shape=shape, is_diagonal=shape != SCALAR)
        return self.cache_value(node, self._print_operation(node))

    def print_array(self, node: sp.Expr | Term | Polynomial) -> Code:
        return self.arrays.print_dense(self.print_value(node))

    def print_scalar(self, node: sp.Expr) -> Code:
        return print_formula(sp.S(node), self.print_leaf)

    def print_leaf(self, node: sp.Expr) -> Code | None:
        if node in self.values:
            return self.values[node].code
        if is_arithmetic(node):
            return None
        if isinstance(node, sp.Trace):
            return self._print_trace(node.arg)
        if isinstance(node, sp.Sum):
            return self.print_column(*nodes.unpack_sum(node)).append_suffix(".sum()")
        if isinstance(node, nodes.SquaredNorm):
            return build_call("np.sum", self.print_array(node.matrix) ** self.print_scalar(2))
        if isinstance(node, nodes.Total | nodes.Mean):
            function = "np.sum" if isinstance(node, nodes.Total) else "np.mean"
            return build_call(function, self.print_array(node.matrix))
        if isinstance(node, MatrixElement):
            axes = zip(node.args[1:], node.parent.shape, strict=True)
            indices = [self.print_scalar(index) for index, size in axes if size != 1]
            subscript = build_list(indices).text if indices else ""
            return self.print_array(node.parent).append_suffix(subscript)
        raise _build_unsupported_error(node)

    def print_column(self, body: sp.Expr, index: sp.Symbol, size: sp.Expr) -> Code:
        """The array of `body` over `index`: vectorised where possible, and otherwise a loop."""
        entries = {leaf for leaf in iter_leaves(body) if index in leaf.free_symbols}
        if entries and all(is_vector_entry(leaf, index) for leaf in entries):
            return print_formula(
                body, lambda e: self.print_array(e.parent) if e in entries else self.print_leaf(e)
            )
        name = self.names.create_name("i")
        with self.bind_symbol(index, ArrayValue(Code(name))):
            loop = f"{self.print_array(body)} for {name} in range({self.print_scalar(size)})"
        return build_call("np.array", f"[{loop}]", "dtype=float")

    def factor_gram(self, matrix: sp.Expr) -> sp.Expr | None:
        """The L of Z = QLᵀ, if `matrix` is ZᵀZ. Forming ZᵀZ would square the condition number."""
        factors = flatten_product(matrix)
        half = factors[len(factors) // 2 :]
        if factors != [*_transpose_chain(half), *half] or not all(map(is_matrix, half)):
            return None
        if matrix.free_symbols & self.bound_symbols or any(1 in factor.shape for factor in half):
            return None
        for lower, (factorized, _) in self.qr_factors.items():
            if factorized == half:
                return lower
        value = self.print_value(multiply(*half))
        call = build_call("_orthonormalize_columns", self.arrays.print_dense(value), ASSUMPTION)
        Q, L = self.emit_unpacking("QL", call)
        basis = self.create_placeholder(ArrayValue(Q, value.shape)).atoms[0].base
        lower = self.create_placeholder(ArrayValue(L, matrix.shape)).atoms[0].base
        self.triangular_factors.add(lower)
        self.qr_factors[lower] = half, basis
        return lower

    def _print_operation(self, node: sp.Expr) -> ArrayValue:
        if isinstance(node, sp.Add):
            return reduce(self.arrays.add_values, map(self.print_value, node.args))
        if isinstance(node, sp.HadamardProduct):
            return reduce(self.arrays.multiply_entries, map(self.print_value, node.args))
        if isinstance(node, DiagonalOf) and (matrix := self.print_value(node.args[0])).is_diagonal:
            return replace(matrix, shape=get_shape(node), is_diagonal=False)
        return ArrayValue(self._print_dense_operation(node), get_shape(node))

    def _print_dense_operation(self, node: sp.Expr) -> Code:
        if isinstance(node, nodes.Column):
            return self.print_column(*node.args)
        if isinstance(node, nodes.MatrixSum):
            return self.print_column(*node.args).append_suffix(".sum(axis=0)")
        if isinstance(node, sp.MatrixBase):
            rows = (build_list(map(self.print_scalar, row)) for row in node.tolist())
            return build_float_array(rows).append_suffix(".squeeze()")
        if isinstance(node, sp.HadamardPower):
            base, exponent = self.print_array(node.args[0]), node.args[1]
            if exponent in (-1, sp.S.Half):
                return ONE / base if exponent == -1 else print_function("sqrt", base)
            return base ** self.print_array(exponent)
        if isinstance(node, nodes.Entrywise):
            return print_function(node.args[1].name, self.print_array(node.args[0]))
        if isinstance(node, nodes.Vandermonde):
            x, degree = self.print_array(node.args[0]), self.print_scalar(node.args[1])
            return build_call("np.vander", x, degree + ONE, "increasing=True")
        if isinstance(node, nodes.Row):
            matrix, index = node.args
            return self.print_array(matrix).append_suffix(f"[{self.print_scalar(index)}]")
        if isinstance(node, DiagonalOf):
            return self.print_array(node.args[0]).append_suffix(".diagonal()")
        raise _build_unsupported_error(node)

    def _print_trace(self, matrix: sp.Expr) -> Code:
        *leading, last = get_factors(matrix)
        if matrix.rows != 1 and any(map(is_matrix, leading)) and is_matrix(last):
            left, right = self.print_value(multiply(*leading)), self.print_value(last).T
            products = self.arrays.multiply_entries(left, right)
            return self.arrays.print_entries(products).append_suffix(".sum()")
        value = self.print_value(matrix)
        if value.shape == SCALAR:
            return value.code
        function = "np.sum" if value.is_diagonal else "np.trace"
        return build_call(function, self.arrays.print_entries(value))


def is_vector_entry(node: sp.Expr, index: sp.Symbol) -> bool:
    """Whether `node` is xᵢ, for a vector x that does not itself depend on i."""
    is_entry = isinstance(node, MatrixElement) and node.i == index and node.parent.cols == 1
    return is_entry and index not in node.parent.free_symbols


def _build_unsupported_error(node: sp.Expr) -> UnsupportedError:
    return UnsupportedError(
        f"Cannot generate NumPy code for {type(node).__name__}. Compute it, and pass it as data."
    )


def _print_product(printer: NumpyPrinter, factors: Sequence[sp.Expr]) -> ArrayValue:
    factors = [part for factor in factors for part in flatten_product(factor)]
    matrices = list(filter(is_matrix, factors))
    for index, factor in enumerate(factors):
        # (I − 11ᵀ/n) X is X − 1(1ᵀX)/n, with no n×n array; likewise for I − Z(ZᵀZ)⁻¹Zᵀ.
        if len(matrices) > 1 and (terms := _split_low_rank_sum(factor)):
            products = ([*factors[:index], term, *factors[index + 1 :]] for term in terms)
            return reduce(printer.arrays.add_values, (_print_product(printer, p) for p in products))
    matrices = _replace_gram_inverses(printer, matrices)
    ends = [end for end, matrix in enumerate(matrices[:-1], 1) if matrix.cols == 1]
    value = reduce(printer.arrays.multiply_matrices, _print_subchains(printer, matrices, ends))
    scalars = (factor for factor in factors if not is_matrix(factor))
    numerator, denominator = print_fraction(scalars, printer.print_leaf)
    return replace(value, code=numerator * value.code / denominator)


def _split_low_rank_sum(node: sp.Expr) -> list[sp.Expr]:
    """The terms of a matrix sum that contains a product or a matrix of ones, and otherwise none."""
    total = node.arg if isinstance(node, sp.Transpose) else node
    if not isinstance(total, sp.MatAdd) or 1 in total.shape:
        return []
    factors = [factor for term in total.args for factor in get_factors(term) if is_matrix(factor)]
    if len(factors) <= len(total.args) and not any(isinstance(f, sp.OneMatrix) for f in factors):
        return []
    return [term if total is node else transpose(term) for term in total.args]


def _replace_gram_inverses(printer: NumpyPrinter, matrices: list[sp.Expr]) -> list[sp.Expr]:
    """The same product, with L⁻ᵀL⁻¹ for (ZᵀZ)⁻¹, and then Qᵀ for L⁻¹Zᵀ and Q for ZL⁻ᵀ."""
    chain = []
    for matrix in matrices:
        operand = _get_inverse_operand(matrix)
        lower = None if operand is None else printer.factor_gram(operand)
        chain += [matrix] if lower is None else [transpose(sp.Inverse(lower)), sp.Inverse(lower)]
    for lower, (half, basis) in printer.qr_factors.items():
        pattern = [*half, transpose(sp.Inverse(lower))]
        chain = _replace_subchain(chain, pattern, basis)
        chain = _replace_subchain(chain, _transpose_chain(pattern), transpose(basis))
    return chain


def _replace_subchain(chain: list[sp.Expr], pattern: list[sp.Expr], new: sp.Expr) -> list[sp.Expr]:
    for start in range(len(chain)):
        if chain[start : (end := start + len(pattern))] == pattern:
            return [*chain[:start], new, *_replace_subchain(chain[end:], pattern, new)]
    return chain


def _transpose_chain(matrices: list[sp.Expr]) -> list[sp.Expr]:
    return [transpose(matrix) for matrix in reversed(matrices)]


def _print_subchains(
    printer: NumpyPrinter, chain: list[sp.Expr], ends: list[int]
) -> list[ArrayValue]:
    return [_print_chain(printer, chain[a:b]) for a, b in pairwise([0, *ends, len(chain)])]


def _print_chain(printer: NumpyPrinter, matrices: list[sp.Expr]) -> ArrayValue:
    """A product with no inner dimension of 1, evaluated from the end that is a vector."""
    first, last, arrays = matrices[0], matrices[-1], printer.arrays
    is_solve = [_requires_solve(printer, matrix) for matrix in matrices]
    if last.cols != 1 and (first.rows == 1 or (is_solve[-1] and not is_solve[0])):
        if any(is_solve):
            return _print_chain(printer, _transpose_chain(matrices)).T
        return reduce(arrays.multiply_matrices, (_print_factor(printer, m) for m in matrices))
    ends = [end for end, matrix in enumerate(matrices, 1) if not printer.is_diagonal(matrix)]
    if last.cols != 1 and len(ends) > 2 and not any(is_solve):
        # The cheapest order depends on sizes that are known only at run time.
        operands = map(arrays.print_dense, _print_subchains(printer, matrices, ends[:-1]))
        code = build_call("np.linalg.multi_dot", build_list(operands))
        return ArrayValue(code, (get_shape(first)[0], get_shape(last)[1]))
    value = ArrayValue(ONE, (get_shape(last)[1],) * 2, is_diagonal=last.cols != 1, is_uniform=True)
    for matrix in reversed(matrices):
        if _requires_solve(printer, matrix):
            value = _print_solve(printer, matrix, value)
        elif value.is_scalar_multiple and value.code == ONE:
            value = _print_factor(printer, matrix)
        else:
            value = arrays.multiply_matrices(_print_factor(printer, matrix), value)
    return value


def _get_inverse_operand(matrix: sp.Expr) -> sp.Expr | None:
    """A, if `matrix` is A⁻¹ or its transpose."""
    base = matrix.arg if isinstance(matrix, sp.Transpose) else matrix
    return base.arg if isinstance(base, sp.Inverse) else None


def _requires_solve(printer: NumpyPrinter, matrix: sp.Expr) -> bool:
    operand = _get_inverse_operand(matrix)
    return operand is not None and get_shape(operand) != SCALAR and not printer.is_diagonal(operand)


def _print_factor(printer: NumpyPrinter, matrix: sp.Expr) -> ArrayValue:
    if (diagonal := _get_inverse_operand(matrix)) is None:
        return printer.print_value(matrix)
    value = printer.print_value(diagonal)
    return replace(value, code=ONE / value.code)


def _print_solve(printer: NumpyPrinter, inverse: sp.Expr, value: ArrayValue) -> ArrayValue:
    operand, is_transposed = _get_inverse_operand(inverse), isinstance(inverse, sp.Transpose)
    rhs, matrix = printer.arrays.print_dense(value), printer.print_value(operand)
    if operand in printer.triangular_factors:
        function = "_solve_factor_transposed" if is_transposed else "_solve_factor"
        return ArrayValue(build_call(function, matrix.code, rhs), value.shape)
    square = printer.arrays.print_dense(matrix.T if is_transposed else matrix)
    return ArrayValue(build_call("_solve_square", square, rhs, ASSUMPTION), value.shape)
