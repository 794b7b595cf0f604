"""The statement grammar: problems with their clauses, models, formulas and declarations."""

import re
from dataclasses import replace
from itertools import chain, dropwhile, pairwise, takewhile

from derive.errors import LimitError, NoClosedFormError, ReadError
from derive.syntax.lexer import CLAUSES, Token
from derive.syntax.limits import MAX_FIXED_SIZE
from derive.syntax.names import MATRIX_FUNCTIONS, canonicalize_name
from derive.syntax.parser import Parser
from derive.syntax.tree import Declaration, Equation, Name, Node, Size, Statement

MATRIX_TRAITS = ("spd", "psd", "symmetric", "diagonal")
_SIGNS = {">": "positive", ">=": "nonnegative"}
_DECLARATION_EXAMPLES = (
    "Declarations have the forms 'X: n x p', 'y: n', 'c: scalar', 'S: spd', 'K: psd', "
    "'A: symmetric', 'W: diagonal', 'lam > 0' or 'lam >= 0'."
)
INEQUALITY_MESSAGE = (
    "An inequality on the unknowns has no closed form: the minimiser depends on which bounds are "
    "active. Only equality constraints can be derived."
)


def parse_problem(text: str) -> Statement:
    """Parse an objective or a model, with its clauses."""
    parser = Parser(text)
    unknowns = _parse_prefix(parser)
    parser.unknowns = {name.name for name in unknowns} | _peek_unknowns(parser)
    if _has_objective_label(parser):
        parser.position += len(_peek_label(parser)) + 1
    if _is_model(parser):
        statement = _parse_equation_model(_create_scalar_parser(parser, unknowns))
    else:
        statement = _parse_clauses(parser, Statement(parser.parse_expression(), unknowns))
    if not statement.unknowns:
        end = parser.tokens[-1].span
        parser.raise_error("Name the unknowns in an over clause, as in 'over b'.", end)
    return statement


def parse_model(text: str) -> Statement:
    """Parse `response = model`, with any clauses."""
    return _parse_equation_model(Parser(text, matrices=False))


def _parse_equation_model(parser: Parser) -> Statement:
    if label := _peek_label(parser):
        response: Node = parser.parse_name()
        parser.position += len(label) - 1
    else:
        response = parser.parse_expression()
    parser.expect("=", "A model is an equation, 'y = a x + b', or a list of terms, 'y ~ x'.")
    return _parse_clauses(parser, Statement(parser.parse_expression(), response=response))


def parse_formulas(text: str) -> list[tuple[Name | None, Node]]:
    """Parse `formula`, or `name = formula; name = formula`."""
    parser = Parser(text)
    formulas: list[tuple[Name | None, Node]] = []
    while not formulas or (parser.accept(";", ",") and parser.token.kind != "end"):
        target = None
        if parser.token.kind == "name" and parser.tokens[parser.position + 1].kind == "=":
            target = parser.parse_name()
            parser.accept("=")
        formulas.append((target, parser.parse_expression()))
    parser.expect_end()
    return formulas


def parse_expression(text: str, *, matrices: bool = True) -> Node:
    parser = Parser(text, matrices=matrices)
    node = parser.parse_expression()
    parser.expect_end()
    return node


def parse_declarations(text: str) -> tuple[Declaration, ...]:
    parser = Parser(text)
    declarations: tuple[Declaration, ...] = ()
    while parser.accept("where") or (not declarations and parser.token.kind != "end"):
        declarations += _parse_declaration_list(parser)
    parser.expect_end()
    return declarations


def _parse_prefix(parser: Parser) -> tuple[Name, ...]:
    """Consume `minimize` or `\\min_b`, and return any unknowns that it names."""
    if parser.token.value.lower() in ("minimize", "minimise"):
        parser.accept("name")
    elif (prefix := parser.accept("minimum")) and prefix.value.endswith("_"):
        if parser.token.kind == "(":
            return parser.parse_bracketed(lambda: _parse_names(parser))
        return (parser.parse_name(),)
    if parser.token.kind == "name" and parser.token.value.lower() in ("maximize", "maximise"):
        parser.raise_error("Only minimisation is supported. Negate the objective, and minimise it.")
    return ()


def _parse_clauses(parser: Parser, statement: Statement) -> Statement:
    seen = {"over"} if statement.unknowns else set()
    while keyword := parser.accept(*CLAUSES):
        if keyword.kind in seen - {"where"}:
            parser.raise_error(
                "Duplicate clause. List all its items in one clause, with commas.", keyword.span
            )
        seen.add(keyword.kind)
        if keyword.kind == "over":
            statement = replace(statement, unknowns=_parse_names(parser))
        elif keyword.kind == "given":
            statement = replace(statement, given=_parse_names(parser))
        elif keyword.kind == "subject":
            constraints = parser.parse_list(lambda: _parse_constraint(parser))
            statement = replace(statement, constraints=constraints)
        else:
            declarations = statement.declarations + _parse_declaration_list(parser)
            statement = replace(statement, declarations=declarations)
    if parser.token.kind == "~":
        parser.raise_error(
            "'~' models are for fit(). To derive one, write it out: 'y = m x + c over m, c'."
        )
    parser.expect_end()
    return replace(statement, possible_functions=tuple(parser.possible_functions))


def _parse_names(parser: Parser) -> tuple[Name, ...]:
    names = parser.parse_list(parser.parse_name)
    if parser.token.kind == "name":
        parser.raise_error("Separate the names with commas.")
    for position, name in enumerate(names):
        if name.name in (earlier.name for earlier in names[:position]):
            parser.raise_error(f"'{name.spelling}' is listed twice. Remove one.", name.span)
    return names


