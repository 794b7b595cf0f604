"""The LaTeX printer. Its output requires only amsmath and amssymb."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import sympy as sp

from derive.functions import FUNCTIONS
from derive.printing.math_printer import FACTOR_BREAK, TERM_BREAK, MathPrinter, strip_break_marks
from derive.printing.precedence import Precedence
from derive.semantics.problem import Scope
from derive.syntax.names import GREEK
lazy from numeric.report import tex

LINE_EMS = 30.0
"""The width of a formula in a list item, on the narrowest page of LaTeX's article class."""

_LATIN_HOMOGLYPHS = frozendict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True))
_ACCENTS = frozendict(
    {
        "\u0300": "grave",
        "\u0301": "acute",
        "\u0302": "hat",
        "\u0303": "tilde",
        "\u0308": "ddot",
        "\u030a": "mathring",
        "\u030c": "check",
    }
)
_PUNCTUATION = {sign: f"{{{sign}}}" for sign in ".,+-/()"} | {"%": r"\%", "ß": r"\text{\ss}"}
_MAX_MATRIX_COLUMNS = 10  # amsmath's limit


class LatexPrinter(MathPrinter):
    """If `unicode` is False, a character that pdflatex lacks is printed as its code point."""

    PLUS, MINUS = f"{TERM_BREAK} + ", f"{TERM_BREAK} - "
    SPACE, TIMES = r"\,", r" \cdot "
    ENTRYWISE = (rf"{FACTOR_BREAK} \circ ", rf"{FACTOR_BREAK} \oslash ")
    RELATIONS = frozendict(
        Equality="=",
        StrictGreaterThan=">",
        GreaterThan=r"\geq",
        Unequality=r"\neq",
        ApproximateEquality=r"\approx",
    )
    TEMPLATES = MathPrinter.TEMPLATES | frozendict(
        Transpose=r"{0:a}^{{\top}}",
        Inverse="{0:a}^{{-1}}",
        OneMatrix=r"\mathbf{{1}}",
        SquaredNorm=r"\lVert {0}\rVert^{{2}}",
        Total=r"\operatorname{{sum}}({0})",
        Vandermonde=r"\operatorname{{polyvander}}({0}, {1})",
        Column=r"\lbrack {0}\rbrack ",
        Pi=r"\pi ",
        Exp1="e",
        Partial=r"\frac{{\partial {0}}}{{\partial {1}}}",
        VectorPartial=r"\frac{{\partial {0}}}{{\partial {1}}}",
        Expectation=r"\operatorname{{E}}[{0}]",
    )

    def __init__(self, scope: Scope, *, decimals: bool = True, unicode: bool = False) -> None:
        super().__init__(scope, decimals=decimals)
        self.unicode = unicode

    def format_name(self, head: str, subscripts: Sequence[str], accent: str = "") -> str:
        text = self._format_word(head)
        if accent:
            text = rf"\{accent}{{{text.rstrip()}}}"
        subscript = ",".join(map(self._format_word, subscripts))
        return f"{text.rstrip()}_{{{subscript.rstrip()}}}" if subscript else text

    def _format_word(self, word: str) -> str:
        if word in GREEK:
            return _LATIN_HOMOGLYPHS.get(GREEK[word]) or rf"\{'lambda' if word == 'lam' else word} "
        if re.fullmatch("[A-Za-z]|[0-9]+|[i-l]{2}", word):
            return word
        return "".join(map(self._format_characters, re.findall("[A-Za-z0-9]+|.", word, re.DOTALL)))

    def _format_characters(self, run: str) -> str:
        if run.isascii() and run.isalnum():
            return rf"\mathrm{{{run}}}"
        if run in "_ ":
            return rf"\{run}"
        if self.unicode and run.isprintable() and not run.isascii():
            return rf"\text{{{run}}}"
        if greek := next((name for name, letter in GREEK.items() if letter == run), None):
            return self._format_word(greek)
        if match := re.fullmatch(f"([A-Za-z])([{''.join(_ACCENTS)}])", normalize("NFD", run)):
            return rf"\{_ACCENTS[match[2]]}{{\mathrm{{{match[1]}}}}}"
        if run in _PUNCTUATION:
            return _PUNCTUATION[run]
        if not run.isascii() and (escaped := tex.escape_text(run)).isascii():
            return rf"\text{{{escaped}}}"
        return rf"\mathtt{{u{ord(run):04X}}}"

    def print_Number(self, number: sp.Number) -> str:
        if decimal := self.convert_to_decimal(number):
            digits, _, exponent = str(decimal).partition("E")
            return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits
        sign = "-" * (number.p < 0)
        return str(number) if number.q == 1 else rf"{sign}\frac{{{abs(number.p)}}}{{{number.q}}}"

    def parenthesize(self, text: str) -> str:
        # Unlike \left and \right, these sizes let a line break between them.
        if r"\sum" in text or r"\frac" in text or "bmatrix" in text:
            return rf"\Bigl({text}\Bigr)"
        return f"({text})"

    def format_fraction(self, numerator: sp.Expr, denominator: sp.Expr, *, is_factor: bool) -> str:
        upper, lower = (strip_break_marks(self(part)) for part in (numerator, denominator))
        text = rf"\frac{{{upper}}}{{{lower}}}"
        if estimate_latex_width(text) < 0.8 * LINE_EMS:
            return text
        return super().format_fraction(numerator, denominator, is_factor=is_factor)

    def format_power(self, base: str, exponent: sp.Expr) -> str:
        return f"{base}^{{{strip_break_marks(self(exponent))}}}"

    def print_HadamardPower(self, power: sp.Expr) -> str:
        base, exponent = power.args
        superscript = strip_break_marks(self(exponent))
        return rf"{self.format_operand(base, Precedence.ATOM)}^{{\circ {superscript}}}"

    def format_call(self, name: str, argument: sp.Expr) -> str:
        content = self(argument)
        if name == "sqrt" and estimate_latex_width(content) < 0.8 * LINE_EMS:
            return rf"\sqrt{{{strip_break_marks(content)}}}"
        if name == "abs":
            return rf"\lvert {content}\rvert "
        if name in FUNCTIONS:
            return FUNCTIONS[name].latex_operator + self.parenthesize(content)
        return rf"\operatorname{{{name}}}{self.parenthesize(content)}"

    def format_mean(self, values: sp.Expr, weights: str) -> str:
        content = strip_break_marks(self(values)).strip()
        accent = "bar" if re.fullmatch(r"\w|\\[A-Za-z]+", content) else "overline"
        return rf"\{accent}{{{content}}}" + (f"_{{{weights}}}" if weights else "")

    def format_sum_sign(self, index: str) -> str:
        return rf"\sum_{{{index}}}"

    def print_Gradient(self, gradient: sp.Expr) -> str:
        function, unknown = map(self, gradient.args)
        subscript = " " if len(self.scope.unknowns) == 1 else f"_{{{unknown.strip()}}}"
        return rf"\nabla{subscript}{function}"

    def format_matrix(self, rows: list[list[str]]) -> str:
        lines = [" & ".join(row) for row in rows]
        is_tall = any(r"\frac" in line or r"\sum" in line for line in lines)
        separator = r" \\[3pt] " if is_tall and not self.unicode else r" \\ "  # MathML has no gap.
        text = rf"\begin{{bmatrix}} {format_inline(separator.join(lines))} \end{{bmatrix}}"
        if len(rows[0]) <= _MAX_MATRIX_COLUMNS and estimate_latex_width(text) < 0.85 * LINE_EMS:
            # Without a group, latex2mathml makes the brackets siblings of a superscript's base.
            return f"{{{text}}}" if self.unicode else text
        printed_rows = (rf",{TERM_BREAK}\; ".join(row) for row in rows)
        return r"\bigl[" + rf";{TERM_BREAK}\;\; ".join(printed_rows) + r"\bigr]"

    def format_shape(self, name: str, sizes: Sequence[str]) -> str:
        exponent = r" \times ".join(sizes)
        return rf"{name} \in \mathbb{{R}}" + (f"^{{{exponent}}}" if sizes else "")


