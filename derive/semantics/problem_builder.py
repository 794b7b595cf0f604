"""Entry points of semantic analysis, for problems, formulas and pairs of expressions."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import sympy as sp

from derive.errors import NoClosedFormError, ReadError
from derive.expressions import nodes
from derive.semantics import ambiguity
from derive.semantics.catalog import CATALOGUE
from derive.semantics.from_sympy import SymPyTranslator
from derive.semantics.kind_inference import SCALAR, ShapeConstraint
from derive.semantics.problem import ProblemDefinition, Scope, allocate_name
from derive.semantics.symbol_table import SemanticAnalyzer
from derive.syntax.clauses import INEQUALITY_MESSAGE, parse_declarations, parse_problem
from derive.syntax.names import check_joined_names
from derive.syntax.tree import (
    Binary,
    Call,
    Declaration,
    Equation,
    IndexedSum,
    Name,
    Node,
    Statement,
    Terms,
    collect_names,
)

_NOT_SCALAR = "The objective must be a scalar. Write ||…||^2, or a sum such as sum_i (…)^2."
_UNEQUAL_SIDES = (
    "The two sides differ in shape. There is no broadcasting: write 'c 1' for a vector."
)


def read_problem(text: str) -> ProblemDefinition:
    """Parse and analyse `text`, which is a problem or a name in the catalogue."""
    if isinstance(text, str) and re.fullmatch(r"[\w-]{1,60}", name := text.strip()):
        if name not in CATALOGUE:
            matches = difflib.get_close_matches(name.lower(), CATALOGUE, 1)
            hint = f"Did you mean '{matches[0]}'? " if matches else ""
            raise ReadError(
                f"'{name}' is not in the catalogue. {hint}`lsq list` shows the names, or write "
                "a problem out: '||X b - y||^2 over b'."
            )
        text = CATALOGUE[name][1]
    return read_statement(parse_problem(text))


def read_expression(
    objective: sp.Expr,
    over: Iterable[sp.Basic | str],
    given: Iterable[sp.Basic | str] | None = None,
    subject_to: Iterable[sp.Equality | tuple[sp.Expr, sp.Expr]] = (),
    where: str = "",
) -> tuple[ProblemDefinition, dict[sp.Basic, sp.Basic]]:
    """Analyse a SymPy `objective`. Return the problem and `SymPyTranslator.originals`."""
    translator = SymPyTranslator()
    tree, constraints = translator.convert_expression(objective), []
    for constraint in subject_to:
        if isinstance(constraint, sp.Rel) and not isinstance(constraint, sp.Equality):
            raise NoClosedFormError(INEQUALITY_MESSAGE)
        if not isinstance(constraint, sp.Equality | tuple):
            raise ReadError(f"A constraint is Eq(left, right) or (left, right), not {constraint}.")
        sides = constraint if isinstance(constraint, tuple) else constraint.args
        constraints.append(Equation(*map(translator.convert_expression, sides)))
    unknowns = tuple(map(translator.convert_name, over))
    if not unknowns:
        raise ReadError("Name the unknowns, as in minimize(expression, over=[b]).")
    data = None if given is None else tuple(map(translator.convert_name, given))
    declarations = (*translator.declarations, *parse_declarations(where))
    statement = Statement(tree, unknowns, data, tuple(constraints), declarations)
    return read_statement(statement), translator.originals


def read_statement(statement: Statement) -> ProblemDefinition:
    rewrite = _convert_model_to_objective if statement.response else _resolve_lowercase_rows
    statement = rewrite(statement)
    kind_constraints = [ShapeConstraint((statement.objective,), _NOT_SCALAR, SCALAR)]
    kind_constraints += [
        ShapeConstraint((item.left, item.right), _UNEQUAL_SIDES) for item in statement.constraints
    ]
    ambiguity.check_names(statement, [root for item in kind_constraints for root in item.nodes])
    unknowns = [name.name for name in statement.unknowns]
    given = [name.name for name in statement.given or ()]
    analyzer = SemanticAnalyzer(kind_constraints, statement.declarations, listed=unknowns + given)
    ambiguity.check_shapes(statement, analyzer)
    data = given or [name for name in analyzer.variables if name not in unknowns]
    return ProblemDefinition(
        objective=analyzer.build(statement.objective),
        unknowns=tuple(analyzer.variables[name] for name in unknowns),
        data=tuple(analyzer.variables[name] for name in data),
        sizes=analyzer.size_symbols,
        fixed=analyzer.sizes.fixed,
        constraints=tuple(
            nodes.create_equation(analyzer.build(item.left), analyzer.build(item.right))
            for item in statement.constraints
        ),
        has_positional_data=statement.given is not None,
        response=analyzer.build(statement.response) if statement.response else None,
    )


def read_formula(formula: Node, scope: Scope, like: str) -> sp.Expr:
    """Analyse a formula in the names of `scope`. It must have the shape of the variable `like`."""
    message = f"This must be a {scope.variables[like].kind}, as '{like}' is."
    undefined = [use for use in collect_names(formula) if use.name not in scope.names]
    joined = [use for use in undefined if use.name != "pi"]
    check_joined_names(joined, scope.names, [formula], "The problem has no such name.")
    for use in undefined:
        if not re.fullmatch("I(_.)?|pi|e", use.name):
            names = ", ".join(scope.variables)
            raise ReadError(f"The problem has no '{use.spelling}', only {names}.", use.span)
    constraint = ShapeConstraint((Name(formula.span, like, like), formula), message)
    analyzer = SemanticAnalyzer([constraint], scope=scope)
    for name in set(analyzer.variables) - scope.names:
        raise ReadError(f"The problem has no '{name}'.", analyzer.uses[name].span)
    ambiguity.check_operands(analyzer)
    return analyzer.build(formula)


def read_pair(
    left: Node, right: Node, declarations: Sequence[Declaration]
) -> tuple[sp.Expr, sp.Expr, Scope]:
    """Analyse two expressions of the same shape. Return them and their scope."""
    ambiguity.check_pair_names([left, right], {item.subject.name for item in declarations})
    analyzer = SemanticAnalyzer([ShapeConstraint((left, right), _UNEQUAL_SIDES)], declarations)
    ambiguity.check_operands(analyzer)
    data = tuple(analyzer.variables.values())
    scope = Scope(data, (), analyzer.size_symbols, analyzer.sizes.fixed)
    return analyzer.build(left), analyzer.build(right), scope


def _convert_model_to_objective(model: Statement) -> Statement:
    """Convert `y = f(x)` to `sum_i (y_i - f(x_i))^2`. Data are vectors unless declared scalar."""
    assert model.response
    uses = collect_names(model.response, model.objective)
    scalars = {name.name for name in model.unknowns}
    if parameter := next((n for n in collect_names(model.response) if n.name in scalars), None):
        raise ReadError(
            "The left side must contain only data. Move this parameter to the right side.",
            parameter.span,
        )
    scalars |= {item.subject.name for item in model.declarations if item.shape == ()}
    listed = {name.name for name in model.listed_names}
    powers = [node for node in model.objective.walk() if isinstance(node, Binary)]
    bases = [node.left for node in powers if node.operator == "^"]
    is_euler = all(use in bases for use in uses if use.name == "e")
    constants = {"pi", "e"} if is_euler else {"pi"}
    scalars |= constants - {name.name for name in model.given or ()}
    columns = {use.name for use in uses} - scalars
    unlisted = [use for use in uses if use.name in columns - listed]
    known = columns | {name.name for name in model.unknowns}
    check_joined_names(unlisted, known, [model.response, model.objective])
    index = allocate_name("ijklmnpqrs", {use.name for use in uses})

    def attach_index(name: Name) -> Name:
        return name if name.name in scalars else replace(name, index=index)

    response = model.response.map_names(attach_index)
    prediction = model.objective.map_names(attach_index)
    span = response.span.extend_to(prediction.span)
    square = Call(span, "sum_squares", (Terms(span, (1, -1), (response, prediction)),))
    return replace(model, objective=IndexedSum(span, index, None, square), response=response)


def _resolve_lowercase_rows(statement: Statement) -> Statement:
    """Resolve xᵢ to row i of X, if X is a declared matrix and x is not a variable."""
    matrices = {d.subject.name for d in statement.declarations if len(d.shape or ()) == 2}
    uses = collect_names(statement.objective)
    variable_names = {name.name for name in statement.listed_names}
    variable_names |= {use.name for use in uses if not use.index}
    matrices -= {use.name for use in uses if use.index}

    def resolve_row(name: Name) -> Name:
        is_row = name.name not in variable_names and name.name.upper() in matrices
        return replace(name, name=name.name.upper()) if is_row else name

    return replace(statement, objective=statement.objective.map_names(resolve_row))
