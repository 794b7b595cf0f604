"""Bind the names of a model equation to table columns, parameters and constants."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from derive.errors import LimitError, ReadError
from derive.syntax.clauses import parse_model
from derive.syntax.lexer import quote_name
from derive.syntax.limits import MAX_NAMES
from derive.syntax.names import canonicalize_name, check_joined_names
from derive.syntax.tree import Binary, Call, Name, Node, collect_names


class ColumnReference(Name):
    """A reference to a column. `name` is the column's name in the table."""


class Parameter(Name):
    """A free or fixed parameter."""


class Pi(Name):
    """The constant π."""


def _create_missing_column_error(use: Name, hint: str) -> Exception:
    return ReadError(f"There is no column '{use.spelling}'. {hint}".rstrip(), use.span)


@dataclass(frozen=True)
class ColumnResolver:
    """Resolves names to columns. `find` ignores case, and returns None if nothing matches.

    The `reserved` columns are the weights and the groups.
    """

    names: Sequence[str]
    find: Callable[[str], str | None]
    reserved: Collection[str] = ()
    create_error: Callable[[Name, str], Exception] = _create_missing_column_error

    def find_exact(self, use: Name) -> str | None:
        if use.spelling in self.names:
            return use.spelling
        return next((name for name in self.names if canonicalize_name(name) == use.name), None)

    def resolve_column(self, use: Name, hint: str = "") -> ColumnReference:
        """Resolve `use` to a column, or raise the error that `create_error` builds with `hint`."""
        if (column := self.find_exact(use) or self.find(use.spelling)) is None:
            raise self.create_error(use, hint)
        return ColumnReference(use.span, column, use.spelling)

    def bind_columns(self, node: Node, hint: str = "") -> Node:
        """Bind an expression in which every name must be a column or a constant."""

        def resolve_name(use: Name) -> Node:
            is_pi = self.is_constant(use, "pi")
            return Pi(use.span, "pi", "pi") if is_pi else self.resolve_column(use, hint)

        return _bind_names(node, resolve_name, lambda use: self.is_constant(use, "e"))

    def is_constant(self, use: Name, constant: str) -> bool:
        return use.name == constant and not use.is_quoted and not self.find_exact(use)


@dataclass(frozen=True, eq=False)
class BoundEquation:
    """A bound equation, whose names are `ColumnReference`, `Parameter` and `Pi` nodes."""

    text: str
    response: Node
    curve: Node
    parameters: tuple[str, ...]
    predictors: tuple[str, ...]


def read_model(text: str, resolver: ColumnResolver, named: Collection[str] = ()) -> BoundEquation:
    """Parse and bind `text`. `named` has the canonical names with a start, bound or fixed value."""
    statement = parse_model(text)
    spans = [item.left.span for item in statement.constraints]
    if spans := spans + [item.subject.span for item in statement.declarations]:
        message = "A fit takes no 'where' or 'subject to'. Use `bounds` or `fixed` instead."
        raise ReadError(message, spans[0])
    assert statement.response
    declared = [name.name for name in statement.unknowns]
    listed = {*declared, *named}
    given = {name.name for name in statement.given or ()}
    for use in collect_names(statement.response):
        if use.name in listed:
            message = f"'{use.spelling}' is a parameter, but the left side must contain only data."
            raise ReadError(f"{message} Move it to the right side.", use.span)
    inferred: list[Name] = []

    def resolve_name(use: Name) -> Node:
        if use.name in listed:
            return Parameter(use.span, use.name, use.spelling)
        if resolver.is_constant(use, "pi"):
            return Pi(use.span, "pi", "pi")
        if declared or use.name in given or use.is_quoted or resolver.find_exact(use):
            if not resolver.find_exact(use):
                known = {*listed, *map(canonicalize_name, resolver.names)}
                check_joined_names([use], known, [statement.objective])
            return resolver.resolve_column(use, "If it is a parameter, list it after 'over'.")
        inferred.append(use)
        return Parameter(use.span, use.name, use.spelling)

    def is_euler(use: Name) -> bool:
        return "e" not in listed and resolver.is_constant(use, "e")

    response = resolver.bind_columns(statement.response, "The left side must contain only data.")
    curve = _bind_names(statement.objective, resolve_name, is_euler)
    used = [node.name for node in curve.walk() if isinstance(node, Parameter)]
    for name in statement.unknowns:
        if name.name not in used:
            message = f"'{name.spelling}' is not in the model. Use it, or remove it here."
            raise ReadError(message, name.span)
    parameters = tuple(dict.fromkeys(declared + used))
    model = BoundEquation(text, response, curve, parameters, collect_columns(curve))
    has_euler = any(use.name == "e" for use in {*collect_names(statement.objective)} - {*inferred})
    _check_inferred_parameters(model, inferred, resolver, has_euler)
    _check_roles(model, resolver)
    return model


