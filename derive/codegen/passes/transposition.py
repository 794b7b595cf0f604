"""Build a `QuadraticSystem`: by transposing residuals if possible, and otherwise by flattening."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from derive.canonical.canonical_problem import AffineLossTerm, CanonicalProblem
from derive.canonical.expansion import Algebra
from derive.canonical.linear_forms import contains_unknown, find_parts
from derive.canonical.polynomials import Polynomial, Term
from derive.canonical.square_completion import split_inner_product
from derive.codegen.code import ONE, ArrayValue, build_call, build_tuple
from derive.codegen.numpy_printer import NumpyPrinter
from derive.codegen.passes.system import (
    AffineForm,
    QuadraticSystem,
    WeightedSquare,
    build_identity,
    factor_weight,
)
from derive.semantics.problem import ProblemDefinition, Variable


@dataclass(frozen=True)
class ObjectiveTerms:
    """The objective's squares and inner products tr(fᵀg), and the constraints."""

    squares: list[AffineLossTerm]
    products: list[tuple[Polynomial, Polynomial]]
    constraints: Sequence[Polynomial]


@dataclass(frozen=True)
class TransposedSystem:
    """`system` is in U · `right_factor`, or in Uᵀ · `right_factor` for a transposed unknown U."""

    system: QuadraticSystem
    is_transposed: dict[str, bool]
    right_factor: Term
    right_weight: Term


@dataclass(frozen=True)
class _FactoredResidual:
    """Σ coefficient · unknown · right_factor − target."""

    form: AffineForm
    is_transposed: dict[str, bool]
    right_factor: Term


def split_objective(canonical: CanonicalProblem) -> ObjectiveTerms:
    algebra = Algebra(canonical.problem)
    pairs = (split_inner_product(term, algebra) for term in canonical.polynomial_penalty)
    squares, products = [], [(Polynomial.from_term(f), Polynomial.from_term(g)) for f, g in pairs]
    for term in canonical.affine_terms:
        # If one weight is symmetric, only the symmetric part of the other contributes.
        if term.weight.is_symmetric or term.right_weight.is_symmetric:
            squares.append(term)
        else:
            left = Polynomial.from_term(term.scale * term.weight)
            products.append((term.residual, left * term.residual * term.right_weight))
    return ObjectiveTerms(squares, products, canonical.affine_equalities)


def transpose_residuals(
    terms: ObjectiveTerms, problem: ProblemDefinition
) -> TransposedSystem | None:
    """None if the equations couple the columns of a matrix, as in a Sylvester equation."""
    for candidate in (terms, _reduce_rank_one(terms, problem)):
        seeds = [(t.residual, t.right_weight) for s in candidate.squares for t in (s, s.T)]
        seeds += [(v, build_identity(v.shape[1])) for _, g in candidate.products for v in (g, g.T)]
        aligners = [
            _TermAligner(problem, factored.is_transposed, factored.right_factor, weight)
            for residual, weight in seeds[:2]
            if (factored := _factor_residual(residual, problem))
        ]
        aligners.sort(key=lambda a: (a.right_factor.shape[1] != 1, len(a.right_factor.atoms)))
        for aligner in aligners:
            if system := aligner.align_terms(candidate):
                return system
    return None


def _factor_residual(residual: Polynomial, problem: ProblemDefinition) -> _FactoredResidual | None:
    """None unless all terms have one right factor, and each unknown has one orientation."""
    coefficients, is_transposed, right_factors = {}, {}, set[Term]()
    for unknown in problem.unknowns:
        parts = find_parts(residual, unknown)
        if parts is None or len({part.transposed for part in parts}) > 1:
            return None
        if parts:
            lefts = (part.left for part in parts)
            coefficients[unknown.name] = Polynomial.from_sum(lefts, parts[0].left.shape)
            is_transposed[unknown.name] = parts[0].transposed
            right_factors |= {part.right for part in parts}
    right_factor, *others = right_factors or [build_identity(residual.shape[1])]
    if others or right_factor.shape[1] != residual.shape[1]:
        return None
    form = AffineForm(coefficients, _extract_target(residual, problem))
    return _FactoredResidual(form, is_transposed, right_factor)


def _extract_target(residual: Polynomial, problem: ProblemDefinition) -> Polynomial:
    return -Algebra(problem).select_constant(residual)


def _reduce_rank_one(terms: ObjectiveTerms, problem: ProblemDefinition) -> ObjectiveTerms:
    """‖u rᵀ − T‖² is rᵀr ‖u − T r / rᵀr‖² plus a constant."""

    def reduce_square(square: AffineLossTerm) -> AffineLossTerm:
        for term in (square, square.T):
            factored = _factor_residual(term.residual, problem)
            row = factored.right_factor if factored else Term()
            if row.atoms and row.shape[0] == 1 and term.right_weight.is_symmetric:
                squared_norm = row * term.right_weight * row.T
                residual = term.residual * (term.right_weight * row.T * squared_norm.reciprocal)
                return AffineLossTerm(term.scale * squared_norm, term.weight, Term(), residual)
        return square

    return replace(terms, squares=list(map(reduce_square, terms.squares)))


