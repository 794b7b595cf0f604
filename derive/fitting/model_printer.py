"""Print a fitted equation, with values substituted for its parameters, as text or LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from derive.functions import FUNCTIONS
from derive.printing.precedence import OPERATOR_PRECEDENCE, Precedence, parenthesize
from derive.semantics.model_binding import (
    BoundEquation,
    ColumnReference,
    Parameter,
    Pi,
    quote_column_name,
)
from derive.syntax.tree import Binary, Call, Name, Node, Number, Terms
lazy from numeric.report import tex


@dataclass
class EquationTemplate:
    """An equation template. Call it with the formatted value of each parameter."""

    model: BoundEquation
    latex: bool

    def __call__(self, values: Sequence[str]) -> str:
        printer_type = _LatexModelPrinter if self.latex else _TextModelPrinter
        printer = printer_type(dict(zip(self.model.parameters, values, strict=True)))
        return " = ".join(map(printer.format_node, (self.model.response, self.model.curve)))


class _SignedText(NamedTuple):
    """A printed expression. Its sign is kept separate so that adjacent signs can merge."""

    text: str
    precedence: Precedence = Precedence.ATOM
    is_negative: bool = False


@dataclass(frozen=True)
class _TextModelPrinter:
    PARENTHESES: ClassVar[str] = "({})"

    values: Mapping[str, str]

    def format_node(self, node: Node) -> str:
        printed = self.visit_node(node)
        if printed.is_negative:
            return "-" + self.format_magnitude(printed, Precedence.PRODUCT)
        return printed.text

    def visit_node(self, node: Node) -> _SignedText:
        match node:
            case Parameter(name=name):
                return self.visit_number(self.values[name])
            case Number(value=value):
                return self.visit_number(f"{float(value):.15g}")
            case ColumnReference() | Pi():
                return _SignedText(self.format_name(node))
            case Terms():
                return self.visit_sum(node)
            case Binary(operator="^"):
                text = self.format_power(self.format_atom(node.left), node.right)
                return _SignedText(text, OPERATOR_PRECEDENCE[node.operator])
            case Binary():
                left, right = self.visit_node(node.left), self.visit_node(node.right)
                text = self.format_product(node, left, right)
                is_negative = left.is_negative != right.is_negative
                return _SignedText(text, OPERATOR_PRECEDENCE[node.operator], is_negative)
        assert isinstance(node, Call)
        return _SignedText(self.format_call(node.function, self.format_node(node.arguments[0])))

    def visit_sum(self, node: Terms) -> _SignedText:
        terms = [self.visit_node(term) for term in node.terms]
        negated = [t.is_negative != (sign < 0) for sign, t in zip(node.signs, terms, strict=True)]
        if len(terms) == 1:
            return terms[0]._replace(is_negative=negated[0])
        signs = ["-" * negated[0], *(" - " if minus else " + " for minus in negated[1:])]
        texts = (self.format_magnitude(term, Precedence.PRODUCT) for term in terms)
        return _SignedText("".join(map(str.__add__, signs, texts, strict=True)), Precedence.SUM)

    def visit_number(self, text: str) -> _SignedText:
        return _SignedText(text.lstrip("-"), is_negative=text.startswith("-"))

    def format_magnitude(self, printed: _SignedText, required: Precedence) -> str:
        return parenthesize(printed.text, printed.precedence, required, self.PARENTHESES)

    def format_atom(self, node: Node) -> str:
        printed = self.visit_node(node)
        if printed.is_negative:
            return self.PARENTHESES.format(self.format_node(node))
        return self.format_magnitude(printed, Precedence.ATOM)

    def format_name(self, node: Name) -> str:
        return "pi" if isinstance(node, Pi) else quote_column_name(node.name)

    def format_product(self, node: Binary, left: _SignedText, right: _SignedText) -> str:
        first = self.format_magnitude(left, Precedence.PRODUCT)
        second = self.format_magnitude(right, Precedence.POWER)
        if node.operator == "/":
            return f"{first} / {second}"
        follows_division = isinstance(node.left, Binary) and node.left.operator == "/"
        return first + (" * " if follows_division or second[0].isdigit() else " ") + second

    def format_power(self, base: str, exponent: Node) -> str:
        return f"{base}^{self.format_atom(exponent)}"

    def format_call(self, function: str, argument: str) -> str:
        return f"{function}({argument})"


class _LatexModelPrinter(_TextModelPrinter):
    PARENTHESES = r"\left({}\right)"

    def visit_number(self, text: str) -> _SignedText:
        precedence = Precedence.PRODUCT if "e" in text else Precedence.ATOM
        return _SignedText(tex.format_number(text.lstrip("-")), precedence, text.startswith("-"))

    def format_name(self, node: Name) -> str:
        return r"\pi" if isinstance(node, Pi) else tex.format_name(node.name)

    def format_product(self, node: Binary, left: _SignedText, right: _SignedText) -> str:
        if node.operator == "/":
            return rf"\frac{{{left.text}}}{{{right.text}}}"
        first, second = (self.format_magnitude(side, Precedence.PRODUCT) for side in (left, right))
        return first + (r" \cdot " if second[0].isdigit() else r"\,") + second

    def format_power(self, base: str, exponent: Node) -> str:
        return f"{{{base}}}^{{{self.format_node(exponent)}}}"

    def format_call(self, function: str, argument: str) -> str:
        if function == "sqrt":
            return rf"\sqrt{{{argument}}}"
        if function == "abs":
            return rf"\left|{argument}\right|"
        return FUNCTIONS[function].latex_operator + self.PARENTHESES.format(argument)
