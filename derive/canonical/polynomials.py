"""Sums of matrix monomials with scalar coefficients, which keep the order of their terms."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain

import sympy as sp

from derive.canonical import monomials
from derive.canonical.monomials import SCALAR, Atom, CyclicTrace, MatrixMonomial, Shape
from derive.errors import LimitError
from derive.expressions import scalars
from derive.syntax.limits import MAX_EXPANDED_TERMS

type ScalarFactor = sp.Expr | CyclicTrace
type Exponent = int | Fraction


@dataclass(frozen=True)
class Term:
    """A number, times powers of scalars, times a monomial. The empty monomial is the identity.

    Every 1×1 segment of a product is a `CyclicTrace` in `scalars`, so a scalar has no monomial.
    """

    number: Fraction = Fraction(1)
    scalars: tuple[tuple[ScalarFactor, Exponent], ...] = ()
    atoms: MatrixMonomial = ()
    shape: Shape = SCALAR

    @staticmethod
    def from_atoms(monomial: MatrixMonomial, shape: Shape | None = None) -> Term:
        """`shape` is required if `monomial` is empty."""
        term = Term(shape=shape or (monomial[0].shape[0], monomial[-1].shape[1]))
        for segment in monomials.split_at_columns(monomials.cancel_inverses(monomial)):
            segment = monomials.extract_diagonal_unknowns(segment)
            if segment[0].shape[0] != 1 or segment[-1].shape[1] != 1:
                term = replace(term, atoms=term.atoms + segment)
            elif len(segment) == 2 and segment[0].is_ones and segment[1].is_ones:
                term = term * Term.from_power(segment[0].shape[1])
            else:
                term = term * Term.from_power(CyclicTrace(segment))
        return term

    @staticmethod
    def from_atom(atom: Atom) -> Term:
        return Term.from_atoms((atom,))

    @staticmethod
    def from_power(base: ScalarFactor, exponent: Exponent = 1) -> Term:
        if isinstance(base, sp.Rational) and exponent.denominator == 1:
            return Term(Fraction(base.p, base.q) ** int(exponent))
        return Term(scalars=((base, exponent),))

    @cached_property
    def key(self) -> Hashable:
        """Equal for terms that differ only in `number`."""
        return frozenset(self.scalars), self.atoms

    @property
    def coefficient(self) -> Term:
        return Term(self.number, self.scalars)

    @property
    def matrix_part(self) -> Term:
        return Term(atoms=self.atoms, shape=self.shape)

    @property
    def reciprocal(self) -> Term:
        """The reciprocal of the coefficient."""
        return Term(1 / self.number, tuple((base, -power) for base, power in self.scalars))

    @property
    def traces(self) -> list[CyclicTrace]:
        return [base for base, _ in self.scalars if isinstance(base, CyclicTrace)]

    @cached_property
    def factor_symbols(self) -> frozenset[object]:
        """The scalar factors, and the symbols of each atom that contains an unknown."""
        atoms = chain(self.atoms, *(trace.atoms for trace in self.traces))
        symbols = (atom.base.free_symbols for atom in atoms if atom.has_unknown)
        return frozenset(base for base, _ in self.scalars).union(*symbols)

    @property
    def is_symmetric(self) -> bool:
        return self.atoms == monomials.transpose_monomial(self.atoms)

    @property
    def T(self) -> Term:
        return replace(self, atoms=monomials.transpose_monomial(self.atoms), shape=self.shape[::-1])

    def __iter__(self) -> Iterator[Term]:
        """A term is also a sum of one term, or of none if it is zero."""
        return iter((self,) if self.number else ())

    def __neg__(self) -> Term:
        return replace(self, number=-self.number)

    def __mul__(self, other: Term) -> Term:
        number, factors = self.number * other.number, other.scalars
        if SCALAR in (self.shape, other.shape):
            product = other if self.shape == SCALAR else self
        else:
            product = Term.from_atoms(self.atoms + other.atoms, (self.shape[0], other.shape[1]))
            number, factors = number * product.number, factors + product.scalars
        powers = dict(self.scalars)
        for base, power in factors:
            powers[base] = powers.get(base, 0) + power
        nonzero = tuple((base, power) for base, power in powers.items() if power)
        return Term(number, nonzero, product.atoms, product.shape)

    def divide_by(self, base: ScalarFactor) -> Term:
        return self * Term.from_power(base, -1)

    @property
    def expression(self) -> sp.Expr:
        # Symbols precede traces and sums, as in 2 c 1ᵀy.
        ordered = sorted(self.scalars, key=lambda pair: isinstance(pair[0], CyclicTrace | sp.Sum))
        factors = [_build_power(base, power) for base, power in ordered]
        if self.atoms:
            factors.append(monomials.build_product(self.atoms))
        elif self.shape != SCALAR:
            factors.append(sp.Identity(self.shape[0]))
        return scalars.multiply(sp.Rational(self.number), *factors)


@dataclass(frozen=True)
class Polynomial:
    """Arithmetic does not collect like terms, so that a derivation can print them."""

    terms: tuple[Term, ...]
    shape: Shape = SCALAR

    @staticmethod
    def from_term(term: Term) -> Polynomial:
        return Polynomial(tuple(term), term.shape)

    @staticmethod
    def from_sum(parts: Iterable[Polynomial | Term], shape: Shape) -> Polynomial:
        return Polynomial(tuple(term for part in parts for term in part), shape)

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: Polynomial | Term) -> Polynomial:
        return Polynomial((*self, *other), self.shape)

    def __neg__(self) -> Polynomial:
        return Polynomial(tuple(-term for term in self), self.shape)

    def __sub__(self, other: Polynomial | Term) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | Term) -> Polynomial:
        left, right = self, Polynomial(tuple(other), other.shape)
        if len(left) * len(right) > MAX_EXPANDED_TERMS:
            left, right = left.collect_terms(), right.collect_terms()
        if (count := len(left) * len(right)) > MAX_EXPANDED_TERMS:
            raise LimitError(
                f"A product expands to {count:,} terms; the limit is {MAX_EXPANDED_TERMS:,}."
            )
        shape = (left.shape[0], right.shape[1])
        if SCALAR in (left.shape, right.shape):
            shape = right.shape if left.shape == SCALAR else left.shape
        return Polynomial(tuple(first * second for first in left for second in right), shape)

    @property
    def T(self) -> Polynomial:
        return Polynomial(tuple(term.T for term in self), self.shape[::-1])

    @property
    def is_negative(self) -> bool:
        """Whether every term has a minus sign."""
        return all(term.number < 0 for term in self)

    @property
    def expression(self) -> sp.Expr:
        if not self.terms:
            return sp.S.Zero if self.shape == SCALAR else sp.ZeroMatrix(*self.shape)
        summands = [term.expression for term in self]
        return scalars.add(*summands) if len(summands) > 1 else summands[0]

    def collect_terms(self) -> Polynomial:
        sums: dict[Hashable, Term] = {}
        for term in self:
            first = sums.get(term.key)
            sums[term.key] = replace(first, number=first.number + term.number) if first else term
        return Polynomial(tuple(term for term in sums.values() if term.number), self.shape)

    def equals(self, other: Polynomial) -> bool:
        return self.shape == other.shape and not (self - other).collect_terms()

    def filter_terms(self, predicate: Callable[[Term], object]) -> Polynomial:
        return Polynomial(tuple(filter(predicate, self)), self.shape)

    def find_ratios(self, other: Polynomial) -> Iterator[Term]:
        """Yield each scalar k with `self` = k · `other`."""
        for first in other.terms[:1]:
            ratios = (t.coefficient * first.reciprocal for t in self if t.atoms == first.atoms)
            yield from (ratio for ratio in ratios if self.equals(other * ratio))

    def move_positive_first(self) -> Polynomial:
        """Reorder −m x̄ + ȳ as ȳ − m x̄."""
        first = next((term for term in self if term.number > 0), None)
        return Polynomial.from_sum(sorted(self, key=lambda term: term is not first), self.shape)

    def extract_common_factor(self) -> tuple[Term, Polynomial]:
        """Return k and P, with `self` = k · P and the simplest coefficients in P."""
        if not self:
            return Term(), self
        leading = find_leading_term(self)
        common = tuple(pair for pair in leading.scalars if all(pair in t.scalars for t in self))
        factor = Term(abs(leading.number) * (-1 if self.is_negative else 1), common)
        return factor, self * factor.reciprocal


def find_leading_term(terms: Iterable[Term]) -> Term:
    """Return the first term with the most matrices: a data term rather than a penalty."""
    return max(terms, key=lambda term: len(term.atoms) + sum(len(t.atoms) for t in term.traces))


def _build_power(base: ScalarFactor, power: Exponent) -> sp.Expr:
    value = base.expression if isinstance(base, CyclicTrace) else base
    return value if power == 1 else scalars.create_power(value, sp.Rational(power))
