"""Semantic checks that reject statements which parse, but are ambiguous or inconsistent."""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product

from derive.errors import LimitError, NoClosedFormError, ReadError, UnsupportedError
from derive.semantics.kind_inference import COLUMN, MATRIX, SCALAR, get_kind_key
from derive.semantics.problem import allocate_name
from derive.semantics.symbol_table import SemanticAnalyzer
from derive.syntax.clauses import INEQUALITY_MESSAGE, MATRIX_TRAITS
from derive.syntax.lexer import quote_name
from derive.syntax.limits import MAX_CONSTRAINTS, MAX_UNKNOWNS
from derive.syntax.names import check_joined_names, split_accent
from derive.syntax.parser import EXPECTATION_HINT
from derive.syntax.tree import Binary, Call, IndexedSum, Name, Node, Statement, Terms, collect_names

_MATRIX_OPERATIONS = frozendict(norm="norm", sum_squares="norm", transpose="transpose", tr="trace")
_ENTRY_SUFFIX = re.compile(r"_?(?P<position>[1-9]\d*)|_?0|_[a-z]")


def check_names(statement: Statement, roots: Sequence[Node]) -> None:
    """Run the checks that precede kind and shape inference."""
    if len(statement.unknowns) > MAX_UNKNOWNS:
        count = len(statement.unknowns)
        raise LimitError(f"There are {count} unknowns; the limit is {MAX_UNKNOWNS}. Use a vector.")
    if (count := len(statement.constraints)) > MAX_CONSTRAINTS:
        raise LimitError(f"There are {count} constraints; the limit is {MAX_CONSTRAINTS}.")
    unknowns = {name.name for name in statement.unknowns}
    listed = statement.listed_names
    uses = collect_names(*roots)
    known = {name.name for name in listed} | {"pi"}
    check_joined_names([use for use in uses if use.name not in known], unknowns, roots)
    _check_unbound_indices(roots, known)
    sizes = {size for item in statement.declarations for size in item.shape or ()}
    used = {use.name for use in uses}
    for name in listed:
        if name.name not in used and name.name not in sizes:
            matches = difflib.get_close_matches(name.name, used, 1)
            hint = f"Did you mean '{quote_name(matches[0])}'?" if matches else "Use or remove it."
            raise ReadError(f"'{name.spelling}' is not in the problem. {hint}", name.span)
    if unknowns.isdisjoint(use.name for use in collect_names(statement.objective)):
        message = "The objective contains no unknown. Check the names after 'over'."
        raise ReadError(message, statement.objective.span)
    for name in statement.given or ():
        if name.name in unknowns:
            raise ReadError("An unknown cannot also be listed after 'given'.", name.span)
    for item in statement.declarations:
        if item.subject.name in unknowns and item.trait in MATRIX_TRAITS:
            message = f"An unknown cannot be declared {item.trait}. Remove this declaration."
            raise UnsupportedError(message, item.subject.span)
        if item.subject.name in unknowns and item.trait:
            raise NoClosedFormError(INEQUALITY_MESSAGE, item.subject.span)


def check_pair_names(roots: Sequence[Node], declared: set[str]) -> None:
    """Reject `ab` beside `a` and `b`, and unbound indices, in the two sides of an identity."""
    uses = collect_names(*roots)
    names = {use.name for use in uses}
    joined = [
        use
        for use in uses
        if set(use.name) <= names - {use.name}
        if use.name not in declared and not split_accent(use.name)[1]
    ]
    check_joined_names(joined, {use.name[1:] for use in joined}, roots)
    _check_unbound_indices(roots, declared)


def _check_unbound_indices(roots: Sequence[Node], listed: set[str]) -> None:
    """Reject a name such as `x_j` whose subscript looks like an index, but is bound by no sum."""
    indices = {node.index for root in roots for node in root.walk() if isinstance(node, IndexedSum)}
    for use in collect_names(*roots) if indices else ():
        stem, _, subscript = use.name.rpartition("_")
        is_index = 0 < len(subscript) <= 2 and set(subscript) <= indices | {"i", "j"}
        if stem and is_index and not use.index and use.name not in listed:
            index = next((letter for letter in subscript if letter not in indices), subscript[-1])
            message = (
                f"'{use.spelling}' is outside sum_{index}. A sum ends at the next + or -, so put "
                f"its whole body in brackets. For a plain name, add "
                f"'where {quote_name(use.name)}: scalar'."
            )
            raise ReadError(message, use.span)


