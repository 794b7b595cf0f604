"""Checks of the columns' units. Nothing is converted: an error shows the conversion to write."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np

from derive.errors import ReadError
from derive.fitting.columns import list_columns
from derive.fitting.tree_evaluation import evaluate_tree
from derive.functions import FUNCTIONS
from derive.semantics.model_binding import ColumnReference, Parameter
from derive.syntax.tree import Binary, Call, Node, Terms
from numeric.data.dataset import Dataset

type Unit = tuple[Fraction, dict[str, int]]
"""A scale, and the power of each base unit. π and the offset of a temperature count as bases."""

_PREFIX_EXPONENTS = dict(
    zip("TGMkhdcmuμnpf", (12, 9, 6, 3, 2, -1, -2, -3, -6, -6, -9, -12, -15), strict=True)
)
_BASE_UNITS = frozenset("m g s A K mol rad N J W V F S T C Ω Pa eV Da Gy Sv Bq π offset".split())  # noqa: SIM905
# The spellings of each other unit, with its value in base units.
_DEFINITIONS = {
    "L l": ("1e-3", "m3"),
    "M": ("1e3", "mol/m3"),
    "Hz": ("1", "1/s"),
    "ohm": ("1", "Ω"),
    "sec": ("1", "s"),
    "min": ("60", "s"),
    "h hr": ("3600", "s"),
    "d day": ("86400", "s"),
    "Å angstrom": ("1e-10", "m"),
    "inch": ("0.0254", "m"),
    "bar": ("1e5", "Pa"),
    "atm": ("101325", "Pa"),
    "torr mmHg": ("101325/760", "Pa"),
    "cal": ("4.184", "J"),
    "°C degC deg_C": ("1", "K offset"),
    "°F degF deg_F": ("5/9", "K offset"),
    "° 度 deg degree": ("1/180", "π rad"),
    "arcmin ′": ("1/10800", "π rad"),
    "arcsec ′′": ("1/648000", "π rad"),
    "mas": ("1/648000000", "π rad"),
    "gon grad gradian": ("1/200", "π rad"),
    "rev turn": ("2", "π rad"),
    "radian": ("1", "rad"),
}
_DERIVED_UNITS = {name: value for names, value in _DEFINITIONS.items() for name in names.split()}
_UNIT_FACTOR = re.compile(r"([/*·. ]?)([^/*·. ]+?)(?:\^?(-?\d))?(?=[/*·. ]|$)")
_BRACKETED_UNIT = re.compile(r".+?(?: \((.+)\)| ?\[(.+)\])")
_UNIT_AFTER_NAME = re.compile(r"[^/]+/ ?(.+)|.*?([°º˚℃%‰].*)")
# The last word may be a unit, as in U_mV and AngleDeg, or a qualifier, as in t_min and q_rev.
_LAST_WORD = re.compile(r".+?[_ .-](?!rev|turn)(.+)|.*?(Deg|deg)(?:rees)?")
_MAX_HARMONIC = 12
_INVERSE_TRIGONOMETRIC = {f"a{name}" for name, function in FUNCTIONS.items() if function.period}


def find_stated_unit(dataset: Dataset, name: str) -> str:
    """The column's unit or, as in "angle (deg)", "U/mV" and "angle°", the one in its name."""
    return dataset.get_unit(name) or _parse_stated_unit(name)


def infer_unit(dataset: Dataset, name: str) -> str:
    """The stated unit or else, as in "U_mV", the end of the name if that spells a unit."""
    return find_stated_unit(dataset, name) or _parse_unit_suffix(name)


def is_same_unit(first: str, second: str) -> bool:
    unit = parse_unit(first)
    return unit == parse_unit(second) if unit else first.replace(" ", "") == second.replace(" ", "")


@lru_cache(maxsize=256)
def format_conversion(unit: str, target: str) -> str | None:
    """The text, such as "/1000", that converts a difference in `unit` to `target` when appended.

    It is empty if they are of one size, and None if they are not known to be commensurable.
    """
    source, result = parse_unit(unit), parse_unit(target)
    if source is None or result is None:
        return "" if is_same_unit(unit, target) else None
    ratio, powers = source[0] / result[0], Counter(source[1])
    powers.subtract(result[1])
    pi_power, _ = powers.pop("π", 0), powers.pop("offset", 0)
    if any(powers.values()) or abs(pi_power) > 1:
        return None
    numerator = f" * {ratio.numerator}" * (ratio.numerator > 1) + " pi" * (pi_power > 0)
    return numerator + f"/{ratio.denominator}" * (ratio.denominator > 1) + "/pi" * (pi_power < 0)


