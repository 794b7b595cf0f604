"""Matrix monomials: products of matrices, in a form in which equal products compare equal."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp

from derive.expressions import nodes, scalars

type Shape = tuple[sp.Expr, sp.Expr]
type MatrixMonomial = tuple[Atom, ...]
SCALAR: Shape = (sp.S.One, sp.S.One)


@dataclass(frozen=True)
class Atom:
    """An indivisible factor: a symbol, a vector of ones, an inverse, or a formula in the data.

    For diag(v), `diagonal_of` is v.
    """

    base: sp.MatrixExpr
    transposed: bool = False
    symmetric: bool = field(default=False, compare=False)
    has_unknown: bool = field(default=False, compare=False)
    diagonal_of: MatrixMonomial = field(default=(), compare=False)

    @cached_property
    def shape(self) -> Shape:
        rows, columns = nodes.get_shape(self.base)
        return (columns, rows) if self.transposed else (rows, columns)

    @cached_property
    def T(self) -> Atom:
        return self if self.symmetric else replace(self, transposed=not self.transposed)

    @cached_property
    def expression(self) -> sp.MatrixExpr:
        return sp.Transpose(self.base) if self.transposed else self.base

    @property
    def is_ones(self) -> bool:
        return isinstance(self.base, sp.OneMatrix)

    def is_inverse_of(self, other: Atom) -> bool:
        return self.transposed == other.transposed and any(
            isinstance(first.base, sp.Inverse) and first.base.arg == second.base
            for first, second in ((self, other), (other, self))
        )


@dataclass(frozen=True, eq=False)
class CyclicTrace:
    """The trace of a monomial, which may be 1×1. It equals its rotations and its transpose."""

    atoms: MatrixMonomial

    @cached_property
    def equivalent_monomials(self) -> tuple[MatrixMonomial, ...]:
        """The monomials of this shape that have this trace, starting with its own."""
        return tuple(self.iter_rotations(len(self.atoms) if self.is_matrix_trace else 1))

    def iter_rotations(self, count: int | None = None) -> Iterator[MatrixMonomial]:
        """Yield the first `count` rotations, by default all, of the monomial and its transpose."""
        for atoms in (self.atoms, transpose_monomial(self.atoms)):
            yield from (atoms[shift:] + atoms[:shift] for shift in range(count or len(atoms)))

    @cached_property
    def _key(self) -> frozenset[MatrixMonomial]:
        return frozenset(self.equivalent_monomials)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CyclicTrace) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def is_matrix_trace(self) -> bool:
        """Whether the monomial is larger than 1×1."""
        return bool(self.atoms[0].shape[0] != 1)

    @property
    def expression(self) -> sp.Expr:
        return sp.Trace(build_product(self.atoms))


def transpose_monomial(monomial: MatrixMonomial) -> MatrixMonomial:
    return tuple(atom.T for atom in reversed(monomial))


def has_unknown(monomial: MatrixMonomial) -> bool:
    return any(atom.has_unknown for atom in monomial)


def build_product(monomial: MatrixMonomial) -> sp.MatrixExpr:
    return scalars.multiply(*(atom.expression for atom in monomial))


def build_diagonal(column: MatrixMonomial) -> MatrixMonomial:
    if len(column) == 1 and column[0].is_ones:
        return ()
    return (Atom(sp.DiagMatrix(build_product(column)), False, True, has_unknown(column), column),)


def cancel_inverses(monomial: MatrixMonomial) -> MatrixMonomial:
    """Apply S⁻¹S = I."""
    stack: list[Atom] = []
    for atom in monomial:
        if stack and atom.is_inverse_of(stack[-1]):
            stack.pop()
        else:
            stack.append(atom)
    return tuple(stack)


def extract_diagonal_unknowns(monomial: MatrixMonomial) -> MatrixMonomial:
    """Apply diag(u) a = diag(a) u, which makes an unknown u a factor of the product."""
    for atoms, restore in ((monomial, tuple), (transpose_monomial(monomial), transpose_monomial)):
        for index, atom in enumerate(atoms):
            column = atoms[index + 1 :]
            is_data_column = column and column[-1].shape[1] == 1 and not has_unknown(column)
            if atom.has_unknown and atom.diagonal_of and is_data_column:
                swapped = atoms[:index] + build_diagonal(column) + atom.diagonal_of
                return extract_diagonal_unknowns(restore(swapped))
    return monomial


def split_at_columns(monomial: MatrixMonomial) -> Iterator[MatrixMonomial]:
    """Split after each atom that has one column. All but the outer segments are scalars."""
    start = 0
    for end, atom in enumerate(monomial, 1):
        if atom.shape[1] == 1 or end == len(monomial):
            yield monomial[start:end]
            start = end
