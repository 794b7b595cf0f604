"""Parse a formula such as `y ~ x + z` into design terms, bound to the columns of a table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

from derive.errors import LimitError, ReadError, Span
from derive.semantics.model_binding import ColumnReference, ColumnResolver, collect_columns
from derive.syntax.limits import MAX_EXPANDED_TERMS, MAX_POWER
from derive.syntax.parser import Parser
from derive.syntax.tree import Binary, Name, Node, Number

_NOT_A_COLUMN = "After '~' every name is a column. For parameters, write an equation with '='."
_USAGES = frozendict(
    poly=f"Write poly(x, 3), with an integer degree from 1 to {MAX_POWER}.",
    C="C(…) takes the name of one column.",
    I="I(…) takes one expression.",
)


@dataclass(frozen=True)
class Factor:
    """A column or an expression in columns. `C(g)` and text columns are categorical."""

    name: str
    node: Node = field(compare=False)
    is_categorical: bool = False
    is_implicitly_categorical: bool = field(default=False, compare=False)
    """Whether the factor is categorical only because the column contains text."""
    is_from_dot: bool = field(default=False, compare=False)


type Term = tuple[Factor, ...]
"""A product of factors. The empty product is the intercept."""


@dataclass(frozen=True, eq=False)
class TermsModel:
    text: str
    response: Node
    terms: tuple[Term, ...]
    predictors: tuple[str, ...]


def has_terms(text: str) -> bool:
    """Whether `text` contains a tilde outside backticks."""
    return any("~" in part for part in text.split("`")[::2])


def read_terms(
    text: str, resolver: ColumnResolver, get_column_kind: Callable[[str], str]
) -> TermsModel:
    """Parse and bind `text`. `get_column_kind` returns "number", "date" or "text"."""
    parser = Parser(text, matrices=False)
    left_side = parser.parse_expression()
    response = resolver.bind_columns(left_side, "The left side must contain only data.")
    if not (response_columns := collect_columns(response)):
        raise ReadError("The left side must use a column.", response.span)
    parser.expect("~", "A model has either '=' or '~', with the response on its left.")
    excluded_columns = {*response_columns, *resolver.reserved}
    terms = _TermParser(parser, resolver, get_column_kind, excluded_columns).parse_sum([()])
    parser.expect_end()
    if not terms:
        raise ReadError("The model has no terms left. Add one, or keep the intercept.")
    for factor in (term[0] for term in terms if len(term) == 1):
        if factor.name == get_label(response):
            message = "The response cannot predict itself. Remove this term."
            raise ReadError(message, factor.node.span)
    predictors = collect_columns(*(factor.node for term in terms for factor in term))
    return TermsModel(text, response, tuple(sorted(terms, key=len)), predictors)


def get_label(node: Node) -> str:
    """Return the expression's label in a result."""
    if isinstance(node, ColumnReference):
        return node.name
    return " ".join(node.span.source_text.split())


