"""Identifiers: canonical spellings, accents, matrix functions and joined names."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from derive.errors import ReadError
from derive.syntax.tree import Binary, Call, Name, Node, Terms

_LOWERCASE_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu "
    "nu xi omicron pi rho sigma tau upsilon phi chi psi omega"
)
_LETTERS_BY_NAME = dict(zip(_LOWERCASE_GREEK.split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True))
_LETTERS_BY_NAME |= {name.capitalize(): letter.upper() for name, letter in _LETTERS_BY_NAME.items()}
_ALIASES = {"lambda": "lam"} | {
    f"var{name}": name for name in ("epsilon", "theta", "rho", "sigma", "phi")
}

GREEK = frozendict((_ALIASES.get(name, name), letter) for name, letter in _LETTERS_BY_NAME.items())
"""Canonical name to letter."""
_CANONICAL = _ALIASES | {letter: name for name, letter in GREEK.items()}

_MATRIX_NAMES = ("tr", "diag", "sum", "mean", "inv", "polyvander", "norm", "sum_squares")
MATRIX_FUNCTIONS = frozendict({name: name for name in _MATRIX_NAMES}, trace="tr", Tr="tr")
OPERATOR_WORD = re.compile(r"(?i)((arg)?(min|max)(imum)?|sup|inf|prod|sum|mean|det)(_\w{1,3})?")
"""A name that denotes an operator, and not a factor, before an operand."""
STANDARD_DEVIATIONS = ("s", "sigma", "tau")

_HEAD_AND_TAIL = re.compile(r"([^\W\d_]*)(.*)", re.DOTALL)
_BARRED_LETTER = re.compile(r"([^\W\d_])[\u0304\u0305]((?:[\d_]\w*)?)")


def split_name(name: str) -> tuple[str, str]:
    """Split `name` after its leading letters: `beta_0` gives `beta` and `_0`."""
    match = _HEAD_AND_TAIL.fullmatch(name)
    assert match
    return match[1], match[2]


def split_accent(head: str) -> tuple[str, str]:
    """Split `xbar`, `betahat` or `Xtilde` into a letter and an accent, as SymPy does."""
    match = re.fullmatch("(.+)(bar|hat|tilde)", head)
    is_letter = match and (len(match[1]) == 1 or match[1] in GREEK)
    return (match[1], match[2]) if match and is_letter else (head, "")


@lru_cache(maxsize=1024)
def canonicalize_name(spelling: str) -> str:
    """Return the canonical name, which is the same for `β_0`, `beta_0` and `\\beta_0`."""
    # Python compares identifiers under NFKC, so names that differ here differ in code too.
    name = unicodedata.normalize("NFKC", spelling.replace("\\", ""))
    if barred := _BARRED_LETTER.fullmatch(unicodedata.normalize("NFD", name)):
        return f"{canonicalize_name(barred[1])}bar{barred[2]}"
    head, tail = split_name(name)
    return _CANONICAL.get(head, head) + tail


def check_joined_names(
    uses: Collection[Name], known: Collection[str], roots: Iterable[Node], alternative: str = ""
) -> None:
    """Reject each of `uses` that is a letter joined to a `known` name (`Lb`) and never quoted.

    `roots` are the trees that contain the uses. `alternative` explains how to keep the name.
    """
    quoted_names = {use.name for use in uses if use.is_quoted}
    for use in uses:
        if use.name in quoted_names or not (product := _split_joined_name(use.spelling, known)):
            continue
        subscript = f"_{use.index}" if use.index else ""
        product += subscript
        span = use.span
        for node in (node for root in roots for node in root.walk()):
            # A denominator or an exponent needs brackets to contain both factors.
            is_candidate = isinstance(node, Binary) and node.operator[-1] in "/^"
            if is_candidate and _is_leading_name(operand := node.children[1], use):
                if not span.text[: operand.span.start].rstrip().endswith(("(", "[", "{")):
                    span = operand.span
                    product = f"({span.replace_part(use.span, product)})"
                break
        message = f"'{use.spelling}' is read as one name. For the product, write '{product}'."
        quoted = span.replace_part(use.span, f"`{use.spelling}{subscript}`")
        alternative = alternative or f"For one name, list it in a clause or write '{quoted}'."
        raise ReadError(f"{message} {alternative}", span)


def _split_joined_name(name: str, known: Collection[str]) -> str | None:
    if canonicalize_name(name) in GREEK:
        return None
    if name[0].isalpha() and canonicalize_name(name[1:]) in known:
        return f"{name[0]} {name[1:]}"
    if name[-1].isalpha() and canonicalize_name(name[:-1]) in known:
        return f"{name[:-1]} {name[-1]}"
    return None


def _is_leading_name(node: Node, use: Name) -> bool:
    """Whether `node` is `use`, apart from signs, powers and transposes."""
    match node:
        case Terms(signs=(-1,)) | Binary(operator="^" | ".^") | Call(function="transpose"):
            return _is_leading_name(node.children[0], use)
    return node.span == use.span
