"""The recursive-descent expression parser for objectives, formulas and models."""

import difflib
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NoReturn

from derive.errors import LimitError, NoClosedFormError, ReadError, Span
from derive.functions import FUNCTION_SPELLINGS
from derive.syntax import limits
from derive.syntax.lexer import OPERAND_STARTS, Token, quote_name, tokenize
from derive.syntax.names import (
    MATRIX_FUNCTIONS,
    OPERATOR_WORD,
    STANDARD_DEVIATIONS,
    canonicalize_name,
    split_name,
)
from derive.syntax.tree import (
    Binary,
    Call,
    IndexedSum,
    Name,
    Node,
    Number,
    Size,
    Terms,
    collect_names,
)

_CLOSING_BRACKETS = frozendict({"(": ")", "[": "]", "{": "}", "\\{": "\\}"})
_SUM_LIMITS = re.compile(r"(?:\\?sum(?:\\limits)?|[∑Σ])_?\{?\s*([A-Za-z])\s*(?:=\s*([01]))?\s*\}?")
_BOLD_FONT = re.compile(r"\\(?:mathbf|boldsymbol|bm|vec|textbf)")
_CALL_GAP = re.compile(r"|(?:\s|\\!)*\\(?:left|[bB]igg?l?)\s*")
"""The text between a function's name and its bracket. Plain whitespace denotes a product."""
_NESTING_MESSAGE = f"An expression may have a nesting depth of at most {limits.MAX_NESTING}."
EXPECTATION_HINT = "For an expectation, sum over the samples, as in 'sum_i (y_i - w' x_i)^2'."
_EQUIVALENT_FORMULAS = frozendict(
    lg="log10({0})",
    log1p="log(1 + {0})",
    expm1="(exp({0}) - 1)",
    erfc="(1 - erf({0}))",
    sinc="(sin({0}) / {0})",
    pow="({0}^{1})",
    pinv="(inv({0}' {0}) {0}')",
)
"""Suggestions for well-known functions that are not in the registry."""
_FUNCTION_LETTERS = re.compile("[fgEH]|[Pp]hi|[Pp]si|[Gg]amma|sigma|rho|delta|Theta")
"""Names that conventionally denote a function or an expectation."""