@lru_cache(maxsize=1024)
def parse_unit(unit: str) -> Unit | None:
    """Parse a product such as "mg/L" or "m s-2". None if one of its factors is not known."""
    text = unicodedata.normalize("NFKC", re.sub("[º˚]", "°", unit)).replace("−", "-")
    text = re.sub(r"\s*([/*·])\s*", r"\1", " ".join(text.split())).rstrip(".")
    text = re.sub(r"^1(?=/)", "", re.sub(r"(°|deg) ([CF])\b", r"\1\2", text))
    factors = list(_UNIT_FACTOR.finditer(text))
    if not text or "".join(factor[0] for factor in factors) != text:
        return None
    scale, powers = Fraction(1), Counter[str]()
    for operator, symbol, exponent in (factor.groups() for factor in factors):
        if (parsed := _parse_symbol(symbol)) is None:
            return None
        power = int(exponent or 1) * (-1 if operator == "/" else 1)
        scale *= parsed[0] ** power
        powers.update({base: power * count for base, count in parsed[1].items()})
    return scale, {base: power for base, power in powers.items() if power}


def _parse_symbol(symbol: str, *, allow_prefix: bool = True) -> Unit | None:
    if symbol in _BASE_UNITS:
        return Fraction(1), {symbol: 1}
    # Words may be capitalised or plural. Symbols of one or two letters may not.
    word = symbol.lower().removesuffix("s")
    for spelling in [symbol, word] if len(word) > 2 else [symbol]:
        size, definition = _DERIVED_UNITS.get(spelling, ("1", "rad" * (spelling == "rad")))
        if unit := parse_unit(definition):
            return Fraction(size) * unit[0], unit[1]
    exponent = _PREFIX_EXPONENTS.get(symbol[:1]) if allow_prefix else None
    if exponent and (unit := _parse_symbol(symbol[1:], allow_prefix=False)):
        return unit[0] * Fraction(10) ** exponent, unit[1]
    return None


@lru_cache(maxsize=1024)
def _parse_stated_unit(name: str) -> str:
    if match := _BRACKETED_UNIT.fullmatch(name):
        return match[1] or match[2]
    match = _UNIT_AFTER_NAME.fullmatch(name)
    unit = (match[1] or match[2]) if match else ""
    return unit if parse_unit(unit) or unit.startswith(tuple("°%‰")) else ""


@lru_cache(maxsize=1024)
def _parse_unit_suffix(name: str) -> str:
    while match := _LAST_WORD.fullmatch(name):
        name = match[1] or match[2]
        if parse_unit(name):
            return name
    return ""


@lru_cache(maxsize=256)
def _get_angle_unit(unit: str) -> str:
    """The unit of an angle or an angular rate, such as "deg" in "deg/s". Empty for radians."""
    angle = re.sub(r"^° ?2.*", "°", unit.partition("/")[0].strip())  # as in °2θ
    return angle if format_conversion(angle, "rad") else ""


def require_radians(
    nodes: Sequence[Node], dataset: Dataset, fixed: Mapping[str, float], *, is_equation: bool
) -> None:
    """Reject an angle in another unit that `nodes` treat as radians.

    With `is_equation`, `nodes` are its two sides, and the left one may be such an angle too.
    """
    if not any(map(_has_trigonometric_call, nodes)):
        return
    units = {
        name: unit
        for node in nodes
        for name in list_columns(node)
        if (unit := _get_angle_unit(infer_unit(dataset, name)))
    }
    if not units:
        return
    uses: dict[Node, str] = {
        use: use.name
        for node in nodes
        for use in _find_unscaled_nodes(node, fixed, None)
        if isinstance(use, ColumnReference) and use.name in units
    }
    if is_equation and isinstance(left := nodes[0], ColumnReference) and left.name in units:
        inner = set(_find_unscaled_nodes(nodes[1], fixed, None))
        outer = set(_find_unscaled_nodes(nodes[1], fixed, 1.0)) - inner
        uses |= {use: left.name for use in outer if isinstance(use, Call)}
    if not uses:
        return
    first = min(uses, key=lambda use: use.span.start)
    advice = f"Write:\n  {_insert_conversions(uses, units)}"
    # In English a grad is a gon, and in German a degree.
    if ambiguous := [name for name in uses.values() if units[name].lower() == "grad"]:
        in_degrees = _insert_conversions(uses, units | dict.fromkeys(ambiguous, "deg"))
        in_gons = _insert_conversions(uses, units)
        advice = f"For gons (400 to a turn), write:\n  {in_gons}\nFor degrees:\n  {in_degrees}"
    message = (
        f"Column '{uses[first]}' is in {units[uses[first]]!r}, but trigonometric functions use "
        f"radians. {advice}"
    )
    raise ReadError(first.span.format_error(message))


