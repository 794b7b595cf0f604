"""A candidate that is a formula, in text or in SymPy."""

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

import sympy as sp

from derive.errors import ReadError, SizeError
from derive.exact.data import Values
from derive.exact.evaluator import Evaluator
from derive.exact.linear_algebra import UndefinedError
from derive.exact.sampling import list_size_symbols
from derive.expressions import nodes
from derive.semantics.from_sympy import SymPyTranslator
from derive.semantics.kind_inference import ShapeConstraint
from derive.semantics.problem import ProblemDefinition, Scope, Variable
from derive.semantics.problem_builder import read_formula
from derive.semantics.symbol_table import SemanticAnalyzer
from derive.syntax.clauses import parse_expression, parse_formulas
from derive.syntax.names import split_accent, split_name
from derive.syntax.tree import (
    Call,
    Declaration,
    IndexedSum,
    Name,
    Node,
    Number,
    Size,
    collect_names,
)
from derive.verify.candidates import CandidateError
from derive.verify.values import Arguments, convert_to_floats, estimate_rounding_error

type Assignments = list[tuple[Name | None, Node]]

SIZE_MISMATCH = "has shapes that do not fit at unequal sizes"
_NATIVE_NODES = (sp.BlockMatrix, sp.ImmutableMatrix, nodes.WeightedMean, nodes.Column)


@dataclass(frozen=True)
class FormulaCandidate:
    """`definitions` are evaluated in order, and those in `result_names` are the result.

    A gradient's results do not shadow the unknowns of the same names. `size_error` is set if the
    formula has no value at unequal sizes.
    """

    inputs: tuple[Variable, ...]
    definitions: tuple[tuple[str, sp.Expr], ...] = ()
    result_names: tuple[str, ...] = ()
    size_error: SizeError | None = None
    label: str = "formula"

    @property
    def expressions(self) -> list[sp.Expr]:
        return [expression for _, expression in self.definitions]

    def compute_result(self, data: Values) -> tuple[Values, Fraction]:
        if self.size_error:
            raise CandidateError("sizes", SIZE_MISMATCH, format_size_error(self.size_error))
        evaluate, values = Evaluator(data), {}
        input_names = {variable.name for variable in self.inputs}
        for name, expression in self.definitions:
            try:
                values[name] = evaluate(expression)
            except UndefinedError as error:
                hint = "It needs a property that the problem does not declare, such as square data."
                raise CandidateError("undefined", f"has no value: {error}", hint) from None
            if name not in input_names:
                evaluate.values[name] = values[name]
        return {name: values[name] for name in self.result_names}, estimate_rounding_error(evaluate)

    def build_arguments(self, data: Values) -> Arguments:
        return convert_to_floats(self.inputs, data)


def read_formula_candidate(
    claim: object, problem: ProblemDefinition, inputs: tuple[Variable, ...]
) -> FormulaCandidate:
    """`inputs` holds the data, and for a gradient the unknowns too."""
    result_names = tuple(unknown.name for unknown in problem.unknowns)
    if native_definitions := _read_native_expressions(claim, problem, inputs):
        return FormulaCandidate(inputs, native_definitions, result_names)
    translator = SymPyTranslator()
    assignments = _resolve_accents(_parse_assignments(claim, translator), problem)
    undefined = set(result_names) - {variable.name for variable in inputs}
    scope: Scope = problem
    definitions = []
    try:
        for target, node in _resolve_targets(assignments, result_names):
            node = _resolve_size_aliases(node, problem, translator.declarations)
            if use := next((use for use in collect_names(node) if use.name in undefined), None):
                message = f"'{use.spelling}' is an unknown. Give its own formula before this one."
                raise ReadError(use.span.format_error(message))
            if target.name not in result_names:
                scope = _declare_intermediate(scope, target, node)
            definitions.append((target.name, read_formula(node, scope, target.name)))
            undefined.discard(target.name)
    except SizeError as error:
        return FormulaCandidate(inputs, size_error=error)
    return FormulaCandidate(inputs, tuple(definitions), result_names)


def format_size_error(error: SizeError) -> str:
    """The message comes first, so that a prefix does not misalign the carets."""
    excerpt = error.span.format_error("") if error.span else ""
    return f"{error.message}\n{textwrap.indent(excerpt, '    ')}".rstrip()


