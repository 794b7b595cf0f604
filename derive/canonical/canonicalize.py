"""Convert a problem to its canonical form: loss terms, penalties and constraints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy as sp

from derive.canonical.canonical_problem import AffineLossTerm, CanonicalProblem, NonlinearLossTerm
from derive.canonical.definiteness import is_projection
from derive.canonical.degree import cancel_squares, compute_degree
from derive.canonical.expansion import Algebra, expand_distributed, flatten_product
from derive.canonical.lowering import lower_sums
from derive.canonical.monomials import SCALAR
from derive.canonical.polynomials import Polynomial, Term
from derive.canonical.square_completion import complete_squares, create_loss_term
from derive.errors import UnsupportedError
from derive.expressions import nodes
from derive.expressions.scalars import add, divide, get_factors, get_terms, multiply, negate
from derive.semantics.problem import ProblemDefinition, Scope, allocate_name

_UNWEIGHTED = NonlinearLossTerm(sp.S.One, sp.S.One, sp.S.Zero, None)


def canonicalize_problem(problem: ProblemDefinition) -> CanonicalProblem:
    for unknown in problem.unknowns:
        if unknown.kind != "scalar" and unknown.shape == SCALAR:
            raise UnsupportedError(
                f"The unknown '{unknown.name}' is a vector of length 1. Declare it as a scalar, or "
                "leave its length undeclared, which covers length 1 too."
            )
    unused_index = sp.Symbol(allocate_name("ijkl", problem.names))
    row_index = next(iter(find_row_indices(problem).values()), unused_index)
    equalities = tuple(_canonicalize_equality(item, problem) for item in problem.constraints)
    objective = cancel_squares(problem.objective, problem)
    if compute_degree(objective, problem) <= 2:
        squares, remainder = _split_quadratic(lower_sums(objective, problem), problem)
        penalties = (remainder,) if remainder else ()
        return CanonicalProblem(problem, row_index, tuple(squares), penalties, equalities)
    parts: list[NonlinearLossTerm | sp.Expr] = [problem.objective]
    if all(unknown.kind == "scalar" for unknown in problem.unknowns):
        parts = list(_split_nonlinear(problem.objective, problem, row_index, _UNWEIGHTED))
    loss_terms = tuple(part for part in parts if isinstance(part, NonlinearLossTerm))
    others = [part for part in parts if not isinstance(part, NonlinearLossTerm)]
    penalties = tuple(filter(problem.has_unknown, others))
    constants = tuple(part for part in others if part not in penalties)
    return CanonicalProblem(problem, row_index, loss_terms, penalties, equalities, constants)


def find_row_indices(problem: ProblemDefinition) -> dict[sp.Expr, sp.Symbol]:
    """Map each row count to the index of the objective's first sum over that many rows."""
    indices: dict[sp.Expr, sp.Symbol] = {}
    for part in sp.preorder_traversal(problem.objective):
        if isinstance(part, sp.Sum):
            _, index, row_count = nodes.unpack_sum(part)
            indices.setdefault(row_count, index)
    return indices


def _canonicalize_equality(equality: sp.Equality, scope: Scope) -> Polynomial | sp.Expr:
    if max(compute_degree(side, scope) for side in equality.args) > 1:
        return add(equality.lhs, negate(equality.rhs))
    left, right = (Algebra(scope).expand(lower_sums(side, scope)) for side in equality.args)
    return (left - right).collect_terms()


def _split_quadratic(objective: sp.Expr, scope: Scope) -> tuple[list[AffineLossTerm], Polynomial]:
    """Return the weighted squares, and the terms of degree one or two that fit in none."""
    algebra = Algebra(scope)
    parts = list(_SquareExtractor(algebra).extract_terms(objective, Term()))
    expanded = Polynomial.from_sum((part for part in parts if isinstance(part, Polynomial)), SCALAR)
    explicit = [part for part in parts if isinstance(part, AffineLossTerm)]
    nonconstant = algebra.select_variable(expanded.collect_terms())
    terms, remainder = complete_squares(explicit, nonconstant, algebra)
    if remainder:
        # A sum of data, as in (Xᵀy + λ b₀)ᵀb, may contain the missing cross terms.
        distributed = expand_distributed(remainder.expression, scope).collect_terms()
        completed, unmatched = complete_squares(terms, distributed, algebra)
        if not unmatched:
            return completed, unmatched
    return terms, remainder