def check_operands(analyzer: SemanticAnalyzer, unknowns: Collection[str] = ()) -> None:
    """Reject operands whose inferred kind conflicts with the notation around them."""
    for call in (node for node in analyzer.nodes if isinstance(node, Call)):
        if call.two_norm_order and analyzer.get_kind(call.arguments[0]) == MATRIX:
            frobenius = call.span.replace_part(call.two_norm_order, "F")
            message = "The 2-norm of a matrix is the spectral norm, which is not supported. For the"
            raise ReadError(f"{message} Frobenius norm, write '{frobenius}'.", call.span)
    for use, evidence in _find_kind_conflicts(analyzer, unknowns):
        vector, matrix = _format_array_declarations(use.name, analyzer)
        message = (
            f"'{use.span.source_text or use.name}' would be read as a {analyzer.get_kind(use)}, "
            f"which conflicts with {evidence}. For a scalar, add '{vector}'. For a row of a "
            f"matrix, add '{matrix}'. A sum over matrices is not supported: write out its terms, "
            "as in '||A1 x - b1||^2 + ||A2 x - b2||^2'."
        )
        raise (UnsupportedError if use.name[0].isupper() else ReadError)(message, use.span)


def _format_array_declarations(name: str, analyzer: SemanticAnalyzer) -> tuple[str, str]:
    """Return the clauses that declare `name` a vector and a matrix, with its inferred rows."""
    vector = f"where {quote_name(name)}: {analyzer.format_sizes(name)[0]}"
    return vector, f"{vector} x {allocate_name('pqr', set(analyzer.sizes.used_names))}"


def _find_kind_conflicts(
    analyzer: SemanticAnalyzer, unknowns: Collection[str]
) -> Iterator[tuple[Name, str]]:
    """Yield each undeclared `x_i` that is written as a vector or matrix, with the evidence."""
    entries = [node for node in analyzer.nodes if isinstance(node, Name) and len(node.index) == 1]
    undeclared = [use for use in entries if use.name not in analyzer.known_kinds]
    scalars = [use for use in undeclared if analyzer.get_kind(use) == SCALAR]
    # The transpose in x_i' b establishes that x_i is a vector, but A_k' may be a matrix.
    uncertain = [use for use in undeclared if use in scalars or use.name[0].isupper()]
    products = [n.children for n in analyzer.nodes if isinstance(n, Binary) and n.operator == "*"]
    cofactors = {one: other for pair in products for one, other in (pair, pair[::-1])}
    free_unknowns = set(unknowns) - set(analyzer.known_kinds)
    # In a X_i b, the left operand of b is the product that ends with X_i.
    lefts = [left for left, right in products if get_kind_key(right) in free_unknowns]
    rows = [*lefts, *(n.right for n in lefts if isinstance(n, Binary) and n.operator == "*")]
    for use in undeclared:
        if use.name in analyzer.ambiguous_entries:
            yield use, "another valid reading"
    for use in scalars:
        if use.is_bold:
            yield use, "its bold font"
        is_row = use in rows or analyzer.get_kind(cofactors.get(use, use)) != SCALAR
        if use.name[0].isupper() and is_row:
            yield use, "its capital letter"
    for call in (node for node in analyzer.nodes if isinstance(node, Call) and uncertain):
        operation, uses = _MATRIX_OPERATIONS.get(call.function), collect_names(call)
        has_known_entry = any(use in entries and use not in uncertain for use in uses)
        if not operation or has_known_entry or analyzer.get_kind(call.arguments[0]) != SCALAR:
            continue
        names = {use.name for use in uses if not use.index} - set(analyzer.known_kinds)
        # Factors come first: in y_i - x_i b it is x, not y, that may be a matrix.
        for use in sorted(uncertain, key=lambda use: use not in cofactors):
            if use in uses or get_kind_key(cofactors.get(use, use)) in names:
                yield use, f"the {operation}"


def check_shapes(statement: Statement, analyzer: SemanticAnalyzer) -> None:
    """Run the checks on the inferred kinds and shapes."""
    unknowns = {name.name for name in statement.unknowns}
    for name in (*statement.unknowns, *(statement.given or ())):
        if name.name not in analyzer.variables:
            message = f"'{name.spelling}' is a size, and sizes are inferred. Remove it here."
            raise ReadError(message, name.span)
    given = unknowns | {name.name for name in statement.given or ()}
    for used in analyzer.variables if statement.given is not None else ():
        if used not in given:
            message = f"'{used}' is neither an unknown nor given. Add it to 'over' or 'given'."
            raise ReadError(message, analyzer.uses[used].span)
    _check_possible_functions(statement, analyzer)
    if not statement.response:
        check_operands(analyzer, unknowns)
        _check_entries_of_unknowns(statement, analyzer)
    sums = [node for node in analyzer.nodes if isinstance(node, IndexedSum)]
    summed = {part for node in sums for part in node.walk()}
    for node in analyzer.nodes:
        if isinstance(node, Terms) and node not in summed and analyzer.kinds[node] != SCALAR:
            _check_broadcast_unknown(node, unknowns, analyzer)
        if isinstance(node, Binary) and node.operator == "*":
            _check_capital_factor(node, unknowns, analyzer, is_summed=node in summed)


