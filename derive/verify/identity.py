"""`check_identity`: verify that two expressions are equal."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle

from derive.errors import ProblemError, ShapeError, SizeError
from derive.exact.sampling import list_size_symbols
from derive.expressions.nodes import get_shape, is_matrix
from derive.semantics.from_sympy import SymPyTranslator
from derive.semantics.problem import ProblemDefinition, Scope
from derive.semantics.problem_builder import read_pair
from derive.syntax.clauses import parse_declarations
from derive.syntax.tree import Declaration, Name, Node, collect_names
from derive.verify.candidates.formula import (
    SIZE_MISMATCH,
    FormulaCandidate,
    expand_mean,
    format_size_error,
    parse_operand,
)
from derive.verify.cases import (
    can_use_literal_sizes,
    inline_literal_sizes,
    substitute_literal_sizes,
)
from derive.verify.cases.well_conditioned import generate_formula_cases
from derive.verify.comparison.runner import CaseRunner
from derive.verify.diagnostics.quantities import VALUE, VALUE_NAME, evaluate_objective
from derive.verify.run import VerificationRun
from derive.verify.verdict import Verdict

_SIZE_CYCLES = ((4, 3, 2, 5), (2, 3, 5, 4), (3, 5, 2, 4))


def check_identity(left: object, right: object, where: str = "") -> Verdict:
    """Each side is a text or a SymPy expression, and `where` holds declarations.

    The sides are equal if they agree wherever both are defined. `expected` is the left side.
    Raises `ShapeError` if they agree only because one side forces a matrix to be square.
    """
    translator = SymPyTranslator()
    sides = parse_operand(left, translator), parse_operand(right, translator)
    declarations = [*translator.declarations, *parse_declarations(where)]
    try:
        sides = _expand_means(sides, declarations)
        first, second, scope = read_pair(*sides, declarations)
    except SizeError as error:
        return _report_size_error(sides, declarations, error)
    problem = ProblemDefinition(scope.data, (), scope.sizes, scope.fixed, first)
    if can_use_literal_sizes(problem):
        problem, second = inline_literal_sizes(problem), substitute_literal_sizes(second, problem)
    definitions = ((VALUE_NAME, second),)
    formula = FormulaCandidate(problem.data, definitions, (VALUE_NAME,), label="right side")
    verdict = _compare_sides(problem, formula)
    if verdict:
        _reject_implicit_squares(sides, declarations, scope, where)
    return verdict


def _expand_means(sides: tuple[Node, Node], declarations: list[Declaration]) -> tuple[Node, Node]:
    """An undeclared scalar x̄ is the mean of the vector x, if the sides use one."""
    names = {use.name for use in collect_names(*sides)}
    declared = {declaration.subject.name for declaration in declarations}
    if all(expand_mean(use, names) is use for use in collect_names(*sides)):
        return sides
    variables = read_pair(*sides, declarations)[2].data
    vector_names = {variable.name for variable in variables if variable.kind == "vector"}
    scalar_names = {variable.name for variable in variables if variable.kind == "scalar"} - declared

    def expand_name(use: Name) -> Node:
        return expand_mean(use, vector_names) if use.name in scalar_names else use

    return sides[0].map_names(expand_name), sides[1].map_names(expand_name)


def _reject_implicit_squares(
    sides: tuple[Node, Node], declarations: list[Declaration], scope: Scope, where: str
) -> None:
    """Raise if the sides were compared on square matrices only, though one side allows others."""
    squares = {v.name: v for v in scope.data if v.kind == "matrix" and v.shape[0] == v.shape[1]}
    for label, side in zip(("left", "right"), sides, strict=True):
        try:
            variables = read_pair(side, side, declarations)[2].data
        except ProblemError:
            continue  # A side such as `I` has no shape by itself.
        names = [v.name for v in variables if v.name in squares and len({1, *v.shape}) == 3]
        if names:
            sizes = (scope.fixed.get(squares[n].shape[0], squares[n].shape[0]) for n in names)
            shapes = [f"{n}: {size} x {size}" for n, size in zip(names, sizes, strict=True)]
            raise ShapeError(
                f"The sides agree for square {', '.join(names)}, but the {label} side alone allows "
                "other shapes, at which they cannot be compared. To check the square case, pass "
                f"where={', '.join(filter(None, [where.strip(), *shapes]))!r}."
            )


def _compare_sides(problem: ProblemDefinition, formula: FormulaCandidate) -> Verdict:
    """The left side is `problem.objective`."""
    left, names = problem.objective, [size.name for size in list_size_symbols(problem)]
    base_sizes = [dict(zip(names, cycle(lengths))) for lengths in _SIZE_CYCLES]
    runner = CaseRunner(problem, formula, partial(evaluate_objective, problem))
    vector_names = {VALUE_NAME} if is_matrix(left) and get_shape(left)[1] == 1 else set()
    expressions = [left, *formula.expressions]
    cases = generate_formula_cases(problem, base_sizes, expressions, large_values=True)
    run = VerificationRun(problem, VALUE, runner, base_sizes, vector_names)
    run.check_exact_cases(cases)
    return run.build_verdict()


def _report_size_error(
    sides: tuple[Node, Node], declarations: list[Declaration], error: SizeError
) -> Verdict:
    """The counterexample comes from a side that is valid by itself, if either is."""
    for side in sides:
        with suppress(ProblemError):
            expression, _, scope = read_pair(side, side, declarations)
            problem = ProblemDefinition(scope.data, (), scope.sizes, scope.fixed, expression)
            formula = FormulaCandidate(problem.data, size_error=error, label="identity")
            verdict = _compare_sides(problem, formula)
            return verdict if side is sides[0] else replace(verdict, expected=None)
    return Verdict("wrong", f"the identity {SIZE_MISMATCH}.", format_size_error(error))
