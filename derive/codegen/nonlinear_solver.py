"""The solver of a nonlinear least-squares problem: its exact Jacobian, for Levenberg-Marquardt."""

from collections.abc import Sequence

import sympy as sp

from derive.canonical.canonical_problem import CanonicalProblem, NonlinearLossTerm
from derive.canonical.definiteness import infer_sign
from derive.codegen.code import (
    Code,
    build_call,
    build_list,
    print_formula,
    print_function,
    quote_string,
)
from derive.codegen.emitter import NameTable
from derive.codegen.module import build_function
from derive.codegen.numpy_printer import NumpyPrinter, is_vector_entry
from derive.codegen.signature import VALUE_ERROR_ENTRY, SolverSignature
from derive.expressions import nodes
from derive.expressions.differentiation import iter_leaves, normalize_formula
from derive.expressions.functions import get_scalar_function
from derive.expressions.scalars import add, multiply
from derive.expressions.stabilization import NanGuard, stabilize_model

_LINEARIZE = "_linearize_residuals"
_TEMPORARY_NAMES = {sp.Add: "total", sp.Mul: "product", sp.Pow: "power", sp.exp: "exponential"}


def build_nonlinear_solver(
    canonical: CanonicalProblem, name: str, assumptions: Sequence[str]
) -> list[list[str]]:
    """The lines of each of the module's own definitions."""
    problem, model = canonical.problem, _ResidualEmitter(canonical)
    single = SolverSignature(NumpyPrinter(problem, model.names))
    batched = SolverSignature(NumpyPrinter(problem, model.names), is_batched=True)
    start = f"start: the initial values of {', '.join(map(str, model.unknowns))}"
    failure = "numpy.linalg.LinAlgError: the fit did not converge to a unique minimum."
    single_sections = [
        ("Arguments:", [*single.describe_arguments(), f"{start}."]),
        ("Returns:", list(map(single.describe_variable, problem.unknowns))),
        ("Raises:", [VALUE_ERROR_ENTRY, failure]),
    ]
    batched_sections = [
        ("Arguments:", ["Each vector is shared, or has one row per curve.", f"{start}, likewise."]),
        ("Returns:", ["An array for each parameter, with NaN where `converged` is false."]),
    ]
    is_tuple = len(problem.unknowns) > 1
    single_header = single.build_header(name, "Solution" if is_tuple else "float", ["start"])
    batched_header = batched.build_header("solve_many", "Solutions", ["start"])
    summary = single.describe_objective()
    batched_summary = f"Solve the problem of `{name}` for many curves at once."
    single_body, batched_body = model.emit_single_fit(single), model.emit_batched_fit(batched)
    return [
        *[single.build_result_class("Solution")] * is_tuple,
        batched.build_result_class("Solutions", {"converged": "NDArray[np.bool_]"}),
        build_function(single_header, summary, single_sections, single_body),
        build_function(batched_header, batched_summary, batched_sections, batched_body),
        model.emit_linearization(),
    ]