def _parse_constraint(parser: Parser) -> Equation:
    left = parser.parse_expression()
    if sign := parser.accept("<", "<=", ">", ">="):
        raise NoClosedFormError(INEQUALITY_MESSAGE, sign.span)
    parser.expect("=", "A constraint is an equation, such as 'C b = d'.")
    return Equation(left, parser.parse_expression())


def _parse_declaration_list(parser: Parser) -> tuple[Declaration, ...]:
    return tuple(chain.from_iterable(parser.parse_list(lambda: _parse_declaration(parser))))


def _parse_declaration(parser: Parser) -> list[Declaration]:
    """Parse one declaration, which may apply to several names: `R, P: spd`."""
    if parser.token.kind not in ("name", "quoted"):
        parser.raise_error(_DECLARATION_EXAMPLES)
    subjects = parser.parse_list(parser.parse_name)
    attributes: list[tuple[tuple[Size, ...] | None, str | None]] = []
    if parser.accept(":"):
        while not attributes or parser.token.kind in ("name", "number"):
            if parser.token.value in MATRIX_TRAITS:
                attributes.append((None, parser.parse_name().name))
            elif attributes and attributes[-1][1] is None:
                parser.raise_error(_DECLARATION_EXAMPLES)
            else:
                attributes.append((_parse_shape(parser), None))
    if sign := parser.accept(*_SIGNS):
        if parser.token.kind != "number" or parser.token.value.strip("0."):
            parser.raise_error(f"Only signs can be declared. {_DECLARATION_EXAMPLES}")
        parser.accept("number")
        attributes.append((None, _SIGNS[sign.kind]))
    if not attributes:
        parser.raise_error(_DECLARATION_EXAMPLES)
    return [Declaration(subject, *attribute) for subject in subjects for attribute in attributes]


def _parse_shape(parser: Parser) -> tuple[Size, ...]:
    if parser.token.value == "scalar":
        parser.accept("name")
        return ()
    rows = _parse_size(parser)
    if parser.token.value == "x" or parser.token.kind == "*":
        parser.accept("name", "*")
        if (columns := _parse_size(parser)) != 1:
            return rows, columns
    return (rows,)


def _parse_size(parser: Parser) -> Size:
    token = parser.token
    if token.kind == "number" and token.value.isdigit() and token.value.strip("0"):
        if len(token.value) > 20 or int(token.value) > MAX_FIXED_SIZE:
            raise LimitError(f"A size may be at most {MAX_FIXED_SIZE:,}.", token.span)
        parser.accept("number")
        return int(token.value)
    if token.kind == "name":
        name = parser.parse_name()
        # A longer word is far more often a misspelt trait than a size.
        if len(name.name.partition("_")[0].rstrip("0123456789")) <= 2:
            return name.name
    problem = f"'{token.span.source_text}' is neither a size nor a trait."
    raise ReadError(f"{problem} {_DECLARATION_EXAMPLES}", token.span)


def _create_scalar_parser(parser: Parser, unknowns: tuple[Name, ...]) -> Parser:
    """Return a parser at the same position, for which every name is a scalar."""
    if unknowns:
        parser.raise_error(
            "A model's parameters must be listed at its end, after 'over'.", unknowns[0].span
        )
    for token, following in pairwise(parser.tokens):
        if token.kind == "'" and following.kind in ("name", "("):
            message = "This has two readings. For a transpose, omit the left side and '='."
            parser.raise_error(f"{message} For a model's power, write '^(T)'.", token.span)
    scalar_parser = Parser(parser.token.span.text, matrices=False)
    scalar_parser.position = parser.position
    return scalar_parser


def _is_model(parser: Parser) -> bool:
    """Whether an equals sign occurs outside all brackets, before the first clause."""
    depth = 0
    for token in parser.tokens[parser.position :]:
        depth += (token.kind == "(") - (token.kind == ")")
        if depth == 0 and token.kind in ("=", "||", "sum", *CLAUSES):
            return token.kind == "="
    return False


def _peek_unknowns(parser: Parser) -> set[str]:
    """Return the canonical names in the `over` clause."""
    clause = list(dropwhile(lambda token: token.kind != "over", parser.tokens))[1:]
    tokens = takewhile(lambda token: token.kind in ("name", "quoted", ","), clause)
    return {canonicalize_name(token.value) for token in tokens if token.kind != ","}


def _peek_label(parser: Parser) -> list[Token]:
    """Return the tokens of a leading `V` or `V(t, k)`, if an equals sign follows."""
    first, *rest = parser.tokens[parser.position :]
    if first.kind not in ("name", "quoted") or first.value in parser.functions:
        return []
    label_tail = list(takewhile(lambda token: token.kind != "=", rest))
    pattern = "".join("n" if t.kind in ("name", "quoted") else t.kind for t in label_tail)
    is_label = len(label_tail) < len(rest) and re.fullmatch(r"(\(n([,;]n)*\))?", pattern)
    return [first, *label_tail] if is_label else []


def _has_objective_label(parser: Parser) -> bool:
    """Whether the left side labels an objective, as in `J = ||r||^2` or `f(x) = x^2 over x`."""
    if not (label := _peek_label(parser)):
        return False
    rest = parser.tokens[parser.position + len(label) :]
    right = list(takewhile(lambda token: token.kind not in CLAUSES, rest))
    arguments = {canonicalize_name(token.value) for token in label[2::2]}
    # In a model ^T is a power, so that spelling of the transpose is no evidence of matrices.
    return bool(arguments and arguments <= parser.unknowns) or any(
        token.kind in ("||", "sum")
        or (token.kind == "'" and not re.fullmatch(r"\^\W*T\W*|\.T", token.value))
        or (token.value in MATRIX_FUNCTIONS and following.value == "(")
        for token, following in pairwise(right)
    )
