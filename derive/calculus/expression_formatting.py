"""Convert polynomials and blocks to the SymPy expressions that a textbook prints."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.canonical import monomials
from derive.canonical.canonicalize import find_row_indices
from derive.canonical.expansion import Algebra
from derive.canonical.linear_forms import (
    GroupedPart,
    find_parts,
    group_parts,
    iter_cofactors,
    partition_terms,
)
from derive.canonical.monomials import SCALAR, Atom, CyclicTrace, MatrixMonomial
from derive.canonical.polynomials import Exponent, Polynomial, ScalarFactor, Term
from derive.expressions import nodes
from derive.expressions.scalars import add, get_factors, get_terms, multiply
from derive.semantics.problem import ProblemDefinition, Scope, Variable


class SumNotation:
    """Writes inner products of data columns as sums or means: xᵀ diag(w) y is Σ wᵢxᵢyᵢ."""

    def __init__(self, problem: ProblemDefinition, row_index: sp.Symbol) -> None:
        self._algebra = Algebra(problem)
        self._indices = defaultdict(lambda: row_index, find_row_indices(problem))
        self._entry_cache: dict[MatrixMonomial, sp.Expr | None] = {}
        parts = dict.fromkeys(sp.preorder_traversal(problem.objective))
        factors = [p for p in parts if isinstance(p, sp.MatrixSymbol | sp.Function | sp.Pow)]
        factors.sort(key=lambda part: problem.response is not None and problem.response.has(part))
        self._factor_order = {factor: index for index, factor in enumerate(factors)}

    def can_convert(self, polynomial: Polynomial) -> bool:
        traces = (trace for term in polynomial for trace in term.traces)
        return all(self.build_entry(trace.atoms) is not None for trace in traces)

    def convert_polynomial(
        self, polynomial: Polynomial, weight: MatrixMonomial | None = None
    ) -> Polynomial:
        """Replace inner products by sums; those with `weight` by a mean times the total weight."""

        def convert_term(term: Term) -> Term:
            result = Term(term.number, (), term.atoms, term.shape)
            for base, power in term.scalars:
                is_trace = isinstance(base, CyclicTrace)
                for factor in self._convert_trace(base, weight) if is_trace else [base]:
                    result *= Term.from_power(factor, power)
            return result

        return Polynomial.from_sum(map(convert_term, polynomial), polynomial.shape).collect_terms()

    def build_sum(self, entry: sp.Expr, row_count: sp.Expr) -> sp.Expr:
        return nodes.create_indexed_sum(entry, self._indices[row_count], row_count)

    def build_column(self, entry: sp.Expr, row_count: sp.Expr) -> sp.Expr:
        return nodes.Column(entry, self._indices[row_count], row_count)

    def build_mean(self, entry: sp.Expr, row_count: sp.Expr, weight: MatrixMonomial) -> sp.Expr:
        if entry == 1:
            return entry
        is_named = isinstance(entry, MatrixElement)
        column = entry.parent if is_named else self.build_column(entry, row_count)
        if not weight:
            return nodes.Mean(column)
        return nodes.WeightedMean(column, monomials.build_product(weight[0].diagonal_of))

    def build_entry(self, monomial: MatrixMonomial) -> sp.Expr | None:
        """Return the product of entry i of each atom, or None unless all atoms are columns."""
        if monomial not in self._entry_cache:
            self._entry_cache[monomial] = self._multiply_entries(monomial)
        return self._entry_cache[monomial]

    def build_column_entry(self, columns: Polynomial) -> Polynomial:
        """Return entry i of a linear combination of columns."""
        entries = (self._algebra.expand(self.build_entry(t.atoms)) * t.coefficient for t in columns)
        return Polynomial.from_sum(entries, SCALAR)

    def get_sort_key(self, factor: sp.Expr) -> tuple[int, ...]:
        """Order factors as in the objective, with a model's response last."""
        order = self._factor_order
        return tuple(order[part] for part in sp.preorder_traversal(factor) if part in order)

    def _multiply_entries(self, monomial: MatrixMonomial) -> sp.Expr | None:
        entries = [self._build_atom_entry(atom) for atom in monomial]
        if None in entries:
            return None
        (term,) = self._algebra.expand(multiply(*entries))
        if term.traces:
            return None
        weights = [entry for atom, entry in zip(monomial, entries, strict=True) if atom.diagonal_of]
        ordered = sorted(term.scalars, key=lambda f: (f[0] not in weights, self.get_sort_key(f[0])))
        return Term(term.number, tuple(ordered)).expression

    def _build_atom_entry(self, atom: Atom) -> sp.Expr | None:
        if atom.diagonal_of:
            return self.build_entry(atom.diagonal_of) if len(atom.diagonal_of) == 1 else None
        return nodes.build_entry_formula(atom.base, self._indices[atom.base.rows])

    def _convert_trace(
        self, trace: CyclicTrace, weight: MatrixMonomial | None
    ) -> list[ScalarFactor]:
        atoms, row_count = trace.atoms, trace.atoms[0].shape[1]
        if atoms[1:-1] == weight and (entry := self.build_entry((atoms[0], atoms[-1]))):
            ones = Atom(nodes.create_ones(row_count))
            total_weight = self._convert_trace(CyclicTrace((ones.T, *atoms[1:-1], ones)), None)
            return [*total_weight, self.build_mean(entry, row_count, atoms[1:-1])]
        if (entry := self.build_entry(atoms)) is None:
            return [trace]
        return [row_count if entry == 1 else self.build_sum(entry, row_count)]