class Parser:
    """A cursor over the tokens of `text`. If `matrices` is False, every name is a scalar."""

    def __init__(self, text: str, *, matrices: bool = True) -> None:
        self.tokens = tokenize(text, matrices=matrices)
        self.position = 0
        self.matrices = matrices
        self.functions = FUNCTION_SPELLINGS | (MATRIX_FUNCTIONS if matrices else {})
        self.unknowns: set[str] = set()
        self.possible_functions: list[Name] = []
        """The factors that may be functions instead. Their inferred kinds decide."""
        self._open_delimiters: list[str] = []
        self._indices: list[str] = []
        self._term_depth: int | None = None

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    @property
    def previous(self) -> Token:
        return self.tokens[self.position - 1]

    def accept(self, *kinds: str) -> Token | None:
        if self.token.kind not in kinds:
            return None
        self.position += 1
        return self.previous

    def expect(self, kind: str, message: str) -> Token:
        return self.accept(kind) or self.raise_error(message)

    def raise_error(self, message: str, span: Span | None = None) -> NoReturn:
        raise ReadError(message, span or self.token.span)

    def expect_end(self) -> None:
        if self.token.kind != "end":
            problem = f"'{self.token.span.source_text}' is not expected here."
            if self.token.kind == ")":
                self.raise_error(f"{problem} There is no matching opening bracket.")
            self.raise_error(f"{problem} Remove it, or add an operator.")

    def parse_list[Item](self, parse_item: Callable[[], Item]) -> tuple[Item, ...]:
        items = [parse_item()]
        while self.accept(","):
            items.append(parse_item())
        return tuple(items)

    def parse_name(self) -> Name:
        token = self.accept("name", "quoted") or self.raise_error("A name is expected here.")
        is_quoted = token.kind == "quoted"
        name = token.value if is_quoted else canonicalize_name(token.value)
        stem, _, index = name.rpartition("_")
        if stem and index and len(set(index)) == len(index) and set(index) <= set(self._indices):
            is_bold = bool(_BOLD_FONT.match(token.span.source_text))
            return Name(token.span, stem, token.value.rpartition("_")[0], is_quoted, index, is_bold)
        return Name(token.span, name, token.value, is_quoted)

    def parse_expression(self) -> Node:
        start = self.token.span
        signs: list[int] = []
        terms: list[Node] = []
        while (sign := self.accept("+", "-")) or not terms:
            signs.append(-1 if sign and sign.kind == "-" else 1)
            terms.append(self.parse_product())
        if signs == [1]:
            return terms[0]
        return Terms(self._get_span(start), tuple(signs), tuple(terms))

    def parse_product(self, *, is_sum_body: bool = False) -> Node:
        """Parse a product. The body of a sum ends at the next sum over the same index."""
        start = self.token.span
        node = last = self.parse_factor()
        for _ in range(limits.MAX_FACTORS):
            if is_sum_body and self._is_at_repeated_index():
                return node
            operator_token = self.accept("*", "/", ".*", "./")
            if not operator_token and not self._is_at_operand():
                return node
            if not operator_token and self.token.kind == "number":
                self._check_juxtaposed_number()
            operator = operator_token.kind if operator_token else "*"
            first = self.token
            factor = self.parse_factor()
            if operator == "/" and self._is_at_operand():
                if self._is_denominator_ambiguous(node, last, factor):
                    self._reject_quotient(start, first.span)
            elif (
                isinstance(last, Name)
                and not operator_token
                and _is_possible_call(last, first, factor)
            ):
                self.possible_functions.append(last)
            operator = operator if self.matrices else operator.lstrip(".")
            node, last = Binary(self._get_span(start), operator, node, factor), factor
        raise LimitError(f"A product may have at most {limits.MAX_FACTORS} factors.", start)

    def parse_factor(self) -> Node:
        """Parse an operand with its sign, powers and transposes."""
        start = self.token.span
        if sign := self.accept("-", "+"):
            node = self._parse_nested("", self.parse_factor)
            return Terms(self._get_span(start), (-1,), (node,)) if sign.kind == "-" else node
        node = self.parse_operand()
        for _ in range(limits.MAX_NESTING):
            if self.matrices and self.accept("'"):
                node = Call(self._get_span(start), "transpose", (node,))
            elif token := self.accept("exponent"):
                node = _create_power(self._get_span(start), "^", node, self._parse_number(token))
            elif token := self.accept("^", ".^"):
                exponent = self._parse_exponent(node, start)
                operator = token.kind if self.matrices else "^"
                node = _create_power(self._get_span(start), operator, node, exponent)
            else:
                return node
        raise LimitError(_NESTING_MESSAGE, start)

    def parse_term_factor(self) -> Node:
        """Parse a factor of a `~` model, where suggested arithmetic must be wrapped in `I(…)`."""
        self._term_depth = len(self._open_delimiters)
        node = self.parse_factor()
        self._term_depth = None
        return node

    def parse_operand(self) -> Node:
        token = self.token
        if self.accept("number"):
            return self._parse_number(token)
        if token.kind in ("name", "quoted"):
            return self._parse_name_or_call()
        if token.kind == "(":
            return self.parse_bracketed(self.parse_expression)
        if self.accept("||", "|"):
            return self._parse_norm(token)
        if self.accept("frac"):
            numerator, denominator = self._parse_fraction_operand(), self._parse_fraction_operand()
            return Binary(self._get_span(token.span), "/", numerator, denominator)
        if self.accept("sum"):
            return self._parse_indexed_sum(token)
        actual = "the text ends" if token.kind == "end" else f"found '{token.span.source_text}'"
        return self.raise_error(f"A name, a number or a bracket is expected, but {actual}.")

    def parse_bracketed[Item](self, parse_content: Callable[[], Item]) -> Item:
        opener = self.expect("(", "A bracket is expected here.")
        result = self._parse_nested("(", parse_content)
        closer = _CLOSING_BRACKETS[opener.value]
        if self.token.value != closer or not self.accept(")"):
            self.raise_error(f"This bracket is not closed. Add '{closer}'.", opener.span)
        return result

    def _parse_nested[Item](self, opener: str, parse_content: Callable[[], Item]) -> Item:
        if len(self._open_delimiters) >= limits.MAX_NESTING:
            raise LimitError(_NESTING_MESSAGE, self.token.span)
        self._open_delimiters.append(opener)
        result = parse_content()
        self._open_delimiters.pop()
        return result

    def _get_span(self, start: Span) -> Span:
        """Return the span from `start` to the last consumed token."""
        return start.extend_to(self.previous.span)

    def _is_adjacent_to_previous(self) -> bool:
        return self.token.span.start == self.previous.span.end

    def _is_at_operand(self) -> bool:
        if self.token.kind not in ("|", "||"):
            return self.token.kind in OPERAND_STARTS
        innermost = next((opener for opener in reversed(self._open_delimiters) if opener), None)
        return self.token.kind != innermost or self.token.value.startswith("\\l")

    def _is_at_repeated_index(self) -> bool:
        """Whether the next factor is a sum over an open index, or a denominator with such a sum."""
        depth = 0
        for token in self.tokens[self.position + (self.token.kind in ("*", "/")) :]:
            match = _SUM_LIMITS.fullmatch(token.value) if token.kind == "sum" else None
            if match and match[1] in self._indices:
                return True
            depth += (token.kind == "(") - (token.kind == ")")
            if self.token.kind != "/" or (depth <= 0 and token.value not in self.functions):
                break
        return False

    def _check_juxtaposed_number(self) -> None:
        before, previous, token, following = (self.tokens[self.position + k] for k in range(-2, 2))
        is_ones = self.matrices and token.value == "1"
        if (
            previous.kind == "number"
            and before.kind != "^"
            and following.kind != "/"
            and not is_ones
        ):
            message = "Two numbers are adjacent. Remove the space, or insert an operator."
            self.raise_error(message, previous.span.extend_to(token.span))

    def _quote_suggestion(self, text: str) -> str:
        return f"'I({text})'" if self._term_depth == len(self._open_delimiters) else f"'{text}'"

    def _reject_ambiguity(self, problem: str, start: Span, *readings: str) -> NoReturn:
        """Raise for the text from `start` to the cursor. Each of `readings` can replace it."""
        suggestions = " or ".join(map(self._quote_suggestion, readings))
        self.raise_error(f"{problem} has two readings. Write {suggestions}.", self._get_span(start))

    def _read_factor_texts(self, limit: int = limits.MAX_FACTORS) -> list[str]:
        """Consume up to `limit` juxtaposed factors, and return the text of each."""
        texts: list[str] = []
        while len(texts) < limit and self._is_at_operand():
            start = self.token.span
            self._parse_nested("", self.parse_factor)
            texts.append(self._get_span(start).source_text)
        return texts

    def _is_denominator_ambiguous(self, numerator: Node, last: Node, denominator: Node) -> bool:
        """Whether the next factor may belong to `denominator`. `numerator` ends with `last`."""
        is_closed = self.previous.kind == ")"
        if self._is_adjacent_to_previous() and self.token.kind in ("name", "(") and not is_closed:
            return True
        if not self.matrices:
            return not (isinstance(last, Number) and isinstance(denominator, Number))
        # A coefficient, as in lam/2 b'b, has no power or function of an unknown or an entry.
        is_coefficient = not any(
            use.index or use.name in self.unknowns
            for node in numerator.walk()
            if isinstance(node, Call) or (isinstance(node, Binary) and node.operator == "^")
            for use in collect_names(node)
        )
        name = canonicalize_name(self.token.value)
        is_variance = (
            split_name(name)[0] in STANDARD_DEVIATIONS
            and name not in self.unknowns
            and isinstance(denominator, Number)
            and self.tokens[self.position + 1].kind in ("^", "exponent")
        )
        return not is_closed and (is_variance or not is_coefficient)

    def _reject_quotient(self, start: Span, denominator_start: Span) -> NoReturn:
        quotient, denominator = self._get_span(start), self._get_span(denominator_start)
        factors = self._read_factor_texts(1 if self.matrices else limits.MAX_FACTORS)
        # The 2 pi sigma^2 of a likelihood is one denominator.
        if factors in (["pi"], ["π"], ["\\pi"]):
            factors += self._read_factor_texts(1)
        product = " ".join(factors)
        widened = quotient.replace_part(denominator, f"({denominator.source_text} {product})")
        narrowed = f"({quotient.source_text}) {product}"
        self._reject_ambiguity("This quotient", start, widened, narrowed)

    def _parse_number(self, token: Token) -> Number:
        digits, _, exponent = token.value.lower().partition("e")
        is_out_of_range = len(exponent) > 5 or abs(int(exponent or 0)) > limits.MAX_DECIMAL_EXPONENT
        if is_out_of_range or len(digits) > limits.MAX_DIGITS:
            raise LimitError(
                f"A number may have at most {limits.MAX_DIGITS} digits and an exponent up to "
                f"{limits.MAX_DECIMAL_EXPONENT}.",
                token.span,
            )
        return Number(token.span, Fraction(token.value))

    def _parse_exponent(self, base: Node, base_start: Span) -> Node:
        start = self.token.span
        sign = self.accept("-", "+")
        operand_start = self.token.span
        node = self._parse_nested("", self.parse_operand)
        self._check_exponent(base, node, base_start, start)
        if self.accept("^"):
            nested_exponent = self._parse_nested(
                "", lambda: self._parse_exponent(node, operand_start)
            )
            node = _create_power(self._get_span(start), "^", node, nested_exponent)
        elif token := self.accept("exponent"):
            node = _create_power(self._get_span(start), "^", node, self._parse_number(token))
        return Terms(self._get_span(start), (-1,), (node,)) if sign and sign.kind == "-" else node

    def _check_exponent(self, base: Node, node: Node, base_start: Span, start: Span) -> None:
        """Reject `r^H r` in a problem, and an exponent `node` that may extend past the cursor."""
        power, exponent = self._get_span(base_start), self._get_span(start)
        text = exponent.source_text
        if (
            self.matrices
            and self.unknowns
            and text.strip("{}") in ("H", "t")
            and self._is_at_operand()
        ):
            exponents = ["T", f"({text.strip('{}')})"]
        elif self.previous.kind != ")" and self._is_exponent_ambiguous(base, node, text[0] == "-"):
            rest = ("/" if self.accept("/") else " ") + "".join(self._read_factor_texts(1))
            exponents = [f"({text}{rest})", f"({text}){rest}"]
        else:
            return
        readings = (power.replace_part(exponent, replacement) for replacement in exponents)
        self._reject_ambiguity("This power", base_start, *readings)

    def _is_exponent_ambiguous(self, base: Node, exponent: Node, is_signed: bool) -> bool:
        """Whether the next factor or divisor may belong to the unbracketed `exponent`."""
        is_euler = isinstance(base, Name) and base.name == "e"
        is_adjacent, is_variable = self._is_adjacent_to_previous(), isinstance(exponent, Name)
        if self.token.kind in ("name", "("):
            if self.matrices:
                return is_euler and is_variable
            return is_euler or (is_adjacent and self.token.kind == "name")
        if self.token.kind != "/" or not is_adjacent:
            return False
        divisor = self.tokens[self.position + 1]
        if not isinstance(exponent, Number):
            return (is_euler or isinstance(base, Number)) and divisor.kind in ("name", "number")
        if exponent.value == 1:
            return divisor.kind == "number" or (divisor.kind == "name" and not is_signed)
        # Unlike x^3/2, the x^2/2 and x^3/6 of a series do not resemble fractional powers.
        is_fraction = f"{exponent.value}/{divisor.value}" in ("3/2", "5/2", "2/3", "4/3", "3/4")
        return is_fraction and not self.matrices

    def _parse_name_or_call(self) -> Node:
        preceding, name = self.previous, self.parse_name()
        spelling = name.spelling
        if self.token.kind == "(":  # The subscript of \log_{10} is part of the function's name.
            spelling = re.sub(r"_(?=\d+$)", "", spelling)
        function = None if name.is_quoted or name.index else self.functions.get(spelling)
        if function == "sqrt" and self.token.value == "[":
            return self._parse_root(name)
        if function and self.token.kind == "(":
            arguments = self.parse_bracketed(lambda: self.parse_list(self.parse_expression))
            return self._create_call(self._get_span(name.span), function, arguments)
        if function:
            self._check_unbracketed_argument(name)
        if self.token.kind == "(":
            self._check_application(name)
        # The lexer reads only Σ_i and Σ_j as sums, because Σ_k also names a covariance.
        is_sum_sign = spelling[:-1] == "Σ_" and preceding.kind not in ("name", "'")
        is_operator = self.matrices and (is_sum_sign or OPERATOR_WORD.fullmatch(spelling))
        if is_operator and not name.is_quoted and self._is_at_operand():
            label = f"{spelling}_{name.index}" if name.index else spelling
            self.raise_error(
                f"'{label}' is not an operator here. For a variable, write '`{label}`'. "
                "Only a leading min is supported, and each sum has one index: sum_i sum_j.",
                name.span,
            )
        if self.token.kind == "_":
            self.raise_error(
                "A subscript must be an index or a label, without arithmetic. For differences such "
                "as x_{i+1} - x_i, pass a difference matrix D as data and write '||D x||^2'."
            )
        return name

    def _parse_root(self, function: Name) -> Node:
        """Parse LaTeX's `\\sqrt[n]{x}`, or the plain `sqrt[x]`."""
        argument = self.parse_bracketed(self.parse_expression)
        is_command = function.span.source_text.startswith("\\")
        if self.token.value != "{" and not (is_command and self._is_at_operand()):
            return Call(self._get_span(function.span), "sqrt", (argument,))
        radicand = self._parse_nested("", self.parse_operand)
        exponent = Binary(argument.span, "/", Number(argument.span, Fraction(1)), argument)
        operator = ".^" if self.matrices else "^"
        return Binary(self._get_span(function.span), operator, radicand, exponent)

    def _check_unbracketed_argument(self, function: Name) -> None:
        """Reject `sin x` and `sin^2(x)`. Otherwise a function's name may be that of a variable."""
        is_command, position = function.span.source_text.startswith("\\"), self.position
        power = self._read_power_text()
        is_bracketed = self.token.kind == "("
        if not (is_command or is_bracketed or (not power and self._is_at_operand())):
            self.position = position
            return
        first, *rest = self._read_factor_texts(1 if is_bracketed else limits.MAX_FACTORS) or ["…"]
        name = function.spelling
        readings = [" ".join([f"{name}{first if is_bracketed else f'({first})'}{power}", *rest])]
        if rest:
            readings.append(f"{name}({' '.join([first, *rest])}){power}")
        suggestions = " or ".join(map(self._quote_suggestion, readings))
        message = f"'{name}' must be followed by its argument in brackets. Write {suggestions}."
        if "-" in power or "⁻" in power:
            message += " That is a reciprocal. An inverse function has its own name, such as asin."
        self.raise_error(message, self._get_span(function.span))

    def _read_power_text(self) -> str:
        """Consume any exponent, without applying it to a bracket that follows, and return it."""
        start = self.token.span
        if self.accept("^"):
            self.accept("-")
            if not self.accept("number", "name") and self.token.kind == "(":
                self.parse_bracketed(self.parse_expression)
        elif not self.accept("exponent"):
            return ""
        return self._get_span(start).source_text

    def _check_application(self, name: Name) -> None:
        """Reject a `name` before a bracket where that may denote a function or an expectation."""
        opener, head = self.token, split_name(name.spelling)[0]
        is_blackboard = "mathbb" in name.span.source_text
        is_expectation = head == "E" and (is_blackboard or opener.value in ("[", "\\{"))
        if not is_expectation and not (_is_call_gap(name, opener) and opener.value in "(["):
            return
        is_plain = not name.is_quoted and not name.index
        is_letter = len(head) == 1 or name.span.source_text[0] == "\\" or head in ("lam", "lambda")
        is_word = head in self.functions or not is_letter
        operand = [token.kind for token in self.tokens[self.position + 1 : self.position + 3]]
        is_lone = operand[0] in ("name", "quoted", "number") and operand[1] in (")", ",")
        if is_expectation or is_lone or (is_plain and is_word):
            self._reject_application(name, is_expectation=is_expectation)

    def _parse_argument(self) -> tuple[Node, str]:
        start = self.token.span
        return self.parse_expression(), self._get_span(start).source_text

    def _reject_application(self, name: Name, *, is_expectation: bool) -> NoReturn:
        arguments = self.parse_bracketed(lambda: self.parse_list(self._parse_argument))
        span, label = self._get_span(name.span), name.span.source_text
        product = f"{name.spelling if 'mathbb' in label else label} ({arguments[0][1]})"
        if span.text[: span.start].rstrip("-+ ").endswith(("/", "^")):
            product = f"({product})"
        product_hint = f" For a product, write {self._quote_suggestion(product)}."
        if is_expectation:
            message = f"'{label}' here has two readings.{product_hint} {EXPECTATION_HINT}"
            self.raise_error(message, span)
        message = f"'{label}' is not a function of the language."
        formula = _EQUIVALENT_FORMULAS.get(name.spelling.lower().replace("_", ""), "")
        if logarithm := re.fullmatch(r"log_?([2-9]|[1-9]\d+)", name.spelling):
            formula = f"(log({{0}}) / log({logarithm[1]}))"
        if formula and len(arguments) == 1 + ("{1}" in formula):
            operands = [f"({text})" if node.children else text for node, text in arguments]
            suggestion = self._quote_suggestion(formula.format(*operands))
            condition = " for a tall matrix" if name.spelling == "pinv" else ""
            self.raise_error(f"{message} Write {suggestion}{condition}.", span)
        matches = difflib.get_close_matches(name.spelling.lower(), self.functions, 1)
        if matches and len(name.spelling) > 2:
            message += f" Did you mean '{span.replace_part(name.span, matches[0])}'?"
        if len(arguments) == 1:
            message += product_hint
        indices = "".join(
            use.index for use in collect_names(name, *(node for node, _ in arguments))
        )
        subscript = f"_{''.join(dict.fromkeys(indices))}" if indices else ""
        values = quote_name(name.name + subscript, matrices=self.matrices)
        message += " For a function, write its formula, or pass its values as data"
        self.raise_error(f"{message} and write '{values}'.", span)

    def _create_call(self, span: Span, function: str, arguments: tuple[Node, ...]) -> Node:
        if function == "norm" and len(arguments) == 2:
            order = _validate_norm_order(arguments[1].span, span, arguments[1].span.source_text)
            return Call(span, function, arguments[:1], order)
        expected_count = 2 if function == "polyvander" else 1
        if len(arguments) != expected_count:
            count = "one argument" if expected_count == 1 else "two arguments"
            self.raise_error(f"{function} takes {count}, not {len(arguments)}.", span)
        return Call(span, function, arguments)

    def _parse_norm(self, opener: Token) -> Node:
        operand, text = self._parse_nested(opener.kind, self._parse_argument)
        if not self.accept(opener.kind):
            message = f"This norm or absolute value is not closed. Add '{opener.kind}'."
            self.raise_error(message, opener.span)
        if opener.kind == "|" and self.matrices:
            uses = collect_names(operand)
            if uses and all(use.name[0].isupper() and not use.index for use in uses):
                problem = "Determinants are not supported. Otherwise, this"
                self._reject_ambiguity(problem, opener.span, f"abs({text})", f"norm({text})")
        if opener.kind == "|" or not self.matrices:
            return Call(self._get_span(opener.span), "abs", (operand,))
        power = self._parse_exponent(operand, opener.span) if self.accept("^") else None
        two_norm_order = None
        if self.accept("_"):
            is_braced = self.accept("(")
            if not (order := self.accept("number", "name")):
                self.raise_error("A norm order is expected here: _2 or _F.")
            span = self._get_span(opener.span)
            two_norm_order = _validate_norm_order(order.span, span, order.value)
            if is_braced:
                self.expect(")", "This brace is not closed. Add '}'.")
        norm = Call(self._get_span(opener.span), "norm", (operand,), two_norm_order)
        return _create_power(norm.span, "^", norm, power) if power else norm

    def _parse_fraction_operand(self) -> Node:
        token = self.token
        if token.kind == "number" and len(token.value) > 1 and token.value.isdigit():
            # As in TeX, \frac12 takes one digit at a time.
            self.tokens[self.position] = Token("number", token.value[1:], token.span)
            return Number(token.span, Fraction(token.value[0]))
        return self._parse_nested("", self.parse_operand)

    def _parse_indexed_sum(self, token: Token) -> Node:
        message = "A sum has one index, over all entries. Write 'sum_i' or '\\sum_{i=1}^n'."
        match = _SUM_LIMITS.fullmatch(token.value) or self.raise_error(message, token.span)
        if match[1] in self._indices:
            message = f"An enclosing sum already uses the index {match[1]}. Use another index."
            self.raise_error(message, token.span)
        size = self._parse_upper_limit(is_zero_based=match[2] == "0") if self.accept("^") else None
        self._indices.append(match[1])
        body = self._parse_nested("", lambda: self.parse_product(is_sum_body=True))
        self._indices.pop()
        return IndexedSum(self._get_span(token.span), match[1], size, body)

    def _parse_upper_limit(self, *, is_zero_based: bool) -> Size:
        start = self.token.span
        limit = self.parse_operand() if self.token.kind in ("(", "number") else self.parse_name()
        match limit:
            case Number(value=value) if value.denominator == 1 and value + is_zero_based > 0:
                return int(value) + is_zero_based
            case Name(name=name) if not is_zero_based:
                return name
            case Terms(signs=(1, -1), terms=(Name(name=name), Number(value=1))) if is_zero_based:
                return name
        message = "A sum must cover all entries. Use the limits 1 to n, or omit them."
        raise ReadError(message, self._get_span(start))


