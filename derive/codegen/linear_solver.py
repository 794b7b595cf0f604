"""The solver of a quadratic problem: build a system, run the passes, and substitute back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from derive.canonical.canonical_problem import CanonicalProblem
from derive.canonical.definiteness import infer_definiteness
from derive.canonical.polynomials import Polynomial, Term
from derive.codegen.code import ArrayValue, Code, build_call
from derive.codegen.emitter import ASSUMPTION, NameTable
from derive.codegen.module import build_function, build_string_constant
from derive.codegen.numpy_printer import NumpyPrinter
from derive.codegen.passes import ELIMINATION_PASSES, SOLVE_PASSES
from derive.codegen.passes.system import (
    AffineForm,
    QuadraticSystem,
    SolvedUnknowns,
    WeightedSquare,
)
from derive.codegen.passes.transposition import (
    ObjectiveTerms,
    TransposedSystem,
    flatten_unknowns,
    split_objective,
    transpose_residuals,
)
from derive.codegen.signature import VALUE_ERROR_ENTRY, SolverSignature, get_result_type


def build_linear_solver(
    canonical: CanonicalProblem, name: str, assumptions: Sequence[str]
) -> list[list[str]]:
    """The lines of each of the module's own definitions."""
    problem, unknowns = canonical.problem, canonical.problem.unknowns
    printer, terms = NumpyPrinter(problem, NameTable(problem)), split_objective(canonical)
    if transposed := transpose_residuals(terms, problem):
        _solve_transposed_system(printer, transposed)
    else:
        _solve_flattened_system(printer, terms)
    names = printer.names
    results = [f"float({names[u.name]})" if u.kind == "scalar" else names[u.name] for u in unknowns]
    is_tuple = len(unknowns) > 1
    printer.emit_call("_require_finite_solution", *(names[u.name] for u in unknowns))
    printer.emit_lines(f"return {build_call('Solution', *results) if is_tuple else results[0]}")
    signature = SolverSignature(printer)
    header = signature.build_header(name, "Solution" if is_tuple else get_result_type(unknowns[0]))
    sections = [
        ("Arguments:", signature.describe_arguments()),
        ("Returns:", list(map(signature.describe_variable, unknowns))),
        ("Raises:", [VALUE_ERROR_ENTRY, "numpy.linalg.LinAlgError: the minimiser is not unique."]),
    ]
    body = [*signature.build_validation(), "", *printer.render_lines()]
    assumption = " and that ".join(line.rstrip(".") for line in assumptions)
    return [
        build_string_constant(ASSUMPTION.text, assumption or _describe_rank_condition(canonical)),
        *[signature.build_result_class("Solution")] * is_tuple,
        build_function(header, signature.describe_objective(), sections, body),
    ]


def _solve_system(
    printer: NumpyPrinter, system: QuadraticSystem, names: Mapping[str, str]
) -> SolvedUnknowns:
    """Emit the lines that assign each unknown to its variable in `names`."""
    system = replace(system, squares=[square.normalize_sign() for square in system.squares])
    for eliminate in ELIMINATION_PASSES:
        for name in system.heights:
            if elimination := eliminate(printer, system, name):
                solved = _solve_system(printer, elimination.reduced_system, names)
                value = printer.print_value(elimination.recover_unknown(solved))
                return solved | {name: _assign_unknown(printer, names[name], value)}
    if not system.heights:
        return {}
    (first, height), *others = system.heights.items()
    result = printer.names.create_name("stacked") if others or height == 1 else names[first]
    for solve in SOLVE_PASSES:
        if solve(printer, system, result):
            break
    return _unstack_unknowns(printer, system, Code(result), names)


def _unstack_unknowns(
    printer: NumpyPrinter, system: QuadraticSystem, stacked: Code, names: Mapping[str, str]
) -> SolvedUnknowns:
    if len(system.heights) > 1 and set(system.heights.values()) == {1}:
        printer.emit_lines(f"{', '.join(names[name] for name in system.heights)} = {stacked}")
        values = {n: ArrayValue(Code(names[n]), (sp.S.One, system.width)) for n in system.heights}
        return {name: printer.create_placeholder(value) for name, value in values.items()}
    solved, start = {}, sp.S.Zero
    for name, height in system.heights.items():
        stop = start + height
        low = printer.print_scalar(start).text * (start != 0 or height == 1)
        high = printer.print_scalar(stop).text * (stop != system.total_height)
        is_compound = not start.is_Atom or bool(high and not stop.is_Atom)
        separator = " : " if is_compound else ":"
        subscript = low if height == 1 else f"{low}{separator}{high}".strip()
        code = stacked.append_suffix(f"[{subscript}]" * (stacked.text != names[name]))
        value = ArrayValue(code, (height, system.width))
        solved[name], start = _assign_unknown(printer, names[name], value), stop
    return solved


def _assign_unknown(printer: NumpyPrinter, name: str, value: ArrayValue) -> Term:
    if (code := printer.arrays.print_dense(value)).text != name:
        # Without a copy, a solver could return the caller's own array.
        suffix = ".copy()" if code.is_name and value.dimensions else ""
        printer.emit_lines(f"{name} = {code}{suffix}")
    return printer.create_placeholder(ArrayValue(Code(name), value.shape))


def _solve_transposed_system(printer: NumpyPrinter, transposed: TransposedSystem) -> None:
    right, weight, table = transposed.right_factor, transposed.right_weight, printer.names
    is_two_sided = bool(right.atoms) or infer_definiteness(weight, printer.problem) != "positive"
    names = {}
    for unknown in printer.problem.unknowns:
        name = unknown.name
        if is_two_sided:
            names[name] = table.create_name(f"{name}_product")
        elif unknown.kind == "matrix" and transposed.is_transposed[name]:
            names[name] = table.create_name(f"{name}_transposed")
        else:
            names[name] = table[name]
    solved = _solve_system(printer, transposed.system, names)
    for name in names:
        solution = solved[name]
        if is_two_sided:
            printer.emit_comment("A second solve removes the factor on the right.")
            coefficient, target = map(Polynomial.from_term, (right.T, solution.T))
            squares = [WeightedSquare(AffineForm({name: coefficient}, target), Term(), weight)]
            system = QuadraticSystem({name: right.shape[0]}, solution.shape[0], squares)
            variable = table.create_name(f"{name}_solved")
            solution = _solve_system(printer, system, {name: variable})[name].T
        value = printer.print_value(solution.T if transposed.is_transposed[name] else solution)
        _assign_unknown(printer, table[name], value)


def _solve_flattened_system(printer: NumpyPrinter, terms: ObjectiveTerms) -> None:
    _solve_system(printer, flatten_unknowns(printer, terms), printer.names.identifiers)
    for value in (printer.values[u.symbol] for u in printer.problem.unknowns if u.kind == "matrix"):
        reshaped = build_call(f"{value.code}.reshape", *map(printer.print_scalar, value.shape))
        printer.emit_lines(f"{value.code} = {reshaped}")


def _describe_rank_condition(canonical: CanonicalProblem) -> str:
    """For a derivation with no assumptions: the condition that rounding can still violate."""
    signs = {
        infer_definiteness(t.scale * t.weight, canonical.problem) for t in canonical.affine_terms
    }
    has_constraints = bool(canonical.equalities)
    if canonical.polynomial_penalty or not signs <= {"positive", "nonnegative"}:
        return "the Hessian is positive definite" + " where the constraints hold" * has_constraints
    constraints = " and the constraints" * has_constraints
    return f"the matrix of the weighted residuals{constraints} has full column rank"