@dataclass(frozen=True)
class ExpressionFormatter:
    """Inner products are written as sums if `sum_notation` is set, and otherwise as products."""

    scope: Scope
    sum_notation: SumNotation | None

    def apply_notation(self, value: Polynomial | Term) -> Polynomial:
        polynomial = Polynomial(tuple(value), value.shape)
        return self.sum_notation.convert_polynomial(polynomial) if self.sum_notation else polynomial

    def format_terms(self, value: Polynomial | Term) -> sp.Expr:
        terms = (
            replace(term, scalars=tuple(sorted(term.scalars, key=self._get_sort_key)))
            for term in self.apply_notation(value)
        )
        return Polynomial.from_sum(terms, value.shape).expression

    def format_factor(self, value: Polynomial | Term) -> sp.Expr:
        """Format a factor of a product, in which a multiple of I is a scalar."""
        if any(term.atoms for term in value):
            return self.format_terms(value)
        return self.format_terms(Polynomial.from_sum((term.coefficient for term in value), SCALAR))

    def format_linear(self, form: Polynomial, unknowns: Sequence[Variable]) -> sp.Expr:
        """Write each unknown once with its whole coefficient, and then the constant."""
        summands = []
        for unknown in unknowns:
            matching, form = partition_terms(form, unknown)
            if (parts := find_parts(matching, unknown)) is None:
                summands.append(self.format_terms(matching))
            else:
                summands += [self._format_group(group, unknown) for group in group_parts(parts)]
        return join_sums([*summands, self.format_terms(form)] if form or not summands else summands)

    def format_quadratic(self, function: Polynomial, unknowns: Sequence[Variable]) -> sp.Expr:
        """Write the terms by descending degree, each with its first unknown on the left."""
        algebra, summands = Algebra(self.scope), []
        for degree in (2, 1):
            remaining = algebra.select_degree(function, degree)
            for unknown in unknowns:
                matching, remaining = partition_terms(remaining, unknown)
                cofactors = (next(iter_cofactors(term, unknown)) for term in matching)
                if cofactor := Polynomial.from_sum(cofactors, unknown.shape):
                    summands += self._format_inner_products(unknown, cofactor, unknowns)
        constant = algebra.select_constant(function)
        return join_sums([*summands, self.format_terms(constant)] if constant else summands)

    def format_equation(self, form: Polynomial, unknowns: Sequence[Variable]) -> sp.Equality:
        """Write `form` = 0 with the unknowns on the left."""
        algebra = Algebra(self.scope)
        right_side = (-algebra.select_constant(form)).move_positive_first()
        left_side = self.format_linear(algebra.select_variable(form), unknowns)
        return nodes.create_equation(left_side, self.format_terms(right_side))

    def _get_sort_key(self, factor: tuple[ScalarFactor, Exponent]) -> tuple[int, int]:
        """Order data, unknowns, means and then sums, as in λ m x̄. Divisors come last in each."""
        base, power = factor
        unknowns = [unknown.symbol for unknown in self.scope.unknowns]
        if isinstance(base, nodes.Mean | nodes.WeightedMean) and power > 0:
            order = self.sum_notation.get_sort_key(base) if self.sum_notation else ()
            return 2, min(order, default=0)
        if isinstance(base, CyclicTrace) or base.has(
            sp.Sum, nodes.MatrixSum, nodes.Column, MatrixElement
        ):
            return 3, power < 0
        if base in unknowns:
            return 1, unknowns.index(base)
        return 0, 1 if power < 0 else -(base in self.scope.sizes)

    def _format_inner_products(
        self, first: Variable, cofactor: Polynomial, unknowns: Sequence[Variable]
    ) -> list[sp.Expr]:
        if first.kind == "scalar":
            return [self.format_terms(cofactor * Term.from_power(first.symbol))]
        products = []
        for factors in map(get_factors, get_terms(self.format_linear(cofactor, unknowns))):
            scalars = [factor for factor in factors if not nodes.is_matrix(factor)]
            product = multiply(sp.Transpose(first.symbol), *filter(nodes.is_matrix, factors))
            products.append(multiply(*scalars, sp.Trace(product)))
        return products

    def _format_group(self, group: GroupedPart, unknown: Variable) -> sp.Expr:
        left = self.apply_notation(group.left)
        if unknown.kind == "scalar" and len(left) == 1:
            return self.format_terms(left * Term.from_power(unknown.symbol))
        left_scale, left = left.extract_common_factor()
        right_scale, right = group.right.extract_common_factor()
        symbol = sp.Transpose(unknown.symbol) if group.transposed else unknown.symbol
        factors = [self.format_factor(left), symbol, self.format_factor(right)]
        if unknown.kind == "scalar" and left.shape != SCALAR:
            factors = [symbol, self.format_terms(left)]
        scale = self.format_terms(left_scale * right_scale)
        return multiply(scale, nodes.convert_to_scalar(multiply(*factors)))


def join_sums(summands: Iterable[sp.Expr]) -> sp.Expr:
    terms = [term for summand in summands for term in get_terms(summand)]
    return add(*terms) if len(terms) > 1 else terms[0]


def build_block_matrix(rows: Sequence[Sequence[sp.Expr]]) -> sp.Expr:
    """A single block is returned unchanged."""
    entries = [entry for row in rows for entry in row]
    if len(entries) == 1:
        return entries[0]
    if all(nodes.get_shape(entry) == SCALAR for entry in entries):
        return sp.ImmutableMatrix(rows)
    return sp.BlockMatrix(
        [[e if nodes.is_matrix(e) else sp.ImmutableMatrix([[e]]) for e in row] for row in rows]
    )


def stack_blocks(blocks: Sequence[sp.Expr]) -> sp.Expr:
    return build_block_matrix([[block] for block in blocks])