def format_inline(latex: str) -> str:
    """Return `latex` without line-break marks and enlarged parentheses."""
    return strip_break_marks(latex).replace(r"\Bigl", "").replace(r"\Bigr", "")


_MATRIX = re.compile(r"\\begin\{bmatrix\}((?:(?!\\begin).)*?)\\end\{bmatrix\}")
_GROUP = re.compile(r"(\\frac\{([^{}]*)\}|[_^])?\{([^{}]*)\}(?!\{)")
_ZERO_WIDTH = r"\\(?:mathrm|mathtt|mathbf|mathbb|text|bar|hat|tilde|overline|[bB]ig[lr])|[ {}]"
_TOKEN_EMS = {r"\sum": 1.7, r"\operatorname": 0.2, r"\,": 0.17, r"\;": 0.28, r"\cdot": 0.75}
_TOKEN_EMS |= dict.fromkeys("+-=>", 1.3) | dict.fromkeys("MWm", 1.05) | dict.fromkeys("()[]", 0.5)
_TOKEN_EMS |= {"§": 0.1, r"\sqrt": 1.0, r"\circ": 1.0, r"\oslash": 1.3, r"\geq": 1.3}


def estimate_latex_width(latex: str) -> float:
    """Return an upper estimate in ems. Groups are replaced by padding, innermost first."""

    def create_padding(ems: float) -> str:
        return "§" * round(10 * ems)

    def measure_matrix(match: re.Match[str]) -> str:
        lines = re.split(r"\\\\(?:\[3pt\])?", match[1])
        rows = [map(estimate_latex_width, line.split("&")) for line in lines]
        return create_padding(sum(max(column) + 1 for column in zip(*rows, strict=True)) + 0.5)

    def measure_group(match: re.Match[str]) -> str:
        if match[2] is not None:
            return create_padding(max(map(_estimate_flat_width, match.group(2, 3))) + 0.3)
        return create_padding(_estimate_flat_width(match[3]) * (0.8 if match[1] else 1))

    for pattern, measure in ((_MATRIX, measure_matrix), (_GROUP, measure_group)):
        while (reduced := pattern.sub(measure, latex)) != latex:
            latex = reduced
    return _estimate_flat_width(latex)


def _estimate_flat_width(latex: str) -> float:
    tokens = re.findall(r"\\[A-Za-z]+|\\.|.", latex)
    visible = (token for token in tokens if not re.fullmatch(_ZERO_WIDTH, token))
    return sum(
        _TOKEN_EMS.get(t, 0.55 if (t.islower() and len(t) == 1) or t.isdigit() else 0.8)
        for t in visible
    )
