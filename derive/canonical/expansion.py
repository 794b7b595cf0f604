"""Expand a SymPy expression to a polynomial in matrix monomials."""

import operator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import sympy as sp
from sympy.matrices.expressions import DiagonalOf

from derive.canonical import monomials
from derive.canonical.monomials import SCALAR, Atom, CyclicTrace, MatrixMonomial
from derive.canonical.polynomials import Polynomial, Term
from derive.errors import NoClosedFormError, UnsupportedError
from derive.expressions import nodes, scalars
from derive.semantics.problem import Scope

ENTRYWISE_MATRIX_MESSAGE = (
    "An unknown matrix is weighted or indexed entry by entry, so each of its columns has different "
    "equations: a Sylvester equation, with no closed form. Write the problem for one column."
)
NO_MATRIX_FORM_MESSAGE = (
    "The objective is quadratic, but no rule converts one of its terms to matrix products. Write "
    "that term with matrix products and squared norms."
)


@dataclass(frozen=True)
class Algebra:
    """Expands expressions of degree at most two in the unknowns, after `lower_sums`.

    A sum of data, such as (A + B), is one atom unless `distribute_sums` is set.
    """

    scope: Scope
    distribute_sums: bool = False

    def expand(self, node: sp.Expr) -> Polynomial:
        if isinstance(node, sp.Mul):
            return reduce(operator.mul, map(self.expand, node.args))
        if isinstance(node, sp.Transpose):
            return self.expand(node.arg).T
        if isinstance(node, sp.Trace):
            return sum_traces(self.expand(node.arg))
        shape, has_unknown = nodes.get_shape(node), self.scope.has_unknown(node)
        is_split = has_unknown or (self.distribute_sums and shape != SCALAR)
        if isinstance(node, sp.Add) and is_split:
            return Polynomial.from_sum(map(self.expand, node.args), shape)
        if isinstance(node, sp.ZeroMatrix):
            return Polynomial((), shape)
        if has_unknown and not isinstance(node, sp.Symbol | sp.MatrixSymbol):
            return self._expand_operator(node)
        convert = self._convert_matrix if nodes.is_matrix(node) else self._convert_scalar
        return Polynomial.from_term(convert(node))

    def expand_norm(self, norm: nodes.SquaredNorm) -> Polynomial:
        operand = self.expand(norm.matrix)
        return sum_traces(operand.T * operand)

    def compute_degree(self, term: Term) -> int:
        """Return the total degree in the unknowns."""
        total = _count_unknowns(term.atoms)
        for base, power in term.scalars:
            if isinstance(base, CyclicTrace):
                total += int(_count_unknowns(base.atoms) * power)
            elif self.scope.has_unknown(base):
                total += int(power)
        return total

    def select_degree(self, polynomial: Polynomial, degree: int) -> Polynomial:
        return polynomial.filter_terms(lambda term: self.compute_degree(term) == degree)

    def select_constant(self, polynomial: Polynomial) -> Polynomial:
        return self.select_degree(polynomial, 0)

    def select_variable(self, polynomial: Polynomial) -> Polynomial:
        """Return the terms that contain an unknown."""
        return polynomial.filter_terms(self.compute_degree)

    def is_symmetric(self, node: sp.MatrixExpr) -> bool:
        if node.rows != node.cols:
            return False
        if isinstance(node, sp.MatrixSymbol):
            return self.scope.variables[node.name].is_symmetric
        if isinstance(node, sp.Inverse | sp.HadamardProduct | sp.HadamardPower | nodes.Entrywise):
            return all(self.is_symmetric(part) for part in node.args if nodes.is_matrix(part))
        if isinstance(node, sp.Add | sp.Mul | sp.Transpose):
            distributed = expand_distributed(node, self.scope)
            return distributed.equals(distributed.T)
        return isinstance(node, sp.DiagMatrix | sp.Identity | sp.OneMatrix)

    def _convert_scalar(self, node: sp.Expr) -> Term:
        if not (isinstance(node, sp.Pow) and node.exp.is_Rational):
            return Term.from_power(node)
        if not node.exp.is_Integer:
            return Term.from_power(node.base, Fraction(node.exp.p, node.exp.q))
        base, exponent = self.expand(node.base), int(node.exp)
        if len(base) != 1:
            return Term.from_power(node.base, exponent)
        factors = tuple((factor, power * exponent) for factor, power in base.terms[0].scalars)
        return Term(base.terms[0].number ** exponent, factors if exponent else ())

    def _convert_matrix(self, node: sp.MatrixExpr) -> Term:
        shape, has_unknown = nodes.get_shape(node), self.scope.has_unknown(node)
        if isinstance(node, sp.Identity):
            return Term(shape=shape)
        if isinstance(node, sp.OneMatrix):
            column, row = map(build_ones, shape)
            return Term.from_atoms(column + monomials.transpose_monomial(row), shape)
        if shape == SCALAR:
            return Term.from_power(sp.Trace(node))
        if isinstance(node, sp.DiagMatrix) and len(diagonal := self._expand_operator(node)) == 1:
            return diagonal.terms[0]
        return Term.from_atom(Atom(node, False, self.is_symmetric(node), has_unknown))

    def _expand_operator(self, node: sp.Expr) -> Polynomial:
        shape = nodes.get_shape(node)
        if isinstance(node, sp.Pow | sp.HadamardPower) and node.exp in (0, 1, 2):
            unit = sp.OneMatrix(*shape) if nodes.is_matrix(node) else sp.S.One
            return reduce(_multiply_entrywise, map(self.expand, [node.base] * node.exp or [unit]))
        if isinstance(node, sp.HadamardProduct):
            return reduce(_multiply_entrywise, map(self.expand, node.args))
        if isinstance(node, nodes.SquaredNorm):
            return self.expand_norm(node)
        if isinstance(node, nodes.Total | nodes.Mean):
            return self.expand(_rewrite_total(node))
        if isinstance(node, sp.DiagMatrix):
            vector = self.expand(node.args[0])
            vector = vector if vector.shape[1] == 1 else vector.T
            return Polynomial.from_sum(map(_build_diagonal, vector), shape)
        if isinstance(node, DiagonalOf):
            return Polynomial.from_sum(map(_extract_diagonal, self.expand(node.args[0])), shape)
        raise UnsupportedError(NO_MATRIX_FORM_MESSAGE)