class _ResidualEmitter:
    """The weighted residuals, in plain symbols that have their Python names."""

    def __init__(self, canonical: CanonicalProblem) -> None:
        self.problem, self.row_index = canonical.problem, canonical.row_index
        self.terms = canonical.nonlinear_terms
        self.names = NameTable(self.problem, ["start", "Solutions"])
        self.symbols = {u.symbol: sp.Symbol(self.names[u.name]) for u in self.problem.unknowns}
        self.unknowns = list(self.symbols.values())
        self.inputs: dict[sp.Symbol, sp.Expr] = {}
        """The expression in the data that each other symbol stands for."""
        self.weights = list(map(self._compute_weight, self.terms))
        self.root_weights = [sp.sqrt(self._replace_leaves(weight)) for weight in self.weights]
        # As model − data, the residuals' derivatives need no negation.
        self.residuals = [
            residual if self._get_offset(residual).could_extract_minus_sign() else -residual
            for residual in (self._replace_leaves(term.residual) for term in self.terms)
        ]

    def emit_linearization(self) -> list[str]:
        printer, temporaries = NumpyPrinter(self.problem, self.names), dict[sp.Expr, Code]()

        def print_leaf(node: sp.Expr) -> Code | None:
            if isinstance(node, NanGuard):
                product = print_formula(node.args[0], print_leaf)
                return product if product.is_name else build_call("_replace_nan", product)
            if (entry := get_scalar_function(node)) and entry.repeats_argument:
                argument = print_formula(node.args[0], print_leaf)
                return print_function(entry.name, printer.assign_variable("argument", argument))
            return temporaries.get(node, Code(node.name)) if node.is_Symbol else None

        def assign_formula(preferred_name: str, formula: sp.Expr) -> Code:
            code = print_formula(_order_operands(formula, vectors), print_leaf)
            return printer.assign_variable(preferred_name, code)

        outputs = []
        for root_weight, residual in zip(self.root_weights, self.residuals, strict=True):
            model = stabilize_model(residual, self.unknowns)
            outputs += [root_weight * output for output in (*model.derivatives, model.value)]
        subexpressions, outputs = sp.cse(outputs, sp.numbered_symbols(" "), order="none")
        vectors = set(self.inputs)
        for symbol, formula in subexpressions:
            if formula.free_symbols & vectors:
                vectors.add(symbol)
            name = _TEMPORARY_NAMES.get(formula.func, f"{formula.func.__name__.lower()}_term")
            temporaries[symbol] = assign_formula(name, formula)
        names, remaining = [*(f"dr_d{u}" for u in self.unknowns), "residual"], iter(outputs)
        groups = [[assign_formula(name, next(remaining)) for name in names] for _ in self.terms]
        printer.emit_lines(f"return {build_list(map(build_list, groups))}")
        parameters = ", ".join(f"{symbol}: Array" for symbol in (*self.unknowns, *self.inputs))
        header = [f"def {_LINEARIZE}({parameters}) -> list[list[Any]]:"]
        summary = "For each sum of squares: the residual's derivatives, and then the residual."
        return build_function(header, summary, (), printer.render_lines())

    def emit_single_fit(self, signature: SolverSignature) -> list[str]:
        printer, count = signature.printer, len(self.unknowns)
        shape = f'["{count}"], {{"{count}": {count}}}'
        printer.emit_lines(f'start = _validate_array("start", start, {shape})')
        for symbol, expression in self.inputs.items():
            if (code := self._print_input(printer, expression)).text != symbol.name:
                printer.emit_lines(f"{symbol} = {code}")
        for weight in self.weights:
            if infer_sign(weight, self.problem) not in ("positive", "nonnegative"):
                value = _print_symbolic(self._replace_leaves(weight))
                declaration = quote_string(f"a weight {printer.describe_expression(weight)} >= 0")
                printer.emit_lines(f"_require_declaration({value} >= 0, {declaration})")
        values = self._print_observations()
        observations = build_list(f'_require_finite("An observation", {code})' for code in values)
        fit = build_call("_fit_curve", _LINEARIZE, "start", build_list(self.inputs), observations)
        printer.emit_lines(f"return Solution(*{fit})" if count > 1 else f"return {fit}[0]")
        return [*signature.build_validation(), *printer.render_lines()]

    def emit_batched_fit(self, signature: SolverSignature) -> list[str]:
        printer, count = signature.printer, len(self.unknowns)
        printer.emit_lines(f"start = _validate_starts(start, {count}, {signature.sizes_variable})")
        vectors = [variable.symbol for variable in self.problem.data if variable.kind == "vector"]
        # A reduction such as a mean differs by curve, so nothing may be cached outside the lambda.
        printer.bound_symbols = set(vectors)
        for symbol, expression in self.inputs.items():
            used = [
                printer.values[vector].code.text for vector in vectors if expression.has(vector)
            ]
            if (code := self._print_input(printer, expression)).text != symbol.name:
                mapped = build_call("_map_over_curves", f"lambda {', '.join(used)}: {code}", *used)
                printer.emit_lines(f"{symbol} = {mapped if used else code}")
        arguments = build_list(self.inputs), build_list(self._print_observations())
        fit = build_call("_fit_curves", _LINEARIZE, "start", *arguments)
        printer.emit_lines(f"return Solutions(*{fit})")
        return [*signature.build_validation(), *printer.render_lines()]

    def _print_input(self, printer: NumpyPrinter, leaf: sp.Expr) -> Code:
        if self.row_index not in leaf.free_symbols:
            return printer.print_scalar(leaf)
        term = next(term for term in self.terms if term.residual.has(leaf) or term.weight.has(leaf))
        return printer.print_column(leaf, self.row_index, term.row_count)

    def _print_observations(self) -> list[Code]:
        """The weighted data that the model is compared with, which set the rounding level."""
        pairs = zip(self.root_weights, map(self._get_offset, self.residuals), strict=True)
        return [_print_symbolic(-root * offset) for root, offset in pairs if root * offset != 0]

    def _get_offset(self, residual: sp.Expr) -> sp.Expr:
        """The additive part of `residual` that is free of the unknowns."""
        dependent = [argument for argument in residual.args if argument.has(*self.unknowns)]
        if residual.is_Add or (residual.is_Mul and len(dependent) == 1):
            return residual.func(*map(self._get_offset, residual.args))
        return sp.S.Zero if residual.has(*self.unknowns) else residual

    def _compute_weight(self, term: NonlinearLossTerm) -> sp.Expr:
        can_drop_scale = len(self.terms) == 1 and infer_sign(term.scale, self.problem) == "positive"
        is_indexed = self.row_index in term.residual.free_symbols | term.weight.free_symbols
        repetitions = sp.S.One if is_indexed or term.row_count is None else term.row_count
        return multiply(sp.S.One if can_drop_scale else term.scale, term.weight, repetitions)

    def _replace_leaves(self, formula: sp.Expr) -> sp.Expr:
        for leaf in iter_leaves(formula):
            if leaf not in self.symbols:
                base = leaf.parent if is_vector_entry(leaf, self.row_index) else leaf
                if isinstance(base, sp.Symbol | sp.MatrixSymbol) and base not in self.problem.fixed:
                    self.symbols[leaf] = sp.Symbol(self.names[base.name])
                else:
                    self.symbols[leaf] = sp.Symbol(self.names.create_name("derived"))
                self.inputs[self.symbols[leaf]] = leaf
        return normalize_formula(formula, self.symbols)


def _order_operands(node: sp.Expr, vectors: set[sp.Symbol]) -> sp.Expr:
    """Put scalar factors before those that depend on `vectors`, and negative terms last."""
    operands = [_order_operands(argument, vectors) for argument in node.args]
    if node.is_Mul:
        return multiply(*sorted(operands, key=lambda factor: bool(factor.free_symbols & vectors)))
    if node.is_Add:
        return add(*sorted(operands, key=lambda term: bool(term.could_extract_minus_sign())))
    return nodes.rebuild_node(node, operands)


def _print_symbolic(formula: sp.Expr) -> Code:
    return print_formula(formula, lambda node: Code(node.name) if node.is_Symbol else None)