@dataclass
class _TermParser:
    """A recursive-descent parser whose rules return the expanded list of terms."""

    parser: Parser
    resolver: ColumnResolver
    get_column_kind: Callable[[str], str]
    excluded_columns: set[str]

    def parse_sum(self, terms: list[Term]) -> list[Term]:
        parser = self.parser
        start = minuend_start = parser.position
        while (sign := parser.accept("+", "-")) or parser.position == start:
            is_removal, start = sign is not None and sign.kind == "-", parser.position
            if parser.token.kind == "number" and parser.token.value == "0":
                parser.accept("number")
                operand, is_removal = list[Term]([()]), not is_removal
            else:
                operand = self._parse_crossing()
            if not is_removal:
                terms, minuend_start = _deduplicate_terms(terms + operand), start
                continue
            removed = set(map(frozenset, operand))
            if operand != [()] and removed.isdisjoint(map(frozenset, terms)):
                difference = self._format_arithmetic(minuend_start)
                problem = "'-' removes a term, but this term is not in the model. For a difference,"
                raise ReadError(f"{problem} write '{difference}'.", self._get_span(minuend_start))
            terms = [term for term in terms if frozenset(term) not in removed]
        if parser.token.kind == "/":
            outer = self._get_span(start).source_text
            inner_start = parser.position = parser.position + 1
            self._parse_group()
            inner = self._get_span(inner_start).source_text
            nested = f"{outer} + {f'({outer})' if '*' in outer else outer}:{inner}"
            readings = f"'{self._format_arithmetic(start)}' to divide, or '{nested}' to nest"
            raise ReadError(f"'/' has two readings. Write {readings}.", self._get_span(start))
        if parser.token.kind in ("name", "quoted", "number", "("):
            parser.raise_error(
                "Join terms with '+', and factors with ':'. Put `a long name` in backticks."
            )
        return terms

    def _get_span(self, start: int) -> Span:
        """Return the span from token number `start` to the cursor."""
        return self.parser.tokens[start].span.extend_to(self.parser.previous.span)

    def _format_arithmetic(self, start: int) -> str:
        """Return the terms from token number `start` to the cursor as arithmetic in `I(…)`."""
        span = self._get_span(start)
        text = span.source_text
        pairs = list(pairwise(self.parser.tokens[start : self.parser.position]))
        for token, following in reversed(pairs):
            if token.kind == ":" or (token.value, following.kind) == ("I", "("):
                first, last = token.span.start - span.start, token.span.end - span.start
                text = text[:first] + "*" * (token.kind == ":") + text[last:]
        return f"I({text})"

    def _parse_crossing(self) -> list[Term]:
        start = self.parser.position
        terms = self._parse_interaction()
        while self.parser.accept("*", ".*"):
            operands = self._parse_interaction()
            products = self._multiply_terms(terms, operands, start)
            terms = _deduplicate_terms(terms + operands + products)
        return terms

    def _parse_interaction(self) -> list[Term]:
        start = self.parser.position
        terms = self._parse_group()
        while self.parser.accept(":"):
            terms = self._multiply_terms(terms, self._parse_group(), start)
        return terms

    def _multiply_terms(self, left: list[Term], right: list[Term], start: int) -> list[Term]:
        if len(left) == 1 and left == right:
            square = self._format_arithmetic(start)
            problem = "A product of a factor with itself has two readings. Write the factor once"
            raise ReadError(f"{problem}, or its square as '{square}'.", self._get_span(start))
        if len(left) * len(right) > MAX_EXPANDED_TERMS:
            raise LimitError(
                f"Products may expand to at most {MAX_EXPANDED_TERMS:,} terms. Use fewer."
            )
        return _deduplicate_terms([tuple(dict.fromkeys(a + b)) for a in left for b in right])

    def _parse_group(self) -> list[Term]:
        parser, start = self.parser, self.parser.position
        terms: list[Term]
        if dot := parser.accept("."):
            names = [name for name in self.resolver.names if name not in self.excluded_columns]
            numeric = [name for name in names if self.get_column_kind(name) == "number"]
            columns = [ColumnReference(dot.span, name, name) for name in numeric]
            terms = [(Factor(column.name, column, is_from_dot=True),) for column in columns]
        elif parser.token.kind == "(":
            terms = parser.parse_bracketed(lambda: self.parse_sum([]))
        elif number := parser.accept("number"):
            if number.value != "1":
                message = "A number is not a term. Put arithmetic in I(…), as in I(2 x)."
                raise ReadError(message, number.span)
            return [()]
        else:
            return [(factor,) for factor in self._parse_factors()]
        base = self._get_span(start).source_text
        if power := parser.accept("^", "exponent"):
            degree = parser.parse_operand().span.source_text if power.kind == "^" else power.value
            advice = f"Write '{self._format_arithmetic(start)}' for the power"
            if len(terms) > 1 and degree in ("2", "3", "4"):
                advice += f", or '{'*'.join([base] * int(degree))}' for the interactions"
            raise ReadError(f"A power of terms has two readings. {advice}.", self._get_span(start))
        return terms

    def _parse_factors(self) -> list[Factor]:
        """Parse a column, a call or a power. `poly(x, 3)` gives one factor for each term."""
        parser, token = self.parser, self.parser.token
        is_special = token.kind == "name" and token.value in _USAGES
        if is_special and parser.tokens[parser.position + 1].kind == "(":
            parser.accept("name")
            arguments = parser.parse_bracketed(lambda: parser.parse_list(parser.parse_expression))
            return self._bind_call(
                token.value, arguments, token.span.extend_to(parser.previous.span)
            )
        node = self.resolver.bind_columns(parser.parse_term_factor(), _NOT_A_COLUMN)
        match node:
            case ColumnReference(name=name) if self.get_column_kind(name) == "text":
                return [Factor(name, node, is_categorical=True, is_implicitly_categorical=True)]
            case Binary(operator="^", right=Number(value=power)) if power.denominator == 1:
                return [_create_power_factor(node.left, int(power), node.span)]
        return [Factor(get_label(node), node)]

    def _bind_call(self, function: str, arguments: tuple[Node, ...], span: Span) -> list[Factor]:
        match function, arguments:
            case "poly", (base, Number(value=degree)) if degree in range(1, MAX_POWER + 1):
                base = self.resolver.bind_columns(base, _NOT_A_COLUMN)
                return [_create_power_factor(base, k + 1, base.span) for k in range(int(degree))]
            case "C", (Name() as use,):
                column = self.resolver.resolve_column(use)
                return [Factor(column.name, column, is_categorical=True)]
            case "I", (argument,):
                node = self.resolver.bind_columns(argument, _NOT_A_COLUMN)
                return [Factor(" ".join(span.source_text.split()), node)]
        raise ReadError(_USAGES[function], span)


def _create_power_factor(base: Node, power: int, span: Span) -> Factor:
    name = get_label(base)
    if power == 1:
        return Factor(name, base)
    name = f"({name})" if len(base.children) > 1 or name.startswith("-") else name
    return Factor(f"{name}^{power}", Binary(span, "^", base, Number(span, Fraction(power))))


def _deduplicate_terms(terms: list[Term]) -> list[Term]:
    first: dict[frozenset[Factor], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())
