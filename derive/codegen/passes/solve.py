"""Passes that solve a system: by its Hessian, by its stacked residuals, or by the dual problem."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce

import sympy as sp

from derive.canonical.definiteness import infer_definiteness, is_projection
from derive.canonical.expansion import expand_distributed
from derive.canonical.monomials import Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.codegen.code import (
    ONE,
    ArrayValue,
    Code,
    build_call,
    build_list,
    build_tuple,
    concatenate_arrays,
    wrap_atom,
)
from derive.codegen.emitter import ASSUMPTION, has_partial_operation
from derive.codegen.numpy_printer import NumpyPrinter
from derive.codegen.passes.system import (
    AffineForm,
    QuadraticSystem,
    WeightedSquare,
    WeightFactor,
    build_identity,
    factor_weight,
    is_nonnegative,
    print_design,
    stack_designs,
    stack_targets,
)

type _InnerProducts = list[tuple[AffineForm, AffineForm]]
type _CodeBlock = tuple[Code, Code]
"""A matrix and its target."""
type _Branch = tuple[Code, list[str]]
"""A solution, and the run-time conditions under which it applies."""
_HALF = Term.from_power(sp.S.Half)


def solve_separable(printer: NumpyPrinter, system: QuadraticSystem, result: str) -> bool:
    """One unknown with a diagonal Hessian: divide entry by entry."""
    parts = [c for pair in system.products for form in pair for c in form.coefficients.values()]
    is_diagonal = all(_is_diagonal_penalty(printer, square) for square in system.squares)
    is_diagonal = is_diagonal and all(map(printer.is_diagonal, parts))
    if not is_diagonal or len(system.heights) > 1 or system.constraints:
        return False
    [name], products = system.heights, _convert_to_products(system.squares) + system.products
    curvature = _compute_curvature(system, products, name, name)
    if infer_definiteness(curvature, printer.problem) != "positive":
        stored = printer.store_value("curvature", printer.print_value(curvature))
        curvature, diagonal = Polynomial.from_term(stored), printer.print_value(stored).code
        printer.emit_call("_require_assumption", f"{diagonal} > 0", ASSUMPTION)
    solution = _divide_by_diagonal(printer, _compute_linear_term(system, products, name), curvature)
    printer.emit_lines(f"{result} = {stack_targets(printer, [solution])}")
    return True


def solve_by_hessian(printer: NumpyPrinter, system: QuadraticSystem, result: str) -> bool:
    if not _needs_hessian(printer, system):
        return False
    printer.emit_comment("The objective is not a sum of squares, so its Hessian is factorised.")
    products, names = _convert_to_products(system.squares) + system.products, list(system.heights)

    def print_block(row: str, column: str) -> Code:
        curvature = _compute_curvature(system, products, row, column)
        return printer.arrays.print_matrix(printer.print_value(curvature))

    blocks = [[print_block(row, column) for column in names] for row in names]
    grid = build_call("np.block", build_list(map(build_list, blocks)))
    quadratic = printer.assign_variable("quadratic", blocks[0][0] if len(names) == 1 else grid)
    linear_terms = (_compute_linear_term(system, products, n) * _HALF.reciprocal for n in names)
    rhs = stack_targets(printer, linear_terms)
    hessian = printer.assign_variable("hessian", quadratic + quadratic.T)
    rhs = printer.assign_variable("rhs", rhs)

    def solve_reduced(origin: Code, basis: Code) -> Code:
        reduced_rhs = basis.T @ (rhs - hessian @ origin)
        return build_call("_solve_hessian", basis.T @ hessian @ basis, reduced_rhs, ASSUMPTION)

    if system.constraints:
        _emit_null_space_solve(printer, system, result, build_list([hessian]), solve_reduced)
    else:
        printer.emit_lines(f"{result} = {build_call('_solve_hessian', hessian, rhs, ASSUMPTION)}")
    return True


def _needs_hessian(printer: NumpyPrinter, system: QuadraticSystem) -> bool:
    """Whether there is no residual form, or only one whose weight is the Hessian."""
    if not system.squares or any(f.coefficients and g.coefficients for f, g in system.products):
        return True
    dense = [square.weight for square in system.squares if not printer.is_diagonal(square.weight)]
    coefficients = (c for square in system.squares for c in square.form.coefficients.values())
    if not dense or not all(map(printer.is_diagonal, coefficients)):
        return False
    is_sum_of_squares = not system.products and all(is_nonnegative(printer, w) for w in dense)
    return not is_sum_of_squares and not any(w.expression.has(sp.Inverse) for w in dense)


def _emit_constraints(printer: NumpyPrinter, system: QuadraticSystem) -> _CodeBlock:
    matrix = stack_designs(printer, system.constraints, system.heights)
    matrix = printer.assign_variable("constraints", matrix)
    targets = stack_targets(printer, (form.target for form in system.constraints))
    return matrix, printer.assign_variable("values", targets)


def _emit_null_space_solve(
    printer: NumpyPrinter,
    system: QuadraticSystem,
    result: str,
    matrices: Code,
    solve_reduced: Callable[[Code, Code], Code],
) -> None:
    """`solve_reduced(origin, basis)` is the code for the z in x = origin + basis z."""
    constraints = _emit_constraints(printer, system)
    printer.emit_comment("The feasible points are origin + basis z, for any z.")
    call = build_call("_parametrize_constraints", *constraints, matrices, ASSUMPTION)
    origin, basis = printer.emit_unpacking(["origin", "basis"], call)
    printer.emit_lines(
        f"{result} = {origin}",
        f"if {basis}.size:",
        f"    {result} = _expand_solution({origin}, {basis}, {solve_reduced(origin, basis)})",
    )


def _convert_to_products(squares: Iterable[WeightedSquare]) -> _InnerProducts:
    return [(s.form, s.form.multiply_left(s.scale * s.weight)) for s in squares]


def _compute_curvature(
    system: QuadraticSystem, products: _InnerProducts, row: str, column: str
) -> Polynomial:
    """The block of M for two unknowns, where the objective is xᵀMx − 2 gᵀx."""
    parts = (
        f.coefficients[row].T * g.coefficients[column]
        for f, g in products
        if row in f.coefficients and column in g.coefficients
    )
    return Polynomial.from_sum(parts, (system.heights[row], system.heights[column])).collect_terms()


def _compute_linear_term(
    system: QuadraticSystem, products: _InnerProducts, name: str
) -> Polynomial:
    """The block of g for one unknown, where the objective is xᵀMx − 2 gᵀx."""
    pairs = [pair for f, g in products for pair in ((f, g), (g, f))]
    parts = (f.coefficients[name].T * g.target * _HALF for f, g in pairs if name in f.coefficients)
    return sum(parts, Polynomial((), (system.heights[name], system.width))).collect_terms()


def _is_diagonal_penalty(printer: NumpyPrinter, square: WeightedSquare) -> bool:
    """Whether the square penalises each entry of one unknown separately."""
    factors = [*square.form.coefficients.values(), square.weight]
    return len(square.form.coefficients) == 1 and all(map(printer.is_diagonal, factors))


def _divide_by_diagonal(
    printer: NumpyPrinter, dividend: Polynomial, diagonal: Polynomial
) -> Polynomial:
    if len(diagonal) == 1 and not diagonal.terms[0].atoms:
        quotient = printer.print_value(dividend * diagonal.terms[0].reciprocal)
    else:
        divisor = printer.print_value(diagonal)
        suffix = "[:, None]" * (1 not in dividend.shape and not divisor.is_uniform)
        code = printer.print_array(dividend) / divisor.code.append_suffix(suffix)
        quotient = ArrayValue(code, dividend.shape)
    return Polynomial.from_term(printer.create_placeholder(quotient))


def solve_by_residuals(printer: NumpyPrinter, system: QuadraticSystem, result: str) -> bool:
    system = _divide_by_first_scale(printer, system)
    printer.emit_lines("")
    factors = [factor_weight(printer, square.scale, square.weight) for square in system.squares]
    forms = [s.form.multiply_left(f.root) for s, f in zip(system.squares, factors, strict=True)]
    for square, factor in zip(system.squares, factors, strict=True):
        _emit_range_check(printer, square, factor.root)
    blocks = [_print_block(printer, system, form) for form in forms]
    block_list, signs = _print_block_list(blocks), [factor.signs or ONE for factor in factors]
    offsets, linear = _print_offsets_argument(printer, system, factors), None
    if system.products:
        parts = (_compute_linear_term(system, system.products, name) for name in system.heights)
        linear = printer.assign_variable("linear", stack_targets(printer, parts))
    is_sum_of_squares = linear is None and set(signs) == {ONE}

    def print_solve(blocks: Code, linear: Code | None, *offsets: str) -> Code:
        if is_sum_of_squares:
            return build_call("_solve_least_squares", blocks, ASSUMPTION, *offsets)
        optional = filter(None, [linear, *offsets])
        return build_call("_solve_signed_squares", blocks, build_list(signs), ASSUMPTION, *optional)

    def solve_reduced(origin: Code, basis: Code) -> Code:
        reduced = wrap_atom(f"[(A @ {basis}, t - A @ {origin}) for A, t in {block_list}]")
        return print_solve(reduced, linear and basis.T @ linear)

    if system.constraints and is_sum_of_squares:
        arguments = block_list, *_emit_constraints(printer, system), ASSUMPTION, *offsets
        printer.emit_lines(f"{result} = {build_call('_solve_constrained', *arguments)}")
    elif system.constraints:
        block_list = printer.assign_variable("blocks", block_list)
        matrices = wrap_atom(f"[A for A, _ in {block_list}]")
        _emit_null_space_solve(printer, system, result, matrices, solve_reduced)
    else:
        branches = [(print_solve(block_list, linear, *offsets), list[str]())]
        if not linear:
            dual = _build_dual_branch(printer, system, forms, signs, blocks)
            weighted = _build_weighted_branch(printer, system, forms, signs, offsets)
            branches[:0] = filter(None, [dual, weighted])
        _emit_branches(printer, result, branches)
    return True


def _emit_range_check(printer: NumpyPrinter, square: WeightedSquare, root: Term) -> None:
    """Only an argument that may be zero is distinguishable from a weight that underflowed."""
    if root.atoms and printer.is_diagonal(root):
        parts = (*square.form.coefficients.values(), square.form.target)
        arrays = build_list(printer.print_value(part).code for part in parts)
        options = [] if has_partial_operation(square.weight.expression) else ["allow_zero=True"]
        code = printer.print_value(root).code
        printer.emit_call("_require_weighted_range", code, arrays, *options)


def _emit_branches(printer: NumpyPrinter, result: str, branches: list[_Branch]) -> None:
    """The first branch whose conditions hold assigns `result`."""
    for index, (solution, conditions) in enumerate(branches):
        assignment = f"{result} = {solution}"
        if not conditions:
            printer.emit_lines(*(["else:", f"    {assignment}"] if index else [assignment]))
            return
        keyword = "elif" if index else "if"
        printer.emit_lines(f"{keyword} {' and '.join(conditions)}:", f"    {assignment}")


def _build_weighted_branch(
    printer: NumpyPrinter,
    system: QuadraticSystem,
    forms: list[AffineForm],
    signs: list[Code],
    offsets: list[str],
) -> _Branch | None:
    """For row weights on a matrix that may be too large to copy."""
    for index, form in enumerate(forms):
        scaling, unscaled = _split_row_scaling(printer, form)
        is_dense = not any(map(printer.is_diagonal, unscaled.coefficients.values()))
        if scaling.atoms and is_dense and not system.total_height.is_number:
            ordered = [unscaled, *forms[:index], *forms[index + 1 :]]
            blocks = _print_block_list([_print_block(printer, system, item) for item in ordered])
            root = printer.print_value(scaling).code
            solution = build_call("_solve_weighted", root, blocks, ASSUMPTION, *offsets)
            return solution, _print_sign_conditions(signs)
    return None


def _print_block(printer: NumpyPrinter, system: QuadraticSystem, form: AffineForm) -> _CodeBlock:
    return print_design(printer, form, system.heights), stack_targets(printer, [form.target])


def _print_block_list(blocks: list[_CodeBlock]) -> Code:
    return build_list(build_tuple(*block) for block in blocks)


def _split_row_scaling(printer: NumpyPrinter, form: AffineForm) -> tuple[Term, AffineForm]:
    """A diagonal D, possibly the identity, and the form F with `form` = D F."""
    prefixes = {term.atoms[:1] for term in (*form.coefficient_terms, *form.target)}
    prefix = prefixes.pop() if len(prefixes) == 1 else ()
    if not prefix or not printer.is_diagonal(Term.from_atoms(prefix)):
        return build_identity(form.height), form

    def strip_prefix(part: Polynomial) -> Polynomial:
        return replace(part, terms=tuple(replace(term, atoms=term.atoms[1:]) for term in part))

    scaling, unscaled = _split_row_scaling(printer, form.map_parts(strip_prefix))
    return Term.from_atoms(prefix) * scaling, unscaled


def _divide_by_first_scale(printer: NumpyPrinter, system: QuadraticSystem) -> QuadraticSystem:
    """An equivalent system whose first matrix needs no scaled copy."""
    scale = system.squares[0].scale
    if infer_definiteness(scale, printer.problem) != "positive":
        return system
    squares = [replace(square, scale=square.scale * scale.reciprocal) for square in system.squares]
    products = [(f.multiply_left(scale.reciprocal), g) for f, g in system.products]
    return replace(system, squares=squares, products=products)


def _print_offsets_argument(
    printer: NumpyPrinter, system: QuadraticSystem, factors: list[WeightFactor]
) -> list[str]:
    """The magnitude subtracted from each column, so that its rounding error is not fitted."""
    offsets = []
    for square, factor in zip(system.squares, factors, strict=True):
        root = factor.root
        offset = _print_means(printer, system, square) or _print_minuends(printer, system, square)
        if offset and root.atoms and printer.is_diagonal(root):
            offsets.append(build_call("np.median", printer.print_value(root).code) * offset)
        elif offset and (not root.atoms or root.atoms == square.weight.atoms):
            offsets.append(printer.print_value(root.coefficient).code * offset)
    return [f"offsets={reduce(partial(build_call, 'np.hypot'), offsets)}"] if offsets else []


def _print_means(
    printer: NumpyPrinter, system: QuadraticSystem, square: WeightedSquare
) -> Code | None:
    if not square.mean or not square.mean.coefficients:
        return None
    means = (square.mean.get_coefficient(*item) for item in system.heights.items())
    return concatenate_arrays("np.hstack", list(map(printer.print_array, means)))


def _print_minuends(
    printer: NumpyPrinter, system: QuadraticSystem, square: WeightedSquare
) -> Code | None:
    """The column norms of X, if the square contains X minus a product, as in (I − P) X."""
    problem, weight, minuends = printer.problem, square.weight, {}
    for name, part in square.form.coefficients.items():
        if len(weight.atoms) == 1 and is_projection(weight.atoms[0].base, problem):
            part = Polynomial.from_term(weight) * part
        # Placeholders from earlier passes are not in the algebra's scope.
        if all(str(symbol) in problem.names for symbol in part.expression.free_symbols):
            part = expand_distributed(part.expression, problem).collect_terms() or part
        shortest, *others = sorted(part, key=lambda term: len(term.atoms))
        if shortest.atoms and any(len(term.atoms) > len(shortest.atoms) for term in others):
            minuends[name] = Polynomial.from_term(shortest)
    if not minuends:
        return None
    matrix = print_design(printer, AffineForm(minuends, square.form.target), system.heights)
    return build_call("np.linalg.norm", matrix, "axis=0")


@dataclass(frozen=True)
class _CompletedPenalty:
    """(x − prior)ᵀ curvature (x − prior) for one unknown, valid under `conditions`."""

    curvature: Polynomial
    prior: Polynomial
    conditions: list[str]


def _build_dual_branch(
    printer: NumpyPrinter,
    system: QuadraticSystem,
    forms: list[AffineForm],
    signs: list[Code],
    blocks: list[_CodeBlock],
) -> _Branch | None:
    """`forms` are the whitened squares, with their `signs`, and `blocks` are their code."""
    squares, covariance_factor = system.squares, None
    penalty_indices = [
        i for i, s in enumerate(squares) if _is_diagonal_penalty(printer, s) and s.form.height != 1
    ]
    if not penalty_indices and len(system.heights) == 1:
        for index, form in enumerate(forms):
            if factor := _find_covariance_factor(printer, squares[index], form):
                penalty_indices, covariance_factor = [index], printer.print_array(factor)
    loss_indices = [i for i in range(len(squares)) if i not in penalty_indices]
    height = sp.Add(*(squares[i].form.height for i in loss_indices))
    excess = sp.Add.make_args(height - system.total_height)
    can_be_wide = any(term.could_extract_minus_sign() for term in excess)
    if not (penalty_indices and loss_indices and can_be_wide):
        return None
    matrices, targets = zip(*(blocks[i] for i in loss_indices), strict=True)
    A, t = concatenate_arrays("np.vstack", matrices), concatenate_arrays("np.concatenate", targets)
    rows, columns = printer.print_scalar(height), printer.print_scalar(system.total_height)
    conditions = [f"{columns} > {rows}" if height.is_number else f"{rows} < {columns}"]
    conditions += _print_sign_conditions(signs[i] for i in loss_indices)
    selected = [squares[i] for i in penalty_indices]
    if covariance_factor:
        scale = selected[0].scale * Term(selected[0].form.coefficient_terms[0].number ** 2)
        penalties = [_CompletedPenalty(Polynomial.from_term(scale), selected[0].center, [])]
    else:
        penalties = [_complete_penalty(printer, system, selected, name) for name in system.heights]
    priors = []
    if any(penalty.prior for penalty in penalties):
        priors = [stack_targets(printer, (penalty.prior for penalty in penalties))]
    first, *others = curvatures = [printer.print_value(p.curvature) for p in penalties]
    if first.is_scalar_multiple and not others:
        if infer_definiteness(penalties[0].curvature, printer.problem) != "positive":
            conditions.append(f"{first.code} > 0")
        function, penalty = "_solve_wide_ridge", first.code
        if covariance_factor:
            root = ONE if penalty == ONE else build_call("np.sqrt", penalty)
            function, penalty = "_solve_wide_correlated", covariance_factor / root
    else:
        conditions += [condition for item in penalties for condition in item.conditions]
        entries = [printer.arrays.print_entries(replace(c, is_diagonal=True)) for c in curvatures]
        function = "_solve_wide_penalized"
        penalty = build_call("np.sqrt", concatenate_arrays("np.hstack", entries))
    return build_call(function, A, t, penalty, ASSUMPTION, *priors), conditions


def solve_minimum_norm(printer: NumpyPrinter, system: QuadraticSystem, result: str) -> bool:
    """Only penalties, under constraints: the feasible point nearest to the prior."""
    if len(system.heights) > 1 or system.products or not system.constraints:
        return False
    if not all(_is_diagonal_penalty(printer, square) for square in system.squares):
        return False
    [name] = system.heights
    curvature = _compute_curvature(system, _convert_to_products(system.squares), name, name)
    if infer_definiteness(curvature, printer.problem) != "positive":
        return False
    printer.emit_comment("The nearest feasible point needs only a QR of the constraints.")
    prior = _complete_penalty(printer, system, system.squares, name).prior
    scaling = ONE
    if not (value := printer.print_value(curvature)).is_scalar_multiple:
        scaling = printer.assign_variable("scaling", ONE / build_call("np.sqrt", value.code))
    row_scaling = scaling.append_suffix("[:, None]" * (scaling != ONE and system.width != 1))
    matrix, targets = _emit_constraints(printer, system)
    priors = [stack_targets(printer, [prior]) / row_scaling] if prior else []
    solution = build_call("_solve_minimum_norm", matrix * scaling, targets, ASSUMPTION, *priors)
    printer.emit_lines(f"{result} = {row_scaling * solution}")
    return True


def _complete_penalty(
    printer: NumpyPrinter, system: QuadraticSystem, squares: list[WeightedSquare], name: str
) -> _CompletedPenalty:
    squares = [square for square in squares if name in square.form.coefficients]
    products = _convert_to_products(squares)
    curvature = _compute_curvature(system, products, name, name)
    linear = _compute_linear_term(system, products, name)
    if not linear or (len(squares) == 1 and squares[0].is_distance):
        prior = squares[0].center if linear else linear
        comparison = None if is_nonnegative(printer, curvature) else ">="
    else:
        prior = _divide_by_diagonal(printer, linear, curvature)
        comparison = None if infer_definiteness(curvature, printer.problem) == "positive" else ">"
    if comparison is None:
        return _CompletedPenalty(curvature, prior, [])
    condition = f"np.all({printer.print_value(curvature).code} {comparison} 0)"
    return _CompletedPenalty(curvature, prior, [condition])


def _find_covariance_factor(
    printer: NumpyPrinter, square: WeightedSquare, whitened: AffineForm
) -> Term | None:
    """L, if the square is a prior on its unknown with covariance L Lᵀ."""
    word = whitened.coefficient_terms[0].atoms if square.is_distance else ()
    if word and isinstance(word[0].base, sp.Inverse):
        lower = word[0].base.arg
        return Term.from_atom(Atom(lower)) if lower in printer.triangular_factors else None
    return None


def _print_sign_conditions(signs: Iterable[Code]) -> list[str]:
    return [f"np.all({sign} >= 0)" for sign in signs if sign != ONE]