@dataclass(frozen=True)
class _SquareExtractor:
    """Extracts the squares that are explicit in an objective, and expands only the other terms."""

    algebra: Algebra

    def extract_terms(self, node: sp.Expr, scale: Term) -> Iterator[AffineLossTerm | Polynomial]:
        if not self.algebra.scope.has_unknown(node):
            return
        if isinstance(node, sp.Add):
            for term in node.args:
                yield from self.extract_terms(term, scale)
        elif isinstance(node, sp.Trace | sp.Mul):
            yield from self._extract_product(node, scale)
        elif isinstance(node, nodes.SquaredNorm) or (isinstance(node, sp.Pow) and node.exp == 2):
            base = node.args[0]
            yield from self._extract_bilinear(nodes.transpose(base), [], base, [], scale)
        else:
            yield self.algebra.expand(node) * scale

    def _extract_product(self, node: sp.Expr, scale: Term) -> Iterator[AffineLossTerm | Polynomial]:
        has_unknown = self.algebra.scope.has_unknown
        factors = flatten_product(node.arg if isinstance(node, sp.Trace) else node)
        constants = [f for f in factors if not nodes.is_matrix(f) and not has_unknown(f)]
        factors = [factor for factor in factors if factor not in constants]
        indices = [index for index, factor in enumerate(factors) if has_unknown(factor)]
        is_matrix = list(map(nodes.is_matrix, factors))
        for term in Polynomial.from_term(scale) * self.algebra.expand(multiply(*constants)):
            if len(factors) == 1 and not is_matrix[0]:
                yield from self.extract_terms(factors[0], term)
            elif len(indices) == 2 and len(set(is_matrix)) == 1:
                first, last = indices
                inner, outer = factors[first + 1 : last], factors[last + 1 :] + factors[:first]
                yield from self._extract_bilinear(factors[first], inner, factors[last], outer, term)
            elif all(is_matrix) and (total := self._rewrite_trace(factors, indices[0])) is not None:
                yield from self.extract_terms(total, term)
            else:
                yield self.algebra.expand(node) * scale

    def _rewrite_trace(self, factors: list[sp.Expr], index: int) -> sp.Expr | None:
        """Rewrite tr(A + B) as tr(A) + tr(B), and wᵀ(r ∘ r) as rᵀ diag(w) r."""
        factor = factors[index]
        if len(factors) == 1 and isinstance(factor, sp.Add):
            return sp.Add(*map(sp.Trace, factor.args), evaluate=False)
        is_entrywise = isinstance(factor, sp.HadamardProduct | sp.HadamardPower)
        if is_entrywise and factor.cols == 1 and 0 < index == len(factors) - 1:
            weight = nodes.transpose(multiply(*factors[:index]))
            total = lower_sums(nodes.Total(sp.HadamardProduct(weight, factor)), self.algebra.scope)
            return None if isinstance(total, nodes.Total) else total
        return None

    def _extract_bilinear(
        self, first: sp.Expr, inner: list[sp.Expr], last: sp.Expr, outer: list[sp.Expr], scale: Term
    ) -> Iterator[AffineLossTerm | Polynomial]:
        """Extract the terms of scale · tr(first · inner · last · outer)."""
        left = self.algebra.expand(nodes.transpose(first)).collect_terms()
        right = self.algebra.expand(last).collect_terms()
        ratio = next(filter(self._is_data_product, left.find_ratios(right)), None)
        if ratio is None:
            product = multiply(first, *inner, last, *outer)
            scalar = sp.Trace(product) if nodes.is_matrix(product) else product
            yield self.algebra.expand(scalar) * scale
            return
        row_count, column_count = right.shape
        for weight in self._expand_weight(inner, row_count):
            for right_weight in self._expand_weight(outer, column_count):
                yield create_loss_term(scale * ratio, weight, right_weight, right)

    def _is_data_product(self, term: Term) -> bool:
        return all(power > 0 for _, power in term.scalars) and not self.algebra.compute_degree(term)

    def _expand_weight(self, factors: list[sp.Expr], size: sp.Expr) -> Polynomial:
        """Return one term, unless the weight is a sum that contains a square, such as XᵀX + λI.

        A projection such as I − 11ᵀ/n stays one term, because it is its own square root.
        """
        if not factors:
            return Polynomial.from_term(Term(shape=(size, size)))
        weight, scope = multiply(*factors), self.algebra.scope
        factored = self.algebra.expand(weight)
        if is_projection(weight, scope):
            return factored
        distributed = expand_distributed(weight, scope)
        new_monomials = {term.atoms for term in distributed} - {term.atoms for term in factored}
        has_square = any(
            len(atoms) > 1 and (atoms[0] == atoms[-1].T or any(1 in atom.shape for atom in atoms))
            for atoms in new_monomials
        )
        return distributed.collect_terms() if has_square else factored