def _create_power(span: Span, operator: str, base: Node, exponent: Node) -> Node:
    match base, exponent:
        case Call(function="norm") as norm, Number(value=2):
            return Call(span, "sum_squares", norm.arguments, norm.two_norm_order)
        case Call(function="abs", arguments=(operand,)), Number(value=2):
            return Binary(span, operator, operand, exponent)
    return Binary(span, operator, base, exponent)


def _validate_norm_order(order_span: Span, span: Span, order: str) -> Span | None:
    """Return `order_span` if the order is 2, which is valid only if the operand is a vector."""
    if order == "1":
        message = "An L1 term is not quadratic, so the minimiser has no closed form. "
        raise NoClosedFormError(message + "Use the squared norm, ||…||^2.", span)
    if order not in ("2", "F"):
        message = "The norm order must be _2 or _F. For a weighted norm, write 'r' W r'."
        raise ReadError(message, span)
    return order_span if order == "2" else None


def _is_possible_call(name: Name, opener: Token, operand: Node) -> bool:
    """Whether `name`, followed by the factor `operand` that starts with `opener`, may be a call."""
    head = split_name(name.name)[0]
    if opener.kind != "(":
        return head == "E" and not name.index and opener.kind in ("|", "||")
    if name.index or name.is_quoted or head == "lam" or not _is_call_gap(name, opener):
        return False
    # A product needs brackets around a sum, or under a power. They also group b'b and norms.
    is_sum = isinstance(operand, Terms) and len(operand.terms) > 1
    has_postfix = operand.span.start == opener.span.start
    calls = {node.function for node in operand.walk() if isinstance(node, Call)}
    is_grouped = is_sum or has_postfix or bool(calls & {"transpose", *MATRIX_FUNCTIONS})
    return bool(_FUNCTION_LETTERS.fullmatch(head)) or not is_grouped


def _is_call_gap(name: Name, opener: Token) -> bool:
    return bool(_CALL_GAP.fullmatch(name.span.text, name.span.end, opener.span.start))
