"""Passes that remove one unknown from the system, and recover it from the others afterwards."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp

from derive.canonical.definiteness import infer_definiteness
from derive.canonical.expansion import build_ones
from derive.canonical.monomials import Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.codegen.code import ONE, ArrayValue, build_call, build_list
from derive.codegen.emitter import ASSUMPTION
from derive.codegen.numpy_printer import NumpyPrinter
from derive.codegen.passes.system import (
    AffineForm,
    QuadraticSystem,
    SolvedUnknowns,
    WeightedSquare,
    build_identity,
    factor_weight,
    invert_factor,
    is_nonnegative,
    stack_designs,
    stack_targets,
)


@dataclass(frozen=True)
class Elimination:
    reduced_system: QuadraticSystem
    recover_unknown: Callable[[SolvedUnknowns], Polynomial]


def center_intercept(
    printer: NumpyPrinter, system: QuadraticSystem, name: str
) -> Elimination | None:
    """An intercept is the weighted mean of the residual that the other unknowns leave."""
    squares = system.find_squares_with(name)
    if len(squares) != 1 or squares[0].form.height == 1:
        return None
    square = _move_scaling_to_weight(squares[0])
    (column, *others), form = square.form.coefficients[name], square.form.drop_unknown(name)
    if others or column.scalars or column.atoms != build_ones(form.height):
        return None
    is_diagonal = printer.is_diagonal
    if not is_diagonal(square.weight) or any(map(is_diagonal, form.coefficients.values())):
        return None
    printer.emit_comment(f"Centring eliminates the intercept {printer.names[name]}.")
    weights = []
    if square.weight.atoms:
        entries = printer.arrays.print_entries(printer.print_value(square.weight))
        weights = [printer.assign_variable("weights", entries)]
    if infer_definiteness(square.scale * square.weight, printer.problem) != "positive":
        total = weights[0].append_suffix(".sum()") if weights else ONE
        curvature = printer.print_value(square.scale).code * total
        printer.emit_call("_require_assumption", f"{curvature} > 0", ASSUMPTION)

    def center_part(part: Polynomial, default_name: str) -> list[Polynomial]:
        code = printer.print_array(part)
        stem = code.text if code.is_name else default_name
        call = build_call("_center_rows", code, *weights)
        variables = printer.emit_unpacking([f"{stem}_centered", f"{stem}_mean"], call)
        values = map(ArrayValue, variables, [part.shape, (sp.S.One, part.shape[1])], strict=True)
        return [Polynomial.from_term(printer.create_placeholder(value)) for value in values]

    parts = {key: center_part(part, f"{key}_design") for key, part in form.coefficients.items()}
    target = center_part(form.target, "target")
    centered, mean = (AffineForm({k: v[i] for k, v in parts.items()}, target[i]) for i in (0, 1))
    reduced = _remove_unknown(system, name, squares[0], replace(square, form=centered, mean=mean))

    def recover_unknown(solved: SolvedUnknowns) -> Polynomial:
        value = printer.print_value(mean.compute_residual(solved))
        intercept = printer.store_value("intercept", value)
        if form.coefficients and form.target:
            unknowns = [intercept, *(solved[key] for key in form.coefficients)]
            arrays = map(printer.print_array, (form.target, mean.target))
            unknown_list = build_list(map(printer.print_array, unknowns))
            printer.emit_call("_require_accurate_intercept", unknown_list, *arrays)
        return Polynomial.from_term(intercept * column.reciprocal)

    return Elimination(reduced, recover_unknown)


def cancel_kernel(printer: NumpyPrinter, system: QuadraticSystem, name: str) -> Elimination | None:
    """‖A K a − r‖² + λ aᵀKa is minimal at a = Aᵀ(A K Aᵀ + λI)⁻¹r, even if K is singular.

    That cancels the factor K of the normal equations, and leaves λ rᵀ(A K Aᵀ + λI)⁻¹r.
    """
    squares = system.find_squares_with(name)
    penalty = next((square for square in squares if _is_kernel_penalty(printer, square)), None)
    losses = [square for square in squares if square is not penalty]
    if penalty is None or not losses:
        return None
    kernel = penalty.weight
    if any(t.atoms[-1:] != kernel.atoms for loss in losses for t in loss.form.coefficients[name]):
        return None
    first, *others = losses = [_drop_kernel_factor(loss, name) for loss in losses]
    is_diagonal = not others and printer.is_diagonal(first.form.coefficients[name])
    is_standard = is_diagonal and is_nonnegative(printer, first.scale * first.weight)
    if infer_definiteness(kernel, printer.problem) == "positive" and not is_standard:
        return None
    printer.emit_comment("The kernel is a factor of both sides of the normal equations.")
    form = _stack_whitened(printer, system, losses)
    design, prior = form.coefficients[name], penalty.center
    identity = build_identity(form.height)
    gram = printer.print_array(design * kernel * design.T + penalty.scale * identity)
    factor = build_call("_factor_cholesky", gram, ASSUMPTION)
    inverse = invert_factor(printer, "dual", factor, form.height)
    form = replace(form.drop_unknown(name), target=form.target - design * kernel * prior)
    form = form.multiply_left(inverse)

    def recover_unknown(solved: SolvedUnknowns) -> Polynomial:
        residual = printer.print_value(form.compute_residual(solved))
        solution = prior + design.T * inverse.T * printer.store_value("whitened", residual)
        if not prior:
            return solution
        stored = printer.store_value("coefficients", printer.print_value(solution))
        values = map(printer.print_array, (kernel, prior, stored, penalty.scale))
        K, shift, a, scale = (build_call("np.abs", value) for value in values)
        terms = K @ shift, K @ a + scale * shift
        printer.emit_call("_require_no_cancellation", '"the prior"', *terms)
        return Polynomial.from_term(stored)

    replacement = WeightedSquare(form, penalty.scale, identity)
    return Elimination(_remove_unknown(system, name, squares[0], replacement), recover_unknown)


def _is_kernel_penalty(printer: NumpyPrinter, square: WeightedSquare) -> bool:
    is_unit = square.is_distance and abs(square.form.coefficient_terms[0].number) == 1
    is_dense = len(square.weight.atoms) == 1 and not printer.is_diagonal(square.weight)
    return is_unit and is_dense and is_nonnegative(printer, square.weight)


def _drop_kernel_factor(square: WeightedSquare, name: str) -> WeightedSquare:
    coefficient = square.form.coefficients[name]
    terms = tuple(replace(term, atoms=term.atoms[:-1]) for term in coefficient)
    coefficients = square.form.coefficients | {name: replace(coefficient, terms=terms)}
    return replace(square, form=AffineForm(coefficients, square.form.target))


def _stack_whitened(
    printer: NumpyPrinter, system: QuadraticSystem, squares: list[WeightedSquare]
) -> AffineForm:
    """One unweighted form with the same sum of squares as `squares`."""
    forms = []
    for square in squares:
        factor = factor_weight(printer, square.scale, square.weight)
        forms.append(square.form.multiply_left(factor.root))
        if factor.signs:
            printer.emit_call("_require_assumption", f"{factor.signs} >= 0", ASSUMPTION)
    if len(forms) == 1:
        return forms[0]
    height, coefficients = sp.Add(*(form.height for form in forms)), {}
    for name, size in system.heights.items():
        if any(name in form.coefficients for form in forms):
            code = stack_designs(printer, forms, {name: size}).append_suffix("[:, 0]" * (size == 1))
            design = printer.store_value(f"{name}_design", ArrayValue(code, (height, size)))
            coefficients[name] = Polynomial.from_term(design)
    target = ArrayValue(stack_targets(printer, (f.target for f in forms)), (height, system.width))
    return AffineForm(coefficients, Polynomial.from_term(printer.store_value("target", target)))


def _remove_unknown(
    system: QuadraticSystem, name: str, old: WeightedSquare, new: WeightedSquare
) -> QuadraticSystem:
    """Replace `old` by `new`, and drop the squares that are constant or contain `name`."""
    squares = (new if square is old else square for square in system.squares)
    squares_kept = [s for s in squares if s.form.coefficients and name not in s.form.coefficients]
    heights = {key: height for key, height in system.heights.items() if key != name}
    return replace(system, squares=squares_kept, heights=heights)


def _move_scaling_to_weight(square: WeightedSquare) -> WeightedSquare:
    """‖D r‖² as rᵀD²r, which exposes the column of ones in (X b + c 1 − y) ./ s."""
    terms = [*square.form.coefficient_terms, *square.form.target]
    scaling = next((t.atoms[0] for t in terms if t.atoms and t.atoms[0].diagonal_of), None)
    if scaling is None or any(_remove_scaling(term, scaling) is None for term in terms):
        return square

    def unscale_part(part: Polynomial) -> Polynomial:
        unscaled = (_remove_scaling(term, scaling) for term in part)
        return Polynomial.from_sum(filter(None, unscaled), part.shape)

    weight = Term.from_atoms((scaling, *square.weight.atoms, scaling))
    return WeightedSquare(square.form.map_parts(unscale_part), square.scale, weight)


def _remove_scaling(term: Term, scaling: Atom) -> Term | None:
    if term.atoms == scaling.diagonal_of:
        return replace(term, atoms=build_ones(term.shape[0]))
    return replace(term, atoms=term.atoms[1:]) if term.atoms[:1] == (scaling,) else None