def collect_columns(*roots: Node) -> tuple[str, ...]:
    nodes = (node for root in roots for node in root.walk())
    return tuple(dict.fromkeys(node.name for node in nodes if isinstance(node, ColumnReference)))


def substitute_parameters(node: Node, replacements: Mapping[str, Node]) -> Node:
    """Return `node` with the parameters in `replacements` replaced."""
    return node.map_names(
        lambda use: replacements.get(use.name, use) if isinstance(use, Parameter) else use
    )


def _bind_names(
    node: Node, resolve_name: Callable[[Name], Node], is_euler: Callable[[Name], bool]
) -> Node:
    match node:
        case Name():
            return resolve_name(node)
        case Binary(operator="^", left=Name() as base) if is_euler(base):
            return Call(node.span, "exp", (_bind_names(node.right, resolve_name, is_euler),))
    return node.map_children(lambda child: _bind_names(child, resolve_name, is_euler))


def _check_inferred_parameters(
    model: BoundEquation, inferred: list[Name], resolver: ColumnResolver, has_euler: bool
) -> None:
    """Reject an inferred parameter that may be a typo. `has_euler`: `e^` was bound as exp."""
    used_columns = {*model.predictors, *collect_columns(model.response), *resolver.reserved}
    unused = [name for name in resolver.names if name not in used_columns]
    known = {*model.parameters, *map(canonicalize_name, resolver.names)}
    over_hint = f"add 'over {', '.join(map(quote_column_name, model.parameters))}'"
    for use in inferred:
        check_joined_names([use], known, [model.curve], f"For a parameter, {over_hint}.")
        if use.name == "e" and has_euler:
            message = "Here 'e' is a parameter, but 'e^' is the exponential. Write exp(…), or"
            raise ReadError(f"{message} {over_hint} to make both the parameter.", use.span)
        for column in unused if sum(map(str.isalpha, use.spelling)) >= 3 else ():
            if _is_probable_typo(use.spelling, column):
                raise ReadError(
                    f"'{use.spelling}' is not a column, but '{column}' is. For the column, "
                    f"write '{quote_column_name(column)}'. For a parameter, {over_hint}.",
                    use.span,
                )


def _check_roles(model: BoundEquation, resolver: ColumnResolver) -> None:
    parameters, span = model.parameters, model.curve.span
    columns = ", ".join(map(quote_column_name, resolver.names[:12]))
    columns += ", …" * (len(resolver.names) > 12)
    if len(parameters) > MAX_NAMES:
        raise LimitError(f"There are {len(parameters)} parameters; the limit is {MAX_NAMES}.")
    if not collect_columns(model.response):
        message = f"The left side must use a column. The columns are {columns}."
        raise ReadError(message, model.response.span)
    if not parameters:
        message = "Every name here is a column, so there is nothing to fit. List the parameters "
        raise ReadError(message + "after 'over', or write terms, as in 'y ~ x'.", span)
    if not model.predictors and len(parameters) > 1:
        raise ReadError(
            f"No name here is a column, so {', '.join(parameters)} are all parameters. "
            f"Use one of the columns: {columns}.",
            span,
        )


def quote_column_name(column: str) -> str:
    """Return `column` in the model syntax, with backticks if it needs them."""
    return quote_name(column, matrices=False)


def _is_probable_typo(name: str, column: str) -> bool:
    """Whether the names differ only in case, or have a Damerau-Levenshtein distance of 1."""
    if name.casefold() == column.casefold():
        return True
    pairs = enumerate(zip(name, column, strict=False))
    prefix_length = next((i for i, (a, b) in pairs if a != b), min(len(name), len(column)))
    a, b = name[prefix_length:], column[prefix_length:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
