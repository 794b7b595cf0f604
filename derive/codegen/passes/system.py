"""The system that every pass reads, and the whitening of its squares.

Each unknown is the rightmost factor of its terms.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

import sympy as sp

from derive.canonical.definiteness import infer_definiteness, is_projection
from derive.canonical.monomials import Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.codegen.code import (
    ArrayValue,
    Code,
    build_call,
    build_float_array,
    build_list,
    concatenate_arrays,
    quote_string,
)
from derive.codegen.emitter import ASSUMPTION
from derive.codegen.numpy_printer import NumpyPrinter

type SolvedUnknowns = dict[str, Term]


@dataclass(frozen=True)
class AffineForm:
    """Σ coefficient · unknown − target, with `coefficients` keyed by the unknown's name."""

    coefficients: dict[str, Polynomial]
    target: Polynomial

    @property
    def height(self) -> sp.Expr:
        return self.target.shape[0]

    @property
    def coefficient_terms(self) -> list[Term]:
        return [term for coefficient in self.coefficients.values() for term in coefficient]

    def get_coefficient(self, name: str, height: sp.Expr) -> Polynomial:
        return self.coefficients.get(name, Polynomial((), (self.height, height)))

    def map_parts(self, function: Callable[[Polynomial], Polynomial]) -> AffineForm:
        coefficients = {name: function(part) for name, part in self.coefficients.items()}
        return AffineForm(coefficients, function(self.target))

    def multiply_left(self, factor: Term) -> AffineForm:
        return self.map_parts(lambda part: Polynomial.from_term(factor) * part)

    def drop_unknown(self, name: str) -> AffineForm:
        return AffineForm({k: v for k, v in self.coefficients.items() if k != name}, self.target)

    def compute_residual(self, solved: SolvedUnknowns) -> Polynomial:
        """target − Σ coefficient · solution."""
        return sum((-(part * solved[k]) for k, part in self.coefficients.items()), self.target)


@dataclass(frozen=True)
class WeightedSquare:
    """scale · tr(formᵀ · weight · form). If the form was centred, `mean` is its mean row."""

    form: AffineForm
    scale: Term
    weight: Term
    mean: AffineForm | None = None

    @property
    def is_distance(self) -> bool:
        """Whether the form is a number times one unknown, minus a target."""
        terms = self.form.coefficient_terms
        return len(terms) == 1 and not (terms[0].atoms or terms[0].scalars)

    @property
    def center(self) -> Polynomial:
        """The value of the unknown at which a distance is zero."""
        return self.form.target * self.form.coefficient_terms[0].reciprocal

    def normalize_sign(self) -> WeightedSquare:
        """The same square with X b − y for y − X b, which avoids a negated copy of X."""
        leading = max(self.form.coefficient_terms, key=lambda term: len(term.atoms), default=Term())
        return replace(self, form=self.form.multiply_left(-Term())) if leading.number < 0 else self


@dataclass(frozen=True)
class QuadraticSystem:
    """The sum of `squares` and of tr(fᵀg) over `products`, with each of `constraints` at zero.

    Each unknown has its own height, and all have one `width`.
    """

    heights: dict[str, sp.Expr]
    width: sp.Expr
    squares: list[WeightedSquare]
    constraints: list[AffineForm] = field(default_factory=list)
    products: list[tuple[AffineForm, AffineForm]] = field(default_factory=list)

    @property
    def total_height(self) -> sp.Expr:
        return sp.Add(*self.heights.values())

    def find_squares_with(self, name: str) -> list[WeightedSquare]:
        """The squares that contain an unknown; none if a constraint or a product contains it."""
        others = [*self.constraints, *(form for pair in self.products for form in pair)]
        if any(name in form.coefficients for form in others):
            return []
        return [square for square in self.squares if name in square.form.coefficients]


def build_identity(size: sp.Expr) -> Term:
    return Term(shape=(size, size))


def print_design(printer: NumpyPrinter, form: AffineForm, heights: Mapping[str, sp.Expr]) -> Code:
    """The coefficients side by side, as a 2-D array."""
    blocks = [printer.print_value(form.get_coefficient(*item)) for item in heights.items()]
    if len(blocks) == 1:
        return printer.arrays.print_matrix(blocks[0])
    arrays = build_list(map(printer.arrays.print_dense, blocks))
    if form.height != 1:
        return build_call("np.column_stack", arrays)
    if set(heights.values()) == {1}:
        return build_float_array([arrays])
    return build_call("np.hstack", arrays, "dtype=float").append_suffix("[None]")


def stack_designs(
    printer: NumpyPrinter, forms: Iterable[AffineForm], heights: Mapping[str, sp.Expr]
) -> Code:
    return concatenate_arrays("np.vstack", [print_design(printer, form, heights) for form in forms])