def parse_operand(expression: object, translator: SymPyTranslator) -> Node:
    """The syntax tree of a text or a SymPy expression."""
    if isinstance(expression, str):
        return parse_expression(expression)
    if not isinstance(expression, sp.Basic | sp.MatrixBase | int | float):
        raise ReadError(
            f"A claim is a formula in text, a SymPy expression or a function; got type "
            f"{type(expression).__name__}. Pass the function itself, not its result."
        )
    return translator.convert_expression(sp.S(expression))


def expand_mean(use: Name, vector_names: Collection[str]) -> Node:
    """`mean(x)` if `use` is x̄ for an x in `vector_names`, and otherwise `use`."""
    accent, base = _split_accent(use)
    is_mean = accent == "bar" and base.name in vector_names and not use.index
    return Call(use.span, "mean", (base,)) if is_mean else use


def _split_accent(use: Name) -> tuple[str | None, Name]:
    head, subscript = split_name(use.name)
    stem, accent = split_accent(head)
    return accent, replace(use, name=stem + subscript)


def _parse_assignments(claim: object, translator: SymPyTranslator) -> Assignments:
    if isinstance(claim, str):
        return parse_formulas(claim)
    if isinstance(claim, sp.Equality):
        claim = {claim.lhs: claim.rhs}
    if isinstance(claim, Mapping):
        return [(translator.convert_name(k), parse_operand(claim[k], translator)) for k in claim]
    if isinstance(claim, list | tuple):
        return [assignment for item in claim for assignment in _parse_assignments(item, translator)]
    return [(None, parse_operand(claim, translator))]


def _resolve_accents(assignments: Assignments, problem: ProblemDefinition) -> Assignments:
    """b̂ is the unknown b and x̄ is the mean of x, unless those names are defined otherwise."""
    target_names = {target.name for target, _ in assignments if target}
    unassigned = {unknown.name for unknown in problem.unknowns} - target_names
    vector_names = {variable.name for variable in problem.data if variable.kind == "vector"}

    def strip_hat(use: Name) -> Name:
        accent, base = _split_accent(use)
        is_estimate = accent == "hat" and base.name in unassigned and use.name not in problem.names
        return base if is_estimate else use

    def resolve_name(use: Name) -> Node:
        use = strip_hat(use)
        return use if use.name in problem.names | target_names else expand_mean(use, vector_names)

    return [(t and strip_hat(t), node.map_names(resolve_name)) for t, node in assignments]


def _resolve_targets(assignments: Assignments, unknowns: Sequence[str]) -> list[tuple[Name, Node]]:
    """Each unknown needs one formula. Only the last, for a sole unknown, may omit its target."""
    form = "; ".join(f"{name} = …" for name in unknowns)
    resolved: dict[str, tuple[Name, Node]] = {}
    for target, node in assignments:
        if target is None and (len(unknowns) > 1 or node is not assignments[-1][1]):
            message = f"This formula has no left side. Write '{form}'."
            raise ReadError(node.span.format_error(message))
        target = target or Name(node.span, unknowns[0], unknowns[0])
        if target.name in resolved:
            message = f"'{target.spelling}' has two formulas. Remove one."
            raise ReadError(target.span.format_error(message))
        resolved[target.name] = target, node
    if missing := [name for name in unknowns if name not in resolved]:
        raise ReadError(f"The claim has no formula for {', '.join(missing)}. Write '{form}'.")
    return list(resolved.values())


def _declare_intermediate(scope: Scope, target: Name, node: Node) -> Scope:
    """`scope` with a variable for a subexpression, such as G in `G = X'X; b = inv(G) X'y`."""
    if target.name in scope.names:
        message = f"'{target.spelling}' is given by the problem. Choose another name here."
        raise ReadError(target.span.format_error(message))
    analyzer = SemanticAnalyzer([ShapeConstraint((node,), "")], scope=scope)
    shape = nodes.get_shape(analyzer.build(node))
    if shape[0] == 1 and shape[1] != 1:
        raise ReadError(node.span.format_error("A row vector cannot be named. Name its transpose."))
    symbol = sp.Symbol(target.name) if shape == (1, 1) else sp.MatrixSymbol(target.name, *shape)
    return replace(scope, data=(*scope.data, Variable(symbol)))


