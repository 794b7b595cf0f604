"""The lexer. Plain, Unicode and LaTeX spellings map to the same token kinds."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

from derive.errors import LimitError, ReadError, Span
from derive.functions import FUNCTION_SPELLINGS
from derive.syntax.limits import MAX_CHARACTERS
from derive.syntax.names import (
    GREEK,
    MATRIX_FUNCTIONS,
    OPERATOR_WORD,
    canonicalize_name,
    split_name,
)


@dataclass(frozen=True)
class Token:
    """`kind` is `name`, `quoted`, `number`, `sum`, `exponent`, `end`, a keyword or an operator."""

    kind: str
    value: str
    span: Span


_SPELLINGS = frozendict(
    {
        "*": r"* @ · ⋅ × ∗ \cdot \times \ast",
        "/": r"/ ÷ \div",
        "-": "- − –",
        "^": "^ **",
        ".*": r".* ⊙ ∘ \odot \circ",
        "./": r"./ ⊘ \oslash",
        ".^": ".^ .**",
        "'": "' ′ ’ ᵀ",
        "||": r"|| ‖ ∥ \| \lVert \rVert \Vert",
        "|": r"| \lvert \rvert \vert",
        "=": "= ==",
        ">=": r">= ≥ \geq \ge",
        "<=": r"<= ≤ \leq \le",
        "(": r"( [ { \{",
        ")": r") ] } \}",
        "frac": r"\frac \tfrac \dfrac",
        **{symbol: symbol for symbol in "+<>,;:~._"},
    }
)
_OPERATORS = frozendict(
    (spelling, kind) for kind, text in _SPELLINGS.items() for spelling in text.split()
)
CLAUSES = ("over", "given", "subject", "where")
_KEYWORDS = frozendict({word: word for word in ("over", "given", "where")} | {"and": ","})

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₗₘₙₚₜ"
_NON_NAME_CHARACTERS = f"{_SUPERSCRIPTS}{_SUBSCRIPTS}ᵀ½¼¾"
_LETTER = rf"[^\W\d{_NON_NAME_CHARACTERS}]"
_WORD = rf"(?!_){_LETTER}(?:(?!_[{{\\])[^\W{_NON_NAME_CHARACTERS}]|[\u0300-\u036f\u0900-\u0e4e])*"
_FONT = r"\\(?:math(?:bf|rm|sf|it|bb|cal)|boldsymbol|bm|vec|operatorname|text(?:bf|rm)?)(?![a-z])"
_ACCENT = r"\\(?:(?:wide)?(?:hat|tilde)|bar|overline)(?![a-z])"
_NUMBERED_FUNCTIONS = "|".join(name for name in FUNCTION_SPELLINGS if name[-1].isdigit())
_STEM = rf"\\(?:{_NUMBERED_FUNCTIONS}|[A-Za-z]+)|{_WORD}"
_SUBSCRIPT = rf"_\{{(?:{_FONT}\{{\w+\}}|\\?[\w, ]+)\}}|_\\[A-Za-z]+|_[^\W_]+|[{_SUBSCRIPTS}]+"
_MINIMUM_PREFIX = r"\A[\s$]*(?:\\?arg\s*)?\\?min(?:(?:\\limits)?_|(?=\s+-?[\w\\(]|\s*[|‖∥]|\\))"
_TRANSPOSE_MARK = r"(?:T|⊤|\\top|\\intercal|\\prime)"
_IGNORED = r"[\s\ufeff\u200b]+|\\[,;:!]|\\(?:left|right|[bB]igg?[lr]?|q?quad|limits)(?![A-Za-z])"
_LAYOUT = r"[$&]|\\[ \\()\[\]]"
"""LaTeX delimiters, line breaks and alignment marks, which other languages use as operators."""
OPERAND_STARTS = frozenset({"name", "quoted", "number", "(", "frac", "sum", "||", "|"})
_OPERAND_ENDS = frozenset({"name", "quoted", "number", ")", "'", "exponent", "||", "|"})
_RESERVED_IN_MODELS = frozenset({*_KEYWORDS, *FUNCTION_SPELLINGS, "subject"})
_OBJECTIVE_VERBS = ("minimize", "minimise", "maximize", "maximise")
_RESERVED = _RESERVED_IN_MODELS | {*MATRIX_FUNCTIONS, *_OBJECTIVE_VERBS}


@cache
def _compile_token_pattern(matrices: bool) -> re.Pattern[str]:
    operators = sorted(_OPERATORS, key=len, reverse=True)
    mark = rf"(?:{_FONT}\s*\{{{_TRANSPOSE_MARK}\}}|(?:{_FONT}\s*)?{_TRANSPOSE_MARK})"
    rules = {
        "minimum": _MINIMUM_PREFIX if matrices else "(?!)",
        "ignored": _IGNORED,
        "layout": _LAYOUT,
        "subject": r"\b(?:subject\s+to\b|s\.t\.)",
        "transpose": rf"\^\s*(?:\{{\s*{mark}\s*\}}|{mark})|\.T\b" if matrices else "(?!)",
        "sum": r"(?:\\sum(?:\\limits)?|∑|sum|Σ(?=_\{?[ij]\b|[ᵢⱼ]))"
        rf"(?:_\{{[^{{}}]*\}}|_[A-Za-z](?![^\W_]|_)|[{_SUBSCRIPTS}])"
        if matrices
        else "(?!)",
        "number": r"(?:[0-9]+(?:\.[0-9]+|\.(?![*/^T]))?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[½¼¾]",
        "ones": rf"{_FONT}\s*(?:\{{[01]\}}|[01])(?:_[a-z])?|𝟏",
        "exponent": rf"⁻?[{_SUPERSCRIPTS}]+",
        "quoted": r"`[^`]+`",
        "operator": "|".join(
            re.escape(symbol) + ("(?![A-Za-z])" if re.search("[a-z]$", symbol) else "")
            for symbol in operators
        ),
        "name": rf"(?:(?:{_FONT}|{_ACCENT})\s*\{{\s*(?P<braced>{_STEM})\s*\}}"
        rf"|(?:{_ACCENT}\s*)?(?!{_FONT})(?P<core>{_STEM}))"
        rf"(?P<subscript>{_SUBSCRIPT})?",
        "font": _FONT,
    }
    if not matrices:
        # R's column names contain dots, as in Sepal.Length.
        rules = {"dotted": rf"{_WORD}(?:\.\w+)+"} | rules
    return re.compile("|".join(f"(?P<{kind}_>{rule})" for kind, rule in rules.items()))


def tokenize(text: str, *, matrices: bool = True) -> list[Token]:
    """If `matrices` is False, as in a model, `^T` is a power and `sum_i` is a name."""
    if not isinstance(text, str):
        raise ReadError(f"Expected text, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    pattern = _compile_token_pattern(matrices)
    tokens: list[Token] = []
    layout_marks: list[Span] = []
    position = 0
    while position < len(text):
        match = pattern.match(text, position)
        if not match:
            message = f"Unexpected character {text[position]!r}. Remove it, or quote the name "
            raise ReadError(message + "in backticks.", Span(text, position, position + 1))
        span, position = Span(text, position, match.end()), match.end()
        if match.lastgroup == "layout_":
            layout_marks.append(span)
        elif match.lastgroup not in ("ignored_", "font_"):
            tokens.append(_create_token(match, span))
            if layout_marks and len(tokens) > 1:
                _check_layout_mark(layout_marks[0], *tokens[-2:])
            layout_marks.clear()
    return [*tokens, Token("end", "", Span(text, len(text), len(text)))]


def _check_layout_mark(mark: Span, before: Token, after: Token) -> None:
    """Reject a layout mark in the position of a binary operator, as in `A \\ b` or `frame$x`."""
    is_negated = after.kind == "-" and mark.source_text == "\\ "
    if before.kind in _OPERAND_ENDS and (after.kind in OPERAND_STARTS or is_negated):
        operator = Span(mark.text, mark.start, mark.end - (mark.source_text[-1] in " (["))
        message = f"'{operator.source_text}' is not an operator. For a product, write '*'."
        if mark.source_text.startswith("\\"):
            message += " For MATLAB's A \\ b, write 'inv(A) b', or 'inv(A' A) A' b' if A is tall."
        raise ReadError(message, operator)


def quote_name(name: str, *, matrices: bool = True) -> str:
    """Return `name` in backticks, unless the lexer and parser read it as one name without them."""
    match = _compile_token_pattern(matrices).match(name)
    is_name = match and match.lastgroup == "name_" and match["core"] == name and name[0] != "\\"
    if matrices and (canonicalize_name(name) != name or OPERATOR_WORD.fullmatch(name)):
        return f"`{name}`"
    reserved = _RESERVED if matrices else _RESERVED_IN_MODELS
    return name if is_name and name not in reserved else f"`{name}`"


def _create_token(match: re.Match[str], span: Span) -> Token:
    lexeme, rule = match[0], str(match.lastgroup).rstrip("_")
    if rule == "name":
        return _create_name_token(match, span)
    if rule == "operator":
        return Token(_OPERATORS[lexeme], lexeme, span)
    normalized = unicodedata.normalize("NFKC", lexeme).replace("−", "-").replace("⁄", "/")
    kind, value = {
        "transpose": ("'", lexeme),
        "dotted": ("name", lexeme),
        "quoted": ("quoted", lexeme[1:-1]),
        "ones": ("number", "0" if "0" in normalized else "1"),
    }.get(rule, (rule, normalized))
    return Token(kind, value, span)


def _create_name_token(match: re.Match[str], span: Span) -> Token:
    core = match["braced"] or match["core"]
    if core.startswith("\\"):
        core = re.sub(r"[\\_{}]", "", core)
        if canonicalize_name(core) not in {*GREEK, *FUNCTION_SPELLINGS, *MATRIX_FUNCTIONS}:
            hint = " A backslash is not an operator." * (len(core) == 1)
            raise ReadError(f"The command \\{core} is not in the language.{hint}", span)
    if accent := match[0].startswith("\\") and re.match(_ACCENT, match[0]):
        head, tail = split_name(canonicalize_name(core))
        core = head + accent[0][1:].removeprefix("wide").replace("overline", "bar") + tail
    if subscript := match["subscript"]:
        normalized = unicodedata.normalize("NFKC", re.sub(_FONT, "", subscript))
        core += "_" + re.sub(r"[\W_]", "", normalized)
    return Token(_KEYWORDS.get(core, "name"), core, span)
