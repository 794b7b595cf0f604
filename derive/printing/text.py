"""The Unicode text printer, and documents as text for a terminal of 80 columns."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

import sympy as sp
from rich.cells import cell_len

from derive.printing.document import Document, Paragraph, Sentence
from derive.printing.math_printer import (
    FACTOR_BREAK,
    TERM_BREAK,
    MathPrinter,
    break_lines,
    strip_break_marks,
)
from derive.printing.precedence import Precedence
from derive.semantics.problem import Scope
from derive.syntax.names import GREEK

_SUBSCRIPTS = dict(zip("0123456789ijklmnpt", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₘₙₚₜ", strict=True))
_SUPERSCRIPTS = frozendict(zip("0123456789−+×bdiklmnprst", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ˣᵇᵈⁱᵏˡᵐⁿᵖʳˢᵗ", strict=True))
_ACCENTS = frozendict({"": "", "bar": "\u0304", "hat": "\u0302", "tilde": "\u0303"})
_LINE_WIDTH = 80
_NONBREAKING_SPACE = "\ue002"
_SECOND_CELL = "\ue003"  # textwrap counts a double-width character as one cell.


class TextPrinter(MathPrinter):
    PLUS, MINUS, NEGATIVE = f"{TERM_BREAK} + ", f"{TERM_BREAK} − ", "−"
    ENTRYWISE = (f"{FACTOR_BREAK} ∘ ", f"{FACTOR_BREAK} ⊘ ")
    RELATIONS = frozendict(
        Equality="=",
        StrictGreaterThan=">",
        GreaterThan="≥",
        Unequality="≠",
        ApproximateEquality="≈",
    )
    TEMPLATES = MathPrinter.TEMPLATES | frozendict(
        Transpose="{0:a}ᵀ",
        Inverse="{0:a}⁻¹",
        SquaredNorm="‖{0}‖²",
        Column="[{0}]",
        Pi="π",
        Exp1="e",
        Partial="∂{0}/∂{1}",
        VectorPartial="∂{0}/∂{1}",
        Expectation="E[{0}]",
    )

    def format_name(self, head: str, subscripts: Sequence[str], accent: str = "") -> str:
        text = GREEK.get(head, "".join(c if c.isprintable() else "?" for c in head))
        text = unicodedata.normalize("NFC", text + _ACCENTS[accent])
        if set("".join(subscripts)) <= set(_SUBSCRIPTS):
            return text + ",".join(subscripts).translate(str.maketrans(_SUBSCRIPTS))
        if subscripts[1:] and set(subscripts[0]) <= set(_SUBSCRIPTS):
            text, subscripts = self.format_name(head, subscripts[:1], accent), subscripts[1:]
        return "_".join([text, *(GREEK.get(part, part) for part in subscripts)])

    def format_power(self, base: str, exponent: sp.Expr) -> str:
        if superscript := _convert_to_superscript(strip_break_marks(self(exponent))):
            return base + superscript
        return f"{base}^{strip_break_marks(self.format_operand(exponent, Precedence.ATOM))}"

    def print_HadamardPower(self, power: sp.Expr) -> str:
        base, exponent = power.args
        return self.format_power(self.format_operand(base, Precedence.ATOM) + "°", exponent)

    def format_call(self, name: str, argument: sp.Expr) -> str:
        if name == "sqrt":
            return f"√{self.format_operand(argument, Precedence.ATOM)}"
        return f"|{self(argument)}|" if name == "abs" else f"{name}({self(argument)})"

    def format_mean(self, values: sp.Expr, weights: str) -> str:
        text, subscript = self(values), f"_{weights}" if weights else ""
        if len(text) == 1:
            return self.format_name(text, [], "bar") + subscript
        return f"mean{subscript}({text})"

    def format_sum_sign(self, index: str) -> str:
        return self.format_name("Σ", [index])

    def print_Gradient(self, gradient: sp.Expr) -> str:
        function, unknown = map(self, gradient.args)
        return f"∇{function}" if len(self.scope.unknowns) == 1 else f"∇_{unknown} {function}"

    def format_matrix(self, rows: list[list[str]]) -> str:
        printed_rows = (f",{FACTOR_BREAK} ".join(row) for row in rows)
        return f"[{f';{TERM_BREAK} '.join(printed_rows)}]"

    def format_shape(self, name: str, sizes: Sequence[str]) -> str:
        exponent = "×".join(sizes).replace(" ", "")
        superscript = _convert_to_superscript(exponent) or f"^({exponent})"
        return f"{name} ∈ ℝ{superscript if sizes else ''}"


def _convert_to_superscript(text: str) -> str:
    """Return `text` in superscript characters, or "" if Unicode lacks one of them."""
    return "".join(map(_SUPERSCRIPTS.__getitem__, text)) if set(text) <= set(_SUPERSCRIPTS) else ""


def format_sentence(sentence: Sentence, scope: Scope) -> str:
    printer = TextPrinter(scope)
    return sentence.render(lambda expr: strip_break_marks(printer(expr)))


def render_text(document: Document) -> str:
    printer = TextPrinter(document.scope, decimals=document.decimals)
    numbered = [(f"{number}. ", step) for number, step in enumerate(document.steps, 1)]
    parts = [("", part) for part in document.opening] + numbered
    parts += [("", part) for part in document.closing]
    return "\n\n".join("\n".join(_render_paragraph(label, part, printer)) for label, part in parts)


def _render_paragraph(label: str, paragraph: Paragraph, printer: TextPrinter) -> Iterator[str]:
    prose = paragraph.sentence.render(
        lambda expr: strip_break_marks(printer(expr)).replace(" ", _NONBREAKING_SPACE)
    )
    prose = "".join(character + _SECOND_CELL * (cell_len(character) - 1) for character in prose)
    margin = " " * len(label)
    for line in textwrap.wrap(
        prose, _LINE_WIDTH, initial_indent=label, subsequent_indent=margin, break_on_hyphens=False
    ):
        yield line.replace(_NONBREAKING_SPACE, " ").replace(_SECOND_CELL, "")
    for first, *rest in paragraph.group_relations():
        text = " ".join([printer(first), *(printer.format_sides(relation)[1] for relation in rest)])
        lines = break_lines(text, cell_len, _LINE_WIDTH - len(margin) - 8)
        for line_index, line in enumerate(lines):
            yield margin + " " * (8 if line_index else 4) + line