def _resolve_size_aliases(
    node: Node, problem: ProblemDefinition, declarations: Sequence[Declaration]
) -> Node:
    """Replace the formula's own names for sizes, such as N in a sum to N, with the problem's."""
    pairs = _find_size_aliases(node, problem, declarations)
    aliases = {alias: size for alias, size in pairs if isinstance(alias, str) and size.is_Atom}

    def rewrite_node(part: Node) -> Node:
        if isinstance(part, Name) and part.name in aliases and part.name not in problem.variables:
            size = aliases[part.name]
            if size.is_Integer:
                return Number(part.span, Fraction(size))
            return replace(part, name=size.name)
        if isinstance(part, IndexedSum) and part.size in aliases:
            part = replace(part, size=None)
        return part.map_children(rewrite_node)

    return rewrite_node(node) if aliases else node


def _find_size_aliases(
    node: Node, problem: ProblemDefinition, declarations: Sequence[Declaration]
) -> Iterator[tuple[Size | None, sp.Expr]]:
    """`declarations` are the shapes of the formula's SymPy symbols."""
    size_names = problem.names - set(problem.variables)
    for total in node.walk():
        if isinstance(total, IndexedSum) and total.size not in size_names:
            for use in collect_names(total):
                if total.index in use.index and use.name in problem.variables:
                    axis = use.index.index(total.index) % 2
                    yield total.size, problem.variables[use.name].shape[axis]
    for declaration in declarations:
        if variable := problem.variables.get(declaration.subject.name):
            yield from zip(declaration.shape or (), variable.shape, strict=False)


def _read_native_expressions(
    claim: object, problem: ProblemDefinition, inputs: tuple[Variable, ...]
) -> tuple[tuple[str, sp.Expr], ...] | None:
    """One expression for each unknown, if `claim` is well-formed SymPy in `inputs` alone and
    holds nodes or names that the problem language lacks, as a derivation's solution may.
    """
    parts = claim if isinstance(claim, Mapping) else {problem.unknowns[0].name: claim}
    expressions = [parts.get(unknown.name) for unknown in problem.unknowns]
    if len(parts) != len(expressions) or not all(isinstance(e, sp.Expr) for e in expressions):
        return None
    whole = sp.Tuple(*expressions)
    has_plain_names = all(variable.name.isidentifier() for variable in inputs)
    if has_plain_names and not whole.has(*_NATIVE_NODES):
        return None
    # Drop the user's spellings and assumptions, and use symbols for large literal sizes.
    symbols = {s: sp.Symbol(SymPyTranslator().convert_name(s).name) for s in whole.atoms(sp.Symbol)}
    symbols |= {sp.Integer(size): symbol for symbol, size in problem.fixed.items()}
    whole = sp.Tuple(*(nodes.substitute(expression, symbols) for expression in whole))
    is_valid = (
        whole.free_symbols <= {*(v.symbol for v in inputs), *list_size_symbols(problem)}
        and all(map(_has_conformable_operands, sp.preorder_traversal(whole)))
        and list(map(nodes.get_shape, whole)) == [unknown.shape for unknown in problem.unknowns]
    )
    names = (unknown.name for unknown in problem.unknowns)
    return tuple(zip(names, map(nodes.convert_to_scalar, whole), strict=True)) if is_valid else None


def _has_conformable_operands(part: sp.Basic) -> bool:
    """SymPy accepts operands of any symbolic sizes, and the evaluator would broadcast some."""
    shapes = [nodes.get_shape(argument) for argument in part.args if nodes.is_matrix(argument)]
    if isinstance(part, sp.MatAdd | sp.HadamardProduct):
        return len(set(shapes)) == 1
    if isinstance(part, sp.MatMul):
        return all(left[1] == right[0] for left, right in pairwise(shapes))
    if isinstance(part, sp.Inverse | sp.Trace):
        return bool(shapes[0][0] == shapes[0][1])
    return not isinstance(part, sp.Sum) or [limit[1] for limit in part.limits] == [0]