def _split_nonlinear(
    node: sp.Expr, problem: ProblemDefinition, index: sp.Symbol, outer: NonlinearLossTerm
) -> Iterator[NonlinearLossTerm | sp.Expr]:
    """Yield each square in `node` as a loss term, and each other term as an expression.

    `outer` holds the scale, the weight and the row count of the enclosing sum.
    """
    for term in get_terms(node):
        first, *others = [f for f in get_factors(term) if problem.has_unknown(f)] or [sp.S.One]
        data = [factor for factor in get_factors(term) if not problem.has_unknown(factor)]
        scale = multiply(outer.scale, *(factor for factor in data if not factor.has(index)))
        weight = multiply(outer.weight, *(factor for factor in data if factor.has(index)))
        scaled = replace(outer, scale=scale, weight=weight)
        if others == [first] or (not others and first.is_Pow and first.exp == 2):
            yield replace(scaled, residual=first if others else first.base)
        elif not others and isinstance(first, sp.Add):
            yield from _split_nonlinear(first, problem, index, scaled)
        elif not others and outer.row_count is None and (rows := _find_row_sum(first, index)):
            summand, row_count = rows
            scale = divide(scale, row_count) if isinstance(first, nodes.Mean) else scale
            scaled = replace(scaled, scale=scale, row_count=row_count)
            yield from _split_nonlinear(summand, problem, index, scaled)
        else:
            summand, size = multiply(outer.weight, term), outer.row_count
            total = nodes.create_indexed_sum(summand, index, size) if size else summand
            yield multiply(outer.scale, total)


def _find_row_sum(node: sp.Expr, index: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """Return the summand at `index` and the row count, if `node` is a sum over rows."""
    if isinstance(node, sp.Sum):
        summand, sum_index, row_count = nodes.unpack_sum(node)
        return nodes.substitute(summand, {sum_index: index}), row_count
    if isinstance(node, sp.Trace):
        if sum(factor.cols == 1 for factor in get_factors(node.arg) if factor.is_Matrix) > 1:
            return None
        factors = [f.arg if isinstance(f, sp.Transpose) else f for f in get_factors(node.arg)]
        columns = [f.args[0] if isinstance(f, sp.DiagMatrix) else f for f in factors]
    elif isinstance(node, nodes.SquaredNorm | nodes.Total | nodes.Mean):
        columns = [node.matrix]
    else:
        return None
    entries = [nodes.build_entry_formula(column, index) for column in columns]
    if None in entries:
        return None
    if isinstance(node, nodes.SquaredNorm):
        entries = [sp.Pow(entries[0], 2, evaluate=False)]
    return multiply(*entries), next(column.rows for column in columns if nodes.is_matrix(column))
