"""Decompose terms by the unknowns in them: `left · unknown · right`, or tr(unknownᵀ · cofactor)."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

import sympy as sp

from derive.canonical import monomials
from derive.canonical.monomials import SCALAR, CyclicTrace, MatrixMonomial
from derive.canonical.polynomials import Polynomial, Term
from derive.semantics.problem import Variable


@dataclass(frozen=True)
class LinearPart:
    """`left · U · right`, or with Uᵀ if `transposed`. The coefficient is in `left`.

    A scalar unknown multiplies a `left` of any shape, and its `right` is 1.
    """

    left: Term
    right: Term
    transposed: bool = False


@dataclass(frozen=True)
class GroupedPart:
    """A sum of parts with a common factor: XᵀXb + λb is (XᵀX + λI)b."""

    left: Polynomial
    right: Polynomial
    transposed: bool


def contains_unknown(term: Term, unknown: Variable) -> bool:
    return unknown.symbol in term.factor_symbols


def partition_terms(form: Polynomial, *unknowns: Variable) -> tuple[Polynomial, Polynomial]:
    """Return the terms that contain any of `unknowns`, and the other terms."""
    matching: list[Term] = []
    others: list[Term] = []
    for term in form:
        is_match = any(contains_unknown(term, unknown) for unknown in unknowns)
        (matching if is_match else others).append(term)
    return Polynomial(tuple(matching), form.shape), Polynomial(tuple(others), form.shape)


def find_parts(form: Polynomial, unknown: Variable) -> list[LinearPart] | None:
    """Return None if a term in `unknown` is no such product, as with tr(A U) or diag(u)."""
    parts = [_decompose_term(term, unknown) for term in form if contains_unknown(term, unknown)]
    return None if None in parts else [part for part in parts if part]


def extract_coefficient(
    form: Polynomial, unknown: Variable, transposed: bool = False
) -> Polynomial | None:
    """Return A, if the terms of `form` in `unknown` are A U, or A Uᵀ if `transposed`."""
    parts, shape = find_parts(form, unknown), (form.shape[0], unknown.shape[transposed])
    if parts is None or any(
        part.right.atoms or part.transposed != transposed or part.left.shape != shape
        for part in parts
    ):
        return None
    return Polynomial.from_sum((part.left for part in parts), shape).collect_terms()


def group_parts(parts: Iterable[LinearPart]) -> list[GroupedPart]:
    """Group by a common right factor, and then by a common left factor."""
    by_right_factor: dict[Hashable, list[LinearPart]] = {}
    for part in parts:
        by_right_factor.setdefault((part.right.atoms, part.transposed), []).append(part)
    groups: list[GroupedPart] = []
    for members in by_right_factor.values():
        first, right = members[0], Polynomial.from_term(members[0].right)
        left = Polynomial.from_sum((p.left for p in members), first.left.shape).collect_terms()
        for index, group in enumerate(groups):
            ratio = next(left.find_ratios(group.left), None)
            if ratio and group.transposed == first.transposed:
                groups[index] = replace(group, right=group.right + ratio * first.right)
                break
        else:
            if left:
                groups.append(GroupedPart(left, right, first.transposed))
    return groups


def iter_cofactors(term: Term, unknown: Variable) -> Iterator[Term]:
    """For each occurrence of U in a scalar `term`, yield the G with `term` = tr(UᵀG).

    This follows from tr(A U B) = tr(Uᵀ AᵀBᵀ) and tr(A Uᵀ B) = tr(Uᵀ B A).
    """
    for base, power in term.scalars:
        if base == unknown.symbol:
            yield from [term.divide_by(base)] * int(power)
        for index, atom in enumerate(base.atoms if isinstance(base, CyclicTrace) else ()):
            if atom.base == unknown.symbol:
                others = base.atoms[index + 1 :] + base.atoms[:index]
                others = others if atom.transposed else monomials.transpose_monomial(others)
                cofactor = term.divide_by(base) * Term.from_atoms(others, unknown.shape)
                yield from [cofactor] * int(power)


def _decompose_term(term: Term, unknown: Variable) -> LinearPart | None:
    symbol, atoms = unknown.symbol, term.atoms
    if unknown.kind == "scalar":
        return LinearPart(term.divide_by(symbol), Term())
    for trace in term.traces:
        if any(atom.base == symbol for atom in trace.atoms):
            if trace.is_matrix_trace:
                return None
            term = term.divide_by(trace)
            # A scalar aᵀu can be inserted wherever an inner dimension of the product is 1.
            options = trace.equivalent_monomials
            scalar = next(m for m in options if _find_atom(m, symbol, False) is not None)
            first, *others = list(monomials.split_at_columns(atoms)) or [()]
            if term.shape[0] == 1 and term.shape != SCALAR:
                atoms = monomials.transpose_monomial(scalar) + atoms
            elif term.shape == SCALAR or (first and first[-1].shape[1] == 1):
                atoms = first + scalar + sum(others, ())
    for transposed in (False, True):
        if (index := _find_atom(atoms, symbol, transposed)) is not None:
            row_count, column_count = atoms[index].shape
            left = replace(term, atoms=atoms[:index], shape=(term.shape[0], row_count))
            right = Term(atoms=atoms[index + 1 :], shape=(column_count, term.shape[1]))
            return LinearPart(left, right, transposed)
    return None


def _find_atom(monomial: MatrixMonomial, symbol: sp.Expr, transposed: bool) -> int | None:
    indices = (i for i, a in enumerate(monomial) if a.base == symbol and a.transposed == transposed)
    return next(indices, None)