def expand_distributed(node: sp.Expr, scope: Scope) -> Polynomial:
    """Expand `node`, including its sums of data."""
    return Algebra(scope, distribute_sums=True).expand(node)


def flatten_product(product: sp.Expr) -> list[sp.Expr]:
    """Return the factors of `product`, including those of nested and transposed products."""
    if isinstance(product, sp.Transpose) and isinstance(product.arg, sp.Mul):
        return [nodes.transpose(factor) for factor in reversed(flatten_product(product.arg))]
    if isinstance(product, sp.Mul):
        return [part for factor in product.args for part in flatten_product(factor)]
    return [product]


def build_ones(size: sp.Expr) -> MatrixMonomial:
    return () if size == 1 else (Atom(nodes.create_ones(size)),)


def sum_traces(form: Polynomial) -> Polynomial:
    return Polynomial.from_sum(map(_compute_trace, form), SCALAR)


def _compute_trace(term: Term) -> Term:
    monomial = term.atoms
    while len(monomial) > 1 and monomial[0].is_inverse_of(monomial[-1]):
        monomial = monomial[1:-1]
    if not monomial:
        size = term.atoms[0].shape[1] if term.atoms else term.shape[0]
        return term.coefficient * Term.from_power(size)
    for index, atom in enumerate(monomial):
        if atom.shape[0] == 1:
            return term.coefficient * Term.from_atoms(monomial[index:] + monomial[:index])
    for index, atom in enumerate(monomial):
        if atom.has_unknown and atom.diagonal_of:
            # tr(diag(u) A) = uᵀ diag(A)
            others = Term(atoms=monomial[index + 1 :] + monomial[:index], shape=atom.shape)
            row = term.coefficient * Term.from_atoms(atom.diagonal_of).T
            return row * _extract_diagonal(others)
    return term.coefficient * Term.from_power(CyclicTrace(monomial))


def _rewrite_total(node: nodes.Total | nodes.Mean) -> sp.Expr:
    rows, columns = nodes.get_shape(node.matrix)
    sides = sp.OneMatrix(1, rows), node.matrix, sp.OneMatrix(columns, 1)
    total = sp.Trace(scalars.multiply(*sides))
    return scalars.divide(total, rows * columns) if isinstance(node, nodes.Mean) else total


def _count_unknowns(monomial: MatrixMonomial) -> int:
    return sum(_count_unknowns(a.diagonal_of) if a.diagonal_of else a.has_unknown for a in monomial)


def _build_diagonal(vector: Term) -> Term:
    size = vector.shape[0]
    return replace(vector, atoms=monomials.build_diagonal(vector.atoms), shape=(size, size))


def _extract_diagonal(term: Term) -> Term:
    """Return the diagonal as a column. That of A diag(u) B is (A ∘ Bᵀ) u."""
    size, monomial = term.shape[0], term.atoms
    if not monomial:
        return term.coefficient * Term.from_atoms(build_ones(size))
    if not monomials.has_unknown(monomial):
        return term.coefficient * Term.from_atom(Atom(DiagonalOf(term.matrix_part.expression)))
    index = next(index for index, atom in enumerate(monomial) if atom.has_unknown)
    left, right = monomial[:index], monomials.transpose_monomial(monomial[index + 1 :])
    if not (vector := monomial[index].diagonal_of) or monomials.has_unknown(right):
        raise NoClosedFormError(ENTRYWISE_MATRIX_MESSAGE)
    sides = [monomials.build_product(side) if side else sp.Identity(size) for side in (left, right)]
    return term.coefficient * Term.from_atoms((Atom(sp.HadamardProduct(*sides)), *vector))


def _multiply_entrywise(first: Polynomial, second: Polynomial) -> Polynomial:
    if first.shape == SCALAR:
        return first * second
    if first.shape[0] == 1:
        return _multiply_entrywise(first.T, second.T).T
    products = (_multiply_terms_entrywise(left, right) for left in first for right in second)
    return Polynomial.from_sum(products, first.shape)


def _multiply_terms_entrywise(first: Term, second: Term) -> Term:
    if first.shape[1] == 1:
        # The factor on the diagonal is preferably free of unknowns, and not a vector of ones.
        weight, vector = sorted((second, first), key=lambda term: monomials.has_unknown(term.atoms))
        if vector.atoms == build_ones(first.shape[0]):
            weight, vector = vector, weight
        return _build_diagonal(weight) * vector
    for outer, others in ((first, second), (second, first)):
        if len(sides := list(monomials.split_at_columns(outer.atoms))) == 2:
            # (u vᵀ) ∘ M = diag(u) M diag(v)
            column, row = map(Term.from_atoms, sides)
            return outer.coefficient * _build_diagonal(column) * others * _build_diagonal(row.T)
    if monomials.has_unknown(first.atoms + second.atoms):
        raise NoClosedFormError(ENTRYWISE_MATRIX_MESSAGE)
    product = sp.HadamardProduct(first.matrix_part.expression, second.matrix_part.expression)
    return first.coefficient * second.coefficient * Term.from_atom(Atom(product))