def stack_targets(printer: NumpyPrinter, targets: Iterable[Polynomial]) -> Code:
    """The targets one below another; a 1-D array if their width is 1."""
    values = list(map(printer.print_value, targets))
    if values[0].shape[1] != 1:
        return concatenate_arrays("np.vstack", list(map(printer.arrays.print_matrix, values)))
    if all(value.shape[0] == 1 for value in values):
        return build_float_array(value.code for value in values)
    return concatenate_arrays("np.hstack", list(map(printer.arrays.print_dense, values)))


@dataclass(frozen=True)
class WeightFactor:
    """The weight is rootᵀ · sign(`signs`) · root. If `signs` is None, none is negative."""

    root: Term
    signs: Code | None = None


def is_nonnegative(printer: NumpyPrinter, matrix: Term | Polynomial) -> bool:
    return infer_definiteness(matrix, printer.problem) in ("positive", "nonnegative")


def factor_weight(printer: NumpyPrinter, scale: Term, weight: Term) -> WeightFactor:
    if weight.atoms and printer.is_diagonal(weight):
        return _factor_diagonal(printer, scale * weight)
    scalar = _factor_scalar(printer, scale)
    matrix = _factor_dense(printer, weight) if weight.atoms else WeightFactor(weight)
    signs = scalar.signs * matrix.signs if scalar.signs and matrix.signs else None
    return WeightFactor(scalar.root * matrix.root, signs or scalar.signs or matrix.signs)


def invert_factor(printer: NumpyPrinter, name: str, factor: Code, size: sp.Expr) -> Term:
    """L⁻¹ for a Cholesky factor L, which the printer applies by substitution."""
    [atom] = printer.store_value(f"{name}_factor", ArrayValue(factor, (size, size))).atoms
    printer.triangular_factors.add(atom.base)
    return Term.from_atom(Atom(sp.Inverse(atom.base)))


def _factor_scalar(printer: NumpyPrinter, scale: Term) -> WeightFactor:
    magnitude = replace(scale, number=abs(scale.number))
    has_known_sign = is_nonnegative(printer, magnitude)
    signs = None if has_known_sign and scale.number > 0 else printer.print_value(scale).code
    if magnitude == Term():
        return WeightFactor(magnitude, signs)
    base = magnitude.expression if has_known_sign else sp.Abs(magnitude.expression, evaluate=False)
    return WeightFactor(Term.from_power(base, Fraction(1, 2)), signs)


def _factor_diagonal(printer: NumpyPrinter, weight: Term) -> WeightFactor:
    value = printer.print_value(weight)
    if is_nonnegative(printer, weight):
        signs, magnitudes = None, printer.variables.get(value.code, value.code)
    else:
        signs = printer.assign_variable("weights", value.code)
        magnitudes = build_call("np.abs", signs)
    root = replace(value, code=build_call("np.sqrt", magnitudes))
    return WeightFactor(printer.store_value("root", root), signs)


def _factor_dense(printer: NumpyPrinter, weight: Term) -> WeightFactor:
    [first, *others], size = weight.atoms, weight.shape[0]
    if is_projection(first.base, printer.problem) and not others:
        return WeightFactor(weight)
    is_inverse = isinstance(first.base, sp.Inverse) and not others
    matrix = first.base.arg if is_inverse else weight.expression
    if is_inverse and (lower := printer.factor_gram(matrix)) is not None:
        return WeightFactor(Term.from_atom(Atom(sp.Inverse(lower))))
    code, sign = printer.print_array(matrix), infer_definiteness(weight, printer.problem)
    name = code.text if code.is_name else "weight"
    if sign == "positive":
        factor = build_call("_factor_cholesky", code, ASSUMPTION)
        if "spd" in printer.problem.get_traits(matrix):
            factor = build_call("_factor_spd_argument", quote_string(matrix.name), code)
            printer.factorized_arguments.add(matrix)
        if is_inverse:
            return WeightFactor(invert_factor(printer, name, factor, size))
        return WeightFactor(printer.store_value(f"{name}_root", ArrayValue(factor.T, weight.shape)))
    if sign == "nonnegative":
        factor = build_call("_factor_semidefinite", code)
        return WeightFactor(printer.store_value(f"{name}_root", ArrayValue(factor, weight.shape)))
    call = build_call("_factor_indefinite", code)
    if is_inverse:
        call = build_call("_factor_inverse", code, ASSUMPTION)
    root, signs = printer.emit_unpacking([f"{name}_root", f"{name}_signs"], call)
    return WeightFactor(printer.create_placeholder(ArrayValue(root, weight.shape)), signs)