@dataclass
class _TermAligner:
    """Transposes each term as needed to agree with the terms before it."""

    problem: ProblemDefinition
    is_transposed: dict[str, bool]
    right_factor: Term
    right_weight: Term

    def align_terms(self, terms: ObjectiveTerms) -> TransposedSystem | None:
        if (terms.constraints or terms.products) and self.right_factor.atoms:
            return None
        if terms.products and self.right_weight.atoms:
            return None
        squares = list(map(self._align_square, terms.squares))
        constraints = [self._align_forms(constraint) for constraint in terms.constraints]
        products = [self._align_forms(*pair) for pair in terms.products]
        unknowns = self.problem.unknowns
        if not all([*squares, *constraints, *products]) or len(self.is_transposed) < len(unknowns):
            return None
        system = QuadraticSystem(
            heights={u.name: u.shape[self.is_transposed[u.name]] for u in unknowns},
            width=self.right_factor.shape[1],
            squares=list(filter(None, squares)),
            constraints=[form for [form] in constraints],
            products=[(f, g) for f, g in products],
        )
        return TransposedSystem(system, self.is_transposed, self.right_factor, self.right_weight)

    def _align_square(self, square: AffineLossTerm) -> WeightedSquare | None:
        for term in (square, square.T):
            forms = term.right_weight == self.right_weight and self._match_forms(term.residual)
            if forms:
                return WeightedSquare(forms[0], term.scale, term.weight)
        return None

    def _align_forms(self, *residuals: Polynomial) -> list[AffineForm]:
        return self._match_forms(*residuals) or self._match_forms(*(r.T for r in residuals))

    def _match_forms(self, *residuals: Polynomial) -> list[AffineForm]:
        """The residuals' forms, whose orientations are recorded; or none if any disagrees."""
        orientations, forms = dict(self.is_transposed), []
        for residual in residuals:
            factored = _factor_residual(residual, self.problem)
            if factored is None or factored.right_factor != self.right_factor:
                return []
            if any(orientations.setdefault(k, v) != v for k, v in factored.is_transposed.items()):
                return []
            forms.append(factored.form)
        self.is_transposed = orientations
        return forms


def flatten_unknowns(printer: NumpyPrinter, terms: ObjectiveTerms) -> QuadraticSystem:
    """The general route, which treats the entries of each matrix as one vector."""
    printer.emit_comment("The columns are coupled, so each matrix is flattened to a vector.")
    squares = _reduce_rank_one(terms, printer.problem).squares
    flatten = partial(_flatten_form, printer)
    return QuadraticSystem(
        heights={u.name: u.shape[0] * u.shape[1] for u in printer.problem.unknowns},
        width=sp.S.One,
        squares=[_flatten_square(printer, square) for square in squares],
        constraints=list(map(flatten, terms.constraints)),
        products=[(flatten(f), flatten(g)) for f, g in terms.products],
    )


def _flatten_square(printer: NumpyPrinter, term: AffineLossTerm) -> WeightedSquare:
    if term.residual.shape[1] == 1:
        return WeightedSquare(_flatten_form(printer, term.residual), term.scale, term.weight)
    left = factor_weight(printer, term.scale, term.weight)
    right = factor_weight(printer, Term(), term.right_weight)
    form = _flatten_form(printer, Polynomial.from_term(left.root) * term.residual * right.root.T)
    if left.signs is None and right.signs is None:
        return WeightedSquare(form, Term(), build_identity(form.height))
    vectors = [
        (factor.signs or ONE) * build_call("np.ones", printer.print_scalar(size))
        for factor, size in zip((left, right), term.residual.shape, strict=True)
    ]
    signs = build_call("np.sign", build_call("np.outer", *vectors)).append_suffix(".ravel()")
    weight = printer.store_value("signs", ArrayValue(signs, (form.height,) * 2, is_diagonal=True))
    return WeightedSquare(form, Term(), weight)


def _flatten_form(printer: NumpyPrinter, residual: Polynomial) -> AffineForm:
    factored = _factor_residual(residual, printer.problem)
    if factored and factored.right_factor == Term() and not any(factored.is_transposed.values()):
        return factored.form
    coefficients = {
        unknown.name: _flatten_operator(printer, residual, unknown)
        for unknown in printer.problem.unknowns
        if any(contains_unknown(term, unknown) for term in residual)
    }
    target = printer.print_array(_extract_target(residual, printer.problem))
    target = target.append_suffix(".ravel()" * (1 not in residual.shape))
    value = ArrayValue(target, (sp.Mul(*residual.shape), sp.S.One))
    return AffineForm(coefficients, Polynomial.from_term(printer.store_value("target", value)))


def _flatten_operator(printer: NumpyPrinter, residual: Polynomial, unknown: Variable) -> Polynomial:
    value = printer.values[unknown.symbol]
    linear_part = residual.filter_terms(lambda term: contains_unknown(term, unknown))
    with printer.bind_symbol(unknown.symbol, value):
        image = printer.print_array(linear_part)
    dimensions = build_tuple(*map(printer.print_scalar, value.dimensions))
    matrix = build_call("_build_operator_matrix", f"lambda {value.code}: {image}", dimensions)
    shape = (sp.Mul(*residual.shape), sp.Mul(*value.shape))
    # An `ArrayValue` has no axis of length 1.
    subscripts = {(True, True): "[0, 0]", (True, False): "[0]", (False, True): "[:, 0]"}
    matrix = matrix.append_suffix(subscripts.get((shape[0] == 1, shape[1] == 1), ""))
    design = printer.store_value(f"{value.code}_design", ArrayValue(matrix, shape))
    return Polynomial.from_term(design)