@lru_cache(maxsize=256)
def _has_trigonometric_call(node: Node) -> bool:
    names = (call.function for call in node.walk() if isinstance(call, Call))
    return any(FUNCTIONS[name].period or name in _INVERSE_TRIGONOMETRIC for name in names)


def _insert_conversions(uses: Mapping[Node, str], units: Mapping[str, str]) -> str:
    """The source text of `uses`, with columns converted to radians and calls from radians."""
    text, insertions = next(iter(uses)).span.text, []
    for node, name in uses.items():
        pair = ("rad", units[name]) if isinstance(node, Call) else (units[name], "rad")
        before, after = text[: node.span.start].rstrip(), text[node.span.end :].lstrip()
        opening, closing = ("", "") if before[-1:] in "=(+-" and after[:1] in ")+-" else "()"
        suffix = f"{format_conversion(*pair)}{closing}"
        insertions += [(node.span.start, opening), (node.span.end, suffix)]
    # Insertions are made from the right, so that the remaining spans stay valid.
    for index, insertion in sorted(insertions, reverse=True):
        text = text[:index] + insertion + text[index:]
    return text


def _find_unscaled_nodes(
    node: Node, fixed: Mapping[str, float], factor: float | None
) -> Iterator[Node]:
    """Columns and inverse trigonometric calls in an angle that have no conversion factor.

    `factor` multiplies `node` in the angle, and converts nothing if it is a simple fraction, as in
    cos(2 angle). It is None outside an angle, and NaN if a free parameter absorbs the unit.
    """
    is_inverse = isinstance(node, Call) and node.function in _INVERSE_TRIGONOMETRIC
    is_angle = is_inverse or isinstance(node, ColumnReference)
    if is_angle and factor is not None and math.isfinite(factor):
        harmonic = Fraction(factor).limit_denominator(_MAX_HARMONIC)
        # An integer does convert the result of an inverse function, as to milliradians.
        if math.isclose(harmonic, factor) and not (is_inverse and abs(factor) > _MAX_HARMONIC):
            yield node
    factors = [factor] * len(node.children)
    if isinstance(node, Call) and FUNCTIONS[node.function].period:
        factors = [1.0]
    elif isinstance(node, Binary) and node.operator in "*/" and factor is not None:
        left, right = (_evaluate_coefficient(child, fixed) for child in node.children)
        factors = [factor * right if node.operator == "*" else factor / right, factor * left]
    for child, child_factor in zip(node.children, factors, strict=True):
        yield from _find_unscaled_nodes(child, fixed, child_factor)


def _evaluate_coefficient(node: Node, fixed: Mapping[str, float]) -> float:
    """The constant factor of a product: columns count as 1, and free parameters as NaN."""
    if isinstance(node, Parameter):
        return fixed.get(node.name) or math.nan
    if isinstance(node, Binary) and node.operator in "*/":
        left, right = (_evaluate_coefficient(child, fixed) for child in node.children)
        return left * right if node.operator == "*" else left / right
    if isinstance(node, Terms) and len(node.terms) == 1:
        return _evaluate_coefficient(node.terms[0], fixed)
    if any(isinstance(leaf, Parameter) for leaf in node.walk()):
        return math.nan
    with np.errstate(all="ignore"):
        return 1.0 if list_columns(node) else float(evaluate_tree(node, {})) or math.nan
