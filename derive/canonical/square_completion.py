"""Complete the square: recover weighted squares from an expanded objective."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain

from derive.canonical.canonical_problem import AffineLossTerm
from derive.canonical.expansion import Algebra
from derive.canonical.monomials import SCALAR, CyclicTrace
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes

type _TermPool = dict[Hashable, Term]
"""The terms that no square has absorbed yet, by `Term.key`."""


def create_loss_term(
    scale: Term, weight: Term, right_weight: Term, residual: Polynomial
) -> AffineLossTerm:
    """Normalise the weights: the factor P of PᵀWP moves into the residual, to stay unsquared."""
    scale = scale * weight.coefficient * right_weight.coefficient
    middle, outer = _split_congruence(weight)
    right_middle, right_outer = _split_congruence(right_weight)
    residual = Polynomial.from_term(outer) * residual * right_outer.T
    term = AffineLossTerm(scale, middle, right_middle, residual)
    return term.T if residual.shape[0] == 1 and residual.shape != SCALAR else term


def complete_squares(
    explicit: list[AffineLossTerm], expanded: Polynomial, algebra: Algebra
) -> tuple[list[AffineLossTerm], Polynomial]:
    """Absorb the `expanded` terms into squares. Return all squares, and the remaining terms.

    Longer squares have priority: in bᵀXᵀXb + bᵀb − 2yᵀXb, y belongs with Xb.
    """
    if expanded:
        # A square of one term, such as ‖Zu‖², may be part of a larger square.
        singles = (square for square in explicit if len(square.residual) == 1)
        products = {s: s.expand_product(s.residual, s.residual) for s in singles}
        partial = [
            s for s, p in products.items() if len(p) == 1 and _match_square(p.terms[0], algebra)
        ]
        terms = chain(*(products[square] for square in explicit if square in partial), expanded)
        expanded = Polynomial.from_sum((_expand_norm(term, algebra) for term in terms), SCALAR)
        expanded = expanded.collect_terms()
        explicit = [square for square in explicit if square not in partial]
    pool = {term.key: term for term in expanded}
    seeds: list[tuple[AffineLossTerm, Term | None]] = [(square, None) for square in explicit]
    seeds += [(match, term) for term in expanded if (match := _match_square(term, algebra))]
    completed = {}
    lengths = [_measure_length(square) for square, _ in seeds]
    for index in sorted(range(len(seeds)), key=lengths.__getitem__, reverse=True):
        square, source = seeds[index]
        if source is not None:
            if source.key not in pool:
                continue
            share = Term(pool.pop(source.key).number / source.number)
            square = replace(square, scale=square.scale * share)
        completed[index] = _absorb_terms(square, pool, algebra)
    return [completed[index] for index in sorted(completed)], Polynomial(tuple(pool.values()))


def split_inner_product(term: Term, algebra: Algebra) -> tuple[Term, Term]:
    """Return f and g of degree at most one, with `term` = tr(fᵀg) and an unknown in g."""
    base = next(base for base, _ in term.scalars if algebra.compute_degree(Term.from_power(base)))
    quotient = term.divide_by(base)
    if not isinstance(base, CyclicTrace) or algebra.compute_degree(quotient):
        return quotient, Term.from_power(base)
    *others, last = next(
        m for m in base.iter_rotations() if m[-1].has_unknown and not m[-1].transposed
    )
    return quotient * Term.from_atoms(tuple(others), last.shape[::-1]).T, Term.from_atom(last)


def _expand_norm(term: Term, algebra: Algebra) -> Polynomial:
    """Rewrite a data factor ‖x‖² as xᵀx, so that x can be matched."""
    for base, power in term.scalars:
        if isinstance(base, nodes.SquaredNorm) and power == 1:
            return algebra.expand_norm(base) * term.divide_by(base)
    return Polynomial.from_term(term)


def _split_congruence(weight: Term) -> tuple[Term, Term]:
    """Return W and P, with PᵀWP equal to the monomial of `weight` and W as short as possible."""
    atoms, depth = weight.atoms, 0
    while 2 * depth + 1 < len(atoms) and atoms[depth] == atoms[-1 - depth].T:
        depth += 1
    size = atoms[depth - 1].shape[1] if depth else weight.shape[0]
    middle = Term(atoms=atoms[depth : len(atoms) - depth], shape=(size, size))
    return middle, Term(atoms=atoms[len(atoms) - depth :], shape=(size, weight.shape[1]))


def _measure_length(square: AffineLossTerm) -> tuple[int, int]:
    return max((len(term.atoms) for term in square.residual), default=0), len(square.weight.atoms)


def _match_square(term: Term, algebra: Algebra) -> AffineLossTerm | None:
    """Return `term` as one weighted square, if it contains the same unknown twice."""
    factors = [pair for pair in term.scalars if algebra.compute_degree(Term.from_power(pair[0]))]
    if len(factors) != 1:
        return None
    base, power = factors[0]
    scale = term * Term.from_power(base, -power)
    if power == 2:
        # In m² xᵀWx the residual is m x.
        for trace, count in scale.scalars:
            if isinstance(trace, CyclicTrace) and count > 0 and not trace.is_matrix_trace:
                middle, outer = _split_congruence(Term(atoms=trace.atoms))
                if outer.atoms:
                    residual = Polynomial.from_term(Term.from_power(base) * outer)
                    return AffineLossTerm(scale.divide_by(trace), middle, Term(), residual)
        return AffineLossTerm(scale, Term(), Term(), Polynomial.from_term(Term.from_power(base)))
    for atoms in base.iter_rotations() if isinstance(base, CyclicTrace) else ():
        first, *others = (index for index, atom in enumerate(atoms) if atom.has_unknown)
        if first == 0 and len(others) == 1 and atoms[0] == (unknown := atoms[others[0]]).T:
            weight = Term.from_atoms(atoms[1 : others[0]], (unknown.shape[0],) * 2)
            right_weight = Term.from_atoms(atoms[others[0] + 1 :], (unknown.shape[1],) * 2)
            residual = Polynomial.from_term(Term.from_atom(unknown))
            return create_loss_term(scale, weight, right_weight, residual)
    return None


def _absorb_terms(square: AffineLossTerm, pool: _TermPool, algebra: Algebra) -> AffineLossTerm:
    """Add to the residual each g whose cross terms and square are all in `pool`."""
    linear = algebra.select_variable(square.residual).terms
    for key in list(pool) if linear else ():
        for addend in _find_addends(pool[key], linear[0], square, algebra) if key in pool else ():
            extra, residual = Polynomial.from_term(addend), square.residual
            increment = square.expand_product(residual, extra)
            increment += square.expand_product(extra, residual + extra)
            increment = algebra.select_variable(increment.collect_terms())
            consumes_term = any((t.key, t.number) == (key, pool[key].number) for t in increment)
            if consumes_term and _can_subtract(increment, pool, algebra):
                for term in increment:
                    if number := pool.pop(term.key).number - term.number:
                        pool[term.key] = replace(term, number=number)
                square = replace(square, residual=residual + extra)
                break
    return square


def _can_subtract(terms: Polynomial, pool: _TermPool, algebra: Algebra) -> bool:
    """Return whether subtracting `terms` adds no term to `pool`, and makes no square negative."""
    return all(
        term.key in pool
        and (algebra.compute_degree(term) == 1 or 0 < term.number / pool[term.key].number <= 1)
        for term in terms
    )


def _find_addends(
    term: Term, leading: Term, square: AffineLossTerm, algebra: Algebra
) -> Iterator[Term]:
    """Yield each g for which `term` may be the cross term of `leading` and g."""
    quotient = term * (square.scale * leading.coefficient).reciprocal
    sizes, powers = {*algebra.scope.sizes, *algebra.scope.fixed}, dict(term.scalars)
    # Dividing by data could divide by zero, or turn a small penalty into a huge target.
    if any(p < min(0, powers.get(base, 0)) and base not in sizes for base, p in quotient.scalars):
        return
    prefix = square.right_weight.atoms + leading.T.atoms + square.weight.atoms
    candidates = [quotient] if leading.shape == SCALAR and not prefix else []
    for trace, power in quotient.scalars:
        if isinstance(trace, CyclicTrace) and prefix and power > 0:
            candidates += [
                quotient.divide_by(trace) * Term.from_atoms(atoms[len(prefix) :], leading.shape)
                for atoms in trace.iter_rotations()
                if atoms[: len(prefix)] == prefix
            ]
    for candidate in candidates:
        if algebra.compute_degree(candidate) <= 1:
            yield from (candidate * Term(Fraction(1, 2)), candidate)