def _check_possible_functions(statement: Statement, analyzer: SemanticAnalyzer) -> None:
    """Reject the `f` of `f(x + 1)` if it would be scalar data that has no other use."""
    spans = {name.span for name in statement.possible_functions}
    uses = [node for node in analyzer.nodes if isinstance(node, Name)] if spans else []
    variables = {use.name for use in [*uses, *statement.listed_names] if use.span not in spans}
    variables |= {*analyzer.known_kinds, *(["E"] if statement.response else [])}
    for use in uses:
        if use.name not in variables and analyzer.get_kind(use) == SCALAR:
            label = use.span.source_text
            hint = "For a function, write its formula, or pass its values as data."
            message = f"'{label}' here has two readings. For a product, write '{label} *'."
            hint = EXPECTATION_HINT if use.name.startswith("E") else hint
            raise ReadError(f"{message} {hint}", use.span)


def _check_entries_of_unknowns(statement: Statement, analyzer: SemanticAnalyzer) -> None:
    """Reject a name such as `b_1` that may denote an entry of the vector unknown `b`."""
    objective = statement.objective
    terms = [(term,) for term in (objective.terms if isinstance(objective, Terms) else [objective])]
    groups = [*terms, *((item.left, item.right) for item in statement.constraints)]
    listed = {name.name for name in statement.listed_names}
    arrays = [name.name for name in statement.unknowns if analyzer.kinds[name.name] != SCALAR]
    for array, (name, use) in product(arrays, analyzer.uses.items()):
        match = name.startswith(array) and _ENTRY_SUFFIX.fullmatch(name, len(array))
        if not match or name in listed or name not in analyzer.variables:
            continue
        is_related = any({array, name} <= {n.name for n in collect_names(*g)} for g in groups)
        if not is_related or (match["position"] and analyzer.kinds[name] == SCALAR):
            used_names = set(analyzer.sizes.used_names)
            left, right = allocate_name("uvw", used_names), allocate_name("vw", used_names)
            entry = f"{left}' {array}" + f" {right}" * (analyzer.kinds[array] == MATRIX)
            message = (
                f"'{use.spelling}' is a separate name, not an entry of '{array}'. For an entry, "
                f"write '({entry})', with unit vectors as data. For unrelated data, add "
                f"'where {name}: {' x '.join(analyzer.format_sizes(name)) or SCALAR}'."
            )
            raise ReadError(message, use.span)


def _check_broadcast_unknown(node: Terms, unknowns: set[str], analyzer: SemanticAnalyzer) -> None:
    products = [term for term in node.terms if isinstance(term, Binary)]
    multiplied = {name.name for name in collect_names(*products)} & unknowns
    for term in node.terms:
        is_undeclared = isinstance(term, Name) and term.name in unknowns - set(analyzer.declared)
        if isinstance(term, Name) and is_undeclared and multiplied - {term.name}:
            name, shape = quote_name(term.name), " x ".join(analyzer.format_sizes(term.name))
            intercept = f"1 {name}'" if analyzer.kinds[term.name] == MATRIX else f"{name} 1"
            raise ReadError(
                f"There is no broadcasting. For an intercept, write '{intercept}'. For an "
                f"unknown with a separate entry in each row, add 'where {name}: {shape}'.",
                term.span,
            )


def _check_capital_factor(
    node: Binary, unknowns: set[str], analyzer: SemanticAnalyzer, *, is_summed: bool
) -> None:
    """Reject `(X b - y)^2` and `H x_k`, where a capital that is no matrix multiplies a scalar."""
    left, right = node.children
    if not (isinstance(left, Name) and isinstance(right, Name) and left.name[0].isupper()):
        return
    if left.index or {left.name, right.name} & {*analyzer.declared, *analyzer.size_names}:
        return
    kind = analyzer.get_kind(left)
    if is_summed and kind == COLUMN:
        vector, matrix = _format_array_declarations(left.name, analyzer)
        message = f"'{left.spelling}' has two readings. For a vector, add '{vector}'."
        raise ReadError(f"{message} For a matrix, add '{matrix}'.", node.span)
    is_scalar_unknown = right.name in unknowns and analyzer.get_kind(right) == SCALAR
    if not is_summed and kind != MATRIX and is_scalar_unknown:
        raise ReadError(
            f"This looks like a matrix times a vector, but '{right.spelling}' is inferred "
            f"to be a scalar. Square a vector as ||…||^2, write an intercept as 'c 1', or "
            f"add 'where {quote_name(right.name)}: scalar'.",
            node.span,
        )
