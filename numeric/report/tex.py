"""Names, numbers and tables as LaTeX that requires only amsmath. User text is always escaped."""

import re
import unicodedata
from itertools import groupby

from numeric.typesetting import Cells, replace_control_characters


def _map_to_commands(characters: str, commands: str) -> dict[str, str]:
    return {c: "\\" + command for c, command in zip(characters, commands.split(), strict=True)}


_GREEK = _map_to_commands(
    "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
)
_MATH_SYMBOLS = {
    **_GREEK,
    **_map_to_commands(
        "∆ϕϵϑϱςℓℏħ∂∇∞∑∏∫√≤≥≈≠≡∼∝∈⊥∥⟨⟩⋅∙∘∗∓→←↔↑↓⊙",
        "Delta phi epsilon vartheta varrho varsigma ell hbar hbar partial nabla infty sum prod int "
        "surd le ge approx ne equiv sim propto in perp parallel langle rangle cdot cdot circ ast "
        "mp rightarrow leftarrow leftrightarrow uparrow downarrow odot",
    ),
    **{"′": "{}'", "″": "{}''", "−": "-", "⁄": "/", "∕": "/", "<": "<", ">": ">", "|": "|"},
}
_ESCAPES = {
    **{special: "\\" + special for special in "&%$#_{}"},
    **{symbol: rf"\ensuremath{{{command}}}" for symbol, command in _MATH_SYMBOLS.items()},
    # Greek letters that are drawn as Latin ones have no command.
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{
        letter: rf"\UseTextSymbol{{T1}}{{{command}}}"
        for letter, command in _map_to_commands("ÐðÞþĐđŊŋ", "DH dh TH th DJ dj NG ng").items()
    },
    # LaTeX's default font encodings have these.
    **{letter: letter for letter in "ÀÁÂÃÄÅÇÈÉÊËÌÍÎÏÑÒÓÔÕÖÙÚÛÜÝàáâãäåçèéêëìíîïñòóôõöùúûüýÿ"},
    **{character: character for character in "ßæÆœŒøØłŁıȷ°±×÷·‰§¶©®£€¥¢¡¿–—‘’“”•†‡"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    # After the \\ that ends a table row, these would start its optional arguments.
    "[": "{[}",
    "*": "{*}",
}
_ACCENTS = _map_to_commands(
    "\u0300\u0301\u0302\u0303\u0304\u0305\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0328",
    r"""` ' ^ ~ = = u . " r H v d c UseTextAccent{T1}{\k}""",
)
_MATH_ACCENTS = _map_to_commands("\u0301\u0302\u0303\u0304\u0307", "acute hat tilde bar dot")
_SCRIPT_OPERATORS = {"<super>": "^", "<sub>": "_"}
_SUBSCRIPTED_NAME = re.compile(r"([^\W\d_]+)(?:_([A-Za-z0-9]+)|([0-9]+))?")


def escape_text(text: str) -> str:
    """Escape any text for text mode, so that it compiles with every engine."""
    text = replace_control_characters(unicodedata.normalize("NFC", text))
    pairs = ((g, _escape_grapheme(g)) for g in re.findall(r".[\u0300-\u036f]*", text))
    parts = []
    for is_unsupported, run in groupby(pairs, lambda pair: pair[1] is None):
        joined = "".join(escaped or grapheme for grapheme, escaped in run)
        parts.append(_escape_unsupported(joined) if is_unsupported else joined)
    return "".join(parts)


def format_name(name: str) -> str:
    """Format a column, parameter or term for math mode: k_1 and beta as symbols, words as text."""
    if power := re.fullmatch(r"(\w+)\^([0-9]+)", name):
        return f"{format_name(power[1])}^{{{power[2]}}}"
    if match := _SUBSCRIPTED_NAME.fullmatch(name):
        stem, subscript = match[1], match[2] or match[3]
        symbol = _GREEK.get(stem, "\\" + stem if "\\" + stem in _GREEK.values() else stem)
        if symbol != stem or (len(stem) == 1 and stem.isascii()):
            return rf"{symbol}_{{\mathrm{{{subscript}}}}}" if subscript else symbol
    return rf"\text{{{escape_text(name)}}}"


def format_number(decimal: str) -> str:
    """Convert a number in Python's notation to math mode."""
    if decimal == "n/a":
        return r"\text{n/a}"
    mantissa, _, exponent = decimal.replace("inf", r"\infty").partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def format_tabular(rows: Cells) -> str:
    """The cells are LaTeX already, and the first row is the header."""
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    start = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([start, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _escape_grapheme(grapheme: str) -> str | None:
    """Escape one character and its combining accents. Return None if pdfTeX has no glyph."""
    if grapheme in _ESCAPES or grapheme.isascii():
        return _ESCAPES.get(grapheme, grapheme)
    base, *accents = list(unicodedata.normalize("NFD", grapheme))
    if base in _GREEK and (command := _MATH_ACCENTS.get("".join(accents))):
        return rf"\ensuremath{{{command}{{{_GREEK[base]}}}}}"
    if (base in _GREEK or (base.isascii() and base.isalpha())) and set(accents) <= set(_ACCENTS):
        escaped = _ESCAPES.get(base, base)
        # TeX centres an upper accent only over a bare letter, so upper accents are innermost.
        for accent in sorted(accents, key=unicodedata.combining, reverse=True):
            escaped = f"{_ACCENTS[accent]}{{{escaped}}}"
        return escaped
    if (compatible := unicodedata.normalize("NFKC", grapheme)) == grapheme:
        return None
    operator = _SCRIPT_OPERATORS.get(unicodedata.decomposition(grapheme[0]).partition(" ")[0])
    escaped = escape_text(compatible)
    return rf"\ensuremath{{{{}}{operator}{{\text{{{escaped}}}}}}}" if operator else escaped


def _escape_unsupported(text: str) -> str:
    r"""XeTeX and LuaTeX, which define \Umathchar, print `text`; pdfTeX prints its code points."""
    native = "".join(_ESCAPES.get(character, character) for character in text)
    code_points = " ".join(f"U+{ord(character):04X}" for character in text)
    return rf"{{\ifdefined\Umathchar{{}}{native}\else[{code_points}]\fi}}"
