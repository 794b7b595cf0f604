"""Classification of a cell's text, and parsing of header cells into names and units.

The public patterns are valid in Python's `re` and in Arrow's RE2.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Literal

type CellType = Literal["number", "date", "missing", "text"]

MISSING_LABELS = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"])
SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#NV", "#NA"]
# "None" and "-" are valid labels, so they are missing only among numbers and dates.
MISSING_VALUES = MISSING_LABELS.union(
    SPREADSHEET_ERRORS,
    ["na", "n.a.", "N.A.", "NAN", "-nan", "NaT", "None", "Null", "missing"],
    ["-", "--", "---", "–", "—", ".", "..", "?"],
)
MISSING_PATTERN = f"^(?:{'|'.join(re.escape(cell) for cell in sorted(MISSING_VALUES))})$"

GROUP_SEPARATORS = " \u00a0\u202f\u2009'’"
# The output of Chinese and Japanese input methods.
FULL_WIDTH = dict(zip("０１２３４５６７８９．＋－", "0123456789.+-", strict=True))
_TO_ASCII = str.maketrans(FULL_WIDTH)
MAX_MARK_VOTES = 40
OTHER_MARK = {".": ",", ",": "."}
_FRACTIONS = {".": "[.][0-9]*", ",": ",[0-9]+"}
_BRACKETED = re.compile(r"[(\[{（](.*)[)\]}）]")
_NAME_WITH_UNIT = re.compile(
    r"(.+?) ?(?:[(（]((?:[^()（）]|\([^()]+\))+)[)）]|\[([^\[\]]+)\])|(.+?) / (\S+)"
)
# Transformations that a header writes as log(x), where the brackets hold no unit. They are not
# the model language's functions: "Abs (AU)" is an absorbance.
_FUNCTIONS = frozenset(["log", "log2", "log10", "lg", "ln", "exp", "sqrt", "sin", "cos", "tan"])
_SYMBOL = (
    "[TGMkhdcmuµμnpf]?(?:m|g|s|A|K|mol|M|Hz|N|Pa|J|W|V|F|S|T|C|L|l|Ω|[Oo]hm|eV|Da|bar|rad|Wh|U"
    "|Gy|Sv|Bq|Ci|Wb|lx|lm|cd|sr|kat|Ah|VA|bit)|[千毫厘分微纳]?[米克升秒]|公斤|吨|分钟|小时|天|元|度"
    "|(?i:sec|min|h|hr|d|day|hour|minute|second|week|month|year|yr|in|inch|ft|lb|oz|mi|deg|degC"
    "|degF|degree|ppm|ppb|rpm|psi|atm|torr|mmHg|dBm?|k?cal|count|cps|cell|a\\.?u\\.?|OD|RFU|RLU"
    "|CFU|IU|px|(?:kilo|centi|milli)?(?:met(?:er|re)|gram|lit(?:er|re))|volt|amp|watt|kelvin"
    "|celsius|percent|unit|USD|EUR|GBP)s?|°[CF]?|℃|Å|%|‰|[$€£¥]"
)
_FACTOR = rf"(?:{_SYMBOL})(?:\^?-?[1-4]|⁻?[¹²³])?"
_UNIT = re.compile(rf"(?:1?/|[x×]?(?:10\^|1[eE])-?\d+ )?{_FACTOR}(?:[ /*·.]{_FACTOR}){{0,4}}|-|–")


def _build_number_pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[mark]}{GROUP_SEPARATORS}][0-9]{{3}})+"
    fraction = _FRACTIONS[mark]
    digits = f"[0-9]+(?:{fraction})?|[{mark}][0-9]+"
    exponent = "[eE][-+−]?[0-9]+|[dD][-+][0-9]+"
    return f"[-+−–]?(?:(?:{digits})(?:{exponent})?|{grouped}(?:{fraction})?|(?i:inf|infinity))"


NUMBER_PATTERNS = {mark: _build_number_pattern(mark) for mark in ".,"}
_NUMBER = {mark: re.compile(pattern) for mark, pattern in NUMBER_PATTERNS.items()}
_ANY_NUMBER = re.compile("|".join(NUMBER_PATTERNS.values()))
# Integers whose text a float does not preserve.
IDENTIFIER_PATTERN = r"^\s*(?:0[0-9]+|-?[0-9]{16,})\s*$"
HUNDREDS_PATTERN = "^-?[1-9][0-9]{1,2}$"
_HUNDREDS = re.compile(HUNDREDS_PATTERN)
_PLAIN_NUMBER = {
    mark: re.compile(rf"(?!{IDENTIFIER_PATTERN})[-+]?[0-9]+(?:{fraction})?(?:[eE][-+]?[0-9]+)?")
    for mark, fraction in _FRACTIONS.items()
}

CLOCK_PATTERN = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DAY_PATTERN = (
    "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{4}|[0-9]{2})"
    f"|[0-9]{{1,2}}[- ]?{_MONTH}[- ]?[0-9]{{2,4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}"
    "|[12][0-9]{3}-(?:0[1-9]|1[0-2])"
)
TIME_PATTERN = (
    f"(?:T|,? +)(?P<clock>{CLOCK_PATTERN}) ?(?P<half>[AaPp][Mm])?"
    " ?(?P<zone>Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)?"
)
_DATE = re.compile(f"(?:{DAY_PATTERN})(?:{TIME_PATTERN})?")

# A value that is not a plain number: <0.5, (3.2), 3.2-, 12 mg, 1.5*, 12:30, '7.
_ANNOTATED_NUMBER = re.compile(
    r"""[<>≤≥~≈]=?\s?(?:[-+.,\d]|\w{1,5}$)|(?:[-+−]?[$€£¥(]\s?|="?|')[-+]?\d"""
    r"""|[-+−]?\d+(?:[.,:]\d|[%°*]|-$|\s\S)"""
)


def classify_cell(cell: str) -> CellType:
    if _ANY_NUMBER.fullmatch(cell if cell.isascii() else cell.translate(_TO_ASCII)):
        return "number"
    if cell in MISSING_VALUES:
        return "missing"
    return "date" if _DATE.fullmatch(cell) else "text"


def classify_cell_loosely(cell: str) -> CellType:
    """As `classify_cell`, but <0.5 and 12 mg count as numbers, since their rows are data."""
    cell_type = classify_cell(cell)
    return "number" if cell_type == "text" and _ANNOTATED_NUMBER.match(cell) else cell_type


def is_value(cell: str) -> bool:
    return classify_cell(cell) in ("number", "date")


def are_plain_numbers(cells: Iterable[str], mark: str) -> bool:
    """Return whether Arrow's CSV parser converts the cells to floats or nulls with no loss."""
    return all(map(_PLAIN_NUMBER[mark].fullmatch, set(cells) - MISSING_VALUES))


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most cells prove, if any: 1,5 proves a comma and 1,500 does not."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    proofs = (bool(_NUMBER["."].fullmatch(c)) - bool(_NUMBER[","].fullmatch(c)) for c in marked)
    if not (votes := list(islice(filter(None, proofs), MAX_MARK_VOTES))):
        return None
    return "." if sum(votes) >= 0 else ","


def may_be_grouped(cells: Sequence[str], mark: str) -> bool:
    """Return whether a column is like 987 and 12.345, whatever mark the other columns use."""
    has_hundreds = any(map(_HUNDREDS.fullmatch, cells))
    return has_hundreds and mark in "".join(cells) and not detect_decimal_mark(cells)


def normalize_text(text: str) -> str:
    """Return a name or label in NFC, with single spaces and no control characters."""
    if not text.isprintable():
        text = re.sub(r"\x1b\[[0-9;]*m|[\0\ufeff\u200b]", "", text)
        text = re.sub(r"[\x01-\x1f\x7f-\x9f]", " ", text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def escape_literal(text: str) -> str:
    """Return the RE2 pattern that matches `text` literally."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


@dataclass(frozen=True)
class Heading:
    name: str
    unit: str = ""
    text: str = ""  # as written; empty for an unnamed column


def is_unit(cell: str) -> bool:
    return bool(_BRACKETED.fullmatch(cell) or _UNIT.fullmatch(cell))


def parse_headings(names: Sequence[str], units: Sequence[str] = ()) -> list[Heading]:
    """Split names from units. A name keeps its unit if only the unit distinguishes it."""
    parsed = [
        _parse_heading(normalize_text(name), normalize_text(unit))
        for name, unit in zip_longest(names, units[: len(names)], fillvalue="")
    ]
    name_counts = Counter(heading.name for heading in parsed)
    text_counts = Counter(heading.text for heading in parsed)
    headings = []
    for number, heading in enumerate(parsed, start=1):
        is_distinct = name_counts[heading.name] == text_counts[heading.text]
        name = heading.name if is_distinct else heading.text
        headings.append(Heading(name or f"column{number}", heading.unit, heading.text))
    return headings


def _parse_heading(text: str, unit: str) -> Heading:
    if len(text) > 2 and text[0] == text[-1] == "'":
        text = text[1:-1]
    text = text.removesuffix(":")
    if unit and unit != text:
        bracketed = _BRACKETED.fullmatch(unit)
        unit = bracketed[1].strip() if bracketed else unit
        return Heading(text, "" if unit in ("-", "–") else unit, text)
    match = _NAME_WITH_UNIT.fullmatch(text) if len(text) < 200 else None
    if not match or match[1] in _FUNCTIONS or (match[5] and not _UNIT.fullmatch(match[5])):
        return Heading(text, "", text)
    return Heading(match[1] or match[4], (match[2] or match[3] or match[5]).strip(), text)
